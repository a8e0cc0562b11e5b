"""Short slices: a sample is a sorted column, with a slice in each lane. All rounds share one sort.

The rows after the last hold the largest key, and so read as NaN.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.records import Recipe, Statistic
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.compiler import Choice, inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.robust.steps import (
    Writing,
    for_engine,
    formulas_with,
    line_count,
    sum_entries,
    tally_of,
    writing,
)
from fastgrad._cpu.fast.select.lanes import (
    Lanes,
    columns_of,
    lanes_of,
    load_panel,
    pad_column,
    panel_width,
    sort_next,
)
from fastgrad._cpu.fast.select.network import program
from fastgrad._cpu.fast.select.refine import key_bounds, write_deviations
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector import Pointer, Table, Vector
from fastgrad._cpu.fast.vector.doubles import (
    as_float,
    choose,
    in_each_lane,
    key_of,
    keys_in_rows,
    store_doubles,
    value_of,
    whole_part,
)
from fastgrad._cpu.fast.vector.pointers import floats, opaque, shift
from fastgrad._cpu.fast.vector.simd import blend, count_true, larger, load, smaller, smallest, splat
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._math import robust
from fastgrad._math.sums import unit_for

_dropped = for_engine(robust.dropped)


class Job(NamedTuple):
    lanes: Lanes
    n: int
    unit: float
    recipe: Recipe
    writing: Writing


@inline
def _value_at(job: Job, column: Pointer, row: Any, count: Any) -> Any:
    return value_of(column, keys_in_rows(column, choose(count > 0, row, job.n)))


@inline
def _midpoint(a: Any, b: Any) -> Any:
    """This is `order.midpoint`, on vectors."""
    return choose(abs(a + b) < math.inf, (a + b) * 0.5, a * 0.5 + b * 0.5)


@inline
def _at_rank_in_valley(column: Pointer, n: int, rank: int) -> Vector:
    """Where keys fall and then rise, the least few are neighbours, with their most at an end."""
    found, lanes = splat(column, column.largest), column.lanes
    for row in range(n - rank):
        first = column + opaque(row) * lanes
        found = smaller(found, larger(load(first), load(first + rank * lanes)))
    return found


@inline
def _median(job: Job, column: Pointer, first: Any, count: Any) -> Any:
    """Take the median of `count` rows from the `first`."""
    a = _value_at(job, column, first + whole_part((count - 1) * 0.5), count)
    b = _value_at(job, column, first + whole_part(count * 0.5), count)
    return _midpoint(a, b)


@inline
def _for_each(sample: Any, number: float) -> Any:
    _, column, _ = sample
    return in_each_lane(column, number)


@inline
def _ends(sample: Any, lower: Any, upper: Any) -> Any:
    job, column, _ = sample
    low, high = key_bounds(column, lower, upper)
    under, not_over = splat(column, 0), splat(column, job.n)
    for row in range(job.n):
        key = load(column + opaque(row) * column.lanes)
        under -= key < low
        not_over += key > high
    first, count = as_float(under), as_float(not_over - under)
    least = _value_at(job, column, first, count)
    most = _value_at(job, column, first + count - 1, count)
    return least, _median(job, column, first, count), most


@inline
def _count(column: Pointer) -> Any:
    return as_float(load(column - column.lanes))


@inline
def _median_of_all(sample: Any) -> Any:
    job, column, _ = sample
    count = _count(column)
    return count, _median(job, column, 0.0, count)


@inline
def _median_deviation(sample: Any, lower: Any, upper: Any, centre: Any) -> Any:
    """The deviations of a sorted column fall and then rise, so they need no sort."""
    job, column, deviations = sample
    counts = write_deviations(deviations, column, job.n * column.lanes, lower, upper, centre)
    a = b = none = splat(column, column.largest)
    pending = blend(counts > 0, counts - 1, none)  # halved, the next rank that each lane wants
    while count_true(pending < none):
        rank = smallest(pending) >> 1
        found, these = _at_rank_in_valley(deviations, job.n, rank), pending <= 2 * rank + 1
        a, b = blend(these & (pending < counts), found, a), blend(these, found, b)
        pending = blend(these, blend(counts == 2 * rank + 2, counts, none), pending)
    return value_of(column, key_of(column, _midpoint(value_of(column, a), value_of(column, b))))


@inline
def _cuts(sample: Any, low: float, high: float) -> Any:
    job, column, _ = sample
    count = _count(column)
    first, stop = _dropped(count, low), count - _dropped(count, high)
    left = stop - first
    return _value_at(job, column, first, left), _value_at(job, column, stop - 1, left)


@inline
def _tally(sample: Any, lower: Any, upper: Any, pivot: Any, scale: Any) -> Any:
    job, column, _ = sample
    words = sum_entries(column, job.n * column.lanes, lower, upper, pivot, scale, job.unit)
    return tally_of(words, job.unit)


_FORMULAS = formulas_with(_for_each, _ends, _median_of_all, _median_deviation, _cuts, _tally)


class OfLanes(NamedTuple):
    formula: Any


@kernel
def summarise_lanes(
    start: int, stop: int, scratch: Pointer, job: Job, data: Inputs, out: Table, chosen: Choice
) -> int:
    """A unit is a panel: load it, then encode, sort and summarise a column at a time."""
    columns, areas = job.lanes.columns, job.lanes.columns.areas
    sample = job, shift(scratch, areas.column) + scratch.lanes, shift(scratch, areas.spare)
    lines = shift(floats(scratch), areas.picked)
    pad_column(columns, scratch, job.n, job.lanes.height)
    for unit in range(start, stop):
        first, last, upcoming = load_panel(job.lanes, scratch, data, unit)
        for lane in range(0, last - first, scratch.lanes):
            sort_next(job.lanes, scratch, data.x, upcoming, lane)
            line = lines + lane
            for found in chosen.formula(sample, job.recipe):
                store_doubles(line, found)
                line += columns.width
        call(job.writing.write, job.writing.job, lines, first, last, out, lines)
    return 0


def plan(slicing: Slicing, statistic: Statistic, recipe: Recipe, results: np.dtype) -> Launch:
    n, key_size = slicing.length, slicing.keyed.itemsize
    key, width, (steps, height) = f"i{key_size}", panel_width(slicing, key_size), program(n, n)
    lines = 8 * line_count(statistic) * width
    columns, scratch = columns_of(slicing, width, max(height, n + 1), lines)
    lanes = lanes_of(slicing, columns, steps, max(height, n + 1))
    job = Job(lanes, n, unit_for(n), recipe, writing(slicing, statistic, width, results))
    body = summarise_lanes.compile(scratch=key, chosen=OfLanes(_FORMULAS[statistic.name]))
    work = slicing.count * n * key_size * tuning.SUMMARY_WORK
    return Launch(body, job, -(-slicing.count // width), work, scratch)
