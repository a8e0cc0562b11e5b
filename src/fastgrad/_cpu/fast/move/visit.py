"""The loops that gathering and scattering share: follow an index into `x`, and act there.

All visits take the same arguments, so that a planner can choose any. `low` and `high` matter only
to `visit_owned`. Each returns 1 on a bad index.
"""

import math
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from fastgrad._core.backend import Lookup
from fastgrad._core.records import Shape
from fastgrad._core.shapes import Dim
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import Choice, Constant, inline, kernel
from fastgrad._cpu.fast.move.actions import (
    LINES_AHEAD,
    Action,
    LookupAxis,
    act_on_block,
    blocks_ahead,
)
from fastgrad._cpu.fast.move.blocks import prefetch_bytes
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer, Table
from fastgrad._cpu.fast.vector.pointers import as_bytes, opaque, prefetch, retype, shift
from fastgrad._cpu.fast.vector.simd import count_true, lane_numbers, load, partition, store
from fastgrad._cpu.memory import LINE

BATCH = 256  # rows that are followed before any is acted on
OWNED_BATCH = 512
LIST_LENGTH = OWNED_BATCH + 2 * LINES_AHEAD  # scratch holds a list of places, then one of rows
SCRATCH_BYTES = 2 * 8 * LIST_LENGTH
_ROWS_AHEAD = 8
_UNROLLED = 4


class Visit(NamedTuple):
    rows: LookupAxis
    columns: LookupAxis
    picked: Table  # for each coordinate, the length and the stride of its axis of x
    coordinate_stride: int
    ahead: int  # in blocks


def visit(rows: Dim, columns: Dim, lookup: Lookup, x_strides: Shape, index_strides: Shape) -> Visit:
    picked = [n for axis in lookup.picked for n in (lookup.x_shape[axis], x_strides[axis])]
    stride = index_strides[-1] if len(lookup.picked) > 1 else 0
    return visit_along(rows, columns, *picked)._replace(coordinate_stride=stride)


def visit_along(rows: Dim, columns: Dim, *picked: int) -> Visit:
    """Describe a visit by the length and stride of what is picked, which may be no axis of `x`."""
    across = LookupAxis(*columns)
    ahead = blocks_ahead(across.length * abs(across.x))
    return Visit(LookupAxis(*rows), across, np.array(picked, np.int64), 0, ahead)


@inline
def _follow(job: Visit, index: Pointer, k: int) -> tuple[int, bool]:
    """Return the offset in `x` that `k` coordinates name, and whether one is out of bounds."""
    offset, bad = 0, False
    for i in range(k):
        n, position = job.picked[2 * i], np.int64(shift(index, i * job.coordinate_stride)[0])
        if index.signed:
            position += n & (position >> 63)
        bad |= np.uint64(position) >= np.uint64(n)
        offset += position * job.picked[2 * i + 1]
    return offset, bad


@inline
def _follow_batch(
    job: Visit,
    x: Pointer,
    index: Pointer,
    first: int,
    count: int,
    places: Integers,
    k: int,
    prefetches: bool,
) -> bool:
    """List where `count` rows lead, or return False."""
    for i in range(count):
        offset, bad = _follow(job, shift(index, (first + i) * job.rows.index), k)
        if bad:
            return False
        places[i] = offset = offset + (first + i) * job.rows.x
        if prefetches:
            prefetch(shift(x, offset))
    return True


@inline
def _visit_dense(
    x: Pointer,
    index: Pointer,
    values: Pointer,
    count: int,
    along: LookupAxis,
    job: Visit,
    onward: int,
    ahead: int,
    action: Action,
    width: int,
) -> int:
    """Take a short cut along a dense index and dense values, with one test for each position.

    Returns how far it got: it stops at the first that is negative or bad, and before the last few.
    """
    n, stride = np.uint64(job.picked[0]), job.picked[1]
    if along.index != index.itemsize or along.values != width * values.itemsize:
        return 0
    first = 0
    while first + _UNROLLED + ahead <= count:
        if onward:
            prefetch(shift(x + first, onward))
        for i in range(_UNROLLED):
            if ahead:
                prefetch(shift(x, ahead * along.x + np.int64(index[first + i + ahead]) * stride))
            position = np.int64(index[first + i])
            if np.uint64(position) >= n:
                return first + i
            action.on_few(action, shift(x, position * stride), values + (first + i) * width, width)
            x = shift(x, along.x)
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
    scratch: Bytes,
    low: int,
    high: int,
    action: Choice,
    k: Constant,
) -> int:
    """Each element of the index picks one of `x`."""
    down, across = job.rows, job.columns
    # The hardware does not foresee short rows that are far apart.
    apart = across.index == index.itemsize and columns * across.index <= 16 * LINE < abs(down.index)
    # Nor does it foresee that the next row of x is about to be read all over.
    onward = 0 if across.x else down.x
    for row in range(rows):
        base, picks = shift(x, row * down.x), shift(index, row * down.index)
        line = shift(values, row * down.values)
        if apart:
            prefetch_bytes(as_bytes(picks) + _ROWS_AHEAD * down.index, columns * across.index)
            prefetch_bytes(as_bytes(line) + _ROWS_AHEAD * down.values, columns * values.itemsize)
        done = 0
        if k == 1:
            done = _visit_dense(base, picks, line, columns, across, job, onward, 0, action, 1)
        for column in range(done, columns):
            if onward:
                prefetch(shift(base + column, onward))
            offset, bad = _follow(job, shift(picks, column * across.index), k)
            if bad:
                return 1
            place = shift(base, column * across.x + offset)
            action.on_element(place, shift(line, column * across.values))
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
    low: int,
    high: int,
    action: Choice,
    k: Constant,
    width: Constant,
) -> int:
    """Each row of the index picks `width` adjacent elements. They are prefetched in batches."""
    down, done = job.rows, 0
    if k == 1:
        done = _visit_dense(x, index, values, rows, down, job, 0, LINES_AHEAD, action, width)
    for first in range(done, rows, BATCH):
        count = min(BATCH, rows - first)
        if not _follow_batch(job, x, index, first, count, places, k, True):
            return 1
        for i in range(count):
            row = shift(values, (first + i) * down.values)
            action.on_few(action, shift(x, places[i]), row, width)
    return 0


