"""Windows: a batch of them is copied out as slices, for the kernels of `select`."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selected, Selection
from fastgrad._core.dtypes import BOOL, INT8, INT64
from fastgrad._core.records import Windows
from fastgrad._core.sections import window_axes
from fastgrad._cuda import tuning
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.entries import entries_of
from fastgrad._cuda.general.formats import load_float, number_of, store_float
from fastgrad._cuda.general.scatter.sort import stable_sort
from fastgrad._cuda.general.select import select
from fastgrad._cuda.general.select.slicing import PRESENT, Rules, read_key
from fastgrad._cuda.intrinsics import device_copy, times
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets
from fastgrad._math import positions
from fastgrad._math.positions import CONSTANT, OUTSIDE

cell_source = device_copy(positions.cell_source)


class _Batch(NamedTuple):
    first: int  # element
    cells: int
    mode: int
    cval: int
    has_gaps: int  # whether the footprint has to be read
    min_count: int


@cuda.jit
def copy_windows(
    n: int,
    batch: _Batch,
    axes: Any,
    places: Walk,
    rules: Rules,
    x: Any,
    where: Any,
    footprint: Any,
    copies: Any,
    kept: Any,
    counts: Any,
) -> None:
    """`copies` and `kept` are (cells, n), so that neighbouring threads write neighbouring words."""
    for i in range(first_item(), n, grid_step()):
        count = 0
        for cell in range(batch.cells):
            at = cell_source(axes, batch.mode, batch.first + i, cell)
            bits, keep = batch.cval, batch.mode == CONSTANT
            if at != OUTSIDE:
                bits = np.int64(x[offsets(places, at)[0]])
                keep = read_key(places, rules, (x, where, 0, 0), at)[1] == PRESENT
            keep = keep and (not batch.has_gaps or footprint[cell] != 0)
            copies[cell * n + i], kept[cell * n + i] = bits, int(keep)
            count += int(keep)
        counts[i] = count >= batch.min_count
        for cell in range(batch.cells if count < batch.min_count else 0):
            kept[cell * n + i] = 0


@cuda.jit
def locate_cells(count: int, batch: _Batch, axes: Any, index: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        if index[i] >= 0:
            index[i] = cell_source(axes, batch.mode, batch.first + (i >> 1), index[i])


def select_windows(
    queue: Queue, out: Selected, x: View, where: View | None, windows: Windows, selection: Selection
) -> bool:
    size, count = x.dtype.itemsize, math.prod(windows.size)
    entries = entries_of(queue, x, where, selection, tuple(range(x.ndim)))
    axes, word = window_axes(x.shape, windows.size, windows.before), f"i{size}"
    cval = int(np.array(windows.cval, f"u{size}").view(word))
    footprint = queue.from_host(windows.cells) if windows.footprint else x
    of_slices, any_empty = selection._replace(axes=(0,), nodata=None, keep=True), False

    most = min(max(1, tuning.WINDOW_BYTES // (count * (size + 1))), x.size)
    room = queue.empty((count * most,), x.dtype), queue.empty((count * most,), BOOL)
    for first in range(0, x.size, most):
        n = min(most, x.size - first)
        has_footprint = int(footprint is not x)
        batch = _Batch(first, count, windows.mode, cval, has_footprint, selection.min_count)
        copies, kept = (array[: count * n, ...].reshape((count, n)) for array in room)
        values, pairs, weight, counts = (
            array and array.reshape((x.size, array.size // x.size))[first : first + n, ...]
            for array in out
        )
        written = copies.flat(word), kept.flat("u1"), counts or queue.empty((n,), INT8)
        queue.run(copy_windows, n, batch, axes, *entries, footprint.flat("u1"), *written)
        any_empty |= select(queue, Selected(values, pairs, weight, None), copies, kept, of_slices)
        if pairs is not None:
            queue.run(locate_cells, 2 * n, batch, axes, pairs)
    return any_empty


@cuda.jit
def list_shares(count: int, signed: int, index: Any, targets: Any, shares: Any, bad: Any) -> None:
    """A share that goes nowhere is sorted to the end."""
    n = count >> 1
    for i in range(first_item(), count, grid_step()):
        at = np.int64(index[i])
        targets[i], shares[i] = at if 0 <= at < n else n, i
        if at >= n or (at < 0 and not signed):
            bad[0] = 1


@cuda.jit
def add_shares(
    count: int, numbers: Any, targets: Any, shares: Any, x_grad: Any, out_grad: Any, weight: Any
) -> None:
    of_sums, of_terms = numbers
    for first in range(first_item(), count, grid_step()):
        at, i = targets[first], first
        if at == count >> 1 or (first and targets[first - 1] == at):
            continue
        while i < count and targets[i] == at:
            term, upper = shares[i] >> 1, shares[i] & 1
            share = weight[term] if upper else 1 - weight[term]
            if share != 0:
                part = times(load_float(out_grad, term, of_terms), share)
                store_float(x_grad, at, of_sums, load_float(x_grad, at, of_sums) + part)
            i += 1


def select_windows_grad(
    queue: Queue, x_grad: View, out_grad: View, index: View, weight: View
) -> bool:
    queue.fill(x_grad)
    out_grad, index, weight = map(queue.aligned, (out_grad, index, weight))
    listed, bad = [queue.empty((index.size,), INT64) for _ in range(2)], queue.flag()
    queue.run(list_shares, index.size, int(index.dtype.kind == "i"), index, *listed, bad)
    targets, shares = stable_sort(queue, listed[0], listed[1], x_grad.size + 1)
    numbers = number_of(x_grad.dtype), number_of(out_grad.dtype)
    arrays = x_grad.flat("u1"), out_grad.flat("u1"), weight
    queue.run(add_shares, index.size, numbers, targets, shares, *arrays)
    return not queue.raised(bad)
