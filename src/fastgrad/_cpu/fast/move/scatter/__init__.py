"""The scatter: `put_along_axis`, `scatter_nd`, and the gradients of the gathers.

Each unit owns its destinations and meets their terms in C order. So there are no atomics, and the
bits do not depend on the number of threads.

`strips` takes any scatter. Where rows of values go to the blocks of a large new result,
`ordered` works in the order of the result, and so writes it only once.
"""

import math

import numpy as np

from fastgrad._core.backend import Lookup, Updates
from fastgrad._core.shapes import broadcast_strides
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.move.actions import BY_REDUCE, TAKE
from fastgrad._cpu.fast.move.copy import copy
from fastgrad._cpu.fast.move.gather import number_blocks
from fastgrad._cpu.fast.move.scatter import cut, ordered, strips
from fastgrad._cpu.memory import in_native_order
from fastgrad._runtime.pool import threads_for


def _last_first(
    index: np.ndarray, values: np.ndarray, lookup: Lookup
) -> tuple[np.ndarray, np.ndarray]:
    """Reverse the turns, so that the last value for a place takes it and the others find zero."""
    turns = tuple(axis for axis, x_axis in enumerate(lookup.x_axes) if x_axis is None)
    of_index = tuple(a for axis in turns if (a := lookup.index_axes[axis]) is not None)
    return (np.flip(index, of_index), np.flip(values, turns)) if turns else (index, values)


def scatter(out: np.ndarray, initial: np.ndarray | None, updates: Updates) -> bool:
    index, values, lookup, reduce = updates[:4]
    index, action, start_from = in_native_order(index), BY_REDUCE[reduce], cut.IN_PLACE
    if initial is not None and initial.size == 1 and initial.dtype in (out.dtype, values.dtype):
        initial, start_from = initial.astype(out.dtype, copy=False), cut.CONSTANT
    elif initial is not None and (initial.dtype, initial.strides) == (out.dtype, out.strides):
        start_from = cut.TWIN
    if action == TAKE:
        index, values = _last_first(index, values, lookup)
    steps = values.strides
    if values.shape != lookup.shape:
        steps = broadcast_strides(values.shape, steps, len(lookup.shape))

    work = out.itemsize * (3 * math.prod(lookup.shape) + out.size * (initial is not None))
    threads, sample, strides = threads_for(work), None, (out.strides, index.strides, steps)
    if work >= tuning.SHARED_WORK and index.size:
        axes = cut.sort_axes(lookup, strides, out.itemsize, values.itemsize)
        rows = axes.row_list
        rows = rows if rows and ordered.pays(rows, action, start_from) else None
        if rows or cut.leave_threads_idle(axes, out.itemsize, threads):
            if (numbers := number_blocks(index, lookup.bounds)) is None:
                return False
            if rows and ordered.scatter((out, initial, numbers, values), rows, threads, action):
                return True
            index, sample = numbers, cut.Sample(numbers, axes.depth.length)

    layouts = (out.dtype, index.dtype, values.dtype), (out.strides, index.strides, steps)
    crowding = sample.crowding(threads) if sample else 0
    launch = strips.plan(lookup, action, *layouts, start_from, threads, crowding)
    if initial is not None and launch.job.start_from == cut.IN_PLACE:
        copy(out, initial)
    cuts = sample.cuts(launch.job.owners) if sample and launch.job.owners > 1 else None
    return not launch(out, index, values, initial, cuts)