@kernel
def visit_blocks(
    x: Pointer,
    index: Pointer,
    values: Pointer,
    rows: int,
    columns: int,
    job: Visit,
    places: Integers,
    low: int,
    high: int,
    action: Choice,
    k: Constant,
) -> int:
    """Each row of the index picks a block. A later one of the batch is prefetched meanwhile."""
    pitch = job.rows.values
    for first in range(0, rows, BATCH):
        count = min(BATCH, rows - first)
        if not _follow_batch(job, x, index, first, count, places, k, False):
            return 1
        for i in range(count):
            row = shift(values, (first + i) * pitch)
            later_block = as_bytes(x) + places[i + job.ahead]
            later_row = as_bytes(row) + job.ahead * pitch
            target = shift(x, places[i])
            act_on_block(action, target, row, columns, job.columns, later_block, later_row)
    return 0


@inline
def list_owned(places: Pointer, index: Pointer, first: int, rows: int, low: int, high: int) -> Any:
    """List a batch of the numbers from `low` up to `high`, in a contiguous index from `first` on.

    Their rows, counted from `first`, make the second list. Returns their count, and where it ended.
    """
    n, count, row, i = min(2**30, rows - first), 0, lane_numbers(places), 0
    while i < n and count < OWNED_BATCH:
        number = load(index + first + i)
        owned = (number >= low) & (number < high) & (row < n)
        store(places + count, partition(number, owned))
        store(places + (LIST_LENGTH + count), partition(row, owned))
        count, row, i = count + count_true(owned), row + index.lanes, i + index.lanes
    return count, first + i


@kernel
def visit_owned(
    x: Pointer,
    index: Pointer,
    values: Pointer,
    rows: int,
    columns: int,
    job: Visit,
    scratch: Bytes,
    low: int,
    high: int,
    action: Choice,
    width: Constant,
) -> int:
    """The index is contiguous, numbered and checked: take the blocks from `low` up to `high`."""
    places, step, pitch = retype(scratch, index), job.picked[1], job.rows.values
    listed, ahead = places + LIST_LENGTH, LINES_AHEAD if width else job.ahead
    first = 0
    while first < rows:
        batch = shift(values, first * pitch)
        count, first = list_owned(places, index, first, rows, low, high)
        for i in range(count):
            target, row = shift(x, places[i] * step), shift(batch, listed[i] * pitch)
            later_block = as_bytes(x) + places[i + ahead] * step
            later_row = as_bytes(batch) + listed[i + ahead] * pitch
            if width:
                prefetch(later_block)
                prefetch(later_row)
                action.on_few(action, target, row, width)
            else:
                act_on_block(action, target, row, columns, job.columns, later_block, later_row)
    return 0


AnyVisit: TypeAlias = Annotated[Any, visit_elements]


def strip_width(lookup: Lookup, rows: LookupAxis, columns: LookupAxis, itemsize: int) -> int:
    """Return how many columns of `x` to pack at a time, or 0 where that would not pay.

    It pays where every element of a row picks its own row of `x`, which is too large for the
    cache, and most of which is picked.
    """
    if len(lookup.picked) != 1 or rows.x or not (columns.x and columns.index):
        return 0
    depth = lookup.bounds[0]
    if depth * columns.length * itemsize <= tuning.CACHED_BYTES or 4 * rows.length < depth:
        return 0
    line = max(1, tuning.STRIP_BYTES // itemsize)
    width = max(1, tuning.CACHED_BYTES // (depth * itemsize * line)) * line
    return min(width, columns.length) if depth * width * itemsize <= tuning.STAGE_BYTES else 0


def narrow_width(lookup: Lookup, columns: LookupAxis, itemsize: int, value_size: int) -> int:
    """Return a block's width if the job is large enough to compile a loop for it, or else 0."""
    n, dense = columns.length, columns[1:] == (itemsize, 0, value_size)
    narrow = dense and n <= tuning.NARROW_WIDTH and n * itemsize < LINE
    return n if n == 1 or (narrow and math.prod(lookup.shape) >= tuning.NARROW_COUNT) else 0


def lie_far_apart(lookup: Lookup, x_strides: Shape, run: int) -> bool:
    """Say whether single elements come from so far that a `run` of them is worth prefetching."""
    spacing = min([LINE, *(abs(x_strides[axis]) for axis in lookup.picked)])
    return math.prod(lookup.bounds) * spacing >= tuning.FAR_BYTES and run >= tuning.PREFETCHED_RUN
