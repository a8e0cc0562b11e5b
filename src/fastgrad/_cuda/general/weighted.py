"""Weighted quantiles: sort each slice, and search the running sums of its weights."""

import math
from typing import Any

import numpy as np

from fastgrad._core.backend import Selected, Selection, bad_weight
from fastgrad._core.dtypes import BOOL, FLOAT64, INT64
from fastgrad._core.order import MIDPOINT
from fastgrad._core.passes import selecting
from fastgrad._core.shapes import broadcast_strides
from fastgrad._core.weights import WEIGHTLESS
from fastgrad._cuda import tuning
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.entries import Entries, by_key, entries_of, slices_last
from fastgrad._cuda.general.reals import reals
from fastgrad._cuda.general.scatter.sort import stable_sort
from fastgrad._cuda.general.select.finish import Request, finish, in_launches
from fastgrad._cuda.general.select.slicing import SKIPPED, SPOILED, SPOILS, Rules, read_key
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, split, walk
from fastgrad._cuda.weighted_quantile import first_reaching, weighted_quantile


@cuda.jit
def list_slices(size: int, n: int, items: Any, slices: Any) -> None:
    for i in range(first_item(), size, grid_step()):
        slices[i] = split(items[i], n)[0]


@cuda.jit
def read_weights(
    size: int,
    places: Walk,
    rules: Rules,
    x: Any,
    where: Any,
    n: int,
    steps: Walk,
    weights: Any,
    items: Any,
    out: Any,
    spoiled: Any,
    bad: Any,
) -> None:
    for i in range(first_item(), size, grid_step()):
        state = read_key(places, rules, (x, where, 0, 0), items[i])[1]
        out[i] = weight = 0.0 if state == SKIPPED else weights[offsets(steps, items[i])[0]]
        if not 0 <= weight < math.inf:
            bad[0] = 1
        if state == SPOILS:
            spoiled[split(i, n)[0]] = True


@cuda.jit
def sum_parts(count: int, length: int, weights: Any, totals: Any) -> None:
    """Each part of a slice gets running sums of its own."""
    for item in range(first_item(), count, grid_step()):
        i, part = split(item, totals.shape[1])
        sums = weights[i, part * length : (part + 1) * length]
        for j in range(1, len(sums)):
            sums[j] += sums[j - 1]
        totals[i, part] = sums[len(sums) - 1]


@cuda.jit
def search_parts(
    slices: int,
    length: int,
    positions: Any,
    weights: Any,
    totals: Any,
    order: Any,
    q: Any,
    bad: Any,
) -> None:
    for i in range(first_item(), slices, grid_step()):
        ends = totals[i]
        for part in range(1, len(ends)):
            ends[part] += ends[part - 1]
        total = ends[len(ends) - 1]
        if total == math.inf:
            bad[0] = 1
        for nth in range(len(q)):
            part = first_reaching(ends, 0.0, total, q[nth])
            sums = weights[i, part * length : (part + 1) * length]
            before = ends[part - 1] if part else 0.0
            found = order[i, part * length + first_reaching(sums, before, total, q[nth])]
            positions[nth, i] = found if total > 0 else WEIGHTLESS


@cuda.jit
def write_picks(
    slices: int,
    places: Walk,
    rules: Rules,
    x: Any,
    where: Any,
    n: int,
    picks: Any,
    spoiled: Any,
    request: Request,
    q: Any,
    numbers: Any,
    values: Any,
    index: Any,
    weights: Any,
    lacking: Any,
) -> None:
    asked = request, q, numbers, values, index, weights, lacking
    for i in range(first_item(), slices, grid_step()):
        for nth in range(request.quantiles):
            item = picks[request.first + nth, i]
            key, position = read_key(places, rules, (x, where, 0, 0), max(item, 0))[0], item - i * n
            count = SPOILED if spoiled[i] else 0 if item == WEIGHTLESS else 1
            finish(rules, asked, slices, i, nth, count, (key, key, position, position))


def _sorted_slices(queue: Queue, entries: Entries, slices: int, n: int) -> View:
    numbers, items = by_key(queue, entries)
    queue.run(list_slices, slices * n, n, items, numbers)
    return stable_sort(queue, numbers, items, slices)[1]


def _picks(queue: Queue, weights: View, items: View, q: View, bad: View) -> View:
    (slices, n), length = weights.shape, tuning.WEIGHED_PART
    picks = queue.empty((q.size, slices), INT64)
    out = picks.shaped(picks.shape)
    sums = weights.shaped((slices, n))
    order = items.shaped((slices, n))
    if n <= length:
        queue.run(weighted_quantile, slices, out, sums, order, q, bad)
    else:
        shape = slices, -(-n // length)
        totals = queue.empty(shape, FLOAT64).shaped(shape)
        queue.run(sum_parts, math.prod(shape), length, sums, totals)
        queue.run(search_parts, slices, length, out, sums, totals, order, q, bad)
    return picks


def select_weighted(
    queue: Queue, out: Selected, x: View, where: View | None, selection: Selection, weights: View
) -> bool:
    n = math.prod(x.shape[axis] for axis in selection.axes)
    order = slices_last(x.ndim, selection.axes)
    entries, slices = entries_of(queue, x, where, selection, order), x.size // n
    items = _sorted_slices(queue, entries, slices, n)

    weights = reals(queue, weights, None, selecting((), (), MIDPOINT, False)).reshape(weights.shape)
    strides = broadcast_strides(weights.shape, weights.strides, x.ndim)
    source = walk([(x.shape[axis], strides[axis]) for axis in order], (8,)), weights
    listed = queue.empty((slices, n), FLOAT64)
    spoiled = queue.filled((slices,), BOOL)
    bad = queue.flag()
    queue.run(read_weights, x.size, *entries, n, *source, items, listed, spoiled, bad)
    picks = _picks(queue, listed, items, queue.from_host(np.array(selection.q)), bad)
    if queue.raised(bad):
        raise bad_weight()
    arguments = *entries, n, picks.shaped(picks.shape), spoiled
    return in_launches(
        queue, out, x, selection, lambda asked: queue.run(write_picks, slices, *arguments, *asked)
    )
