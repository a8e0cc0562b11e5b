"""One long slice of 8 or 16 bits: a pass counts each value, and the counts answer every step."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import FLOAT64, INT64, native
from fastgrad._core.records import MIDPOINT
from fastgrad._cpu.elementwise import numbers
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs, inputs_of
from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.select.encode import SLACK
from fastgrad._cpu.fast.select.load import Chunks, chunks_of, load_chunk, run_of
from fastgrad._cpu.fast.select.runs import Runs, read_keys, runs_of
from fastgrad._cpu.fast.select.slicing import Layout, layout_of, slicing_of
from fastgrad._cpu.fast.vector import Pointer
from fastgrad._cpu.fast.vector.pointers import shift
from fastgrad._math.keys import values_of
from fastgrad._math.order import midpoint, ranks
from fastgrad._math.passes import Bounds, Passes, tally_from, words_of
from fastgrad._math.sums import Tally
from fastgrad._runtime.plans import planner
from fastgrad._runtime.pool import threads_for


class Parts(NamedTuple):
    runs: Runs
    chunks: Chunks
    keys_at: int
    parts: int
    filler: int  # one more than the largest key. There is a bin for each from minus this to this.


@kernel
def count_parts(
    start: int, stop: int, scratch: Pointer, job: Parts, data: Inputs, counts: Pointer
) -> int:
    """A unit is a part of the slice, with a row of counts to itself."""
    keys, number = shift(scratch, job.keys_at), job.chunks.number
    for part in range(start, stop):
        bins = counts + (part * (2 * job.filler + 1) + job.filler)
        for unit in range(number * part // job.parts, number * (part + 1) // job.parts):
            chunk = load_chunk(job.chunks, scratch, data, unit, (0, 1))
            source, mask = run_of(job.chunks, scratch, data, chunk, 0)
            read_keys(job.runs, keys, source, mask, chunk[3], job.filler)
            for i in range(chunk[3]):
                bins[keys[i]] += 1
    return 0


@planner
def _plan(layout: Layout, selection: Selection, threads: int) -> Launch:
    slicing = slicing_of(*layout, selection, False)
    n, chunks = slicing.length, chunks_of(slicing)
    parts = max(min(threads, n // tuning.COUNTED_PART), n // 2**30 + 1)  # so that a count fits
    (_, keys_at), scratch = lay_out((chunks.bytes, 4 * chunks.length + SLACK))
    job = Parts(runs_of(slicing), chunks, keys_at, parts, 2 ** (8 * slicing.dtype.itemsize - 1))
    return Launch(count_parts.compile(scratch="i4", counts="i4"), job, parts, slicing.work, scratch)


class Histogram(Passes):
    def __init__(
        self, x: np.ndarray, where: np.ndarray | None, selection: Selection, _: Any
    ) -> None:
        count = _plan(layout_of(x, where), selection, threads_for(x.nbytes * tuning.SELECT_WORK))
        parts = np.zeros((count.units, 2 * count.job.filler + 1), np.int32)
        count(inputs_of(x, where), parts)
        counts = parts[:, :-1].sum(0, INT64)
        (bins,) = counts.nonzero()
        values = numbers(values_of(bins - count.job.filler, native(x.dtype)))
        self.values, self.counts = values.astype(FLOAT64), counts[bins]
        self.length, self.real = x.size, np.dtype(selection.dtype).type

    def median_of_all(self) -> Any:
        return np.float64(self.counts.sum()), self.select((0.5,), MIDPOINT, None)[0]

    def select(self, q: tuple[float, ...], method: int, bounds: Bounds, centre: Any = None) -> Any:
        lower, upper = bounds or (-math.inf, math.inf)
        within = slice(self.values.searchsorted(lower), self.values.searchsorted(upper, "right"))
        values, counts = self.values[within], self.counts[within]
        if centre is None:
            return _quantiles(values, counts, q, method)
        deviations = abs(values.astype(self.real) - self.real(centre))
        order = deviations.argsort(kind="stable")[: np.count_nonzero(deviations == deviations)]
        found = _quantiles(deviations[order], counts[order], q, method)
        return found.astype(self.real).astype(found.dtype)

    def tally(self, lower: Any, upper: Any, pivot: Any, scale: Any) -> Tally:
        words = words_of(self.values, self.counts, self.length, lower, upper, pivot, scale)
        return tally_from(words, self.length)


def _quantiles(values: np.ndarray, counts: np.ndarray, q: tuple[float, ...], method: int) -> Any:
    """Select from sorted values that each occur `counts` times. A result is one, or a midpoint."""
    if not len(values):
        return np.full(len(q), math.nan)
    passed = counts.cumsum(dtype=np.int64)
    wanted = [ranks(int(passed[-1]), one, method)[:2] for one in q]
    pairs = values[passed.searchsorted(wanted, "right")].tolist()
    return np.array([midpoint(*pair) for pair in pairs])
