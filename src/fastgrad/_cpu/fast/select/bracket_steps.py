"""The three kernels of `brackets`: draw them from a sample, sift the input, settle in the pools."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import SPOILED
from fastgrad._cpu.fast.compiler import Constant, inline, kernel, ranks
from fastgrad._cpu.fast.move.blocks import copy_bytes
from fastgrad._cpu.fast.select.load import Chunks, load_chunk, run_of
from fastgrad._cpu.fast.select.quickselect import found_keys, smaller_counts, split_keys
from fastgrad._cpu.fast.select.refine import keep_within
from fastgrad._cpu.fast.select.runs import Runs, read_keys
from fastgrad._cpu.fast.vector.pointers import (
    Bytes,
    Floats,
    Integers,
    Pointer,
    Table,
    as_bytes,
    fetch_add,
    integers,
    opaque,
    retype,
    shift,
)
from fastgrad._cpu.fast.vector.simd import count_true, load, partition, splat, store, total
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import offsets, split

# The words that describe a bracket. The last two are its slice's, and kept in its first bracket.
LOW, HIGH, UNDER_LOW, OVER_LOW, OVER_HIGH, POOLED, COUNT, IS_SPOILED, WORDS = range(9)
AT_ONCE = 128  # entries of a sample that are read together


class Areas(NamedTuple):
    """Of scratch. Each kernel has its own sizes."""

    staged: int  # or the places of a sample
    keys: int
    spare: int
    more: int = 0  # the mask of a sample, or keys that are split in two
    search: int = 0


class Batch(NamedTuple):
    runs: Runs
    slices: int
    samples: int
    margin: Floats  # in standard deviations
    starts: Table  # of each quantile's pool among those of a slice, in keys, and then their end
    middle: int  # the place of the middle q
    chunks: Chunks
    refine: Annotated[Any, keep_within]
    areas: Areas


@inline
def _pool(job: Batch, which: int, nth: int) -> tuple[int, int]:
    """Where it starts in the batch's pools, and how many keys it can hold."""
    start, per_slice = job.starts[nth], job.starts[job.runs.finishing.job.quantiles]
    return which * per_slice + start, job.starts[nth + 1] - start


@inline
def _take_sample(
    job: Batch, sample: Pointer, mask: Bytes, x: Pointer, where: Bytes, seed: int, places: Integers
) -> int:
    """Each read misses the cache. With their places known first, many wait at once."""
    slices = job.runs.slices
    gap, rest = split(slices.within.size, job.samples)
    for first in range(0, job.samples, AT_ONCE):
        n = min(AT_ONCE, job.samples - first)
        start = first * gap + first * rest // job.samples
        for i in range(n):
            seed = seed * 6364136223846793005 + 1442695040888963407
            at = start + i * gap + ((seed >> 33 & 2**30 - 1) * gap >> 30)
            places[2 * i], places[2 * i + 1], _ = offsets(slices.within, at)
        for i in range(n):
            sample[first + i] = shift(x, places[2 * opaque(i)])[0]
        for i in range(n if slices.masked else 0):
            mask[first + i] = where[places[2 * opaque(i) + 1]]
    return seed


@kernel
def draw(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Batch,
    x: Pointer,
    where: Bytes,
    first: int,
    brackets: Integers,
    seed: int,
    terms: Floats,
) -> int:
    """Set the brackets of each slice, from one random entry in each of its `samples` parts."""
    runs, slices, results, areas = job.runs, job.runs.slices, job.runs.finishing.job, job.areas
    keys, spare = shift(scratch, areas.keys), shift(scratch, areas.spare)
    sample, mask = retype(spare, x), as_bytes(scratch) + areas.more
    search, places = shift(integers(scratch), areas.search), shift(integers(scratch), areas.staged)
    ends, gap = 2 * results.quantiles, slices.within.size // job.samples
    for unit in range(start, stop):
        in_x, in_where, _ = offsets(slices.kept, first + unit)
        seed = _take_sample(job, sample, mask, shift(x, in_x), where + in_where, seed, places)
        count = read_keys(runs, keys, as_bytes(sample), mask, job.samples, keys.largest)
        if job.refine.given:
            count = call(job.refine, keys, keys, job.samples, slices, terms, first + unit)
        likely = max(count * gap, 1)  # entries in the whole slice
        for nth in range(results.quantiles):
            rank, _, _ = ranks(likely, results.q[opaque(nth)], results.method)
            q = rank / likely
            margin = job.margin[0] * (math.sqrt(max(count, 0) * q * (1 - q)) + 2)
            search[2 * nth] = min(max(np.int64(q * count - margin), 0), job.samples - 1)
            search[2 * nth + 1] = min(max(np.int64(q * count + margin), 0), job.samples - 1)
        call(runs.quickselect, keys, spare, job.samples, search, ends, runs.rounds, keys)
        found = found_keys(search, ends)
        for nth in range(results.quantiles):
            bracket = brackets + (unit * results.quantiles + opaque(nth)) * WORDS
            bracket[LOW] = found[2 * nth] if search[2 * nth] > 0 else ~keys.largest
            bracket[HIGH] = found[2 * nth + 1] if search[2 * nth + 1] < count - 1 else keys.largest
            bracket[IS_SPOILED] = 1 if count == SPOILED else 0
    return 0


