"""Searching one slice for its top k. Keys are turned, so that the least come first.

A bound lets few keys through, and those are the candidates. The least keys of some interleaved
groups give the first bound, since the `k`th of those is no less than the `k`th of all. Whenever
there are too many candidates, a quickselect keeps the best `k`, which lowers the bound. They stay
in the order of their positions until the end.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import lay_out
from fastgrad._cpu.fast.select.quickselect import SLACK, found_keys, search_bytes, smaller_counts
from fastgrad._cpu.fast.select.runs import Runs, key_size, read_keys, runs_of
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.sort import scratch_bytes, sort_cells
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer, simd
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, integers, opaque, prefetch, shift
from fastgrad._cpu.fast.vector.structs import call

COUNT, BOUND = range(2)  # the words of a search's state


class Areas(NamedTuple):
    staged: int
    chunk: int  # its keys,
    passed: int  # and the places of those that pass
    keys: int  # of the candidates
    positions: int
    first: int  # two buffers, for selecting and for sorting
    second: int
    order: int
    search: int
    state: int


class Search(NamedTuple):
    runs: Runs
    k: int
    flip: int  # -1 for the largest values
    chunk: int
    groups: int  # of the first bound, in whole vectors
    counted: int  # so many keys are ordered by counting
    sort: Annotated[Any, sort_cells]
    areas: Areas


@inline
def candidates(job: Search, scratch: Pointer) -> tuple[Pointer, Integers, Integers]:
    """Return their keys, their positions and the state."""
    areas, words = job.areas, integers(scratch)
    return shift(scratch, areas.keys), shift(words, areas.positions), shift(words, areas.state)


@inline
def _count_ranks(order: Pointer, keys: Pointer, n: int) -> None:
    """List the places of a few keys in their stable order. Each rank is a count."""
    ranks, lanes = order + (n + keys.lanes), keys.lanes
    for first in range(0, n, lanes):
        own, places = simd.load(keys + first), simd.lane_numbers(keys) + first
        rank = simd.splat(keys, 0)
        for i in range(n):
            other = simd.repeat(keys + opaque(i))
            rank -= (own > other) | ((own == other) & (places > i))
        simd.store(ranks + first, rank)
    for i in range(n):
        order[ranks[opaque(i)]] = i


@inline
def _select(job: Search, scratch: Pointer, n: int) -> tuple[int, int]:
    """Return the `k`th of the keys in the first buffer, and how many are smaller."""
    keys, search = shift(scratch, job.areas.first), shift(integers(scratch), job.areas.search)
    search[0] = job.k - 1
    spare = shift(scratch, job.areas.second)
    call(job.runs.quickselect, keys, spare, n, search, 1, job.runs.pivoting, keys)
    return found_keys(search, 1)[0], smaller_counts(search, 1)[0]


@inline
def _first_bound(job: Search, scratch: Pointer, keys: Pointer, n: int) -> int:
    least, order = shift(scratch, job.areas.first), shift(scratch, job.areas.second)
    for first in range(0, job.groups, keys.lanes):
        lowest = simd.splat(keys, keys.largest)
        for i in range(first, n - keys.lanes + 1, job.groups):
            lowest = simd.smaller(lowest, simd.load(keys + opaque(i)) ^ job.flip)
        simd.store(least + first, lowest)
    if job.groups > 2 * keys.lanes:
        return _select(job, scratch, job.groups)[0]
    _count_ranks(order, least, job.groups)
    return least[order[job.k - 1]]


@kernel
def keep_best(job: Search, scratch: Pointer) -> int:
    """Keep `k` candidates. Of those that equal the last, the first ones stay."""
    (keys, positions, state), copy = candidates(job, scratch), shift(scratch, job.areas.first)
    for i in range(0, state[COUNT], keys.lanes):
        simd.store(copy + i, simd.load(keys + opaque(i)))
    last, smaller = _select(job, scratch, state[COUNT])
    kept, ties = 0, job.k - smaller
    for i in range(state[COUNT]):
        keys[kept] = key = keys[opaque(i)]
        positions[kept] = positions[i]
        ties -= key == last
        kept += (key < last) | ((key == last) & (ties >= 0))
    # An equal key comes too late. Under the least key there is no bound, and so its equals pass.
    state[COUNT], state[BOUND] = kept, max(last, ~keys.largest + 1) - 1
    return 0


Prune: TypeAlias = Annotated[Any, keep_best]


@kernel
def scan(
    job: Search, prune: Prune, scratch: Pointer, x: Bytes, start: int, stop: int, ahead: Bytes
) -> int:
    """Take candidates from the contiguous values at `x`, whose positions go from `start`."""
    (taken, positions, state), size = candidates(job, scratch), job.runs.slices.itemsize
    keys, passed = shift(scratch, job.areas.chunk), shift(scratch, job.areas.passed)
    lanes, count = keys.lanes, job.chunk if state[COUNT] == 0 else 0
    for first in range(start, stop, job.chunk):
        n, values = min(job.chunk, stop - first), x + (first - start) * size
        read_keys(job.runs, keys, values, values, n, keys.largest)
        if job.groups <= n & -lanes and count >= 2 * job.groups:  # the bound is new, or is stale
            state[BOUND] = min(state[BOUND], _first_bound(job, scratch, keys, n))
        bound, places, count = simd.splat(keys, state[BOUND]), simd.lane_numbers(keys), 0
        for i in range(0, n, lanes):
            prefetch(ahead + (first - start + i) * size)
            passes = (simd.load(keys + i) ^ job.flip) <= bound
            simd.store(passed + count, simd.partition(places, passes))
            places, count = places + lanes, count + simd.count_true(passes)
        while count and passed[count - 1] >= n:
            count -= 1
        own, at = taken + state[COUNT], positions + state[COUNT]
        for i in range(count):
            own[i], at[i] = keys[passed[opaque(i)]] ^ job.flip, first + passed[i]
        state[COUNT] += count
        if state[COUNT] > max(2 * job.k, job.counted):
            call(prune, job, scratch)
    return 0


@inline
def put_in_order(job: Search, prune: Prune, scratch: Pointer) -> Integers:
    """List which candidates are the first `k`, each in the low bits of a word."""
    (keys, _, state), words, k = candidates(job, scratch), integers(scratch), job.k
    order, counted = shift(words, job.areas.order), shift(scratch, job.areas.first)
    if state[COUNT] > max(k, job.counted):
        call(prune, job, scratch)
    if state[COUNT] <= job.counted:
        _count_ranks(counted, keys, state[COUNT])
        for i in range(k):
            order[i] = counted[opaque(i)]
    else:
        wide, spare = shift(words, job.areas.first), shift(words, job.areas.second)
        for i in range(k):
            order[i], wide[i] = i, keys[i]
        call(job.sort, order, spare, k, wide, spare + k)
    return order


def search_for(slicing: Slicing, k: int, largest: bool, staged_bytes: int) -> tuple[Search, int]:
    """Return the plan, and its bytes of scratch."""
    size, n = key_size(slicing), slicing.length
    chunk, lanes, counted = min(n, tuning.CHUNK), VECTOR_BYTES // size, tuning.COUNTED_TOP[size]
    most = min(n, max(3 * k, counted) + chunk) + SLACK
    chunks, buffers = [chunk * size + SLACK] * 2, [8 * (most + 2 * counted) + scratch_bytes(k)] * 2
    listed, small = (most * size, 8 * most), (8 * k, search_bytes(1), 16)
    sizes = Areas._make([staged_bytes, *chunks, *listed, *buffers, *small])
    (areas, scratch), sort = lay_out(sizes), sort_cells.compile() if k > counted else None
    groups = 2 * k + -2 * k % lanes
    return Search(runs_of(slicing), k, -largest, chunk, groups, counted, sort, areas), scratch
