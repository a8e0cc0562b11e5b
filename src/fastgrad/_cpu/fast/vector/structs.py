"""Named tuples, constants and other kernels as arguments, each of one machine word."""

import array
import functools
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.errors import TypingError
from numba.core.registry import cpu_target
from numba.extending import models, register_model

from fastgrad._cpu.fast.vector.pointers import ADDRESS, AddressModel, PointerType, read
from fastgrad._cpu.fast.vector.primitives import (
    I64,
    Builder,
    Definition,
    Value,
    attributes,
    variadic,
)
from fastgrad._runtime.internals import address


class ConstantType(types.IntegerLiteral):
    """A parameter that is fixed when its kernel is compiled, whatever is passed."""

    def __init__(self, value: int) -> None:
        super().__init__(int(value))


@register_model(ConstantType)
class _ConstantModel(models.IntegerModel):
    def from_argument(self, builder: ir.IRBuilder, value: Value) -> Value:
        return I64(self.fe_type.literal_value)


class ChoiceType(types.Type):
    """A constant that is a NamedTuple of numbers and helpers: one row of a table."""

    def __init__(self, row: Any) -> None:
        self.row = row
        fields = [getattr(field, "__qualname__", field) for field in row]
        super().__init__(f"{type(row).__name__}{fields}")


class StructType(types.Type):
    """A NamedTuple that `Packed` has laid out in memory."""

    def __init__(self, fields: type) -> None:
        self.fields = fields
        super().__init__(f"{fields.__module__}.{fields.__name__}")


class FunctionType(types.Type):
    """The address of a kernel. Calling by address keeps the two compilations apart."""

    def __init__(self, kinds: tuple[str, ...]) -> None:
        self.kinds = kinds
        super().__init__(f"kernel({', '.join(kinds)})")


for _type in (ChoiceType, StructType, FunctionType):
    register_model(_type)(AddressModel)


class Compiled(NamedTuple):
    """One variant of a kernel."""

    name: str
    address: int
    type: FunctionType

    def __repr__(self) -> str:
        return self.name


def numba_type(annotation: Any) -> Any:
    """`Annotated[Any, some_kernel]` stands for any kernel that takes what that one does."""
    if annotation in (int, bool, float):
        return types.float64 if annotation is float else types.int64
    if not hasattr(annotation, "__metadata__"):
        return StructType(annotation)
    (note,) = annotation.__metadata__
    return getattr(note, "type", note)


def kind_of(argument: Any) -> str:
    """Return what an argument and a parameter must agree in. A pointer's format is left out."""
    if argument is PointerType or isinstance(argument, PointerType):
        return "pointer"
    return "integer" if isinstance(argument, types.Integer | types.Boolean) else argument.name


@attributes(StructType)
def _field(struct: StructType, name: str) -> Definition:
    annotations = struct.fields.__annotations__
    if name not in annotations:
        return None
    field, position = numba_type(annotations[name]), I64(list(annotations).index(name))
    stored = {types.int64: I64, types.float64: ir.DoubleType()}.get(field, ADDRESS)
    return field, lambda b, p: read(b, p, stored, position, frozen=True)


@attributes(ChoiceType)
def _chosen(choice: ChoiceType, name: str) -> Definition:
    if name not in choice.row._fields:
        return None
    field = getattr(choice.row, name)
    if callable(field):
        helper = cpu_target.typing_context.resolve_value_type(field)
        return helper, lambda b, _: b.context.get_dummy_value()
    return (types.int64, lambda b, _: I64(int(field))) if isinstance(field, int) else None


@attributes(FunctionType)
def _given(function: FunctionType, name: str) -> Definition:
    """`given` is false for a step that the planner left out, as None."""
    if name != "given":
        return None
    return types.boolean, lambda b, f: b.icmp_unsigned("!=", f, ADDRESS(None))


def _field_kind(field: Any) -> str:
    """An array's dtype counts: NumPy's default integer has 4 bytes on some platforms."""
    return f"array of {field.format}" if isinstance(field, PointerType) else kind_of(field)


@functools.cache
def _kinds(struct: Any) -> tuple[str, list[tuple[int, str]]]:
    """Return its own kind, and the place and kind of each field that is no integer."""
    fields = enumerate(_field_kind(numba_type(a)) for a in struct.__annotations__.values())
    return kind_of(StructType(struct)), [each for each in fields if each[1] != "integer"]


class Packed:
    """A NamedTuple of numbers, arrays, kernels and other named tuples, while this lives."""

    def __init__(self, struct: Any) -> None:
        self._held: list[Any] = []
        self.kind, self.address = self._pack(struct)

    def _pack(self, struct: Any) -> tuple[str, int]:
        (own, fields), words = _kinds(struct.__class__), list(struct)
        for nth, expected in fields:
            given, words[nth] = (expected, 0) if struct[nth] is None else self._word(struct[nth])
            if given != expected:
                field = f"{type(struct).__name__}.{struct._fields[nth]}"
                raise TypeError(f"{field} is {given}; expected {expected}")
        self._held.append(packed := array.array("q", words))
        return own, packed.buffer_info()[0]

    def _word(self, value: Any) -> tuple[str, int]:
        if type(value) is Compiled:
            return value.type.name, value.address
        if type(value) is Packed:  # one that many plans share
            self._held.append(value)
            return value.kind, value.address
        if isinstance(value, tuple):
            return self._pack(value)
        if isinstance(value, np.ndarray):
            self._held.append(value)
            return _array_kind(value.dtype), address(value)
        if isinstance(value, float):
            return "float64", int(np.float64(value).view(np.int64))
        return "integer", value


@functools.cache
def _array_kind(dtype: np.dtype) -> str:
    return f"array of {dtype.str[1:]}"


@variadic
def call(function: Any, *arguments: Any) -> Definition:
    """Call a kernel by its address."""
    kinds = tuple(map(kind_of, arguments))
    if not isinstance(function, FunctionType) or kinds != function.kinds:
        raise TypingError(f"{function} cannot be called with ({', '.join(kinds)})")

    def emit(b: Builder, function: Value, *values: Value) -> Value:
        words = [
            b.ptrtoint(value, I64) if value.type == ADDRESS else b.cast(value, kind, types.int64)
            for value, kind in zip(values, arguments, strict=True)
        ]
        prototype = ir.FunctionType(I64, [I64] * len(words))
        return b.call(b.bitcast(function, prototype.as_pointer()), words)

    return types.int64, emit
