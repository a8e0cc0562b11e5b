"""One long slice of 8 or 16 bits: a pass counts each value, and the counts answer every step."""

import math
from typing import Any

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import FLOAT64, INT64, native
from fastgrad._core.records import MIDPOINT
from fastgrad._cpu.elementwise import numbers
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import inputs_of
from fastgrad._cpu.fast.select.bins import Batch
from fastgrad._cpu.fast.select.slicing import Layout, layout_of, slicing_of
from fastgrad._math.keys import values_of
from fastgrad._math.order import midpoint, ranks
from fastgrad._math.passes import Bounds, Passes, tally_from, words_of
from fastgrad._math.sums import Tally
from fastgrad._runtime.plans import planner
from fastgrad._runtime.pool import threads_for


@planner
def _plan(layout: Layout, selection: Selection, threads: int) -> Batch:
    return Batch(slicing_of(*layout, selection._replace(dtype=None), False), threads, 1)


class Histogram(Passes):
    def __init__(
        self, x: np.ndarray, where: np.ndarray | None, selection: Selection, _: Any
    ) -> None:
        batch = _plan(layout_of(x, where), selection, threads_for(x.nbytes * tuning.SELECT_WORK))
        _, _, (parts,), (present,), _ = batch.count(inputs_of(x, where), 0)
        counts = np.diff(parts.sum(0, INT64 if x.size >= 2**31 else np.int32))
        counts[-1] -= x.size - present  # what is skipped has the largest key
        (bins,) = counts.nonzero()
        values = numbers(values_of(bins + batch.job.least, native(x.dtype)))
        self.values, self.counts = values.astype(FLOAT64), counts[bins].astype(INT64)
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
