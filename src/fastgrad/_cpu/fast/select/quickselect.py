"""Finding the keys at several ranks, by partitioning vectors back and forth between two buffers."""

from typing import Any

import numpy as np

from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.select.aim import Pivoting, keep_between, range_round
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer, simd
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, opaque, prefetch, retype

SLACK = 8 * VECTOR_BYTES  # how far past its last key each buffer is read
_sort2, _sort4, _sort8 = map(simd.sorter, (2, 4, 8))
_REACH = 3  # ranks of a sample on each side of one, which tell how dense the values are
_FRAME = 8  # words in a postponed segment


def search_bytes(ranks: int) -> int:
    """`search` holds the ranks, their keys, the counts of smaller keys, and then some scratch."""
    return 8 * ranks * (4 + _FRAME) + SLACK


@inline
def found_keys(search: Integers, wanted: int) -> Integers:
    return search + wanted


@inline
def smaller_counts(search: Integers, wanted: int) -> Integers:
    return search + 2 * wanted


@inline
def _at_rank(sample: Pointer, vectors: int, rank: int) -> int:
    """Read the key of this rank from 2, 4 or 8 sorted vectors."""
    return sample[(rank & vectors - 1) * sample.lanes + (rank >> (vectors >> 2) + 1)]


@inline
def _draw(sample: Pointer, keys: Pointer, n: int, vectors: int, random: int) -> None:
    """Copy one vector from a random place in each part of the keys."""
    gap = (n - keys.lanes) // vectors
    for i in range(vectors):
        at = i * gap + ((random >> (48 - 8 * i) & 0xFFFF) * gap >> 16)
        simd.store(sample + i * keys.lanes, simd.load(keys + at))


@inline
def _fill(sample: Pointer, keys: Pointer, n: int, vectors: int) -> None:
    for i in range(0, vectors * keys.lanes, keys.lanes):
        real = simd.lane_numbers(keys) < n - i
        filler = simd.splat(keys, keys.largest)
        simd.store(sample + i, simd.blend(real, simd.load(keys + i), filler))


@inline
def _split_keys(out: Pointer, keys: Pointer, n: int, pivot: int, upcoming: Bytes) -> int:
    """Move keys under `pivot` to the front of `out` and the rest to its back; count the first.

    Each vector is stored whole at both ends. What does not belong lands in the gap between them.
    Memory would be idle meanwhile, so half as many bytes are fetched from `upcoming`.
    """
    lanes = keys.lanes
    odd = n & (lanes - 1)
    vector, real = simd.load(keys), simd.lane_numbers(keys) < odd
    under = (vector < pivot) & real
    simd.store(out, simd.partition(vector, under))
    simd.store(out + (n - lanes), simd.partition(vector, under | ~real))
    front, back = simd.count_true(under), out + (n - lanes - odd)
    for i in range(odd, n, lanes):
        prefetch(upcoming + i * (keys.itemsize >> 1))
        vector = simd.load(keys + i)
        under = vector < pivot
        vector = simd.partition(vector, under)
        simd.store(out + front, vector)
        simd.store(back + front, vector)
        front += simd.count_true(under)
        back = back - lanes
    return front


