"""Clipping one long slice. From round to round only its tails and a band round its median matter.

One pass of `brackets` pools those three, and they answer for as long as the bounds stay in the
tails and the median in the band. Sums are exact, so those of entries that leave can be taken off.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import FLOAT64
from fastgrad._core.records import MIDPOINT
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import inputs_of
from fastgrad._cpu.fast.robust.passes import LongSlices
from fastgrad._cpu.fast.select.brackets import (
    COUNT,
    HIGH,
    LOW,
    OVER_HIGH,
    OVER_LOW,
    POOLED,
    UNDER_LOW,
    Attempt,
    capacity_for,
)
from fastgrad._cpu.fast.select.refine import keep_within
from fastgrad._cpu.fast.select.runs import runs_of
from fastgrad._cpu.fast.select.slicing import Layout, slicing_of
from fastgrad._math.keys import values_of
from fastgrad._math.order import midpoint
from fastgrad._math.passes import words_of
from fastgrad._runtime.plans import planner


@planner
def _plan(layout: Layout, selection: Selection) -> Attempt:
    q, sigmas = (tuning.TAIL_SHARE, 0.5, 1 - tuning.TAIL_SHARE), tuning.BRACKET_SIGMAS
    asked = selection._replace(q=q, method=MIDPOINT)
    slicing = slicing_of(*layout, asked, False, selection.dtype)
    key = f"i{slicing.keyed.itemsize}"
    capacities = [capacity_for(slicing.length, sigmas, one, to_the_end=one != 0.5) for one in q]
    refine = keep_within.compile(out=key, keys=key)
    return Attempt(slicing, runs_of(slicing), refine, 1, sigmas, capacities)


class Part(NamedTuple):
    """The entries from `low` to `high`. Those on either edge are only counted."""

    low: float
    high: float
    inside: np.ndarray  # sorted
    first: int  # the rank of the first that equals `low`,
    first_inside: int
    stop: int  # and of the first over `high`

    def at(self, rank: int) -> float | None:
        if not self.first <= rank < self.stop:
            return None
        if rank < self.first_inside:
            return self.low
        nth = rank - self.first_inside
        return float(self.inside[nth]) if nth < len(self.inside) else self.high


class Digest(NamedTuple):
    """A digest of the `count` entries that were from `lower` to `upper`."""

    lower: float
    upper: float
    count: int  # type: ignore[assignment]
    bottom: Part
    band: Part
    top: Part

    def _cuts(self, lower: float, upper: float) -> tuple[int, int]:
        start = bisect_left(self.bottom.inside, lower, key=float)
        return start, bisect_right(self.top.inside, upper, key=float)

    def covers(self, lower: float, upper: float) -> bool:
        """Say whether these bounds leave out only what is inside the tails."""
        return self.lower <= lower <= self.bottom.high <= self.top.low <= upper <= self.upper

    def ends(self, lower: float, upper: float) -> tuple[float, float, float] | None:
        if not self.covers(lower, upper):
            return None
        start, stop = self._cuts(lower, upper)
        count = self.count - start - (len(self.top.inside) - stop)
        a, b = self.band.at(start + (count - 1) // 2), self.band.at(start + count // 2)
        if a is None or b is None:
            return None
        least = self.bottom.inside[start] if start < len(self.bottom.inside) else self.bottom.high
        most = self.top.inside[stop - 1] if stop else self.top.low
        return least, midpoint(a, b), most

    def changes(self, old: Any, new: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each tail's entries between two pairs of bounds: 1 marks a gain, and -1 a loss."""
        (old_start, old_stop), (start, stop) = self._cuts(*old), self._cuts(*new)
        for tail, a, b in (self.bottom, start, old_start), (self.top, old_stop, stop):
            entries = tail.inside[min(a, b) : max(a, b)]
            yield entries, np.broadcast_to(1 if a < b else -1, len(entries))


def _part(bracket: np.ndarray, pool: np.ndarray, length: int, real: np.dtype) -> Part:
    keys = pool[: bracket[POOLED]]
    keys.sort()
    negative = keys[: keys.searchsorted(keys.dtype.type(0))]  # the others are their values' bits
    np.subtract(np.iinfo(keys.dtype).min, negative, out=negative)
    low, high = values_of(bracket[[LOW, HIGH]], real).tolist()
    ranks = bracket[UNDER_LOW], length - bracket[OVER_LOW], length - bracket[OVER_HIGH]
    return Part(low, high, keys.view(real), *ranks)


class DigestedSlice(LongSlices):
    """Where a digest cannot answer, even a new one, the passes of `LongSlices` do."""

    def __init__(self, x: np.ndarray, *others: Any) -> None:
        super().__init__(x, *others)
        self.length = x.size
        self.digest: Digest | None = None
        self.last_tally: Any = None, None, None  # its bounds, basis and words

    def _digest(self, lower: float, upper: float) -> Digest | None:
        attempt, terms = _plan(self.layout, self.selection), self.terms(lower, upper)
        data = inputs_of(*self.arrays)
        bottom, _, top = brackets = attempt.draw(data, 0, 0, terms)[0]
        keys = np.empty(attempt.starts[-1], f"i{self.real.itemsize}")
        bottom[LOW], top[HIGH] = np.iinfo(keys.dtype).min, np.iinfo(keys.dtype).max
        attempt.sift(data, (0, brackets, keys, terms))
        if any(brackets[:, POOLED] > np.diff(attempt.starts)):
            return None
        pools = zip(brackets, np.split(keys, attempt.starts[1:-1]), strict=True)
        parts = [_part(bracket, pool, self.length, self.real) for bracket, pool in pools]
        return Digest(lower, upper, bottom[COUNT], *parts)

    def ends(self, lower: Any, upper: Any) -> Any:
        bounds = float(lower), float(upper)
        found = self.digest and self.digest.ends(*bounds)
        if not found:
            self.digest = None  # to free it first
            self.digest = self._digest(*bounds)
            found = self.digest and self.digest.ends(*bounds)
        return np.array(found, FLOAT64) if found else super().ends(lower, upper)

    def words(self, length: int, lower: Any, upper: Any, pivot: Any, scale: Any) -> np.ndarray:
        """Like those of a pass, these words tell only of what is within the bounds."""
        bounds, basis = (float(lower), float(upper)), (float(pivot), float(scale))
        digest, (old, old_basis, words) = self.digest, self.last_tally
        if basis == old_basis and digest and digest.covers(*old) and digest.covers(*bounds):
            for entries, counts in digest.changes(old, bounds):
                words = words + words_of(entries, counts, length, -math.inf, math.inf, *basis)
        else:
            words = super().words(length, lower, upper, pivot, scale)
        self.last_tally = bounds, basis, words
        return words
