"""Typed addresses. Layouts are then data, and a kernel compiles once for all of them.

As in C, `p + n` and `p[n]` both count elements. `shift` takes a stride of NumPy's, in bytes. Reads
and writes are unaligned and unchecked. Half floats are read as float32, and rounded when written.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype
from numba.core import types
from numba.extending import models, register_model

from fastgrad._cpu.fast.vector import halves
from fastgrad._cpu.fast.vector.primitives import (
    I8,
    I16,
    I32,
    I64,
    Builder,
    Definition,
    Value,
    attributes,
    primitive,
)

VECTOR_BYTES = 32
ADDRESS = I8.as_pointer()


class PointerType(types.Type):
    """It points to one of the formats of `dtypes`. Loads from a `frozen` one can be hoisted."""

    def __init__(self, format: str, frozen: bool = False) -> None:
        self.format, self.frozen = format, frozen
        self.half = format in ("f2", "bf2")
        self.itemsize = int(format.lstrip("bcfiu"))
        self.element = types.float32 if self.half else from_dtype(np.dtype(format))
        super().__init__(f"{'frozen_' * frozen}{format}_pointer")

    def stored_type(self, b: Builder) -> ir.Type:
        return I16 if self.half else b.context.get_value_type(self.element)

    def decode(self, b: Builder, stored: Value) -> Value:
        return halves.widen(b, stored, self.format == "bf2") if self.half else stored


class AddressModel(models.PrimitiveModel):
    def __init__(self, manager: Any, fe_type: Any) -> None:
        super().__init__(manager, fe_type, ADDRESS)


register_model(PointerType)(AddressModel)


def slot(b: Builder, address: Value, stored: ir.Type, i: Value) -> Value:
    return b.gep(b.bitcast(address, stored.as_pointer()), [i])


def read(b: Builder, address: Value, stored: ir.Type, i: Value, frozen: bool = False) -> Value:
    value = b.load(slot(b, address, stored, i), align=1)
    if frozen:
        value.set_metadata("invariant.load", b.module.add_metadata([]))
    return value


@attributes(PointerType)
def _facts(pointer: PointerType, name: str) -> Definition:
    facts = {
        "itemsize": pointer.itemsize,
        "lanes": VECTOR_BYTES // pointer.itemsize,
        "largest": 2 ** (8 * min(pointer.itemsize, 8) - 1) - 1,  # as a signed integer
        "signed": isinstance(pointer.element, types.Integer) and pointer.element.signed,
        "plain": not pointer.half and pointer.format[0] != "c",  # a vector of them adds as they do
        "floating": isinstance(pointer.element, types.Float),
    }
    if name == "address":
        return types.int64, lambda b, p: b.ptrtoint(p, I64)
    return (types.int64, lambda b, p: I64(int(facts[name]))) if name in facts else None


@primitive(PointerType, types.Integer, of=operator.add)
@primitive(PointerType, types.Integer, of=operator.iadd)
def _advance(pointer: PointerType, n: Any) -> Definition:
    return pointer, lambda b, p, n: b.gep(p, [b.mul(n, I64(pointer.itemsize))])


@primitive(PointerType, types.Integer, of=operator.sub)
def _retreat(pointer: PointerType, n: Any) -> Definition:
    return pointer, lambda b, p, n: b.gep(p, [b.mul(n, I64(-pointer.itemsize))])


@primitive(PointerType, types.Integer)
def shift(pointer: PointerType, size: Any) -> Definition:
    """Move the address `size` bytes on."""
    return pointer, lambda b, p, size: b.gep(p, [size])


@primitive(PointerType, types.Integer, of=operator.getitem)
def _get(pointer: PointerType, i: Any) -> Definition:
    def emit(b: Builder, p: Value, i: Value) -> Value:
        return pointer.decode(b, read(b, p, pointer.stored_type(b), i, pointer.frozen))

    return pointer.element, emit


@primitive(PointerType, types.Integer, types.Number, of=operator.setitem)
def _set(pointer: PointerType, i: Any, number: Any) -> Definition:
    def emit(b: Builder, p: Value, i: Value, value: Value) -> None:
        if not pointer.half:
            value = b.cast(value, number, pointer.element)
        else:
            if number != types.float32:
                value = b.cast(value, number, types.float64)
            value = halves.narrow(b, value, pointer.format == "bf2")
        b.store(value, slot(b, p, value.type, i), align=1)

    return types.none, emit


@primitive(PointerType, PointerType)
def retype(pointer: PointerType, like: PointerType) -> Definition:
    """Read the same address in the format of `like`."""
    return PointerType(like.format), lambda b, p, like: p


@primitive(PointerType)
def integers(pointer: PointerType) -> Definition:
    return PointerType("i8"), lambda b, p: p


@primitive(PointerType)
def shorts(pointer: PointerType) -> Definition:
    return PointerType("i2"), lambda b, p: p


@primitive(PointerType)
def floats(pointer: PointerType) -> Definition:
    return PointerType("f8"), lambda b, p: p


@primitive(PointerType)
def as_bytes(pointer: PointerType) -> Definition:
    return PointerType("u1"), lambda b, p: p


@primitive(PointerType, types.Integer)
def from_bits(like: PointerType, bits: Any) -> Definition:
    """Return the real number that `like` would read from the low end of `bits`."""

    def emit(b: Builder, p: Value, bits: Value) -> Value:
        stored = b.bitcast(b.trunc(bits, ir.IntType(8 * like.itemsize)), like.stored_type(b))
        return like.decode(b, stored)

    return like.element, emit


@primitive(PointerType, types.Integer)
def swap_bytes(pointer: PointerType, i: Any) -> Definition:
    """Reverse the bytes of one element, in place."""

    def emit(b: Builder, p: Value, i: Value) -> None:
        word = ir.IntType(8 * pointer.itemsize)
        if pointer.itemsize > 1:
            b.store(b.bswap(read(b, p, word, i)), slot(b, p, word, i), align=1)

    return types.none, emit


@primitive(PointerType, types.Integer)
def fetch_add(counter: PointerType, amount: Any) -> Definition:
    """Add to an int64 atomically, and return what it held. It can serve as a lock."""
    return types.int64, lambda b, p, n: b.atomic_rmw("add", slot(b, p, I64, I64(0)), n, "acq_rel")


@primitive(PointerType, types.Integer)
def lower_to(word: PointerType, limit: Any) -> Definition:
    """Atomically make an int64 no more than `limit`."""
    return types.none, lambda b, p, n: b.atomic_rmw("min", slot(b, p, I64, I64(0)), n, "monotonic")


@primitive(types.Integer)
def pointer_to(address: Any) -> Definition:
    return PointerType("u1"), lambda b, address: b.inttoptr(address, ADDRESS)


@primitive(PointerType)
def prefetch(pointer: PointerType) -> Definition:
    """Ask for a cache line. Any address will do: a prefetch never faults."""
    to_read, keep, data = I32(0), I32(3), I32(1)
    name = "llvm.prefetch.p0"
    return types.none, lambda b, p: b.llvm(name, ir.VoidType(), p, to_read, keep, data)


@primitive()
def ticks() -> Definition:
    """Read the processor's clock, in units of its own. It is 0 where none may be read."""

    def emit(b: Builder) -> Value:
        if not b.module.triple.startswith(("aarch64", "arm64")):
            return b.llvm("llvm.readcyclecounter", I64)
        # Before version 16, LLVM would read a counter that only the operating system may.
        register = b.module.add_metadata(["cntvct_el0"])
        return b.llvm("llvm.read_volatile_register.i64", I64, register)

    return types.int64, emit


@primitive(types.Integer)
def opaque(value: Any) -> Definition:
    """Hide a loop's counter. LLVM would unroll the loop 64 times, which slows down short ones."""
    prototype = ir.FunctionType(I64, [I64])
    return types.int64, lambda b, value: b.asm(prototype, "", "=r,0", [value], False)


@primitive(PointerType, types.Number)
def widen(like: PointerType, number: Any) -> Definition:
    """Convert `number` to an element of `like`."""
    return like.element, lambda b, like_address, value: b.cast(value, number, like.element)
