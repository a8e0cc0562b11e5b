"""Reading the terms of a sum: parts of vectors, and products that round as their dtype does."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import types

from fastgrad._cpu.fast.vector import halves
from fastgrad._cpu.fast.vector.pointers import PointerType
from fastgrad._cpu.fast.vector.primitives import I32, Builder, Definition, Value, alike, primitive
from fastgrad._cpu.fast.vector.simd import VectorType, vector_of


@primitive(PointerType, PointerType, types.Integer)
def load_some(pointer: PointerType, like: PointerType, n: Any) -> Definition:
    """Load `n` real numbers into the lanes of `like`, and zeros after them. No more is touched."""
    vector = vector_of(like)

    def emit(b: Builder, p: Value, like: Value, n: Value) -> Value:
        stored, words = (ir.VectorType(t, vector.lanes) for t in (pointer.stored_type(b), I32))
        count = b.insert_element(words(0), b.trunc(n, I32), I32(0))
        count = b.shuffle_vector(count, count, words(0))
        wanted = b.icmp_signed("<", words(list(range(vector.lanes))), count)
        name = f"llvm.masked.load.v{vector.lanes}{stored.element.intrinsic_name}.p0"
        value = b.llvm(
            name, stored, b.bitcast(p, stored.as_pointer()), I32(1), wanted, stored(None)
        )
        return b.fpext(pointer.decode(b, value), vector.llvm) if vector.floating else value

    return vector, emit


@primitive(VectorType, VectorType, of=operator.mul)
def _multiply(vector: VectorType, other: VectorType) -> Definition:
    return vector, lambda b, x, y: b.fmul(x, y) if vector.floating else b.mul(x, y)


@primitive(PointerType, types.Type)
def rounded_to(like: PointerType, number: Any) -> Definition:
    """Round a float, or each lane, to what `like` could hold. A half goes by way of float32."""

    def emit(b: Builder, p: Value, value: Value) -> Value:
        if not like.half and like.format != "f4":
            return value
        single = b.fptrunc(value, alike(ir.FloatType(), value))
        if like.half:
            single = like.decode(b, halves.narrow(b, single, like.format == "bf2"))
        return b.fpext(single, value.type)

    return number, emit


@primitive(VectorType, VectorType, VectorType)
def where_tied(a: VectorType, b: VectorType, chosen: VectorType) -> Definition:
    """Take `chosen` where two floats are equal or both NaN, and 0 elsewhere."""

    def emit(b: Builder, x: Value, y: Value, chosen: Value) -> Value:
        if not a.floating:  # only so that one source compiles for integers too
            return chosen
        nans = b.and_(b.fcmp_unordered("uno", x, x), b.fcmp_unordered("uno", y, y))
        return b.select(b.or_(b.fcmp_ordered("==", x, y), nans), chosen, chosen.type(None))

    return chosen, emit
