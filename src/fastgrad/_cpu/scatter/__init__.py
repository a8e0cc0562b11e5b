"""The scatter: `put_along_axis`, `scatter_nd`, and the gradients of the gathers.

Each unit owns its destinations and meets their terms in C order. So there are no atomics, and the
bits do not depend on the number of threads.

`strips` takes any scatter. Where rows of values go to the blocks of a large new result,
`overwrite` and `segments` work in the order of the result, and so write it only once.
"""

import math

import numpy as np

from fastgrad._backend import UNWRITE, Lookup
from fastgrad._cpu import tuning
from fastgrad._cpu.actions import ADD, MAX, MIN, TAKE, WRITE
from fastgrad._cpu.copy import copy
from fastgrad._cpu.indices import number_blocks
from fastgrad._cpu.memory import address, in_native_order, optional_address
from fastgrad._cpu.pool import threads_for
from fastgrad._cpu.scatter import strips
from fastgrad._cpu.scatter.axes import CONSTANT, IN_PLACE, TWIN, Rows, as_rows, sort_axes
from fastgrad._cpu.scatter.overwrite import overwrite
from fastgrad._cpu.scatter.owners import Sample
from fastgrad._cpu.scatter.segments import reduce_segments
from fastgrad._shapes import broadcast_strides

_ACTIONS = {None: WRITE, UNWRITE: TAKE, "add": ADD, "min": MIN, "max": MAX}


def _pays_by_destination(rows: Rows, action: int) -> bool:
    size = rows.blocks.a
    if action == TAKE or size > tuning.WIDE_BLOCK_BYTES:
        return False
    if action == WRITE:
        return size >= tuning.OVERWRITE_BLOCK_BYTES
    return (
        size >= tuning.SEGMENTS_BLOCK_BYTES and rows.blocks.length * size >= tuning.SEGMENTS_BYTES
    )


def _last_first(
    index: np.ndarray, values: np.ndarray, lookup: Lookup
) -> tuple[np.ndarray, np.ndarray]:
    """Reverse the turns, so that the last value for a place takes it and the others find zero."""
    turns = tuple(axis for axis, x_axis in enumerate(lookup.x_axes) if x_axis is None)
    of_index = tuple(a for axis in turns if (a := lookup.index_axes[axis]) is not None)
    return (np.flip(index, of_index), np.flip(values, turns)) if turns else (index, values)


def scatter(
    out: np.ndarray,
    initial: np.ndarray | None,
    index: np.ndarray,
    values: np.ndarray,
    lookup: Lookup,
    reduce: str | None,
    deterministic: bool,
) -> bool:
    index, action, start_from = in_native_order(index), _ACTIONS[reduce], IN_PLACE
    if initial is not None and initial.size == 1 and initial.dtype in (out.dtype, values.dtype):
        initial, start_from = initial.astype(out.dtype, copy=False), CONSTANT
    elif initial is not None and (initial.dtype, initial.strides) == (out.dtype, out.strides):
        start_from = TWIN
    if action == TAKE:
        index, values = _last_first(index, values, lookup)
    steps = values.strides
    if values.shape != lookup.shape:
        steps = broadcast_strides(values.shape, steps, len(lookup.shape))

    work = out.itemsize * (3 * math.prod(lookup.shape) + out.size * (initial is not None))
    threads, crowding = threads_for(work), 0
    if work >= tuning.SHARED_WORK and index.size:
        axes = sort_axes(lookup, out.strides, index.strides, steps)
        rows = as_rows(axes, out, values, start_from)
        rows = rows if rows and _pays_by_destination(rows, action) else None
        if rows or strips.leave_threads_idle(axes, out.itemsize, threads):
            if (numbers := number_blocks(index, lookup.bounds)) is None:
                return False
            if rows and initial is not None and action == WRITE:
                overwrite(out, initial, numbers, values, rows, threads)
                return True
            index, sample = numbers, Sample(numbers, axes.depth.length)
            crowding = sample.crowding(threads)
            if rows and initial is not None and crowding == 1:
                reduce_segments(out, initial, numbers, values, rows, threads, action, sample)
                return True

    layouts = (out.dtype, index.dtype, values.dtype), (out.strides, index.strides, steps)
    launch, job = strips.plan(lookup, action, *layouts, start_from, threads, crowding)
    if initial is not None and job.start_from == IN_PLACE:
        copy(out, initial)
    cuts = sample.cuts(job.owners) if job.owners > 1 else None
    arrays = map(address, (out, index, values))
    return not launch(*arrays, optional_address(initial), optional_address(cuts))
