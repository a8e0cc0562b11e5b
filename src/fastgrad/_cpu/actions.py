"""What a gather or a scatter does at a place that the index names."""

import numpy as np

from fastgrad._cpu.blocks import copy_bytes, prefetch_bytes, whole_lines
from fastgrad._cpu.compiler import inline, specialise
from fastgrad._cpu.ir.pointers import VECTOR_BYTES, Pointer, opaque, prefetch, retype
from fastgrad._cpu.ir.simd import extreme, load, splat, store, stream
from fastgrad._cpu.memory import LINE
from fastgrad._cpu.walk import Axis
from fastgrad._dtypes import number_format, sum_format, word_format

# STREAM gathers past the caches, and TAKE leaves a zero behind. The last two touch no x: NUMBER
# records the place itself.
GATHER, STREAM, WRITE, TAKE, ADD, MIN, MAX, NUMBER, CHECK = range(9)
LINES_AHEAD = 32


def blocks_ahead(size: int) -> int:
    """How far ahead to prefetch blocks of `size` bytes."""
    return max(1, min(LINES_AHEAD, 2 * LINES_AHEAD * LINE // max(size, 1)))


def formats_for(action: int, x: np.dtype, index: np.dtype, values: np.dtype) -> dict[str, str]:
    """The formats to scatter in. Dtypes that the action treats alike share a kernel."""
    name = sum_format if action == ADD else number_format
    formats = [word_format(d.itemsize) if action <= TAKE else name(d) for d in (x, values)]
    return {"x": formats[0], "index": number_format(index), "values": formats[1]}


@inline
def act(action: int, x: Pointer, value: Pointer) -> None:
    if action <= STREAM:
        value[0] = x[0]
    elif action == WRITE:
        x[0] = value[0]
    elif action == TAKE:
        value[0], x[0] = x[0], 0
    elif action == ADD:
        x[0] += value[0]
    elif action == NUMBER:
        value[0] = x.address
    elif action != CHECK:
        old, new = x[0], value[0]
        stays = old.real <= new.real if action == MIN else old.real >= new.real
        x[0] = old if stays | (old != old) else new


@inline
def _act_on_vector(action: int, x: Pointer, values: Pointer) -> None:
    if action == GATHER:
        store(values, load(x))
    elif action == STREAM:
        stream(values, load(x))
    elif action == WRITE:
        store(x, load(values))
    elif action == TAKE:
        store(values, load(x))
        store(x, splat(x, 0))
    else:
        old, new = load(x), load(retype(values, x))
        store(x, old + new if action == ADD else extreme(x, old, new, action == MAX))


@specialise
def act_on_each(action: int, x: Pointer, values: Pointer, width: int) -> None:
    """On less than a line of adjacent elements. `width` is a constant, so this has no branch."""
    if action <= STREAM:
        copy_bytes(values, x, width * x.itemsize)
    elif action == WRITE:
        copy_bytes(x, values, width * x.itemsize)
    elif values.plain and width == x.lanes:
        _act_on_vector(action, x, values)
    else:
        for i in range(width):
            act(action, x + i * x.itemsize, values + i * values.itemsize)


@inline
def _act_on_lines(
    action: int, x: Pointer, values: Pointer, size: int, later_x: Pointer, later_values: Pointer
) -> None:
    """One prefetch for each line done: in bursts, they take a quarter longer."""
    i = 0
    while i < size:
        prefetch(later_x + i)
        if action > STREAM:
            prefetch(later_values + i)
        _act_on_vector(action, x + i, values + i)
        _act_on_vector(action, x + (i + VECTOR_BYTES), values + (i + VECTOR_BYTES))
        i = opaque(i + LINE)


@inline
def act_on_block(
    action: int,
    x: Pointer,
    values: Pointer,
    columns: int,
    across: Axis,
    later_x: Pointer,
    later_values: Pointer,
) -> None:
    """Meanwhile prefetch what will be read of a later block."""
    size = columns * x.itemsize
    prefetch(later_x + (columns - 1) * across.a)
    if action > STREAM:
        prefetch(later_values + (columns - 1) * across.c)
    if across.a != x.itemsize or across.c != values.itemsize:
        prefetch(later_x)
        if action > STREAM:
            prefetch(later_values)
        for column in range(columns):
            act(action, x + column * across.a, values + column * across.c)
    elif action == STREAM and whole_lines(values, size):
        _act_on_lines(STREAM, x, values, size, later_x, later_values)
    elif action <= WRITE or values.plain:
        i = size & -LINE
        _act_on_lines(GATHER if action == STREAM else action, x, values, i, later_x, later_values)
        if i == size:
            return
        prefetch(later_x + i)
        if action <= STREAM:
            copy_bytes(values + i, x + i, size - i)
            return
        prefetch(later_values + i)
        if action == WRITE:
            copy_bytes(x + i, values + i, size - i)
            return
        if size - i >= VECTOR_BYTES:
            _act_on_vector(action, x + i, values + i)
            i += VECTOR_BYTES
        while i < size:
            act(action, x + i, values + i)
            i = opaque(i + x.itemsize)
    else:
        prefetch_bytes(later_x, min(size, 8 * LINE))
        prefetch_bytes(later_values, min(columns * values.itemsize, 8 * LINE))
        for column in range(columns):
            act(action, x + column * x.itemsize, values + column * values.itemsize)
