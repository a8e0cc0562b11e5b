"""Long slices, after Floyd and Rivest: one read of the input, shared by all threads.

A sample gives two keys that very probably bracket each quantile. One pass counts what lies outside
or on them, and pools the few keys between; a quickselect in the pool ends it. A bracket that misses
is drawn again, wider, so chance decides only the time. Its three kernels are `draw`, `sift` and
`settle`.
"""

import functools
import math
import secrets
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import SPOILED
from fastgrad._core.records import CUT
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.compiler import inline, kernel, ranks
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.move.blocks import copy_bytes
from fastgrad._cpu.fast.select.conclude import Conclusion
from fastgrad._cpu.fast.select.load import Chunks, chunks_of, group_size, load_chunk, run_of
from fastgrad._cpu.fast.select.quickselect import SLACK, found_keys, search_bytes, smaller_counts
from fastgrad._cpu.fast.select.refine import keep_within
from fastgrad._cpu.fast.select.runs import Runs, key_size, read_keys, runs_of
from fastgrad._cpu.fast.select.samples import Sampler
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector import Bytes, Floats, Integers, Pointer, Table
from fastgrad._cpu.fast.vector.pointers import as_bytes, fetch_add, integers, opaque, shift
from fastgrad._cpu.fast.vector.simd import count_true, load, partition, splat, store, total
from fastgrad._cpu.fast.vector.structs import Compiled, call
from fastgrad._cpu.fast.walk import split

# The words that describe a bracket. The last two are its slice's, and kept in its first bracket.
LOW, HIGH, UNDER_LOW, OVER_LOW, OVER_HIGH, POOLED, COUNT, IS_SPOILED, WORDS = range(9)


class Areas(NamedTuple):
    """The areas of the scratch. Each kernel has its own sizes."""

    staged: int
    keys: int
    spare: int
    search: int = 0


class Batch(NamedTuple):
    runs: Runs
    slices: int
    samples: int
    margin: float  # in standard deviations
    starts: Table  # of each quantile's pool among those of a slice, in keys, and then their end
    chunks: Chunks
    refine: Annotated[Any, keep_within]
    areas: Areas


class Work(NamedTuple):
    first: int  # slice
    brackets: Integers
    pools: Bytes
    terms: Floats


@inline
def _pool(job: Batch, which: int, nth: int) -> tuple[int, int]:
    """Return where it starts in the batch's pools, and how many keys it can hold."""
    start, per_slice = job.starts[nth], job.starts[job.runs.finishing.job.quantiles]
    return which * per_slice + start, job.starts[nth + 1] - start


@kernel
def draw(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Batch,
    samples: Pointer,
    pitch: int,
    counts: Integers,
    brackets: Integers,
) -> int:
    """Set the brackets of each slice, from its sample."""
    runs, results, spare = job.runs, job.runs.finishing.job, shift(scratch, job.areas.spare)
    search = shift(integers(scratch), job.areas.search)
    ends, gap = 2 * results.quantiles, runs.slices.within.size // job.samples
    for unit in range(start, stop):
        keys, count = samples + unit * pitch, counts[unit]
        likely = max(count * gap, 1)  # entries in the whole slice
        for nth in range(results.quantiles):
            rank, _, _ = ranks(likely, results.q[opaque(nth)], results.method)
            q = rank / likely
            margin = job.margin * (math.sqrt(max(count, 0) * q * (1 - q)) + 2)
            search[2 * nth] = min(max(np.int64(q * count - margin), 0), job.samples - 1)
            search[2 * nth + 1] = min(max(np.int64(q * count + margin), 0), job.samples - 1)
        call(runs.quickselect, keys, spare, job.samples, search, ends, runs.pivoting, keys)
        found = found_keys(search, ends)
        for nth in range(results.quantiles):
            bracket = brackets + (unit * results.quantiles + opaque(nth)) * WORDS
            bracket[LOW] = found[2 * nth] if search[2 * nth] > 0 else ~keys.largest
            bracket[HIGH] = found[2 * nth + 1] if search[2 * nth + 1] < count - 1 else keys.largest
            bracket[IS_SPOILED] = 1 if count < 0 else 0
    return 0


