"""Long slices, after Floyd and Rivest: one read of the input, shared by all threads.

A sample gives two keys that very probably bracket each quantile. One pass counts what lies outside
or on them, and pools the few keys between; a quickselect in the pool ends it. A bracket that misses
is drawn again, wider, so chance decides only the time.
"""

import functools
import math
import secrets
from typing import NamedTuple

import numpy as np

from fastgrad._cpu import tuning
from fastgrad._cpu.blocks import copy_bytes
from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.ir.pointers import (
    VECTOR_BYTES,
    Floats,
    Integers,
    Pointer,
    fetch_add,
    integers,
    retype,
)
from fastgrad._cpu.ir.simd import count_true, load, partition, splat, store, total
from fastgrad._cpu.ir.structs import call
from fastgrad._cpu.memory import address
from fastgrad._cpu.runtime import Launch
from fastgrad._cpu.selection.conclude import Conclusion
from fastgrad._cpu.selection.encode import SPOILED
from fastgrad._cpu.selection.finish import ranks
from fastgrad._cpu.selection.quickselect import SLACK, search_bytes, split_keys
from fastgrad._cpu.selection.runs import Runs, key_size, read_keys, runs_of
from fastgrad._cpu.selection.slices import (
    Problem,
    group_size,
    odd_lines,
    stage,
    stage_bytes,
    staged,
)
from fastgrad._cpu.walk import offsets, split

# The words that describe a bracket. The last two are its slice's, and kept in its first bracket.
LOW, HIGH, UNDER_LOW, OVER_LOW, OVER_HIGH, POOLED, COUNT, SPOILT = range(8)
_BRACKET_BYTES = 64


class Batch(NamedTuple):
    runs: Runs
    slices: int
    samples: int
    margin: Floats  # in standard deviations
    capacity: int  # keys in each pool
    group: int
    chunk: int
    middle: int  # the place of the middle q
    buffer_bytes: int


@kernel
def draw(
    start: int,
    stop: int,
    keys: Pointer,
    job: Batch,
    x: Pointer,
    where: Pointer,
    first: int,
    brackets: Integers,
    seed: int,
) -> int:
    """Set the brackets of each slice, from one random entry in each of its `samples` parts."""
    runs, slices, request = job.runs, job.runs.slices, job.runs.request
    spare, search = keys + job.buffer_bytes, integers(keys + 3 * job.buffer_bytes)
    sample, mask = retype(spare, x), retype(spare + job.buffer_bytes, where)
    ends, gap = 2 * request.quantiles, slices.within.size // job.samples
    for unit in range(start, stop):
        a, b, _ = offsets(slices.kept, first + unit)
        for i in range(job.samples):
            seed = seed * 6364136223846793005 + 1442695040888963407
            at = i * slices.within.size // job.samples + ((seed >> 33 & 2**30 - 1) * gap >> 30)
            c, d, _ = offsets(slices.within, at)
            sample[i] = (x + (a + c))[0]
            if slices.masked:
                mask[i] = where[b + d]
        count = read_keys(runs, keys, sample, mask, job.samples)
        for nth in range(request.quantiles):
            q = request.q[nth]
            margin = job.margin[0] * (math.sqrt(max(count, 0) * q * (1 - q)) + 2)
            search[2 * nth] = min(max(int(q * count - margin), 0), job.samples - 1)
            search[2 * nth + 1] = min(max(int(q * count + margin), 0), job.samples - 1)
        call(runs.quickselect, (keys, spare, job.samples, search, ends, runs.rounds, keys))
        for nth in range(request.quantiles):
            bracket = brackets + (unit * request.quantiles + nth) * _BRACKET_BYTES
            bracket[LOW] = search[ends + 2 * nth] if search[2 * nth] > 0 else ~keys.largest
            inside = search[2 * nth + 1] < count - 1
            bracket[HIGH] = search[ends + 2 * nth + 1] if inside else keys.largest
            bracket[SPOILT] = 1 if count == SPOILED else 0
    return 0


