"""The robust statistics of long slices. The card makes the passes, and the host the formulas."""

from typing import Any

import numpy as np

from fastgrad._core.backend import Selected
from fastgrad._core.dtypes import FLOAT64, INT64
from fastgrad._cuda import tuning
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.reals import deviations, keep_within
from fastgrad._cuda.general.select import select
from fastgrad._cuda.intrinsics import device_copy
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import first_item, grid_step, split
from fastgrad._math import sums
from fastgrad._math.passes import Bounds, Passes, selecting, tally_from
from fastgrad._math.sums import WORDS

_with_entry = device_copy(sums.with_entry)


@cuda.jit
def tally_parts(count: int, parts: int, unit: float, x: Any, terms: Any, totals: Any) -> None:
    """A thread sums every so many entries of one slice. Whole numbers add in any order."""
    _, n, inner = x.shape
    for item in range(first_item(), count, grid_step()):
        row, k = split(item, inner)
        o, part = split(row, parts)
        i, words = o * inner + k, (0, 0, 0, 0, 0, 0, 0)
        lower, upper, pivot, scale = terms[0, i], terms[1, i], terms[2, i], terms[3, i]
        for j in range(part, n, parts):
            words = _with_entry(words, np.float64(x[o, j, k]), lower, upper, pivot, scale, unit)
        for nth in range(WORDS):
            cuda.atomic.add(totals, i * WORDS + nth, np.int64(words[nth]))


class LongSlices(Passes):
    def __init__(self, queue: Queue, reals: View) -> None:
        self.queue, self.reals = queue, reals
        self.slices = reals.shape[0] * reals.shape[2]

    def for_each(self, number: float) -> np.ndarray:
        return np.full(self.slices, number)

    def select(self, q: tuple[float, ...], method: int, bounds: Bounds, centre: Any = None) -> Any:
        queue, source = self.queue, self.reals
        work = queue.empty(source.shape, source.dtype) if bounds or centre is not None else source
        if bounds:
            keep_within(queue, work, source, *map(queue.from_host, bounds))
        if centre is not None:
            rounded = queue.from_host(centre.astype(work.dtype))
            deviations(queue, work, work if bounds else source, rounded)
        values = queue.empty((len(q), self.slices), FLOAT64 if centre is None else work.dtype)
        select(
            queue, Selected(values, None, None, None), work, None, selecting((1,), q, method, True)
        )
        return queue.to_host(values).astype(FLOAT64)

    def tally(self, lower: Any, upper: Any, pivot: Any, scale: Any) -> sums.Tally:
        queue, x, n = self.queue, self.reals, self.reals.shape[1]
        terms = queue.from_host(np.array([lower, upper, pivot, scale]))
        words, parts = queue.filled((self.slices, WORDS), INT64), -(-n // tuning.TALLY_TERMS)
        arrays = x.shaped(x.shape), terms.shaped(terms.shape), words
        queue.run(tally_parts, self.slices * parts, parts, float(sums.unit_for(n)), *arrays)
        return tally_from(queue.to_host(words), n)
