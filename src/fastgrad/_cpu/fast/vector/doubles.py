"""The steps of `_math.numbers`, for a float64 in each lane of a vector of keys, or for just one.

Beside 4-byte keys, that is more than a register holds. LLVM splits it as the CPU needs. Operators
repeat a number on either side.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import models, register_model

from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, PointerType, read
from fastgrad._cpu.fast.vector.primitives import (
    I32,
    I64,
    Builder,
    Definition,
    Value,
    alike,
    primitive,
    variadic,
)
from fastgrad._cpu.fast.vector.simd import VectorType

_DOUBLE = ir.DoubleType()
_ELEMENTS = {types.float64: _DOUBLE, types.int64: I64, types.boolean: ir.IntType(1)}
_REALS = {4: ir.FloatType(), 8: _DOUBLE}


class WideType(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"{element}_x{lanes}")


@register_model(WideType)
class _WideModel(models.PrimitiveModel):
    def __init__(self, manager: Any, wide: WideType) -> None:
        super().__init__(manager, wide, ir.VectorType(_ELEMENTS[wide.element], wide.lanes))


def _beside(element: Any, *others: Any) -> Any:
    """Return the type with an `element` for each lane of the others, if any has lanes."""
    lanes = [other.lanes for other in others if isinstance(other, WideType | VectorType)]
    return WideType(element, lanes[0]) if lanes else element


def _spread(b: Builder, value: Value, given: Any, wanted: Any) -> Value:
    if isinstance(given, WideType):
        return value
    if not isinstance(wanted, WideType):
        return b.cast(value, given, wanted)
    vector = ir.VectorType(_ELEMENTS[wanted.element], wanted.lanes)
    single = b.insert_element(vector(ir.Undefined), b.cast(value, given, wanted.element), I32(0))
    return b.shuffle_vector(single, single, ir.VectorType(I32, wanted.lanes)(None))


def _on_floats(b: Builder, name: str, value: Value) -> Value:
    lanes = f"v{value.type.count}" if isinstance(value.type, ir.VectorType) else ""
    return b.llvm(f"llvm.{name}.{lanes}f64", value.type, value)


def _binary(function: Any, emit: Callable[[Builder, Any, Value, Value], Value], gives: Any) -> None:
    def define(left: Any, right: Any) -> Definition:
        wide = left if isinstance(left, WideType) else right
        return WideType(gives or wide.element, wide.lanes), lambda b, x, y: emit(
            b, wide.element, _spread(b, x, left, wide), _spread(b, y, right, wide)
        )

    for classes in (WideType, WideType), (WideType, types.Number), (types.Number, WideType):
        primitive(*classes, of=function)(define)


def _arithmetic(name: str) -> Callable[[Builder, Any, Value, Value], Value]:
    return lambda b, element, x, y: getattr(b, "f" * (element == types.float64) + name)(x, y)


def _comparison(symbol: str) -> Callable[[Builder, Any, Value, Value], Value]:
    return lambda b, element, x, y: b.fcmp_ordered(symbol, x, y)


for _name in ("add", "iadd", "sub", "mul", "truediv", "and_", "or_"):
    _instruction = {"iadd": "add", "truediv": "div"}.get(_name, _name)
    _binary(getattr(operator, _name), _arithmetic(_instruction), None)
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "gt": ">", "ge": ">="}.items():
    _binary(getattr(operator, _name), _comparison(_symbol), types.boolean)


@primitive(WideType, of=operator.neg)
def _negate(number: WideType) -> Definition:
    return number, lambda b, value: b.fneg(value)


@primitive(WideType, of=abs)
def _magnitude(number: WideType) -> Definition:
    return number, lambda b, value: _on_floats(b, "fabs", value)


@variadic
def choose(flag: Any, chosen: Any, other: Any) -> Definition:
    result = _beside(types.float64, flag, chosen, other)
    return result, lambda b, f, x, y: b.select(
        f, _spread(b, x, chosen, result), _spread(b, y, other, result)
    )


@variadic
def root(number: Any) -> Definition:
    return number, lambda b, value: _on_floats(b, "sqrt", value)


@variadic
def whole_part(number: Any) -> Definition:
    return number, lambda b, value: _on_floats(b, "floor", value)


@variadic
def bits_of(number: Any) -> Definition:
    return _beside(types.int64, number), lambda b, value: b.bitcast(value, alike(I64, value))


@variadic
def with_bits(word: Any) -> Definition:
    return _beside(types.float64, word), lambda b, value: b.bitcast(value, alike(_DOUBLE, value))


@primitive(VectorType)
def as_word(counts: VectorType) -> Definition:
    return _beside(types.int64, counts), lambda b, value: b.sext(value, alike(I64, value))


@variadic
def as_float(word: Any) -> Definition:
    """It takes a `Vector` of integers too."""
    return _beside(types.float64, word), lambda b, value: b.sitofp(value, alike(_DOUBLE, value))


@primitive(VectorType)
def as_flag(mask: VectorType) -> Definition:
    return _beside(types.boolean, mask), lambda b, value: b.icmp_signed("<", value, value.type(0))


@variadic
def some(flag: Any) -> Definition:
    bits = ir.IntType(getattr(flag, "lanes", 1))
    return types.boolean, lambda b, value: b.icmp_unsigned("!=", b.bitcast(value, bits), bits(0))


_NAMED = choose, root, whole_part, bits_of, with_bits, as_float, some
STEPS = {step.__name__: step for step in _NAMED} | {"times": operator.mul}


@variadic
def in_each_lane(keys: PointerType, number: Any) -> Definition:
    wide = WideType(types.float64, VECTOR_BYTES // keys.itemsize)
    return wide, lambda b, keys, value: _spread(b, value, number, wide)


@primitive(WideType)
def sum_of_lanes(words: WideType) -> Definition:
    name = f"llvm.vector.reduce.add.v{words.lanes}i64"
    return types.int64, lambda b, value: b.llvm(name, I64, value)


@primitive(PointerType, WideType)
def store_doubles(out: PointerType, numbers: WideType) -> Definition:
    return types.none, lambda b, p, x: b.store(x, b.bitcast(p, x.type.as_pointer()), align=1)


# Between numbers and the keys of float32 or float64, as `_math.keys` has them.


@variadic
def value_of(like: PointerType, key: Any) -> Definition:
    """The largest key, which stands for what is skipped, gives a NaN."""

    def emit(b: Builder, p: Value, value: Value) -> Value:
        value = b.trunc(value, alike(ir.IntType(8 * like.itemsize), value))
        sign = value.type(-(2 ** (8 * like.itemsize - 1)))
        negative = b.icmp_signed("<", value, value.type(0))
        bits = b.select(negative, b.sub(sign, value), value)
        return b.fpext(b.bitcast(bits, alike(_REALS[like.itemsize], value)), alike(_DOUBLE, value))

    return _beside(types.float64, key), emit


@primitive(PointerType, types.Float)
def rounded_like(like: PointerType, number: Any) -> Definition:
    return types.float64, lambda b, p, x: b.fpext(b.fptrunc(x, _REALS[like.itemsize]), _DOUBLE)


def _as_key(b: Builder, real: Value, size: int) -> Value:
    bits = b.bitcast(real, alike(ir.IntType(8 * size), real))
    negative = b.icmp_signed("<", bits, bits.type(0))
    return b.select(negative, b.sub(bits.type(-(2 ** (8 * size - 1))), bits), bits)


@variadic
def key_of(like: PointerType, numbers: Any) -> Definition:
    """Return the key of the nearest float. A NaN gives the largest key."""
    size, is_wide = like.itemsize, isinstance(numbers, WideType)

    def emit(b: Builder, p: Value, value: Value) -> Value:
        real = b.fptrunc(value, alike(_REALS[size], value))
        key = _as_key(b, real, size)
        key = b.select(b.fcmp_unordered("uno", real, real), key.type(2 ** (8 * size - 1) - 1), key)
        return key if is_wide else b.sext(key, I64)

    return VectorType(size) if is_wide else types.int64, emit


@primitive(PointerType, VectorType)
def real_key(values: PointerType, keys: VectorType) -> Definition:
    """Turn the keys of `values` into those of floats as wide as the lanes, which hold them."""
    size, stored = keys.itemsize, ir.IntType(8 * values.itemsize)

    def emit(b: Builder, p: Value, key: Value) -> Value:
        if size not in _REALS:
            return key
        real, narrow = alike(_REALS[size], key), alike(stored, key)
        if values.format[0] == "i":
            return _as_key(b, b.sitofp(key, real), size)
        if values.format[0] == "u":
            unsigned = b.xor(b.trunc(key, narrow), narrow(-(2 ** (stored.width - 1))))
            return _as_key(b, b.uitofp(unsigned, real), size)
        negative = b.icmp_signed("<", key, key.type(0))
        magnitude = b.trunc(b.select(negative, b.sub(key.type(0), key), key), narrow)
        number = values.decode(b, b.bitcast(magnitude, alike(values.stored_type(b), key)))
        bits = b.bitcast(b.fpext(number, real), key.type)
        return b.select(negative, b.sub(key.type(0), bits), bits)

    return keys, emit


@primitive(PointerType, WideType)
def as_mask(like: PointerType, flags: WideType) -> Definition:
    vector = VectorType(like.itemsize)
    return vector, lambda b, p, value: b.sext(value, vector.llvm)


@primitive(PointerType, WideType)
def keys_in_rows(column: PointerType, rows: WideType) -> Definition:
    """Read each lane's key from its own row of a column of vectors."""
    vector = VectorType(column.itemsize)

    def emit(b: Builder, p: Value, value: Value) -> Value:
        found, whole = vector.llvm(ir.Undefined), b.fptosi(value, alike(I32, value))
        for lane in range(vector.lanes):
            row = b.zext(b.extract_element(whole, I32(lane)), I64)
            at = b.add(b.mul(row, I64(vector.lanes)), I64(lane))
            found = b.insert_element(found, read(b, p, vector.llvm.element, at), I32(lane))
        return found

    return vector, emit
