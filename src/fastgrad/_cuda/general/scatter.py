"""The scatter: `put_along_axis`, `scatter_nd`, and the gradients of the gathers.

Sums use atomics where there are some and the order is free. All else sorts the rows of the index
by destination, stably, and gives each run of them to one thread for each column.
"""

import functools
from typing import Any

import numpy as np

from fastgrad._core.backend import UNWRITE, Lookup
from fastgrad._core.dtypes import INT64, number_format, sum_format, word_format
from fastgrad._core.shapes import broadcast_strides, lookup_dims
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.copy import copy
from fastgrad._cuda.general.formats import format_of
from fastgrad._cuda.general.gather import Picked, picked_in, picked_offset, some
from fastgrad._cuda.general.sort import stable_sort
from fastgrad._cuda.intrinsics import move
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View, byte_range
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, split, walk


@functools.cache
def _atomic_adder(value_format: str) -> Any:
    read = format_of(value_format).read

    @cuda.jit
    def add_atomically(
        count: int, places: Walk, axes: Picked, out: Any, index: Any, values: Any, bad: Any
    ) -> None:
        for i in range(first_item(), count, grid_step()):
            a, b, c = offsets(places, i)
            offset, good = picked_offset(axes, index, b)
            if good:
                cuda.atomic.add(out, a + offset, read(values[c]))
            else:
                bad[0] = 1

    return add_atomically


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


@cuda.jit
def write_last(count: int, block: Walk, targets: Any, sources: Any, out: Any, values: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        row, column = split(i, block[0][0])
        if row + 1 == len(targets) or targets[row + 1] != targets[row]:
            a, _, c = offsets(block, column)
            move(out, targets[row] + a, values, sources[row] + c)


@cuda.jit
def unwrite(count: int, block: Walk, targets: Any, sources: Any, out: Any, values: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        row, column = split(i, block[0][0])
        a, _, c = offsets(block, column)
        if row + 1 == len(targets) or targets[row + 1] != targets[row]:
            move(values, sources[row] + c, out, targets[row] + a)
            out[targets[row] + a] = 0
        else:
            values[sources[row] + c] = 0


_MOVERS = {None: write_last, UNWRITE: unwrite}


@functools.cache
def _run_reducer(out_format: str, value_format: str, reduce: str) -> Any:
    _, read_old, write = format_of(out_format)
    read, adds, lowers = format_of(value_format).read, reduce == "add", reduce == "min"

    @cuda.jit
    def reduce_runs(
        count: int, block: Walk, targets: Any, sources: Any, out: Any, values: Any
    ) -> None:
        for i in range(first_item(), count, grid_step()):
            row, column = split(i, block[0][0])
            target = targets[row]
            if row and targets[row - 1] == target:
                continue
            a, _, c = offsets(block, column)
            held = out[target + a]
            while row < len(targets) and targets[row] == target:
                old, new = read_old(held), read(values[sources[row] + c])
                if adds:
                    held = write(old + new)
                elif not (old != old or (old <= new if lowers else old >= new)):
                    held = write(new)
                row += 1
            out[target + a] = held

    return reduce_runs


def _formats(out: View, values: View, reduce: str | None) -> tuple[str, str]:
    if reduce in (None, UNWRITE):
        return (word_format(out.dtype.itemsize),) * 2
    if out.dtype.kind == "c":  # the two parts add apart
        return (f"f{out.dtype.itemsize // 2}",) * 2
    name = sum_format if reduce == "add" else number_format
    return name(out.dtype), name(values.dtype)


def scatter(
    queue: Queue,
    out: View,
    initial: View | None,
    index: View,
    values: View,
    lookup: Lookup,
    reduce: str | None,
    deterministic: bool,
) -> bool:
    if initial is not None:
        copy(queue, out, initial)
    work, index, values = map(queue.aligned, (out, index, values))
    formats, bad = _formats(out, values, reduce), queue.flag()
    stored = [format_of(name).stored for name in formats]
    word, value_word = (dtype.itemsize for dtype in stored)
    steps = broadcast_strides(values.shape, values.strides, len(lookup.shape))
    dims = lookup_dims(lookup, work.strides, index.strides, steps)
    dims.append((out.dtype.itemsize // word, word, 0, word))
    words = word, index.dtype.itemsize, value_word
    origins = work.origin, index.origin, values.origin
    axes, index = picked_in(work, word, index, lookup), some(queue, index)
    arrays = (work, stored[0]), (values, stored[1])

    if (
        reduce == "add"
        and word >= 4
        and not (deterministic and np.issubdtype(stored[0], np.floating))
    ):
        places, kernel = walk(dims, words, origins), _atomic_adder(formats[1])
        queue.run(kernel, places[0][0], places, axes, arrays[0], index, arrays[1], bad)
        if queue.raised(bad):
            return False
    else:
        rows = walk([dim for dim in dims if dim[2] or not dim[1]], words, origins)
        block = walk([dim for dim in dims if dim[1] and not dim[2]], words)
        count, (low, high) = rows[0][0], byte_range(work)
        targets, sources = queue.empty((count,), INT64), queue.empty((count,), INT64)
        queue.run(list_rows, count, rows, axes, index, targets, sources, bad)
        if queue.raised(bad):
            return False
        targets, sources = stable_sort(queue, targets, sources, (high - low) // word)
        kernel = _MOVERS.get(reduce) or _run_reducer(*formats, reduce)
        queue.run(kernel, count * block[0][0], block, targets, sources, *arrays)
    if work is not out:
        copy(queue, out, work)
    return True
