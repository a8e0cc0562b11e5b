"""The loops that gathering and scattering share: follow an index into `x`, and act there."""

from typing import NamedTuple

import numpy as np

from fastgrad._backend import Lookup, Shape
from fastgrad._cpu import tuning
from fastgrad._cpu.actions import LINES_AHEAD, act, act_on_block, blocks_ahead
from fastgrad._cpu.blocks import prefetch_bytes
from fastgrad._cpu.compiler import inline, kernel, splice
from fastgrad._cpu.ir.pointers import Integers, Pointer, Table, prefetch, retype
from fastgrad._cpu.ir.simd import count_true, lane_numbers, load, partition, store
from fastgrad._cpu.memory import LINE
from fastgrad._cpu.walk import Axis
from fastgrad._shapes import Dim

_BATCH = 256
_ROWS_AHEAD = 8
OWNED_BATCH = 512
LIST_BYTES = 8 * (OWNED_BATCH + 2 * LINES_AHEAD)
SCRATCH_BYTES = 2 * LIST_BYTES


class Visit(NamedTuple):
    """A tile's axes over `x`, the index and the values."""

    rows: Axis
    columns: Axis
    picked: Table  # for each coordinate, the length and the stride of its axis of x
    coordinate_stride: int
    ahead: int  # in blocks


def _ahead(columns: Dim) -> int:
    return blocks_ahead(columns[0] * abs(columns[1]))


def visit(rows: Dim, columns: Dim, lookup: Lookup, x_strides: Shape, index_strides: Shape) -> Visit:
    picked = [(lookup.x_shape[axis], x_strides[axis]) for axis in lookup.picked]
    stride = index_strides[-1] if len(picked) > 1 else 0
    return Visit(Axis(*rows), Axis(*columns), np.array(picked, np.int64), stride, _ahead(columns))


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


def visit_along(rows: Dim, columns: Dim, length: int, step: int) -> Visit:
    """A visit whose index picks along one axis that is not one of `x`'s own."""
    return Visit(
        Axis(*rows), Axis(*columns), np.array([length, step], np.int64), 0, _ahead(columns)
    )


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
            act(action, base + (column * across.a + offset), line + column * across.c)
    return 0


@inline
def _visit_list(
    x: Pointer,
    values: Pointer,
    step: int,
    columns: int,
    job: Visit,
    places: Pointer,
    count: int,
    action: int,
) -> None:
    """Act on the blocks at `places`, in steps, for the rows that are listed after them."""
    rows, pitch, across = places + LIST_BYTES, job.rows.c, job.columns
    if columns == 1:
        for i in range(count):
            prefetch(x + places[i + LINES_AHEAD] * step)
            act(action, x + places[i] * step, values + rows[i] * pitch)
        return
    for i in range(count):
        block, later_block = x + places[i] * step, x + places[i + job.ahead] * step
        row, later_row = values + rows[i] * pitch, values + rows[i + job.ahead] * pitch
        act_on_block(action, block, row, columns, across, later_block, later_row)


@kernel
def visit_blocks(
    x: Pointer,
    index: Pointer,
    values: Pointer,
    rows: int,
    columns: int,
    job: Visit,
    places: Integers,
    action: int,
    k: int,
) -> int:
    """Each row of the index picks a block. A batch is followed first, to prefetch its blocks."""
    down, listed = job.rows, places + LIST_BYTES
    for first in range(0, rows, _BATCH):
        count = min(_BATCH, rows - first)
        for i in range(count):
            offset, bad = _follow(job, index + (first + i) * down.b, k)
            if bad:
                return 1
            places[i], listed[i] = offset + (first + i) * down.a, first + i
            if columns == 1:
                prefetch(x + places[i])
        _visit_list(x, values, 1, columns, job, places, count, action)
    return 0


@inline
def list_owned(places: Pointer, index: Pointer, first: int, rows: int, low: int, high: int) -> int:
    """List and count the numbers from `low` up to `high`, in one batch of a contiguous index.

    Their rows, counted from `first`, make a second list after `places`.
    """
    n, count, row = min(OWNED_BATCH, rows - first), 0, lane_numbers(places)
    listed, size = places + LIST_BYTES, index.itemsize
    for i in range(first, first + n, index.lanes):
        number = load(index + i * size)
        owned = (number >= low) & (number < high) & (row < n)
        store(places + count * size, partition(number, owned))
        store(listed + count * size, partition(row, owned))
        count += count_true(owned)
        row += index.lanes
    return count


@kernel
def visit_owned(
    x: Pointer,
    index: Pointer,
    values: Pointer,
    rows: int,
    columns: int,
    job: Visit,
    scratch: Pointer,
    low: int,
    high: int,
    action: int,
) -> int:
    """The index is contiguous, numbered and checked: take the blocks from `low` up to `high`."""
    places = retype(scratch, index)
    for first in range(0, rows, OWNED_BATCH):
        count = list_owned(places, index, first, rows, low, high)
        _visit_list(
            x, values + first * job.rows.c, job.picked[1], columns, job, places, count, action
        )
    return 0
