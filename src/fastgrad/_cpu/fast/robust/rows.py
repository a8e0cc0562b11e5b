"""Medium slices: a sample is the keys of one, which a thread keeps in its cache for all rounds."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.records import CUT, DEVIATIONS, Recipe, Statistic
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.compiler import Choice, inline, kernel, midpoint, ranks
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.robust.steps import (
    Writing,
    formulas_with,
    line_count,
    tallier,
    tally_of,
    tally_run,
    writing,
)
from fastgrad._cpu.fast.select.load import Chunks, load_chunk, look_ahead, run_of
from fastgrad._cpu.fast.select.quickselect import SLACK, found_keys, search_bytes
from fastgrad._cpu.fast.select.refine import (
    CENTRE,
    LEAST,
    LOWER,
    MINUS_MOST,
    SCALE,
    TERMS,
    UNIT,
    UPPER,
    deviate,
    keep_within,
)
from fastgrad._cpu.fast.select.rows import whole_slices
from fastgrad._cpu.fast.select.runs import Runs, read_keys, runs_of
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector import Floats, Pointer, Table
from fastgrad._cpu.fast.vector.doubles import rounded_like, value_of
from fastgrad._cpu.fast.vector.pointers import floats, integers, shift
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import offsets
from fastgrad._math.sums import WORDS, unit_for


class Areas(NamedTuple):
    staged: int
    keys: int
    work: int  # the quickselect spoils this and the next
    spare: int
    search: int
    terms: int
    words: int
    lines: int


class Rows(NamedTuple):
    runs: Runs
    areas: Areas
    chunks: Chunks
    keep_within: Annotated[Any, keep_within]
    deviate: Annotated[Any, deviate]
    tally: Annotated[Any, tally_run]
    unit: float
    recipe: Recipe
    writing: Writing


@inline
def _terms(job: Rows, scratch: Pointer, lower: float, upper: float, centre: float) -> Floats:
    terms = shift(floats(scratch), job.areas.terms)
    terms[LOWER], terms[UPPER], terms[CENTRE] = lower, upper, centre
    integers(terms)[LEAST] = integers(terms)[MINUS_MOST] = scratch.largest
    return terms


@inline
def _refine(sample: Any, step: Any, terms: Floats) -> int:
    """Fill the work area from the keys, and count what it holds."""
    job, scratch, _ = sample
    slices, areas = job.runs.slices, job.areas
    work, keys = shift(scratch, areas.work), shift(scratch, areas.keys)
    return call(step, work, keys, slices.within.size, slices, terms, 0)


@inline
def _pair_at(sample: Any, count: int, first: int, second: int) -> tuple[float, float]:
    """Select the values of two ranks in the work area."""
    job, scratch, upcoming = sample
    if not count:
        return math.nan, math.nan
    runs, areas = job.runs, job.areas
    work, spare = shift(scratch, areas.work), shift(scratch, areas.spare)
    search = shift(integers(scratch), areas.search)
    search[0], search[1] = first, second
    call(runs.quickselect, work, spare, runs.slices.within.size, search, 2, runs.pivoting, upcoming)
    found = found_keys(search, 2)
    return value_of(scratch, found[0]), value_of(scratch, found[1])


@inline
def _median(sample: Any, count: int) -> float:
    a, b = _pair_at(sample, count, (count - 1) >> 1, count >> 1)
    return midpoint(a, b)


@inline
def _for_each(sample: Any, number: float) -> float:
    return number


@inline
def _ends(sample: Any, lower: float, upper: float) -> tuple[float, float, float]:
    job, scratch, _ = sample
    terms = _terms(job, scratch, lower, upper, 0.0)
    count = _refine(sample, job.keep_within, terms)
    least, most = integers(terms)[LEAST], -integers(terms)[MINUS_MOST]
    return value_of(scratch, least), _median(sample, count), value_of(scratch, most)


@inline
def _median_of_all(sample: Any) -> tuple[float, float]:
    job, scratch, _ = sample
    count = _refine(sample, job.keep_within, _terms(job, scratch, -math.inf, math.inf, 0.0))
    return 1.0 * count, _median(sample, count)


@inline
def _median_deviation(sample: Any, lower: float, upper: float, centre: float) -> float:
    job, scratch, _ = sample
    count = _refine(sample, job.deviate, _terms(job, scratch, lower, upper, centre))
    return rounded_like(scratch, _median(sample, count))


@inline
def _cuts(sample: Any, low: float, high: float) -> tuple[float, float]:
    job, scratch, _ = sample
    count = _refine(sample, job.keep_within, _terms(job, scratch, -math.inf, math.inf, 0.0))
    (first, _, _), (last, _, _) = ranks(count, low, CUT), ranks(count, -high, CUT)
    return _pair_at(sample, count, first, last)


@inline
def _tally(sample: Any, lower: float, upper: float, pivot: float, scale: float) -> Any:
    job, scratch, _ = sample
    terms = _terms(job, scratch, lower, upper, pivot)
    found = shift(integers(scratch), job.areas.words)
    terms[SCALE], terms[UNIT] = scale, job.unit
    call(job.tally, shift(scratch, job.areas.keys), job.runs.slices.within.size, terms, found)
    words = found[0], found[1], found[2], found[3], found[4], found[5], found[6]
    return tally_of(words, job.unit)


_FORMULAS = formulas_with(_for_each, _ends, _median_of_all, _median_deviation, _cuts, _tally)


class OfRow(NamedTuple):
    formula: Any


@kernel
def summarise_rows(
    start: int, stop: int, scratch: Pointer, job: Rows, data: Inputs, out: Table, chosen: Choice
) -> int:
    """A unit is a group of slices: load it, then encode and summarise each."""
    chunks, kept, keys = job.chunks, job.chunks.slices.kept, shift(scratch, job.areas.keys)
    lines = shift(floats(scratch), job.areas.lines)
    for unit in range(start, stop):
        first, last, _, n = chunk = load_chunk(chunks, scratch, data, unit, (0, kept.size))
        upcoming, _, _ = offsets(kept, last)
        for which in range(first, last):
            source, mask = run_of(chunks, scratch, data, chunk, which)
            read_keys(job.runs, keys, source, mask, n, keys.largest)
            line = lines + (which - first)
            ahead = look_ahead(chunks, data.x, source, upcoming, which - first)
            for found in chosen.formula((job, scratch, ahead), job.recipe):
                line[0] = found
                line += chunks.group
        call(job.writing.write, job.writing.job, lines, first, last, out, lines)
    return 0


def plan(
    slicing: Slicing, statistic: Statistic, recipe: Recipe, results: np.dtype, threads: int
) -> Launch:
    n, key_size = slicing.length, slicing.keyed.itemsize
    chunks, keys, key = whole_slices(slicing, threads), n * key_size + SLACK, f"i{key_size}"
    small = search_bytes(2), 8 * TERMS, 8 * WORDS, 8 * line_count(statistic) * chunks.group
    areas, scratch = lay_out(Areas(chunks.bytes, keys, keys, keys, *small))
    deviates = DEVIATIONS in statistic.needs or recipe.by_mad
    deviations = deviate.compile(out=key, keys=key) if deviates else None
    tally = tallier(statistic, key) if statistic.needs != (DEVIATIONS,) else None
    steps = keep_within.compile(out=key, keys=key), deviations, tally
    write = writing(slicing, statistic, chunks.group, results)
    job = Rows(runs_of(slicing), areas, chunks, *steps, unit_for(n), recipe, write)
    body = summarise_rows.compile(scratch=key, chosen=OfRow(_FORMULAS[statistic.name]))
    work = slicing.count * n * key_size * tuning.SUMMARY_WORK
    return Launch(body, job, chunks.units(slicing.count), work, scratch)
