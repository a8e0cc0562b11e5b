"""Weighted quantiles: sort each slice, and search the running sums of its weights."""

import math
from typing import Any

import numpy as np

from fastgrad._core.backend import SPOILED, Selected, Selection, bad_weight
from fastgrad._core.dtypes import BOOL, FLOAT64, INT64
from fastgrad._core.shapes import broadcast_strides
from fastgrad._cuda import tuning
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.entries import by_key, by_slice, entries_of, slices_last
from fastgrad._cuda.general.reals import reals
from fastgrad._cuda.general.select.finish import Wanted, finish, in_launches
from fastgrad._cuda.general.select.slicing import SKIPPED, SPOILS, Rules, read_key
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, split, walk
from fastgrad._cuda.weighted_quantile import (
    count_in_units,
    eased,
    finest_unit,
    first_reaching,
    survey,
    weighted_quantile,
)
from fastgrad._math.weights import EXACT_SUMS, WEIGHTLESS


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
            out[i], bad[0] = 0.0, 1
        if state == SPOILS:
            spoiled[split(i, n)[0]] = True


@cuda.jit
def survey_parts(count: int, length: int, weights: Any, surveys: Any) -> None:
    for item in range(first_item(), count, grid_step()):
        i, part = split(item, surveys.shape[1])
        own = surveys[i, part]
        own[0], own[1], own[2], own[3] = survey(weights[i, part * length : (part + 1) * length])


@cuda.jit
def choose_units(slices: int, n: int, surveys: Any, units: Any, bad: Any) -> None:
    """The survey of a slice's first part becomes that of all."""
    for i in range(first_item(), slices, grid_step()):
        whole = surveys[i, 0]
        for part in range(1, surveys.shape[1]):
            own = surveys[i, part]
            whole[0], whole[1] = whole[0] + own[0], min(whole[1], own[1])
            whole[2], whole[3] = max(whole[2], own[2]), max(whole[3], own[3])
        units[i] = finest_unit(whole[0], n)
        if whole[0] == math.inf:
            bad[0] = 1


@cuda.jit
def weigh_parts(count: int, length: int, weights: Any, totals: Any, units: Any) -> None:
    for item in range(first_item(), count, grid_step()):
        i, part = split(item, totals.shape[1])
        totals[i, part] = count_in_units(weights[i, part * length : (part + 1) * length], units[i])


@cuda.jit
def correct_units(slices: int, totals: Any, units: Any) -> None:
    """The new unit is for the counts."""
    for i in range(first_item(), slices, grid_step()):
        units[i] = 2.0 if survey(totals[i])[0] >= EXACT_SUMS else 1.0


@cuda.jit
def sum_parts(count: int, length: int, weights: Any, totals: Any, units: Any) -> None:
    """Each part of a slice gets running sums of its own."""
    for item in range(first_item(), count, grid_step()):
        i, part = split(item, totals.shape[1])
        sums = weights[i, part * length : (part + 1) * length]
        count_in_units(sums, units[i])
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
    surveys: Any,
    order: Any,
    q: Any,
) -> None:
    for i in range(first_item(), slices, grid_step()):
        ends = totals[i]
        for part in range(1, len(ends)):
            ends[part] += ends[part - 1]
        total = ends[len(ends) - 1]
        for nth in range(len(q)):
            share = eased(q[nth], surveys[i, 0, 1], surveys[i, 0, 2], surveys[i, 0, 3])
            part = first_reaching(ends, 0.0, total, share)
            sums = weights[i, part * length : (part + 1) * length]
            before = ends[part - 1] if part else 0.0
            found = order[i, part * length + first_reaching(sums, before, total, share)]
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
    request: Wanted,
    q: Any,
    numbers: Any,
    values: Any,
    index: Any,
    weights: Any,
    any_empty: Any,
) -> None:
    asked = request, q, numbers, values, index, weights, any_empty
    for i in range(first_item(), slices, grid_step()):
        for nth in range(request.quantiles):
            item = picks[request.first + nth, i]
            key, position = read_key(places, rules, (x, where, 0, 0), max(item, 0))[0], item - i * n
            count = SPOILED if spoiled[i] else 0 if item == WEIGHTLESS else 1
            finish(rules, asked, slices, i, nth, count, (key, key, position, position))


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
        surveys = queue.empty((*shape, 4), FLOAT64).shaped((*shape, 4))
        units, parts = queue.empty((slices,), FLOAT64), (math.prod(shape), length, sums)
        queue.run(survey_parts, *parts, surveys)
        queue.run(choose_units, slices, n, surveys, units, bad)
        queue.run(weigh_parts, *parts, totals, units)
        queue.run(correct_units, slices, totals, units)
        queue.run(sum_parts, *parts, totals, units)
        queue.run(search_parts, slices, length, out, sums, totals, surveys, order, q)
    return picks


def select_weighted(
    queue: Queue, out: Selected, x: View, where: View | None, selection: Selection, weights: View
) -> bool:
    n = math.prod(x.shape[axis] for axis in selection.axes)
    order = slices_last(x.ndim, selection.axes)
    entries, slices = entries_of(queue, x, where, selection, order), x.size // n
    items = by_slice(queue, *by_key(queue, entries), n)

    weights = reals(queue, weights, None, Selection((), dtype=FLOAT64)).reshape(weights.shape)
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
