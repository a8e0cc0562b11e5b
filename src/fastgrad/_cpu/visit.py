"""The loops that gathering and scattering share: follow an index into `x`, and act there."""

import math
from typing import NamedTuple

import numpy as np

from fastgrad._backend import Lookup, Shape
from fastgrad._cpu import tuning
from fastgrad._cpu.actions import LINES_AHEAD, act, act_on_each, blocks_ahead
from fastgrad._cpu.blocks import prefetch_bytes
from fastgrad._cpu.compiler import kernel, specialise
from fastgrad._cpu.ir.pointers import Integers, Pointer, Table, opaque, prefetch
from fastgrad._cpu.memory import LINE
from fastgrad._cpu.walk import Axis
from fastgrad._shapes import Dim

BATCH = 256  # rows that are followed before any is acted on
_ROWS_AHEAD = 8
_UNROLLED = 4


class Visit(NamedTuple):
    """A tile's axes over `x`, the index and the values."""

    rows: Axis
    columns: Axis
    picked: Table  # for each coordinate, the length and the stride of its axis of x
    coordinate_stride: int
    ahead: int  # in blocks


def visit(rows: Dim, columns: Dim, lookup: Lookup, x_strides: Shape, index_strides: Shape) -> Visit:
    picked = [n for axis in lookup.picked for n in (lookup.x_shape[axis], x_strides[axis])]
    stride = index_strides[-1] if len(lookup.picked) > 1 else 0
    return visit_along(rows, columns, *picked)._replace(coordinate_stride=stride)


def visit_along(rows: Dim, columns: Dim, *picked: int) -> Visit:
    """A visit by the length and stride of what is picked, which need not be an axis of `x`."""
    ahead = blocks_ahead(columns[0] * abs(columns[1]))
    return Visit(Axis(*rows), Axis(*columns), np.array(picked, np.int64), 0, ahead)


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


def narrow_width(lookup: Lookup, columns: Dim, itemsize: int, value_size: int) -> int:
    """The width of a block, if the job is large enough to compile a loop for it; or else 0."""
    n, dense = columns[0], columns[1:] == (itemsize, 0, value_size)
    narrow = dense and n <= tuning.NARROW_WIDTH and n * itemsize < LINE
    return n if n == 1 or (narrow and math.prod(lookup.shape) >= tuning.NARROW_COUNT) else 0


@specialise
def follow(job: Visit, index: Pointer, k: int) -> tuple[int, bool]:
    """The offset in `x` that `k` coordinates name, and whether one is out of bounds."""
    offset, bad = 0, False
    for i in range(k):
        n, position = job.picked[2 * i], np.int64((index + i * job.coordinate_stride)[0])
        if index.signed:
            position += n & (position >> 63)
        bad |= np.uint64(position) >= np.uint64(n)
        offset += position * job.picked[2 * i + 1]
    return offset, bad


@specialise
def _visit_dense(
    x: Pointer,
    index: Pointer,
    values: Pointer,
    count: int,
    along: Axis,
    job: Visit,
    onward: int,
    ahead: int,
    action: int,
    width: int,
) -> int:
    """A short cut along a dense index and dense values, with one test for each position.

    Returns how far it got: it stops at the first that is negative or bad, and before the last few.
    """
    n, stride, size = np.uint64(job.picked[0]), job.picked[1], width * values.itemsize
    if along.b != index.itemsize or along.c != size:
        return 0
    first = 0
    while first + _UNROLLED + ahead <= count:
        if onward:
            prefetch(x + (onward + first * x.itemsize))
        for i in range(_UNROLLED):
            if ahead:
                prefetch(x + (ahead * along.a + np.int64(index[first + i + ahead]) * stride))
            position = np.int64(index[first + i])
            if np.uint64(position) >= n:
                return first + i
            act_on_each(action, x + position * stride, values + (first + i) * size, width)
            x += along.a
        first = opaque(first + _UNROLLED)
    return first


@kernel
def visit_elements(
    x: Pointer,
    index: Pointer,
    values: Pointer,
    rows: int,
    columns: int,
    job: Visit,
    action: int,
    k: int,
) -> int:
    """The plain loop: each element of the index picks one of `x`. Returns 1 on a bad index."""
    down, across = job.rows, job.columns
    # The hardware does not foresee short rows that are far apart.
    apart = across.b == index.itemsize and columns * across.b <= 16 * LINE < abs(down.b)
    # Nor does it foresee that the next row of x is about to be read all over.
    onward = 0 if across.a else down.a
    for row in range(rows):
        base, picks, line = x + row * down.a, index + row * down.b, values + row * down.c
        if apart:
            prefetch_bytes(picks + _ROWS_AHEAD * down.b, columns * across.b)
            prefetch_bytes(line + _ROWS_AHEAD * down.c, columns * values.itemsize)
        done = 0
        if k == 1:
            done = _visit_dense(base, picks, line, columns, across, job, onward, 0, action, 1)
        for column in range(done, columns):
            if onward:
                prefetch(base + (onward + column * x.itemsize))
            offset, bad = follow(job, picks + column * across.b, k)
            if bad:
                return 1
            act(action, base + (column * across.a + offset), line + column * across.c)
    return 0


@kernel
def visit_narrow(
    x: Pointer,
    index: Pointer,
    values: Pointer,
    rows: int,
    columns: int,
    job: Visit,
    places: Integers,
    action: int,
    k: int,
    width: int,
) -> int:
    """Each row of the index picks `width` adjacent elements. They are prefetched in batches."""
    down, done = job.rows, 0
    if k == 1:
        done = _visit_dense(x, index, values, rows, down, job, 0, LINES_AHEAD, action, width)
    for first in range(done, rows, BATCH):
        count = min(BATCH, rows - first)
        for i in range(count):
            offset, bad = follow(job, index + (first + i) * down.b, k)
            if bad:
                return 1
            places[i] = (first + i) * down.a + offset
            prefetch(x + places[i])
        for i in range(count):
            act_on_each(action, x + places[i], values + (first + i) * down.c, width)
    return 0