@inline
def _sift(keys: Pointer, n: int, bracket: Integers, between: Pointer, under: int, over: int) -> int:
    """Tally keys, and others known to be `under` and `over` the bracket; count those `between`.

    What fills up the last vector is over the bracket too, or else is the largest key.
    """
    low, high = splat(keys, bracket[LOW]), splat(keys, bracket[HIGH])
    under_low = over_low = over_high = splat(keys, 0)
    pooled = 0
    for at in range(0, n * keys.itemsize, VECTOR_BYTES):
        vector = load(keys + at)
        above = vector > low
        under_low -= vector < low
        over_low -= above
        over_high -= vector > high
        inside = above & (vector < high)
        store(between + pooled * keys.itemsize, partition(vector, inside))
        pooled += count_true(inside)
    over -= -n & (keys.lanes - 1)
    fetch_add(bracket + 8 * UNDER_LOW, total(under_low) + under)
    fetch_add(bracket + 8 * OVER_LOW, total(over_low) + over * (bracket[LOW] < keys.largest))
    fetch_add(bracket + 8 * OVER_HIGH, total(over_high) + over * (bracket[HIGH] < keys.largest))
    return pooled


@kernel
def sift(
    start: int,
    stop: int,
    keys: Pointer,
    job: Batch,
    x: Pointer,
    where: Pointer,
    first: int,
    brackets: Integers,
    pools: Pointer,
) -> int:
    """A unit is one chunk of one group of slices."""
    runs, slices, quantiles = job.runs, job.runs.slices, job.runs.request.quantiles
    between, halves = keys + job.buffer_bytes, keys + 2 * job.buffer_bytes
    space = retype(halves + job.buffer_bytes, x)
    length, size = slices.within.size, keys.itemsize
    for unit in range(start, stop):
        group, chunk = split(unit, -(-length // job.chunk))
        chosen = first + group * job.group, first + min((group + 1) * job.group, job.slices)
        positions = chunk * job.chunk, min((chunk + 1) * job.chunk, length)
        n = positions[1] - positions[0]
        stage(slices, x, where, chosen, positions, space)
        for which in range(chosen[0], chosen[1]):
            own = (which - first) * quantiles
            head = brackets + own * _BRACKET_BYTES
            if head[SPOILT]:
                continue
            source, mask = staged(slices, x, where, chosen, positions, space, which)
            count = read_keys(runs, keys, source, mask, n)
            fetch_add(head + 8 * (SPOILT if count == SPOILED else COUNT), abs(count))
            # Split at the middle bracket, each of several has only half of the keys to look at.
            halved, pivot, left = quantiles > 2 and n > 2 * keys.lanes, 0, 0
            if halved:
                pivot = (head + job.middle * _BRACKET_BYTES)[LOW]
                left = split_keys(halves, keys, n, pivot, source + n * slices.itemsize)
                store(halves + n * size, splat(keys, keys.largest))
            for nth in range(own, own + quantiles):
                bracket = brackets + nth * _BRACKET_BYTES
                part, under, over = keys, 0, 0
                if halved and bracket[HIGH] < pivot:
                    part, over = halves, n - left
                elif halved and bracket[LOW] >= pivot:
                    part, under = halves + left * size, left
                pooled = _sift(part, n - under - over, bracket, between, under, over)
                at = fetch_add(bracket + 8 * POOLED, pooled)
                if at + pooled <= job.capacity:
                    copy_bytes(pools + (nth * job.capacity + at) * size, between, pooled * size)
    return 0


@kernel
def settle(
    start: int,
    stop: int,
    spare: Pointer,
    job: Batch,
    brackets: Integers,
    pools: Pointer,
    ends: Integers,
) -> int:
    """Give each end of each pair its key, and its rank among equal keys. Returns 1 on a miss."""
    runs, request, n = job.runs, job.runs.request, job.runs.slices.within.size
    search = integers(spare + (job.capacity * spare.itemsize + SLACK))
    for unit in range(start, stop):
        nth = split(unit, request.quantiles)[1]
        bracket, pair = brackets + unit * _BRACKET_BYTES, ends + unit * 4 * 8
        head = bracket + -nth * _BRACKET_BYTES
        if head[SPOILT] or not head[COUNT]:
            pair[1] = pair[3] = -1
            continue
        lower, upper, _ = ranks(head[COUNT], request.q[nth], request.method)
        pooled, before = bracket[POOLED], n - bracket[OVER_LOW]
        if lower < bracket[UNDER_LOW] or upper >= n - bracket[OVER_HIGH] or pooled > job.capacity:
            return 1
        if upper >= before and lower < before + pooled and pooled:
            search[0], search[1] = max(lower - before, 0), min(upper - before, pooled - 1)
            pool = pools + unit * job.capacity * spare.itemsize
            call(runs.quickselect, (pool, spare, pooled, search, 2, runs.rounds, pool))
        for end in range(2):
            rank = upper if end else lower
            if rank < before:
                key, smaller = bracket[LOW], bracket[UNDER_LOW]
            elif rank < before + pooled:
                key, smaller = search[2 + end], before + search[4 + end]
            else:
                key, smaller = bracket[HIGH], before + pooled
            pair[2 * end], pair[2 * end + 1] = key, rank - smaller
    return 0


class _Attempt:
    """The launches for a batch of some size, with brackets of some width."""

    def __init__(self, problem: Problem, runs: Runs, slices: int, sigmas: float) -> None:
        n, quantiles, size = problem.within.size, len(problem.selection.q), key_size(problem)
        samples, capacity = _sizes(n, sigmas)
        group = min(group_size(problem, tuning.CHUNK), slices)
        chunk = max(1, min(n, tuning.CHUNK, 8 * tuning.CHUNK // group))
        key, word = f"i{size}", f"u{problem.dtype.itemsize}"
        middle = int(np.argsort(problem.selection.q)[quantiles // 2])
        job = Batch(runs, slices, samples, np.array([sigmas]), capacity, group, chunk, middle, 0)

        buffer = odd_lines(samples * size + SLACK)
        self.draw = Launch(
            draw.compile(keys=key, x=word),
            job._replace(buffer_bytes=buffer),
            slices,
            slices * samples * 64,
            3 * buffer + search_bytes(2 * quantiles),
        )
        buffer = odd_lines(chunk * size + SLACK)
        self.sift = Launch(
            sift.compile(keys=key),
            job._replace(buffer_bytes=buffer),
            -(-slices // group) * -(-n // chunk),
            problem.work // problem.kept.size * slices,
            3 * buffer + stage_bytes(problem, group, chunk),
        )
        self.pool_bytes = slices * quantiles * capacity * size
        self.settle = Launch(
            settle.compile(spare=key),
            job,
            slices * quantiles,
            self.pool_bytes * tuning.SELECT_WORK,
            capacity * size + SLACK + search_bytes(2),
        )
        self.shape = slices, quantiles

    def __call__(
        self, x: int, where: int, first: int, seed: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        brackets = np.zeros((*self.shape, 8), np.int64)
        ends = np.zeros((*self.shape, 2, 2), np.int64)
        pools = np.empty(self.pool_bytes + SLACK, np.uint8)
        self.draw(x, where, first, address(brackets), seed)
        self.sift(x, where, first, address(brackets), address(pools))
        if self.settle(address(brackets), address(pools), address(ends)):
            return None
        return np.where(brackets[:, 0, SPOILT], SPOILED, brackets[:, 0, COUNT]), ends


def _sizes(n: int, sigmas: float) -> tuple[int, int]:
    """How many entries to sample, which balances the two selections, and how many to pool."""
    samples = math.ceil(n ** (2 / 3) / 3)
    spanned = sigmas * (math.sqrt(samples) + 4) + 2
    return samples, min(n, math.ceil((spanned + sigmas * math.sqrt(spanned)) * n / samples))


class Brackets:
    """Slices go in batches, which bounds the memory of their pools."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.runs, self.sigmas = problem, runs_of(problem), tuning.BRACKET_SIGMAS
        n, quantiles = problem.within.size, len(problem.selection.q)
        pools = quantiles * _sizes(n, self.sigmas)[1] * key_size(problem)
        group = group_size(problem, tuning.CHUNK)
        self.batch = max(1, tuning.BATCH_BYTES // pools // group) * group
        self.attempt = functools.cache(functools.partial(_Attempt, problem, self.runs))
        self.conclude = functools.cache(functools.partial(Conclusion, problem, self.runs))

    def __call__(self, x: int, where: int, *outputs: int) -> bool:
        flagged, slices = False, self.problem.kept.size
        for first in range(0, slices, self.batch):
            count, sigmas, seed = min(self.batch, slices - first), self.sigmas, 0
            while (settled := self.attempt(count, sigmas)(x, where, first, seed)) is None:
                sigmas, seed = 2 * sigmas, secrets.randbits(62)
            flagged |= self.conclude(count)(x, where, first, *settled, *outputs)
        return flagged
