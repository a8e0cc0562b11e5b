"""The loops that gathering and scattering share: follow an index into `x`, and act there."""

from typing import NamedTuple

import numpy as np

from fastgrad._backend import Lookup, Shape
from fastgrad._cpu import tuning
from fastgrad._cpu.blocks import copy_bytes, prefetch_bytes, stream_bytes, whole_lines
from fastgrad._cpu.compiler import inline, kernel, splice
from fastgrad._cpu.ir.pointers import (
    VECTOR_BYTES,
    Integers,
    Pointer,
    Table,
    opaque,
    prefetch,
    retype,
)
from fastgrad._cpu.ir.simd import extreme, load, store
from fastgrad._cpu.memory import LINE
from fastgrad._cpu.walk import Axis
from fastgrad._shapes import Dim

GATHER, STREAM, WRITE, ADD, MIN, MAX, CHECK = range(7)

_BATCH = 256
_LINES_AHEAD = 40
_ROWS_AHEAD = 8
SCRATCH_BYTES = 2 * 8 * (_BATCH + _LINES_AHEAD)


class Visit(NamedTuple):
    """A tile's axes over `x`, the index and the values."""

    rows: Axis
    columns: Axis
    picked: Table  # for each coordinate, the length and the stride of its axis of x
    coordinate_stride: int


def visit(rows: Dim, columns: Dim, lookup: Lookup, x_strides: Shape, index_strides: Shape) -> Visit:
    picked = [(lookup.x_shape[axis], x_strides[axis]) for axis in lookup.picked]
    stride = index_strides[-1] if len(picked) > 1 else 0
    return Visit(Axis(*rows), Axis(*columns), np.array(picked, np.int64), stride)


def strip_width(lookup: Lookup, rows: Dim, columns: Dim, itemsize: int) -> int:
    """How many columns of `x` to pack at a time, or 0 where that would not pay.

    It pays where every element of a row picks its own row of `x`, which is too large for the
    cache, and most of which is picked.
    """
    if len(lookup.picked) != 1 or rows[1] or not (columns[1] and columns[2]):
        return 0
    depth = lookup.bounds[0]
    if depth * columns[0] * itemsize <= tuning.CACHED_BYTES or 4 * rows[0] < depth:
        return 0
    line = max(1, tuning.STRIP_BYTES // itemsize)
    width = max(1, tuning.CACHED_BYTES // (depth * itemsize * line)) * line
    return min(width, columns[0]) if depth * width * itemsize <= tuning.STAGE_BYTES else 0


def staged_visit(rows: Dim, columns: Dim, depth: Axis, itemsize: int) -> Visit:
    """A visit to a packed strip, whose rows are `depth.b` apart."""
    picked = np.array([depth.length, depth.b], np.int64)
    return Visit(Axis(*rows), Axis(*columns)._replace(a=itemsize), picked, 0)


@splice
def _follow(job: Visit, index: Pointer, k: int) -> tuple[int, bool]:
    """The offset in `x` that `k` coordinates name, and whether one is out of bounds."""
    offset, bad = 0, False
    for i in range(k):
        n, position = job.picked[2 * i], np.int64((index + i * job.coordinate_stride)[0])
        if index.signed:
            position += n & (position >> 63)
        bad |= np.uint64(position) >= np.uint64(n)
        offset += position * job.picked[2 * i + 1]
    return offset, bad


@inline
def _act(action: int, x: Pointer, value: Pointer) -> None:
    if action <= STREAM:
        value[0] = x[0]
    elif action == WRITE:
        x[0] = value[0]
    elif action == ADD:
        x[0] += value[0]
    elif action != CHECK:
        old, new = x[0], value[0]
        stays = old.real <= new.real if action == MIN else old.real >= new.real
        x[0] = old if stays | (old != old) else new


@kernel
def visit_elements(
    x: Pointer,
    index: Pointer,
    values: Pointer,
    rows: int,
    columns: int,
    job: Visit,
    scratch: Integers,
    low: int,
    high: int,
    action: int,
    k: int,
) -> int:
    """The plain loop: each element of the index picks one of `x`. Returns 1 on a bad index."""
    down, across = job.rows, job.columns
    # The hardware does not foresee short rows that are far apart.
    apart = across.b == index.itemsize and columns * across.b <= 16 * LINE < abs(down.b)
    # Nor does it foresee that the next row of x is about to be read all over.
    onward = across.a == 0 and down.a != 0
    for row in range(rows):
        base, picks, line = x + row * down.a, index + row * down.b, values + row * down.c
        if apart:
            prefetch_bytes(picks + _ROWS_AHEAD * down.b, columns * across.b)
            prefetch_bytes(line + _ROWS_AHEAD * down.c, columns * values.itemsize)
        for column in range(columns):
            if onward:
                prefetch(base + (down.a + column * x.itemsize))
            offset, bad = _follow(job, picks + column * across.b, k)
            if bad:
                return 1
            _act(action, base + (column * across.a + offset), line + column * across.c)
    return 0


@inline
def _act_on_block(action: int, x: Pointer, values: Pointer, columns: int, across: Axis) -> None:
    size = columns * x.itemsize
    if across.a != x.itemsize or across.c != values.itemsize:
        for column in range(columns):
            _act(action, x + column * across.a, values + column * across.c)
    elif action == STREAM and whole_lines(values, size):
        stream_bytes(values, x, size)
    elif action <= STREAM:
        copy_bytes(values, x, size)
    elif action == WRITE:
        copy_bytes(x, values, size)
    elif action != CHECK and values.plain:
        i = 0
        while i <= size - VECTOR_BYTES:
            old, new = load(x + i), load(retype(values + i, x))
            store(x + i, old + new if action == ADD else extreme(x, old, new, action == MAX))
            i = opaque(i + VECTOR_BYTES)
        while i < size:
            _act(action, x + i, values + i)
            i = opaque(i + x.itemsize)
    else:
        for column in range(columns):
            _act(action, x + column * x.itemsize, values + column * values.itemsize)


@kernel
def visit_blocks(
    x: Pointer,
    index: Pointer,
    values: Pointer,
    rows: int,
    columns: int,
    job: Visit,
    scratch: Integers,
    low: int,
    high: int,
    action: int,
    k: int,
) -> int:
    """Each row of the index picks a block, which a scatter skips unless it is from `low` to `high`.

    A batch of rows is followed first, so that blocks can be prefetched.
    """
    down, across = job.rows, job.columns
    head = min(columns * x.itemsize, 16 * LINE) if across.a == x.itemsize else 1
    ahead = _LINES_AHEAD // (1 + head // LINE)
    small = columns * x.itemsize <= LINE
    for first in range(0, rows, _BATCH):
        count = 0
        for row in range(first, min(first + _BATCH, rows)):
            offset, bad = _follow(job, index + row * down.b, k)
            if bad:
                return 1
            scratch[2 * count], scratch[2 * count + 1] = offset + row * down.a, row * down.c
            owned = action <= STREAM or np.uint64(offset - low) < np.uint64(high - low)
            if small:
                prefetch(x + (offset + row * down.a if owned else 0))
            count += owned
        if columns == 1:
            for i in range(count):
                _act(action, x + scratch[2 * i], values + scratch[2 * i + 1])
            continue
        for i in range(count):
            if not small:
                prefetch_bytes(x + scratch[2 * (i + ahead)], head)
            if action > STREAM and not small:
                prefetch_bytes(values + scratch[2 * (i + ahead) + 1], head)
            _act_on_block(action, x + scratch[2 * i], values + scratch[2 * i + 1], columns, across)
    return 0
