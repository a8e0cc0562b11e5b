"""Any array as the floats that the robust statistics work on, and passes over long slices of them.

The card makes the passes, and the host does the arithmetic of the formulas.
"""

import math
from typing import Any

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import FLOAT64, INT64
from fastgrad._core.sections import three_axes
from fastgrad._cuda import tuning
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.entries import entries_of
from fastgrad._cuda.general.formats import Number, number_of
from fastgrad._cuda.general.select.finish import value_of
from fastgrad._cuda.general.select.slicing import PRESENT, Rules, read_key
from fastgrad._cuda.intrinsics import device_copy
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, first_item, grid_step, split
from fastgrad._math import sums
from fastgrad._math.passes import Bounds, Passes, tally_from
from fastgrad._math.slices import Slices
from fastgrad._math.sums import WORDS


@cuda.jit
def read_reals(
    size: int, places: Walk, rules: Rules, x: Any, where: Any, number: Number, out: Any
) -> None:
    for i in range(first_item(), size, grid_step()):
        key, state = read_key(places, rules, (x, where, 0, 0), i)
        out[i] = value_of(rules, number, key) if state == PRESENT else math.nan


def reals(queue: Queue, x: View, where: View | None, selection: Selection) -> View:
    x, (order, shape) = queue.aligned(x), three_axes(x.shape, selection.axes)
    skips = where is not None or selection.nodata is not None
    if x.dtype == selection.dtype and not skips and x.transpose(order).layout.dense:
        return x.transpose(order).reshape(shape)
    out = queue.empty(shape, selection.dtype)
    entries = entries_of(queue, x, where, selection, order)
    queue.run(read_reals, x.size, *entries, number_of(x.dtype), out)
    return out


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
    def __init__(self, queue: Any, reals: View) -> None:
        self.queue, self.slices = queue, Slices(queue, reals)

    def for_each(self, number: float) -> np.ndarray:
        return np.full(self.slices.number, number)

    def select(self, q: tuple[float, ...], method: int, bounds: Bounds, centre: Any = None) -> Any:
        queue, slices = self.queue, self.slices
        if bounds:
            slices = slices.within(*map(queue.from_host, bounds))
        if centre is not None:
            rounded = queue.from_host(centre.astype(slices.x.dtype))
            slices = slices.deviations(rounded, slices.x if bounds else None)
        values = queue.empty((len(q), slices.number), FLOAT64 if centre is None else slices.x.dtype)
        return queue.to_host(slices.select(q, method, values)).astype(FLOAT64)

    def median_of_all(self) -> Any:
        queue, terms = self.queue, self.slices.terms(rows=1)
        medians = self.slices.select(values=terms.numbers, counts=terms.counts)
        return queue.to_host(terms.counts).astype(FLOAT64), queue.to_host(medians)[0]

    def tally(self, lower: Any, upper: Any, pivot: Any, scale: Any) -> sums.Tally:
        queue, x, n = self.queue, self.slices.x, self.slices.x.shape[1]
        terms = queue.from_host(np.array([lower, upper, pivot, scale]))
        words, parts = queue.filled((self.slices.number, WORDS), INT64), -(-n // tuning.TALLY_TERMS)
        arrays = x.shaped(x.shape), terms.shaped(terms.shape), words
        queue.run(tally_parts, self.slices.number * parts, parts, float(sums.unit_for(n)), *arrays)
        return tally_from(queue.to_host(words), n)
