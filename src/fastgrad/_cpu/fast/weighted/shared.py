"""Long slices, in two passes that all threads share, as `select.bins` makes them.

The first adds the weights into bins. The second collects the entries of each bin where a quantile
lies, and those are sorted. The unit of the weights is guessed from a sample, and the first pass is
repeated if that was wrong.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import SPOILED, Selection
from fastgrad._core.dtypes import FLOAT64, INT64
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.select.bins import cursors_for, number_keys, scale_for
from fastgrad._cpu.fast.select.slicing import Steps
from fastgrad._cpu.fast.sort import CELL, scratch_bytes, sort_cells
from fastgrad._cpu.fast.vector import Bytes, Floats, Integers, Table
from fastgrad._cpu.fast.vector.pointers import floats, integers, opaque
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.weighted import entries
from fastgrad._cpu.fast.weighted.entries import BAD, LARGEST, SPOILS, Entries, WeightedLayout
from fastgrad._math.weights import EXACT_SUMS, SLIGHT, WEIGHTLESS, eased, finest_unit
from fastgrad._runtime.plans import planner

_CHUNK, _SAMPLE = 2**8, 2**10
_NOTES = 5  # of a part: its flags, and then what `survey` finds


class Parts(NamedTuple):
    entries: Entries
    read: Annotated[Any, entries.read_entries]
    n: int
    parts: int
    bins: int


class Sums(NamedTuple):
    unit: Floats
    bins: Floats  # two for each bin of each part: of its weights, and of its entries with weight
    notes: Floats


class Pool(NamedTuple):
    """The entries of the bins that are wanted, each of which has a slot from 1 on."""

    slots: Table
    cursors: Integers  # a row for each part, as `cursors_for` makes them
    pitch: int
    keys: Integers
    weights: Floats
    positions: Integers
    items: Integers  # for the sort,
    spare: Integers  # which leaves here each item's running share of the weight


@inline
def _read_chunk(job: Parts, scratch: Bytes, data: Inputs, first: int, n: int, scale: Table) -> Any:
    """Return its flags, its keys, the numbers of their bins, and their weights."""
    entries.load_slices(job.entries, scratch, data, (0, first, 0), n, 1)
    flags, keys = call(job.read, job.entries, scratch, 0, n), entries.keys_of(job.entries, scratch)
    entries.prefetch_entries(job.entries, data, first + n, n)
    numbers = integers(scratch + job.entries.areas.spare)
    number_keys(numbers, keys, n, scale)
    return flags, keys, numbers, entries.weights_of(job.entries, scratch, 0)


@kernel
def weigh_parts(
    start: int, stop: int, scratch: Bytes, job: Parts, data: Inputs, scale: Table, sums: Sums
) -> int:
    for part in range(start, stop):
        bins, end, found = sums.bins + 2 * part * job.bins, job.n * (part + 1) // job.parts, 0
        for i in range(2 * job.bins):
            bins[i] = 0.0
        total, least, most, fraction = 0.0, np.inf, 0.0, 0.0
        for first in range(job.n * part // job.parts, end, _CHUNK):
            n = min(_CHUNK, end - first)
            flags, _, numbers, weights = _read_chunk(job, scratch, data, first, n, scale)
            seen = entries.survey(weights, n)
            found, total, fraction = found | flags, total + seen[0], fraction + seen[3]
            least, most = seen[1] if seen[1] < least else least, seen[2] if seen[2] > most else most
            entries.count_in_units(weights, n, sums.unit[0])
            for i in range(n):
                own = bins + 2 * numbers[i]
                own[0], own[1] = own[0] + weights[i], own[1] + (1.0 if weights[i] > 0 else 0.0)
        own = sums.notes + part * _NOTES
        own[0], own[1], own[2], own[3], own[4] = found, total, least, most, fraction
    return 0


@kernel
def collect_entries(
    start: int, stop: int, scratch: Bytes, job: Parts, data: Inputs, scale: Table, pool: Pool
) -> int:
    for part in range(start, stop):
        own, end = pool.cursors + part * pool.pitch, job.n * (part + 1) // job.parts
        for first in range(job.n * part // job.parts, end, _CHUNK):
            n = min(_CHUNK, end - first)
            _, keys, numbers, weights = _read_chunk(job, scratch, data, first, n, scale)
            for i in range(n):
                if pool.slots[numbers[i]] and weights[i] > 0:
                    cursor = own + pool.slots[numbers[i]]
                    at, cursor[0] = min(cursor[0], own[0]), cursor[0] + 1  # x may have changed
                    pool.keys[at], pool.weights[at] = keys[i], weights[i]
                    pool.positions[at] = first + i
    return 0


class Sorting(NamedTuple):
    sort: Annotated[Any, sort_cells]
    unit: float
    total: float


@kernel
def sort_bins(
    start: int, stop: int, scratch: Bytes, job: Sorting, pool: Pool, starts: Table, before: Floats
) -> int:
    for unit in range(start, stop):
        first, n, weight = starts[unit], starts[unit + 1] - starts[unit], before[unit]
        for i in range(first, first + n):
            pool.items[i] = i
        call(job.sort, pool.items + first, pool.spare + first, n, pool.keys, scratch)
        for i in range(first, first + n):
            count = np.floor(pool.weights[pool.items[opaque(i)] & CELL] / job.unit)
            weight += count if count > 0 else SLIGHT
            floats(pool.spare)[i] = weight / job.total
    return 0


@planner
def _plan(layout: WeightedLayout, selection: Selection, threads: int) -> list[Launch]:
    n, bins = layout.shape[1], 2**tuning.WEIGHED_BITS
    reading, scratch = entries.entries(layout, selection, _CHUNK, 1, 8 * _CHUNK)
    job = Parts(reading, entries.read_entries.compile(), n, threads * (1 + n // 2**27), bins)
    bodies = weigh_parts.compile(), collect_entries.compile()
    return [Launch(body, job, job.parts, 16 * n * tuning.SELECT_WORK, scratch) for body in bodies]


def _guess(layout: WeightedLayout, selection: Selection, data: Any) -> tuple[np.ndarray, float]:
    """Take a scale and a unit from a sample, which is collected as one bin."""
    n, step = layout.shape[1], -(-layout.shape[1] // _SAMPLE)
    spaced = [steps and Steps(along=step * steps.along) for steps in layout[1:4]]
    sampled = WeightedLayout._make([(1, n // step, 1), *spaced, *layout[4:]])
    _, collect = _plan(sampled, selection, 1)
    sample, cursors = np.full((3, _SAMPLE + 1), LARGEST, INT64), np.array([_SAMPLE, 0], INT64)
    collect(data, np.zeros(5, INT64), (np.ones(1, INT64), cursors, 0, *sample))
    unit = finest_unit(step * sample[1, : cursors[1]].view(FLOAT64).sum(), n)
    return scale_for(sample[0], cursors[1], tuning.WEIGHED_BITS), unit


def positions(layout: WeightedLayout, selection: Selection, data: Any, threads: int) -> Any:
    """Return one for each `q`, or None to leave the slice to the plain loop."""
    weigh, collect = _plan(layout, selection, threads)
    (scale, unit), (*_, n, parts, bins) = _guess(layout, selection, data), weigh.job
    sums, notes = np.empty((parts, bins, 2)), np.empty((parts, _NOTES))

    def weight_under_bins(unit: float) -> np.ndarray:
        weigh(data, scale, (np.array([unit]), sums, notes))
        return np.append(0.0, sums.sum(0)[:, 0].cumsum())

    under, (flags, totals, least, most, fraction) = weight_under_bins(unit), notes.T
    flags, given = np.bitwise_or.reduce(flags.astype(INT64)), totals.sum()
    if flags & BAD or given == np.inf:
        return None
    if flags & SPOILS or not given:
        return SPOILED if flags else WEIGHTLESS
    if under[-1] < EXACT_SUMS / 2 or not unit >= finest_unit(given, n):
        under = weight_under_bins(unit := finest_unit(given, n))
    if under[-1] >= EXACT_SUMS:
        under = weight_under_bins(unit := 2 * unit)

    q: Any = np.array(selection.q)
    shares = eased(q, least.min(), most.max(), fraction.max())
    first = under.searchsorted(0, "right")  # a q of 0 picks the first entry with weight
    wanted = np.unique(np.maximum((under / under[-1]).searchsorted(shares), first) - 1)
    starts, cursors = cursors_for(sums[:, wanted, 1].T.astype(INT64))
    if not 0 < starts[-1] < CELL:
        return None
    slots, arrays = np.zeros(bins, INT64), np.empty((5, starts[-1] + 1), INT64)
    slots[wanted] = np.arange(1, len(wanted) + 1)
    collect(data, scale, pool := (slots, cursors, cursors.shape[1], *arrays))
    job = Sorting(sort_cells.compile(), float(unit), float(under[-1]))
    scratch = scratch_bytes(int(np.diff(starts).max()))
    sort = Launch(sort_bins.compile(), job, len(wanted), 2 * arrays.nbytes, scratch)
    sort(pool, starts, under[wanted])
    _, _, places, items, reached = arrays[:, :-1]
    found = items.take(reached.view(FLOAT64).searchsorted(shares), mode="clip") & CELL
    return places[found].clip(0, n - 1)  # which matters only if x has changed
