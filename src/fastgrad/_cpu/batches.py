"""Visits that list a batch of places first, so as to prefetch blocks or to skip some rows."""

from fastgrad._cpu.actions import LINES_AHEAD, act_on_block, act_on_each
from fastgrad._cpu.compiler import inline, kernel, specialise
from fastgrad._cpu.ir.pointers import Integers, Pointer, prefetch, retype
from fastgrad._cpu.ir.simd import count_true, lane_numbers, load, partition, store
from fastgrad._cpu.visit import BATCH, Visit, follow

OWNED_BATCH = 512
LIST_BYTES = 8 * (OWNED_BATCH + 2 * LINES_AHEAD)
SCRATCH_BYTES = 2 * LIST_BYTES


@specialise
def _visit_list(
    x: Pointer,
    values: Pointer,
    step: int,
    columns: int,
    job: Visit,
    places: Pointer,
    count: int,
    action: int,
    width: int,
) -> None:
    """Act on the blocks at `places`, in steps, for the rows that are listed after them."""
    rows, pitch, across = places + LIST_BYTES, job.rows.c, job.columns
    if width:
        for i in range(count):
            prefetch(x + places[i + LINES_AHEAD] * step)
            act_on_each(action, x + places[i] * step, values + rows[i] * pitch, width)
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
    for first in range(0, rows, BATCH):
        count = min(BATCH, rows - first)
        for i in range(count):
            offset, bad = follow(job, index + (first + i) * down.b, k)
            if bad:
                return 1
            places[i], listed[i] = offset + (first + i) * down.a, first + i
        _visit_list(x, values, 1, columns, job, places, count, action, 0)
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
    width: int,
) -> int:
    """The index is contiguous, numbered and checked: take the blocks from `low` up to `high`."""
    places = retype(scratch, index)
    for first in range(0, rows, OWNED_BATCH):
        count = list_owned(places, index, first, rows, low, high)
        _visit_list(
            x,
            values + first * job.rows.c,
            job.picked[1],
            columns,
            job,
            places,
            count,
            action,
            width,
        )
    return 0
