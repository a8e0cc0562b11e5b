"""What the drivers share: the formulas, the sums of a column or a run, and writing the results."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Summary
from fastgrad._core.dtypes import number_format
from fastgrad._cpu.fast.compiler import Constant, inline, kernel
from fastgrad._cpu.fast.select.refine import CENTRE, LOWER, SCALE, UNIT, UPPER, key_bounds
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector.doubles import (
    STEPS,
    as_flag,
    as_word,
    choose,
    in_each_lane,
    sum_of_lanes,
    value_of,
)
from fastgrad._cpu.fast.vector.pointers import (
    Floats,
    Integers,
    Pointer,
    Table,
    integers,
    opaque,
    pointer_to,
    retype,
)
from fastgrad._cpu.fast.vector.simd import load, splat
from fastgrad._cpu.fast.vector.structs import Compiled
from fastgrad._cpu.fast.walk import Walk, last_axis, offsets, run_length, walk
from fastgrad._math import sums
from fastgrad._runtime.rebinding import rebound


def for_engine(formula: Any, **steps: Any) -> Any:
    return rebound(formula, inline, **STEPS, **steps)


_biased_words, _deviation_of = for_engine(sums.biased_words), for_engine(sums.deviation_of)
tally_of = for_engine(sums.tally_of)


@inline
def sum_entries(
    keys: Pointer, n: int, lower: Any, upper: Any, pivot: Any, scale: Any, unit: float
) -> Any:
    """The `Words` of each lane, as `sums.with_entry` makes them, but counting in narrower keys."""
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
    return (
        as_word(present),
        as_word(under),
        as_word(within),
        coarse,
        fine,
        coarse_squares,
        fine_squares,
    )


@kernel
def tally_run(keys: Pointer, n: int, terms: Floats, words: Integers, squares: Constant) -> int:
    """Write the `Words` of a run. Their pivot is the centre."""
    present, under, within, coarse, fine, coarse_square, fine_square = sum_entries(
        keys, n, terms[LOWER], terms[UPPER], terms[CENTRE], terms[SCALE], terms[UNIT]
    )
    words[2], words[3], words[4] = sum_of_lanes(within), sum_of_lanes(coarse), sum_of_lanes(fine)
    # No statistic needs both these pairs, and what is not written is not computed.
    words[0] = 0 if squares else sum_of_lanes(present)
    words[1] = 0 if squares else sum_of_lanes(under)
    words[5] = sum_of_lanes(coarse_square) if squares else 0
    words[6] = sum_of_lanes(fine_square) if squares else 0
    return 0


def tallier(statistic: str, key: str) -> Compiled:
    return tally_run.compile(keys=key, squares=statistic == "sigma_clipped_stats")


_COUNT, _VALUE, _, _, _LOWER, _, _EMPTY = range(len(Summary._fields))
LINES = _EMPTY  # of float64, one for each field that a statistic may return


class Places(NamedTuple):
    results: Walk
    step: int
    width: int  # of a line


@kernel
def write(job: Places, lines: Floats, first: int, last: int, out: Table, like: Pointer) -> int:
    """`out` holds the address of each array. `like` is never read: its format is the value's."""
    at, step = first, job.step
    while at < last:
        run, (place, _, _) = run_length(job.results, at, last), offsets(job.results, at)
        counts = lines + (at - first)
        for i in range(run if out[_COUNT] else 0):
            integers(pointer_to(out[_COUNT]))[place + opaque(i) * step] = counts[i]
        for i in range(run if out[_EMPTY] else 0):
            pointer_to(out[_EMPTY])[place + opaque(i) * step] = 1 if counts[i] == 0 else 0
        for field in range(_VALUE, _LOWER):
            values, line = retype(pointer_to(out[field]), like) + place, counts + field * job.width
            for i in range(run if out[opaque(field)] else 0):
                values[opaque(i) * step] = line[i]
        for field in range(_LOWER, _EMPTY):
            bounds, line = retype(pointer_to(out[field]), lines) + place, counts + field * job.width
            for i in range(run if out[opaque(field)] else 0):
                bounds[opaque(i) * step] = line[i]
        at += run
    return 0


class Writing(NamedTuple):
    job: Places
    write: Annotated[Any, write]


def writing(slicing: Slicing, width: int, dtype: np.dtype) -> Writing:
    places = Places(walk(slicing.results), (*last_axis(slicing.results), 0)[1], width)
    return Writing(places, write.compile(like=number_format(dtype)))
