"""Named tuples, constants and other kernels as arguments, each of one machine word."""

import functools
from typing import Annotated, Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import models, register_model

from fastgrad._cpu.ir.pointers import ADDRESS, AddressModel, read
from fastgrad._cpu.ir.primitives import I64, Builder, Definition, Value, attributes, primitive
from fastgrad._cpu.memory import address

# The address of a compiled kernel. Calling through it keeps the two compilations apart, so that
# neither is repeated for each variant of the other.
Function: TypeAlias = Annotated[Any, types.int64]


class ConstantType(types.IntegerLiteral):
    """A parameter that is fixed when its kernel is compiled, whatever is passed."""


@register_model(ConstantType)
class _ConstantModel(models.IntegerModel):
    def from_argument(self, builder: ir.IRBuilder, value: Value) -> Value:
        return I64(self.fe_type.literal_value)


class StructType(types.Type):
    """A NamedTuple that `Packed` has laid out in memory."""

    def __init__(self, fields: type) -> None:
        self.fields = fields
        super().__init__(f"{fields.__module__}.{fields.__name__}")


register_model(StructType)(AddressModel)


def numba_type(annotation: Any) -> Any:
    if annotation in (int, bool):
        return types.int64
    return (
        annotation.__metadata__[0]
        if hasattr(annotation, "__metadata__")
        else StructType(annotation)
    )


@attributes(StructType)
def _field(struct: StructType, name: str) -> Definition:
    annotations = struct.fields.__annotations__
    if name not in annotations:
        return None
    field, position = numba_type(annotations[name]), I64(list(annotations).index(name))
    stored = I64 if field == types.int64 else ADDRESS
    return field, lambda b, p: read(b, p, stored, position, frozen=True)


class Packed:
    """A NamedTuple of integers, arrays and other named tuples, for as long as this lives."""

    def __init__(self, struct: tuple[Any, ...]) -> None:
        self._held: list[np.ndarray] = []
        self.address = self._word(struct)

    def _word(self, value: Any) -> int:
        if isinstance(value, tuple):
            value = np.array([self._word(field) for field in value], np.int64)
        if not isinstance(value, np.ndarray):
            return value
        self._held.append(value)
        return address(value)


@primitive(types.Integer, types.BaseTuple)
def call(function: Any, arguments: Any) -> Definition:
    """Call a `Function` on a tuple of words. As C allows, it may take fewer than it is given."""

    def emit(b: Builder, function: Value, packed: Value) -> Value:
        values = map(functools.partial(b.extract_value, packed), range(len(arguments)))
        words = [
            b.ptrtoint(value, I64) if value.type == ADDRESS else b.cast(value, kind, types.int64)
            for value, kind in zip(values, arguments, strict=True)
        ]
        prototype = ir.FunctionType(I64, [I64] * len(words))
        return b.call(b.inttoptr(function, prototype.as_pointer()), words)

    return types.int64, emit
