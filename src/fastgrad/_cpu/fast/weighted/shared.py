"""Long slices, in passes that all threads share.

One pass adds the weights into a histogram of each part. The next collects the few entries of the
bin where a quantile lies. If they are too many, that bin gets a histogram of its own.

The unit of the weights is guessed from a sample. The first pass is repeated if that was wrong.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import SPOILED, Selection
from fastgrad._core.dtypes import FLOAT64, INT64
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.vector import Bytes, Floats, Integers, Table
from fastgrad._cpu.fast.vector.doubles import with_bits
from fastgrad._cpu.fast.vector.pointers import floats, integers
from fastgrad._cpu.fast.vector.simd import count_true, load
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.weighted.entries import (
    BAD,
    LARGEST,
    SPOILS,
    Entries,
    WeightedLayout,
    count_in_units,
    distance,
    entries,
    keys_of,
    load_slices,
    read_entries,
    survey,
    weights_of,
)
from fastgrad._math.weights import EXACT_SUMS, SLIGHT, WEIGHTLESS, eased, finest_unit
from fastgrad._runtime.plans import planner

_BITS = 11
_BINS = 2**_BITS + 2  # with one for what is under the window, and one for what is over it
_CHUNK = 2**10
_LOW, _HIGH, _SHIFT, _FIRST, _STOP, _ROOM, _UNIT = range(7)  # a window: its keys, then its parts
_FLAGS, _FOUND, _LEAST, _MOST, _SURVEY = range(5)  # what a pass notes of each part
_NOTES = _SURVEY + 4


class Parts(NamedTuple):
    entries: Entries
    read: Annotated[Any, read_entries]
    n: int
    parts: int


@inline
def _add_to_bins(job: Parts, scratch: Bytes, n: int, window: Table, bins: Floats) -> None:
    keys, weights = keys_of(job.entries, scratch), weights_of(job.entries, scratch, 0)
    low, high, shift = window[_LOW], window[_HIGH], np.uint64(window[_SHIFT])
    for i in range(n):  # on its own, this runs on vectors
        inside = np.int64(distance(low, keys[i]) >> shift) + 1
        keys[i] = 0 if keys[i] < low else _BINS - 1 if keys[i] > high else inside
    for i in range(n):
        bins[keys[i]] += weights[i]


@inline
def _collect(
    job: Parts, scratch: Bytes, first: int, n: int, window: Table, pool: Integers, notes: Integers
) -> None:
    """Each entry in the pool is its key, its position and its weight."""
    keys, weights = keys_of(job.entries, scratch), weights_of(job.entries, scratch, 0)
    low, high = window[_LOW], window[_HIGH]
    for start in range(0, n, keys.lanes):
        if not count_true((load(keys + start) >= low) & (load(keys + start) <= high)):
            continue
        for i in range(start, min(start + keys.lanes, n)):
            if low <= keys[i] <= high and weights[i] > 0:
                entry = pool + 3 * min(notes[_FOUND], window[_ROOM] - 1)
                entry[0], entry[1], floats(entry)[2] = keys[i], first + i, weights[i]
                notes[_LEAST] = min(notes[_LEAST], keys[i])
                notes[_MOST] = max(notes[_MOST], keys[i])
                notes[_FOUND] += 1


@kernel
def pass_over_parts(
    start: int,
    stop: int,
    scratch: Bytes,
    job: Parts,
    data: Inputs,
    window: Table,
    out: Floats,
    all_notes: Integers,
) -> int:
    """`out` has a pool for each part, if the window gives them room, and else a histogram.

    A histogram counts in units. A pool holds the weights as they were given.
    """
    notes, loaded = integers(scratch + job.entries.areas.spare), weights_of(job.entries, scratch, 0)
    unit = with_bits(window[_UNIT])
    for part in range(max(start, window[_FIRST]), min(stop, window[_STOP])):
        notes[_FLAGS], notes[_FOUND], notes[_LEAST], notes[_MOST] = 0, 0, LARGEST, ~LARGEST
        end, seen = job.n * (part + 1) // job.parts, floats(notes + _SURVEY)
        seen[0], seen[1], seen[2], seen[3] = 0.0, np.inf, 0.0, 0.0
        for first in range(job.n * part // job.parts, end, _CHUNK):
            n = min(_CHUNK, end - first)
            load_slices(job.entries, scratch, data, (0, first, 0), n, 1)
            notes[_FLAGS] |= call(job.read, job.entries, scratch, 0, n)
            if window[_ROOM]:
                pool = integers(out) + 3 * window[_ROOM] * (part - window[_FIRST])
                _collect(job, scratch, first, n, window, pool, notes)
            else:
                given, least, most, fraction = survey(loaded, n)
                seen[0], seen[1] = seen[0] + given, least if least < seen[1] else seen[1]
                seen[2], seen[3] = most if most > seen[2] else seen[2], seen[3] + fraction
                count_in_units(loaded, n, unit)
                _add_to_bins(job, scratch, n, window, out + part * _BINS)
        for i in range(_NOTES):
            all_notes[part * _NOTES + i] = notes[i]
    return 0


@planner
def _plan(layout: WeightedLayout, selection: Selection) -> Launch:
    n, parts = layout.shape[1], min(tuning.WEIGHED_PARTS, layout.shape[1])
    reading, scratch = entries(layout, selection, _CHUNK, 1, 8 * _NOTES)
    job, work = Parts(reading, read_entries.compile(), n, parts), 16 * n * tuning.SELECT_WORK
    return Launch(pass_over_parts.compile(), job, parts, work, scratch)


def _reaching(weights: np.ndarray, before: float, total: float, q: float) -> tuple[int, float]:
    """This is `narrow._reaching`, in NumPy."""
    (heavy,) = weights.nonzero()
    sums = before + np.cumsum(weights[heavy])
    nth = int(np.searchsorted(sums / total, q))
    return int(heavy[nth]), sums[nth - 1] if nth else before


class Window(NamedTuple):
    """The keys from `low` to `high`."""

    low: int
    high: int

    @property
    def shift(self) -> int:
        return max((self.high - self.low).bit_length() - _BITS, 0)

    def bin(self, nth: int) -> "Window":
        if nth in (0, _BINS - 1):
            return Window(self.high + 1, LARGEST) if nth else Window(~LARGEST, self.low - 1)
        low = self.low + (nth - 1 << self.shift)
        return Window(low, min(low + (1 << self.shift) - 1, self.high))


class LongSlice:
    """`data` is the `Inputs` of the slice."""

    def __init__(self, layout: WeightedLayout, selection: Selection, data: Any) -> None:
        self.layout, self.selection, self.data = layout, selection, data
        self.launch = _plan(layout, selection)
        self.n, self.parts, self.unit = self.launch.job.n, self.launch.job.parts, 1.0

    def _pass(self, window: Window, parts: range, room: int, out: np.ndarray) -> np.ndarray:
        notes = np.zeros((self.parts, _NOTES), INT64)
        words = np.array([*window, window.shift, parts.start, parts.stop, room, 0], INT64)
        words.view(FLOAT64)[_UNIT] = self.unit
        self.launch(self.data, words, out, notes)
        return notes[parts]

    def _histograms(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return them, and the notes of each part."""
        sums = np.zeros((self.parts, _BINS), FLOAT64)
        return sums, self._pass(window, range(self.parts), 0, sums)

    def _collected(self, window: Window, parts: range, room: int) -> np.ndarray | Window:
        """Collect the entries with weight. With no room, return the window that they fill."""
        pools = np.empty((len(parts), room, 3), INT64)
        _, found, least, most, *_ = self._pass(window, parts, room, pools).T
        if found.max() > room:
            return Window(int(least.min()), int(most.max()))
        return np.concatenate([pool[:n] for pool, n in zip(pools, found, strict=True)])

    def _guess(self) -> tuple[Window, float]:
        """Take a window and a unit from a sample. Little lies outside it, in all but odd data."""
        layout, step = self.layout, max(self.n // _CHUNK, 1)
        spaced: dict[str, Any] = {
            name: steps._replace(along=step * steps.along)
            for name in ("x", "where", "weights")
            if (steps := getattr(layout, name))
        }
        sampled = layout._replace(shape=(1, self.n // step, 1), **spaced)
        sample = LongSlice(sampled, self.selection, self.data)
        found = sample._collected(Window(~LARGEST, LARGEST), range(sample.parts), 2 * _CHUNK)
        keys, _, weights = np.asarray(found).T
        window = Window(int(keys.min()), int(keys.max())) if len(keys) else Window(0, 0)
        return window, finest_unit(step * weights.view(FLOAT64).sum(), self.n)

    def _position(self, window: Window, sums: np.ndarray, total: float, q: float) -> int:
        before, longest = 0.0, -(-self.n // self.parts)
        while True:
            nth, before = _reaching(sums.sum(0), before, total, q)
            window = window.bin(nth)
            found: np.ndarray | Window = window
            if window.low < window.high:
                found = self._collected(window, range(self.parts), longest // 16 + 1)
            if isinstance(found, Window) and found.low == found.high:  # ties go by position
                part, before = _reaching(sums[:, nth], before, total, q)
                found = self._collected(found, range(part, part + 1), longest)
            if not isinstance(found, Window):
                _, positions, weights = found[np.argsort(found[:, 0], kind="stable")].T
                counts = np.maximum(np.floor(weights.view(FLOAT64) / self.unit), SLIGHT)
                return positions[_reaching(counts, before, total, q)[0]]
            window, (sums, _) = found, self._histograms(found)
            sums[:, [0, -1]] = 0

    def positions(self) -> list[int] | None:
        """Return a position for each `q`, or None if a weight may be bad."""
        window, self.unit = self._guess()
        sums, notes = self._histograms(window)
        totals, least, most, fraction = notes[:, _SURVEY:].view(FLOAT64).T
        flags, given = np.bitwise_or.reduce(notes[:, _FLAGS]), totals.sum()
        if flags & BAD or given == np.inf:
            return None
        if flags & SPOILS or not given:
            return [SPOILED if flags else WEIGHTLESS] * len(self.selection.q)
        if sums.sum() < EXACT_SUMS / 2 or not self.unit >= finest_unit(given, self.n):
            self.unit = finest_unit(given, self.n)
            sums = self._histograms(window)[0]
        if sums.sum() >= EXACT_SUMS:
            self.unit *= 2
            sums = self._histograms(window)[0]
        shares = [eased(q, least.min(), most.max(), fraction.max()) for q in self.selection.q]
        return [self._position(window, sums, sums.sum(), share) for share in shares]