@inline
def _sift(keys: Pointer, n: int, bracket: Integers, between: Pointer) -> int:
    """Tally keys, and count those moved `between`. The largest key fills the last vector."""
    low, high = splat(keys, bracket[LOW]), splat(keys, bracket[HIGH])
    under_low = over_low = over_high = splat(keys, 0)
    pooled = 0
    for i in range(0, n, keys.lanes):
        vector = load(keys + i)
        above = vector > low
        under_low -= vector < low
        over_low -= above
        over_high -= vector > high
        inside = above & (vector < high)
        store(between + pooled, partition(vector, inside))
        pooled += count_true(inside)
    filled = -n & (keys.lanes - 1)
    fetch_add(bracket + UNDER_LOW, total(under_low))
    fetch_add(bracket + OVER_LOW, total(over_low) - filled * (bracket[LOW] < keys.largest))
    fetch_add(bracket + OVER_HIGH, total(over_high) - filled * (bracket[HIGH] < keys.largest))
    return pooled


@kernel
def sift(start: int, stop: int, scratch: Pointer, job: Batch, data: Inputs, work: Work) -> int:
    """A unit is one chunk of one group of slices."""
    runs, areas, quantiles = job.runs, job.areas, job.runs.finishing.job.quantiles
    keys, between = shift(scratch, areas.keys), shift(scratch, areas.spare)
    first, size, span = work.first, scratch.itemsize, (work.first, job.slices)
    for unit in range(start, stop):
        top, bottom, _, n = chunk = load_chunk(job.chunks, scratch, data, unit, span)
        for which in range(top, bottom):
            head = work.brackets + (which - first) * quantiles * WORDS
            if head[IS_SPOILED]:
                continue
            source, mask = run_of(job.chunks, scratch, data, chunk, which)
            count = read_keys(runs, keys, source, mask, n, keys.largest)
            if job.refine.given:
                count = call(job.refine, keys, keys, n, runs.slices, work.terms, which)
            fetch_add(head + (IS_SPOILED if count == SPOILED else COUNT), abs(count))
            for nth in range(quantiles):
                bracket = head + nth * WORDS
                pooled = _sift(keys, n, bracket, between)
                at = fetch_add(bracket + POOLED, pooled)
                pool, capacity = _pool(job, which - first, nth)
                if at + pooled <= capacity:
                    copy_bytes(work.pools + (pool + at) * size, as_bytes(between), pooled * size)
    return 0


@kernel
def settle(start: int, stop: int, scratch: Pointer, job: Batch, work: Work, ends: Integers) -> int:
    """Give each end of each pair its key, and its rank among equal keys. Returns 1 on a miss."""
    runs, results, n = job.runs, job.runs.finishing.job, job.runs.slices.within.size
    spare, search = shift(scratch, job.areas.spare), shift(integers(scratch), job.areas.search)
    for unit in range(start, stop):
        which, nth = split(unit, results.quantiles)
        bracket, pair = work.brackets + unit * WORDS, ends + unit * 4
        head = bracket - nth * WORDS
        if head[IS_SPOILED] or not head[COUNT]:
            pair[1] = pair[3] = -1
            continue
        lower, upper, _ = ranks(head[COUNT], results.q[nth], results.method)
        pooled, before = bracket[POOLED], n - bracket[OVER_LOW]
        at, capacity = _pool(job, which, nth)
        if lower < bracket[UNDER_LOW] or upper >= n - bracket[OVER_HIGH] or pooled > capacity:
            return 1
        if upper >= before and lower < before + pooled and pooled:
            search[0], search[1] = max(lower - before, 0), min(upper - before, pooled - 1)
            pool = work.pools + at * scratch.itemsize
            call(runs.quickselect, pool, spare, pooled, search, 2, runs.pivoting, pool)
        for end in range(2):
            rank = upper if end else lower
            if rank < before:
                key, smaller = bracket[LOW], bracket[UNDER_LOW]
            elif rank < before + pooled:
                key, smaller = found_keys(search, 2)[end], before + smaller_counts(search, 2)[end]
            else:
                key, smaller = bracket[HIGH], before + pooled
            pair[2 * end], pair[2 * end + 1] = key, rank - smaller
    return 0


