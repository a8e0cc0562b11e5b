"""Short and medium slices: a thread narrows each down to one key, by histograms of its weights.

That is done for each `q`. For more than a few, the slice is sorted instead.
"""

import functools
import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import SPOILED, Selection
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.compiler import eased, finest_unit, inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.select.slicing import Steps
from fastgrad._cpu.fast.sort import CELL, distance, scratch_bytes, sort_cells
from fastgrad._cpu.fast.vector import Bytes, Floats, Integers
from fastgrad._cpu.fast.vector.bits import bit_length
from fastgrad._cpu.fast.vector.pointers import floats, integers, opaque
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import split
from fastgrad._cpu.fast.weighted.entries import (
    BAD,
    LARGEST,
    SPOILS,
    Entries,
    WeightedLayout,
    count_in_units,
    entries,
    keys_of,
    load_slices,
    read_entries,
    survey,
    weights_of,
)
from fastgrad._cpu.memory import LINE
from fastgrad._math.weights import EXACT_SUMS, WEIGHTLESS
from fastgrad._runtime.plans import planner

_LEAST_BITS, _MOST_BITS = 3, 11


class Narrowing(NamedTuple):
    entries: Entries
    read: Annotated[Any, read_entries]
    sort: Annotated[Any, sort_cells]  # if there are many q
    n: int
    every: Integers  # position
    q: Floats
    quantiles: int
    columns: int
    width: int
    results: Steps
    slices: int


@inline
def _reaching(weights: Floats, n: int, before: float, total: float, q: float) -> tuple[int, float]:
    """Find the first entry with weight whose running sum reaches `q`, and the sum before it."""
    found, passed = 0, before
    for i in range(n):
        weight = weights[opaque(i)]
        found, passed = (i, before) if weight > 0 else (found, passed)
        before += weight
        if (weight > 0) & (before / total >= q):
            break
    return found, passed


@inline
def _position(job: Narrowing, scratch: Bytes, weights: Floats, total: float, q: float) -> int:
    """Each round keeps the entries of one bin, in order, until all have one key."""
    n, keys, positions = job.n, keys_of(job.entries, scratch), job.every
    kept_keys = integers(scratch + job.entries.areas.spare)
    kept_positions, kept_weights = kept_keys + n, floats(kept_keys + 2 * n)
    bins, ends = kept_weights + n, integers(scratch + job.entries.areas.ends)
    low, high, before = ends[0], ends[1], 0.0
    while True:
        bits = min(max(bit_length(n) - 1, _LEAST_BITS), _MOST_BITS)
        shift, last = np.uint64(max(bit_length(distance(high, low)) - bits, 0)), (1 << bits) - 1
        for i in range(last + 1):
            bins[i] = 0.0
        for i in range(n):  # a key outside the ends has no weight, and may go anywhere
            bins[np.int64(distance(keys[opaque(i)], low) >> shift) & last] += weights[i]
        chosen, before = _reaching(bins, last + 1, before, total, q)
        kept = 0
        for i in range(n):
            key, weight = keys[opaque(i)], weights[i]
            kept_keys[kept], kept_weights[kept], kept_positions[kept] = key, weight, positions[i]
            kept += (np.int64(distance(key, low) >> shift) == chosen) & (weight > 0)
        n, keys, weights, positions = kept, kept_keys, kept_weights, kept_positions
        low, high = LARGEST, ~LARGEST
        for i in range(n):
            low, high = min(low, keys[opaque(i)]), max(high, keys[i])
        if low >= high:
            return positions[_reaching(weights, n, before, total, q)[0]]


@inline
def _sort(job: Narrowing, scratch: Bytes, weights: Floats) -> None:
    """Leave the sorted positions in the spare area, and after them their running sums."""
    items, total = integers(scratch + job.entries.areas.spare), 0.0
    for i in range(job.n):
        items[i] = i
    call(job.sort, items, items + job.n, job.n, keys_of(job.entries, scratch), items + 2 * job.n)
    for i in range(job.n):
        floats(items)[job.n + i] = total = total + weights[items[opaque(i)] & CELL]


@inline
def _sorted_position(job: Narrowing, scratch: Bytes, total: float, q: float) -> int:
    items, first, n = integers(scratch + job.entries.areas.spare), 0, job.n
    while n > 1:
        weight = floats(items)[job.n + first + (n >> 1) - 1]
        first, n = first + (0 if (weight > 0) & (weight / total >= q) else n >> 1), n - (n >> 1)
    return items[first] & CELL


@kernel
def narrow_slices(
    start: int, stop: int, scratch: Bytes, job: Narrowing, data: Inputs, positions: Integers
) -> int:
    """A unit is a panel of columns in one layer. Returns 1 if a weight may be bad."""
    for unit in range(start, stop):
        layer, panel = split(unit, -(-job.columns // job.width))
        first, count = panel * job.width, min(job.width, job.columns - panel * job.width)
        load_slices(job.entries, scratch, data, (layer, 0, first), job.n, count)
        for i in range(count):
            flags = call(job.read, job.entries, scratch, i, job.n)
            own = weights_of(job.entries, scratch, i)
            given, least, most, fraction = survey(own, job.n)
            if flags & BAD or given == math.inf:
                return 1
            total = count_in_units(own, job.n, finest_unit(given, job.n))
            if total >= EXACT_SUMS:
                total = count_in_units(own, job.n, 2.0)
            if job.sort.given:
                _sort(job, scratch, own)
            place = layer * job.results.layer + (first + i) * job.results.column
            for nth in range(job.quantiles):
                found = SPOILED if flags & SPOILS else WEIGHTLESS
                if not flags and total > 0:
                    share = eased(job.q[nth], least, most, fraction)
                    if job.sort.given:
                        found = _sorted_position(job, scratch, total, share)
                    else:
                        found = _position(job, scratch, own, total, share)
                positions[nth * job.slices + place] = found
    return 0


@functools.cache
def _positions_under(bits: int) -> np.ndarray:
    """Plans share these, so that remembering many takes little memory."""
    return np.arange(2**bits, dtype=np.int64)


@planner
def plan(layout: WeightedLayout, selection: Selection, results: Steps) -> Launch:
    (layers, n, columns), size = layout.shape, layout.dtype.itemsize
    is_across = abs(layout.x.column) < abs(layout.x.along)
    lines = min(2 * LINE // size, tuning.BATCH_BYTES // (16 * n)) if is_across else 1
    width = min(max(tuning.PANEL_BYTES // (8 * n) // 8 * 8, lines, 1), columns)
    spare = 8 * (3 * n + 2**_MOST_BITS) + scratch_bytes(n)
    reading, scratch = entries(layout, selection, n, width, spare)
    q, every = np.array(selection.q), _positions_under(n.bit_length())
    tiles = columns, width, results, layers * columns
    sort = sort_cells.compile() if len(q) > tuning.NARROWED_QUANTILES else None
    job = Narrowing(reading, read_entries.compile(), sort, n, every, q, len(q), *tiles)
    work = layers * n * columns * (size + 8) * tuning.SELECT_WORK
    return Launch(narrow_slices.compile(), job, layers * -(-columns // width), work, scratch)
