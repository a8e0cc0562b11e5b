"""Long slices: each step is a pass over `x` that all threads share, and nothing is copied."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selected, Selection
from fastgrad._core.dtypes import FLOAT64, INT64
from fastgrad._core.records import CUT, MIDPOINT, Statistic
from fastgrad._core.shapes import reduced_shape
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs, inputs_of, outputs_of
from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.robust.steps import tallier, tally_run
from fastgrad._cpu.fast.select.brackets import Brackets
from fastgrad._cpu.fast.select.encode import SLACK
from fastgrad._cpu.fast.select.load import Chunks, chunks_of, group_size, load_chunk, run_of
from fastgrad._cpu.fast.select.refine import LEAST, MINUS_MOST, TERMS, deviate, keep_within
from fastgrad._cpu.fast.select.runs import Runs, read_keys, runs_of
from fastgrad._cpu.fast.select.slicing import Layout, layout_of, slicing_of
from fastgrad._cpu.fast.vector import Floats, Integers, Pointer
from fastgrad._cpu.fast.vector.pointers import fetch_add, integers, shift
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import offsets
from fastgrad._math.keys import values_of
from fastgrad._math.passes import Bounds, Passes, tally_from
from fastgrad._math.sums import WORDS, Tally, unit_for
from fastgrad._runtime.plans import planner


class Tallies(NamedTuple):
    runs: Runs
    chunks: Chunks
    keys_at: int
    words_at: int
    tally: Annotated[Any, tally_run]


@kernel
def tally_chunks(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Tallies,
    data: Inputs,
    terms: Floats,
    words: Integers,
) -> int:
    kept, keys = job.runs.slices.kept, shift(scratch, job.keys_at)
    found = shift(integers(scratch), job.words_at)
    for unit in range(start, stop):
        first, last, _, n = chunk = load_chunk(job.chunks, scratch, data, unit, (0, kept.size))
        for which in range(first, last):
            source, mask = run_of(job.chunks, scratch, data, chunk, which)
            read_keys(job.runs, keys, source, mask, n, keys.largest)
            _, _, place = offsets(kept, which)
            call(job.tally, keys, n, terms + place * TERMS, found)
            for word in range(WORDS):
                fetch_add(words + (place * WORDS + word), found[word])
    return 0


@planner
def _plan_tally(layout: Layout, selection: Selection, statistic: Statistic) -> Launch:
    slicing = slicing_of(*layout, selection, False, selection.dtype)
    chunks, size = chunks_of(slicing, group_size(slicing, tuning.CHUNK)), slicing.keyed.itemsize
    (_, *areas), scratch = lay_out((chunks.bytes, chunks.length * size + SLACK, 8 * WORDS))
    job = Tallies(runs_of(slicing), chunks, areas[0], areas[1], tallier(statistic, f"i{size}"))
    body = tally_chunks.compile(scratch=f"i{size}")
    return Launch(body, job, chunks.units(slicing.count), slicing.work, scratch)


@planner
def _plan_select(layout: Layout, selection: Selection, real: np.dtype, step: Any) -> Brackets:
    slicing, key = slicing_of(*layout, selection, False, real), f"i{real.itemsize}"
    return Brackets(slicing, step and step.compile(out=key, keys=key))


class LongSlices(Passes):
    def __init__(
        self, x: np.ndarray, where: np.ndarray | None, selection: Selection, statistic: Statistic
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
        self, q: tuple[float, ...], method: int, step: Any, terms: np.ndarray, counts: Any = None
    ) -> Any:
        dtype = self.real if step is deviate else FLOAT64
        selection = self.selection._replace(q=q, method=method, dtype=dtype)
        values = np.empty((len(q), *self.kept), dtype)
        run = _plan_select(self.layout, selection, self.real, step)
        run(inputs_of(*self.arrays), outputs_of(Selected(values, counts=counts)), terms)
        return values.astype(FLOAT64)

    def for_each(self, number: float) -> np.ndarray:
        return np.full(self.kept, number)

    def select(self, q: tuple[float, ...], method: int, bounds: Bounds, centre: Any = None) -> Any:
        lower, upper = bounds or (-np.inf, np.inf)
        if centre is not None:
            return self._select(q, method, deviate, self.terms(lower, upper, centre))
        return self._select(q, method, bounds and keep_within, self.terms(lower, upper))

    def median_of_all(self) -> Any:
        counts = np.zeros(self.kept, INT64)
        (median,) = self._select((0.5,), MIDPOINT, None, self.terms(), counts)
        return counts.astype(FLOAT64), median

    def cuts(self, low: float, high: float) -> Any:
        """Select one at a time, which halves the scratch."""
        return [self.select((q,), CUT, None)[0] for q in (low, -high)]

    def ends(self, lower: Any, upper: Any) -> Any:
        """The pass that brackets the median finds the extremes on its way."""
        terms = self.terms(lower, upper)
        (median,) = self._select((0.5,), MIDPOINT, keep_within, terms)
        keys = terms.view(INT64)
        extremes = [keys[..., LEAST], -keys[..., MINUS_MOST]]
        least, most = values_of(extremes, self.real).astype(FLOAT64)
        return least, median, most

    def words(self, length: int, lower: Any, upper: Any, pivot: Any, scale: Any) -> np.ndarray:
        """Tally these pieces of slices whose whole `length` is given."""
        terms = self.terms(lower, upper, pivot, scale, unit_for(length))
        words = np.zeros((*self.kept, WORDS), INT64)
        run = _plan_tally(self.layout, self.selection, self.statistic)
        run(inputs_of(*self.arrays), terms, words)
        return words

    def tally(self, lower: Any, upper: Any, pivot: Any, scale: Any) -> Tally:
        length = math.prod(self.layout[0][axis] for axis in self.selection.axes)
        return tally_from(self.words(length, lower, upper, pivot, scale), length)