class Attempt:
    """The launches for a batch of some size, with brackets of some width."""

    def __init__(
        self,
        slicing: Slicing,
        runs: Runs,
        refine: Compiled | None,
        slices: int,
        sigmas: float,
        capacities: list[int],
    ) -> None:
        n, quantiles, size = slicing.length, slicing.quantiles, key_size(slicing)
        samples, capacity = _samples(n), max(capacities)
        chunks = chunks_of(slicing, min(group_size(slicing, tuning.CHUNK), slices))
        self.shape = slices, quantiles
        self.starts = np.cumsum([0, *capacities], dtype=np.int64)
        self.pool_bytes = slices * sum(capacities) * size

        def launch(body: Compiled, units: int, work: int, sizes: Areas) -> Launch:
            areas, scratch = lay_out(sizes)
            job = Batch(runs, slices, samples, float(sigmas), self.starts, chunks, refine, areas)
            return Launch(body, job, units, work, scratch)

        sample, keys, pool = (count * size + SLACK for count in (samples, chunks.length, capacity))
        self.sampler = Sampler(slicing, runs, slices, samples, refine)
        body = draw.compile(scratch=f"i{size}", samples=f"i{size}")
        areas = Areas(0, 0, sample, search_bytes(2 * quantiles))
        self._draw = launch(body, slices, slices * sample * tuning.SELECT_WORK, areas)

        body = sift.compile(scratch=f"i{size}")
        work, areas = slicing.work // slicing.count * slices, Areas(chunks.bytes, keys, keys)
        self.sift = launch(body, chunks.units(slices), work, areas)

        work, areas = self.pool_bytes * tuning.SELECT_WORK, Areas(0, 0, pool, search_bytes(2))
        self.settle = launch(settle.compile(scratch=f"i{size}"), slices * quantiles, work, areas)

    def draw(self, data: Any, first: int, seed: int, terms: Any) -> np.ndarray:
        brackets = np.zeros((*self.shape, WORDS), np.int64)
        samples, counts = self.sampler(data, first, seed, terms)
        self._draw(samples, samples.shape[1], counts, brackets)
        return brackets

    def __call__(
        self, data: Any, first: int, seed: int, terms: Any
    ) -> tuple[np.ndarray, np.ndarray] | None:
        brackets = self.draw(data, first, seed, terms)
        ends = np.zeros((*self.shape, 2, 2), np.int64)
        pools = np.empty(self.pool_bytes + SLACK, np.uint8)
        self.sift(data, work := (first, brackets, pools, terms))
        if self.settle(work, ends):
            return None
        return np.where(brackets[:, 0, IS_SPOILED], SPOILED, brackets[:, 0, COUNT]), ends


def _samples(n: int) -> int:
    """This many samples balance the selection in the sample against that in the pool."""
    return math.ceil(n ** (2 / 3) / 1.5)


def capacity_for(n: int, sigmas: float, q: float, to_the_end: bool = False) -> int:
    """Bound the keys that a bracket's pool may get. It may reach `to_the_end` that is nearer."""
    samples = _samples(n)
    margin = sigmas * (math.sqrt(samples * q * (1 - q)) + 2) + 1
    spanned = margin + (samples * min(q, 1 - q) if to_the_end else margin)
    return min(n, math.ceil((spanned + sigmas * math.sqrt(spanned)) * n / samples))


class Brackets:
    """Slices go in batches, which bounds the memory of their pools.

    A `refine` step may change or skip keys as they are read, by the `terms` of their slice.
    """

    def __init__(self, slicing: Slicing, refine: Compiled | None = None) -> None:
        self.slicing, self.runs, self.sigmas = slicing, runs_of(slicing), tuning.BRACKET_SIGMAS
        pools = sum(self._capacities(self.sigmas)) * key_size(slicing)
        group = group_size(slicing, tuning.CHUNK)
        self.batch = max(1, tuning.BATCH_BYTES // pools // group) * group
        attempt = functools.partial(Attempt, slicing, self.runs, refine)
        self.attempt = functools.cache(lambda n, width: attempt(n, width, self._capacities(width)))
        self.conclude = functools.cache(functools.partial(Conclusion, slicing, self.runs))

    def _capacities(self, sigmas: float) -> list[int]:
        """A cut of some number of entries may fall anywhere."""
        n, selection = self.slicing.length, self.slicing.selection
        shares = [0.5 if selection.method == CUT and abs(q) >= 1 else abs(q) for q in selection.q]
        return [capacity_for(n, sigmas, q) for q in shares]

    def __call__(self, data: Any, out: Any, terms: Any = 0) -> bool:
        flagged, slices = False, self.slicing.count
        for first in range(0, slices, self.batch):
            count, sigmas, seed = min(self.batch, slices - first), self.sigmas, 0
            while (settled := self.attempt(count, sigmas)(data, first, seed, terms)) is None:
                sigmas, seed = 2 * sigmas, secrets.randbits(62)
            flagged |= self.conclude(count)(*settled, data, first, out)
        return flagged
