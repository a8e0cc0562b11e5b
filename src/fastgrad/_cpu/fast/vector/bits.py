"""Counting and finding the set bits of a 64-bit word."""

from typing import Any

from llvmlite import ir
from numba.core import types

from fastgrad._cpu.fast.vector.primitives import I64, Builder, Definition, Value, primitive
from fastgrad._runtime.machine_code import target


@primitive(types.Integer)
def count_bits(word: Any) -> Definition:
    return types.int64, lambda b, word: b.ctpop(word)


@primitive(types.Integer, types.Integer)
def nth_bit(word: Any, nth: Any) -> Definition:
    """Return the place of the set bit that has `nth` others under it."""

    def emit(b: Builder, word: Value, nth: Value) -> Value:
        if "+bmi2" in target()[2]:
            bit = b.llvm("llvm.x86.bmi.pdep.64", I64, b.shl(I64(1), nth), word)
            return b.cttz(bit, ir.IntType(1)(0))
        place = I64(0)
        for width in (32, 16, 8, 4, 2, 1):
            under = b.ctpop(b.and_(b.lshr(word, place), I64(2**width - 1)))
            passed = b.icmp_signed("<=", under, nth)
            place = b.select(passed, b.add(place, I64(width)), place)
            nth = b.select(passed, b.sub(nth, under), nth)
        return place

    return types.int64, emit


@primitive(types.Integer)
def bit_length(word: Any) -> Definition:
    """The word is read as an unsigned number."""
    return types.int64, lambda b, word: b.sub(I64(64), b.ctlz(word, ir.IntType(1)(0)))


@primitive(types.Integer)
def lowest_bit(word: Any) -> Definition:
    """Return its place, or 64 if there is none."""
    return types.int64, lambda b, word: b.cttz(word, ir.IntType(1)(0))