@inline
def _aim(first: int, last: int, n: int, samples: int) -> int:
    """Choose the sample's rank that cuts off all that likely lies outside `first` to `last`."""
    scale, margin = samples / n, 1 + (samples > 16)
    if 2 * last < n:
        return min(np.int64(last * scale) + margin, samples // 2)
    if 2 * first > n:
        return max(np.int64(first * scale) - margin, samples // 2)
    return samples // 2


@inline
def _sort_sample(sample: Pointer, keys: Pointer, n: int, random: int) -> int:
    """Return how many vectors it has."""
    if n > 32 * keys.lanes:
        _draw(sample, keys, n, 4, random)
        _sort4(sample)
        return 4
    _draw(sample, keys, n, 2, random)
    _sort2(sample)
    return 2


@inline
def _near(sample: Pointer, vectors: int, rank: int, n: int) -> tuple[Any, bool]:
    """Return what `range_round` needs of the sample, and whether it is free of ties there."""
    size = vectors * sample.lanes
    own = np.int64(rank / n * size)
    first = min(max(own - _REACH, 0), size - 2 * _REACH - 1)
    low = high = _at_rank(sample, vectors, first)
    is_smooth = True
    for nth in range(1, 2 * _REACH + 1):
        key = _at_rank(sample, vectors, first + nth)
        is_smooth, high = is_smooth & (high < key < sample.largest), key
    return (low, _at_rank(sample, vectors, own), high, 2 * _REACH * n / size), is_smooth


@inline
def _sort_few(sample: Pointer, keys: Pointer, n: int) -> int:
    """Sort up to eight vectors of keys into `sample`, and return how many vectors it took."""
    if n > 4 * keys.lanes:
        _fill(sample, keys, n, 8)
        _sort8(sample)
        return 8
    _fill(sample, keys, n, 4)
    _sort4(sample)
    return 4


@kernel
def quickselect(
    keys: Pointer,
    spare: Pointer,
    n: int,
    search: Integers,
    wanted: int,
    job: Pivoting,
    upcoming: Bytes,
) -> int:
    """Fill in `search` for its `wanted` ranks, which come in any order. Both buffers change.

    About a slice's bytes are prefetched from `upcoming`, which may be any address.
    """
    ranks, found, smaller = search, found_keys(search, wanted), smaller_counts(search, wanted)
    order, stack = search + 3 * wanted, search + 4 * wanted
    sample, lanes = retype(stack + _FRAME * wanted, keys), keys.lanes
    for i in range(wanted):
        order[opaque(i)] = i
    # A segment has the ranks from `start` to `stop`, and keys from `low` to `high`. `order` lists
    # those wanted from `first` to `last`. It lies `at` a place in the buffer of `depth`'s parity.
    start, stop, low, high = 0, n, ~keys.largest, keys.largest
    first, last, depth, postponed, random, at, aimed = 0, wanted, 0, 0, n, 0, job.aimed
    while True:
        source, target = (spare, keys) if depth & 1 else (keys, spare)
        segment, length = source + at, stop - start
        if low < high and length > 8 * lanes:
            if depth < job.rounds:
                least, most = stop, start
                for i in range(first, last):
                    rank = ranks[order[opaque(i)]]
                    least, most = min(least, rank), max(most, rank)
                random = random * 6364136223846793005 + 1442695040888963407
                vectors = _sort_sample(sample, segment, length, random)
                aim = _aim(least - start, most - start, length, vectors * lanes)
                pivot, is_smooth = _at_rank(sample, vectors, aim), False
                if aimed <= length < 2**30 and most - least <= 1:
                    near, is_smooth = _near(sample, vectors, least - start, length)
                    aimed = aimed if is_smooth else max(aimed, length >> 2)  # ties seldom go away
                if is_smooth:
                    a, b = range_round(job, segment, length, least - start, near, upcoming)
                    a, b = min(max(a, low), high), min(max(b, low), high)
                    under, kept = keep_between(target + at, segment, length, a, b)
                    upcoming += length * keys.itemsize
                    if start + under <= least and most < start + under + kept:
                        start, stop, low, high = start + under, start + under + kept, a, b
                        depth += 1
                        continue
                    pivot = a if least < start + under else b
            else:
                pivot = (low >> 1) + (high >> 1) + 1
            pivot = min(max(pivot, low + 1), high)
            middle = start + _split_keys(target + at, segment, length, pivot, upcoming)
            upcoming += length * (keys.itemsize >> 1)
            depth += 1
            cut = first
            for i in range(first, last):
                item = order[i]
                order[i], order[cut] = order[cut], item
                cut += ranks[item] < middle
            if cut == first:
                at, start, low = at + middle - start, middle, pivot
                continue
            if cut < last:
                frame = stack + _FRAME * postponed
                frame[0], frame[1], frame[2], frame[3] = middle, stop, pivot, high
                frame[4], frame[5], frame[6], frame[7] = cut, last, depth, at + middle - start
                postponed += 1
            stop, high, last = middle, pivot - 1, cut
            continue

        vectors = 0 if low == high else _sort_few(sample, segment, length)
        for i in range(first, last):
            item, under = order[i], start
            key = _at_rank(sample, vectors, ranks[item] - start) if vectors else low
            for lane in range(0, vectors * lanes, lanes):
                under += simd.count_true(simd.load(sample + lane) < key)
            found[item], smaller[item] = key, under
        if not postponed:
            return 0
        postponed -= 1
        frame = stack + _FRAME * postponed
        start, stop, low, high = frame[0], frame[1], frame[2], frame[3]
        first, last, depth, at = frame[4], frame[5], frame[6], frame[7]
