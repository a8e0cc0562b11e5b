"""What the drivers share: the formulas, the sums of a column or a run, and writing the results."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import MOST_COUNTED
from fastgrad._core.dtypes import FLOAT64, INT8, INT64, number_format
from fastgrad._core.records import RANKS, SQUARES, Statistic
from fastgrad._cpu.fast.compiler import Constant, inline, kernel
from fastgrad._cpu.fast.select.refine import CENTRE, LOWER, SCALE, UNIT, UPPER, key_bounds
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector import Floats, Integers, Pointer, Table
from fastgrad._cpu.fast.vector.doubles import (
    STEPS,
    as_flag,
    as_word,
    choose,
    in_each_lane,
    sum_of_lanes,
    value_of,
)
from fastgrad._cpu.fast.vector.pointers import integers, opaque, pointer_to, retype
from fastgrad._cpu.fast.vector.simd import load, splat
from fastgrad._cpu.fast.vector.structs import Compiled
from fastgrad._cpu.fast.walk import Walk, last_axis, offsets, run_length, walk
from fastgrad._math import sums
from fastgrad._math.statistics import ROBUST
from fastgrad._runtime.rebinding import rebound


def for_engine(formula: Any, **steps: Any) -> Any:
    return rebound(formula, inline, **STEPS, **steps)


def formulas_with(*steps: Any) -> dict[str, Any]:
    """Return each formula as a helper that calls these, such as `_ends` for `sample.ends`."""
    named = {step.__name__.lstrip("_"): step for step in steps}
    return {name: for_engine(row.formula, **named) for name, row in ROBUST.items()}


_biased_words, _deviation_of = for_engine(sums.biased_words), for_engine(sums.deviation_of)
tally_of = for_engine(sums.tally_of)


@inline
def sum_entries(
    keys: Pointer, n: int, lower: Any, upper: Any, pivot: Any, scale: Any, unit: float
) -> Any:
    """Return each lane's `Words`, as `sums.with_entry` makes them, but count in narrower keys."""
    first, last = key_bounds(keys, lower, upper)
    present = under = within = splat(keys, 0)
    # The sums start with the bias of all their terms taken off. They may wrap around on the way.
    coarse_bias, fine_bias = _biased_words(in_each_lane(keys, 0.0), unit)
    minus_terms = -n // keys.lanes
    coarse = coarse_squares = coarse_bias * minus_terms
    fine = fine_squares = fine_bias * minus_terms
    for i in range(0, n, keys.lanes):
        key = load(keys + i)
        is_within = (key >= first) & (key <= last)
        present -= key < keys.largest
        under -= key < first
        within -= is_within
        term = choose(as_flag(is_within), _deviation_of(value_of(keys, key), pivot, scale), 0.0)
        units, rest = _biased_words(term, unit)
        square_units, square_rest = _biased_words(term * term, unit)
        coarse, fine = coarse + units, fine + rest
        coarse_squares, fine_squares = coarse_squares + square_units, fine_squares + square_rest
    entries, lower_ones, kept = as_word(present), as_word(under), as_word(within)
    return entries, lower_ones, kept, coarse, fine, coarse_squares, fine_squares


@kernel
def tally_run(
    keys: Pointer, n: int, terms: Floats, words: Integers, ranks: Constant, squares: Constant
) -> int:
    """Write the `Words` of a run, about its centre. What is not needed is not computed."""
    present, under, within, coarse, fine, coarse_square, fine_square = sum_entries(
        keys, n, terms[LOWER], terms[UPPER], terms[CENTRE], terms[SCALE], terms[UNIT]
    )
    words[0] = sum_of_lanes(present) if ranks else 0
    words[1] = sum_of_lanes(under) if ranks else 0
    words[2], words[3], words[4] = sum_of_lanes(within), sum_of_lanes(coarse), sum_of_lanes(fine)
    words[5] = sum_of_lanes(coarse_square) if squares else 0
    words[6] = sum_of_lanes(fine_square) if squares else 0
    return 0


def tallier(statistic: Statistic, key: str) -> Compiled:
    needs = statistic.needs
    return tally_run.compile(keys=key, ranks=RANKS in needs, squares=SQUARES in needs)


_AS_VALUE, _AS_FLOAT64, _AS_INT64, _AS_INT8 = range(4)
_KINDS = {FLOAT64: _AS_FLOAT64, INT64: _AS_INT64, INT8: _AS_INT8}


class Places(NamedTuple):
    results: Walk
    step: int
    width: int  # of a line
    lines: int  # of float64, one for each number that the formula returns


@kernel
def write(job: Places, lines: Floats, first: int, last: int, out: Table, like: Pointer) -> int:
    """`out` is from `table_of`. `like` is never read: its format is that of the values."""
    at, step = first, job.step
    while at < last:
        run, (place, _, _) = run_length(job.results, at, last), offsets(job.results, at)
        for nth in range(job.lines):
            array, kind = pointer_to(out[2 * opaque(nth)]), out[2 * nth + 1]
            line, n = lines + (nth * job.width + at - first), run if array.address else 0
            for i in range(n if kind == _AS_VALUE else 0):
                retype(array, like)[place + opaque(i) * step] = line[i]
            for i in range(n if kind == _AS_FLOAT64 else 0):
                retype(array, lines)[place + opaque(i) * step] = line[i]
            for i in range(n if kind == _AS_INT64 else 0):
                integers(array)[place + opaque(i) * step] = line[i]
            for i in range(n if kind == _AS_INT8 else 0):
                array[place + opaque(i) * step] = min(np.int64(line[i]), MOST_COUNTED)
        at += run
    return 0


def line_count(statistic: Statistic) -> int:
    return 2 + len(statistic.results)


def table_of(out: Sequence[Any], statistic: Statistic) -> tuple[Any, ...]:
    """List each array, and how its numbers are to be written."""
    table: list[Any] = [None] * (2 * line_count(statistic))
    for nth, array in enumerate(out):
        if array is not None:
            table[2 * nth : 2 * nth + 2] = array, _KINDS.get(array.dtype, _AS_VALUE)
    return tuple(table)


class Writing(NamedTuple):
    job: Places
    write: Annotated[Any, write]


def writing(slicing: Slicing, statistic: Statistic, width: int, dtype: np.dtype) -> Writing:
    step = (*last_axis(slicing.results), 0)[1]
    places = Places(walk(slicing.results), step, width, line_count(statistic))
    return Writing(places, write.compile(like=number_format(dtype)))