@inline
def _sift(keys: Pointer, n: int, bracket: Integers, between: Pointer, under: int, over: int) -> int:
    """Tally keys, and others known to be `under` and `over` the bracket; count those `between`.

    What fills up the last vector is over the bracket too, or else is the largest key.
    """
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
    over -= -n & (keys.lanes - 1)
    fetch_add(bracket + UNDER_LOW, total(under_low) + under)
    fetch_add(bracket + OVER_LOW, total(over_low) + over * (bracket[LOW] < keys.largest))
    fetch_add(bracket + OVER_HIGH, total(over_high) + over * (bracket[HIGH] < keys.largest))
    return pooled


@kernel
def sift(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Batch,
    x: Bytes,
    where: Bytes,
    first: int,
    brackets: Integers,
    pools: Bytes,
    terms: Floats,
    several: Constant,
) -> int:
    """A unit is one chunk of one group of slices."""
    runs, areas, quantiles = job.runs, job.areas, job.runs.finishing.job.quantiles
    keys, between = shift(scratch, areas.keys), shift(scratch, areas.spare)
    halves, size, span = shift(scratch, areas.more), scratch.itemsize, (first, job.slices)
    for unit in range(start, stop):
        top, bottom, _, n = chunk = load_chunk(job.chunks, scratch, x, where, unit, span)
        for which in range(top, bottom):
            head = brackets + (which - first) * quantiles * WORDS
            if head[IS_SPOILED]:
                continue
            source, mask = run_of(job.chunks, scratch, x, where, chunk, which)
            count = read_keys(runs, keys, source, mask, n, keys.largest)
            if job.refine.given:
                count = call(job.refine, keys, keys, n, runs.slices, terms, which)
            fetch_add(head + (IS_SPOILED if count == SPOILED else COUNT), abs(count))
            # Split at the middle bracket, each of several has only half of the keys to look at.
            halved, pivot, left = several != 0 and n > 2 * keys.lanes, 0, 0
            if halved:
                pivot = head[job.middle * WORDS + LOW]
                left = split_keys(halves, keys, n, pivot, source + n * runs.slices.itemsize)
                store(halves + n, splat(keys, keys.largest))
            for nth in range(quantiles):
                bracket = head + nth * WORDS
                part, under, over = keys, 0, 0
                if halved and bracket[HIGH] < pivot:
                    part, over = halves, n - left
                elif halved and bracket[LOW] >= pivot:
                    part, under = halves + left, left
                pooled = _sift(part, n - under - over, bracket, between, under, over)
                at = fetch_add(bracket + POOLED, pooled)
                pool, capacity = _pool(job, which - first, nth)
                if at + pooled <= capacity:
                    copy_bytes(pools + (pool + at) * size, as_bytes(between), pooled * size)
    return 0


@kernel
def settle(
    start: int,
    stop: int,
    scratch: Bytes,
    job: Batch,
    brackets: Integers,
    pools: Bytes,
    ends: Integers,
    size: int,
) -> int:
    """Give each end of each pair its key, and its rank among equal keys. Returns 1 on a miss."""
    runs, results, n = job.runs, job.runs.finishing.job, job.runs.slices.within.size
    spare, search = scratch + job.areas.spare, integers(scratch + job.areas.search)
    for unit in range(start, stop):
        which, nth = split(unit, results.quantiles)
        bracket, pair = brackets + unit * WORDS, ends + unit * 4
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
            pool = pools + at * size
            call(runs.quickselect, pool, spare, pooled, search, 2, runs.rounds, pool)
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
