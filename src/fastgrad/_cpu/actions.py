"""What a gather or a scatter does at a place that the index names."""

from fastgrad._cpu.blocks import copy_bytes, stream_bytes, whole_lines
from fastgrad._cpu.compiler import inline
from fastgrad._cpu.ir.pointers import VECTOR_BYTES, Pointer, opaque, retype
from fastgrad._cpu.ir.simd import extreme, load, store
from fastgrad._cpu.walk import Axis

# STREAM gathers past the caches. The last two touch no x: NUMBER records the place itself.
GATHER, STREAM, WRITE, ADD, MIN, MAX, NUMBER, CHECK = range(8)


@inline
def act(action: int, x: Pointer, value: Pointer) -> None:
    if action <= STREAM:
        value[0] = x[0]
    elif action == WRITE:
        x[0] = value[0]
    elif action == ADD:
        x[0] += value[0]
    elif action == NUMBER:
        value[0] = x.address
    elif action != CHECK:
        old, new = x[0], value[0]
        stays = old.real <= new.real if action == MIN else old.real >= new.real
        x[0] = old if stays | (old != old) else new


@inline
def act_on_block(action: int, x: Pointer, values: Pointer, columns: int, across: Axis) -> None:
    size = columns * x.itemsize
    if across.a != x.itemsize or across.c != values.itemsize:
        for column in range(columns):
            act(action, x + column * across.a, values + column * across.c)
    elif action == STREAM and whole_lines(values, size):
        stream_bytes(values, x, size)
    elif action <= STREAM:
        copy_bytes(values, x, size)
    elif action == WRITE:
        copy_bytes(x, values, size)
    elif values.plain:
        i = 0
        while i <= size - VECTOR_BYTES:
            old, new = load(x + i), load(retype(values + i, x))
            store(x + i, old + new if action == ADD else extreme(x, old, new, action == MAX))
            i = opaque(i + VECTOR_BYTES)
        while i < size:
            act(action, x + i, values + i)
            i = opaque(i + x.itemsize)
    else:
        for column in range(columns):
            act(action, x + column * x.itemsize, values + column * values.itemsize)
