"""Sums of 4 bytes or more: by the card's atomics, or for floats in the CPU's order."""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Lookup
from fastgrad._core.dtypes import INT64, part_dtype, sum_format
from fastgrad._core.shapes import broadcast_strides, lookup_dims
from fastgrad._cuda.decorators import variants
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.formats import format_of
from fastgrad._cuda.general.gather import Picked, picked_in, picked_offset, readable
from fastgrad._cuda.general.scatter.sort import stable_sort
from fastgrad._cuda.intrinsics import device
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import Layout, View
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, split, walk
from fastgrad._runtime.plans import planner

_AHEAD = 16  # terms that a thread reads before it adds them, so that their waits overlap


class _Plan(NamedTuple):
    places: Walk
    rows: Walk
    block: Walk  # `places` is these two together
    axes: Picked
    out_word: np.dtype
    value_format: str


@planner
def _plan(out: Layout, index: Layout, values: Layout, lookup: Lookup) -> _Plan:
    part, value_part = part_dtype(out.dtype), part_dtype(values.dtype)
    steps = broadcast_strides(values.shape, values.strides, len(lookup.shape))
    dims = lookup_dims(lookup, out.strides, index.strides, steps)
    dims.append((out.itemsize // part.itemsize, part.itemsize, 0, part.itemsize))
    words = part.itemsize, index.itemsize, value_part.itemsize
    origins = out.origin, index.origin, values.origin
    return _Plan(
        walk(dims, words, origins),
        walk([dim for dim in dims if dim[2] or not dim[1]], words, origins),
        walk([dim for dim in dims if dim[1] and not dim[2]], words),
        picked_in(out, part.itemsize, index, lookup),
        np.dtype(sum_format(part)),
        sum_format(value_part),
    )


@variants
def _atomic_adder(value_format: str) -> Any:
    read = format_of(value_format).read

    @cuda.jit
    def add_atomically(
        count: int, places: Walk, axes: Picked, index: Any, out: Any, values: Any, bad: Any
    ) -> None:
        for i in range(first_item(), count, grid_step()):
            a, b, c = offsets(places, i)
            offset, good = picked_offset(axes, index, b)
            if good:
                cuda.atomic.add(out, a + offset, read(values[c]))
            else:
                bad[0] = 1

    return add_atomically


def add_in_any_order(
    queue: Queue, out: View, index: View, values: View, lookup: Lookup, bad: View
) -> None:
    places, _, _, axes, word, name = _plan(out.layout, index.layout, values.layout, lookup)
    arrays = readable(queue, index), out.flat(word), values.flat(format_of(name).stored)
    queue.run(_atomic_adder(name), places[0][0], places, axes, *arrays, bad)


@cuda.jit
def list_rows(
    count: int, rows: Walk, axes: Picked, index: Any, targets: Any, sources: Any, bad: Any
) -> None:
    for i in range(first_item(), count, grid_step()):
        a, b, c = offsets(rows, i)
        offset, good = picked_offset(axes, index, b)
        targets[i], sources[i] = a + offset, c
        if not good:
            bad[0] = 1


@device
def _end_of_run(targets: Any, start: int) -> int:
    """Search by steps that double, and then halve."""
    last, step = start, 1
    while last + step < len(targets) and targets[last + step] == targets[start]:
        last, step = last + step, 2 * step
    while step > 1:
        step >>= 1
        if last + step < len(targets) and targets[last + step] == targets[start]:
            last += step
    return last + 1


@variants
def _run_adder(value_format: str) -> Any:
    stored, read, _ = format_of(value_format)
    held = stored.type

    @cuda.jit
    def add_runs(
        count: int, block: Walk, targets: Any, sources: Any, out: Any, values: Any
    ) -> None:
        """Each column of a run has a thread: floats that are added in order cannot be shared."""
        terms = cuda.local.array(_AHEAD, held)
        for i in range(first_item(), count, grid_step()):
            start, column = split(i, block[0][0])
            if start and targets[start - 1] == targets[start]:
                continue
            a, _, c = offsets(block, column)
            total, stop = out[targets[start] + a], _end_of_run(targets, start)
            while stop - start >= _AHEAD:
                for k in range(_AHEAD):
                    terms[k] = values[sources[start + k] + c]
                for k in range(_AHEAD):
                    total += read(terms[k])
                start += _AHEAD
            for row in range(start, stop):
                total += read(values[sources[row] + c])
            out[targets[stop - 1] + a] = total

    return add_runs


def add_in_order(
    queue: Queue, out: View, index: View, values: View, lookup: Lookup, bad: View
) -> None:
    """Sort the rows of the index by destination, stably."""
    _, rows, block, axes, word, name = _plan(out.layout, index.layout, values.layout, lookup)
    count = rows[0][0]
    targets, sources = queue.empty((count,), INT64), queue.empty((count,), INT64)
    queue.run(list_rows, count, rows, axes, readable(queue, index), targets, sources, bad)
    targets, sources = stable_sort(queue, targets, sources, out.layout.span // word.itemsize)
    arrays = out.flat(word), values.flat(format_of(name).stored)
    queue.run(_run_adder(name), count * block[0][0], block, targets, sources, *arrays)
