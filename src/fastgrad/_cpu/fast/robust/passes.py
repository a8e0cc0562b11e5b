"""Long slices: each step is a pass over `x` that all threads share, and nothing is copied."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selection, Shape
from fastgrad._core.dtypes import FLOAT64, INT64, kind
from fastgrad._core.shapes import broadcast_strides, reduced_shape
from fastgrad._cpu.elementwise import numbers
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.robust.steps import tallier, tally_run
from fastgrad._cpu.fast.select.brackets import Brackets
from fastgrad._cpu.fast.select.encode import SLACK
from fastgrad._cpu.fast.select.load import Staging, group_size, stage, staged, staging
from fastgrad._cpu.fast.select.refine import LEAST, MINUS_MOST, TERMS, deviate, keep_within
from fastgrad._cpu.fast.select.runs import Runs, read_keys, runs_of
from fastgrad._cpu.fast.select.slicing import slicing_of
from fastgrad._cpu.fast.vector.pointers import (
    Bytes,
    Floats,
    Integers,
    Pointer,
    as_bytes,
    fetch_add,
    integers,
    shift,
)
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import offsets, split
from fastgrad._cpu.memory import address, optional_address
from fastgrad._math.keys import code_for
from fastgrad._math.order import CUT, MIDPOINT
from fastgrad._math.passes import Bounds, Passes, tally_from
from fastgrad._math.sums import WORDS, Tally, unit_for
from fastgrad._runtime.plans import planner

Layout = tuple[Shape, Shape, np.dtype, Shape | None]  # of x, and the strides of where


class Areas(NamedTuple):
    keys: int
    staged: int
    words: int


class Chunks(NamedTuple):
    runs: Runs
    areas: Areas
    group: int
    chunk: int
    staging: Staging
    tally: Annotated[Any, tally_run]


@kernel
def tally_chunks(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Chunks,
    x: Bytes,
    where: Bytes,
    terms: Floats,
    words: Integers,
) -> int:
    """A unit is one chunk of one group of slices."""
    slices, areas = job.runs.slices, job.areas
    keys, space = shift(scratch, areas.keys), as_bytes(scratch) + areas.staged
    found, length = shift(integers(scratch), areas.words), slices.within.size
    for unit in range(start, stop):
        group, chunk = split(unit, -(-length // job.chunk))
        first, last = group * job.group, min((group + 1) * job.group, slices.kept.size)
        position = chunk * job.chunk
        n = min(job.chunk, length - position)
        stage(job.staging, x, where, first, last, position, position + n, space)
        for which in range(first, last):
            source, mask = staged(job.staging, x, where, first, which, position, space)
            read_keys(job.runs, keys, source, mask, n, keys.largest)
            _, _, place = offsets(slices.kept, which)
            call(job.tally, keys, n, terms + place * TERMS, found)
            for word in range(WORDS):
                fetch_add(words + (place * WORDS + word), found[word])
    return 0


@planner
def _plan_tally(layout: Layout, selection: Selection, statistic: str) -> Launch:
    slicing = slicing_of(*layout, selection, False, selection.dtype)
    n, size, group = slicing.length, slicing.keyed.itemsize, group_size(slicing, tuning.CHUNK)
    chunk = max(1, min(n, tuning.CHUNK, 8 * tuning.CHUNK // group))
    load = staging(slicing, group, chunk)
    areas, scratch = lay_out(Areas(chunk * size + SLACK, load.bytes, 8 * WORDS))
    job = Chunks(runs_of(slicing), areas, group, chunk, load, tallier(statistic, f"i{size}"))
    units = -(-slicing.count // group) * -(-n // chunk)
    return Launch(tally_chunks.compile(scratch=f"i{size}"), job, units, slicing.work, scratch)


@planner
def _plan_select(layout: Layout, selection: Selection, real: np.dtype, step: Any) -> Brackets:
    slicing, key = slicing_of(*layout, selection, False, real), f"i{real.itemsize}"
    return Brackets(slicing, step and step.compile(out=key, keys=key))


def layout_of(x: np.ndarray, where: np.ndarray | None) -> Layout:
    mask = None if where is None else broadcast_strides(where.shape, where.strides, x.ndim)
    return x.shape, x.strides, x.dtype, mask


def values_of(keys: Any, dtype: np.dtype) -> np.ndarray:
    """As float64, from keys of a native `dtype`."""
    keys, sign = np.asarray(keys), -(2 ** (8 * dtype.itemsize - 1))
    if kind(dtype) == "f":
        bits = np.where(keys < 0, sign - keys, keys)
    else:
        bits = keys ^ code_for(dtype, None).flip
    return numbers(bits.astype(f"i{dtype.itemsize}").view(dtype)).astype(FLOAT64)


class LongSlices(Passes):
    def __init__(
        self, x: np.ndarray, where: np.ndarray | None, selection: Selection, statistic: str
    ) -> None:
        self.arrays, self.selection, self.statistic = (x, where), selection, statistic
        self.layout, self.real = layout_of(x, where), np.dtype(selection.dtype)
        self.kept = reduced_shape(x.shape, selection.axes, False)

    def terms(self, *numbers: Any) -> np.ndarray:
        terms = np.empty((*self.kept, TERMS), FLOAT64)
        for nth, number in enumerate(numbers):
            terms[..., nth] = number
        terms.view(INT64)[..., LEAST:] = np.iinfo(f"i{self.real.itemsize}").max
        return terms

    def _select(
        self, q: tuple[float, ...], method: int, step: Any, terms: np.ndarray, empty: Any = None
    ) -> Any:
        dtype = self.real if step is deviate else FLOAT64
        selection = self.selection._replace(q=q, method=method, dtype=dtype)
        values = np.empty((len(q), *self.kept), dtype)
        run = _plan_select(self.layout, selection, self.real, step)
        run(*map(optional_address, (*self.arrays, values, None, None, empty)), terms=address(terms))
        return values.astype(FLOAT64)

    def for_each(self, number: float) -> np.ndarray:
        return np.full(self.kept, number)

    def select(self, q: tuple[float, ...], method: int, bounds: Bounds, centre: Any = None) -> Any:
        lower, upper = bounds or (-np.inf, np.inf)
        if centre is not None:
            return self._select(q, method, deviate, self.terms(lower, upper, centre))
        return self._select(q, method, bounds and keep_within, self.terms(lower, upper))

    def median_of_all(self) -> Any:
        empty = np.zeros(self.kept, bool)
        (median,) = self._select((0.5,), MIDPOINT, None, self.terms(), empty)
        return ~empty, median

    def cuts(self, trim: float) -> Any:
        """One at a time, which halves the scratch."""
        return [self.select((q,), CUT, None)[0] for q in (trim, -trim)]

    def ends(self, lower: Any, upper: Any) -> Any:
        """The pass that brackets the median finds the extremes on its way."""
        terms = self.terms(lower, upper)
        (median,) = self._select((0.5,), MIDPOINT, keep_within, terms)
        keys = terms.view(INT64)
        least, most = values_of([keys[..., LEAST], -keys[..., MINUS_MOST]], self.real)
        return least, median, most

    def words(self, length: int, lower: Any, upper: Any, pivot: Any, scale: Any) -> np.ndarray:
        """For these pieces of slices of `length`."""
        terms = self.terms(lower, upper, pivot, scale, unit_for(length))
        words = np.zeros((*self.kept, WORDS), INT64)
        run = _plan_tally(self.layout, self.selection, self.statistic)
        run(*map(optional_address, (*self.arrays, terms, words)))
        return words

    def tally(self, lower: Any, upper: Any, pivot: Any, scale: Any) -> Tally:
        length = math.prod(self.layout[0][axis] for axis in self.selection.axes)
        return tally_from(self.words(length, lower, upper, pivot, scale), length)
