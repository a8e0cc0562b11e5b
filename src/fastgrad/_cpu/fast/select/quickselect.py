"""Finding the keys at several ranks, by partitioning vectors back and forth between two buffers."""

import numpy as np

from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer, simd
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, opaque, prefetch, retype

SLACK = 8 * VECTOR_BYTES  # how far past its last key each buffer is read
_sort2, _sort4, _sort8 = map(simd.sorter, (2, 4, 8))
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
        simd.store(
            sample + i, simd.blend(real, simd.load(keys + i), simd.splat(keys, keys.largest))
        )


@inline
def split_keys(out: Pointer, keys: Pointer, n: int, pivot: int, upcoming: Bytes) -> int:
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
def _pivot(sample: Pointer, keys: Pointer, n: int, least: int, most: int, random: int) -> int:
    """Choose a pivot for seeking the ranks from `least` to `most`."""
    if n > 32 * keys.lanes:
        _draw(sample, keys, n, 4, random)
        _sort4(sample)
        return _at_rank(sample, 4, _aim(least, most, n, 4 * keys.lanes))
    _draw(sample, keys, n, 2, random)
    _sort2(sample)
    return _at_rank(sample, 2, _aim(least, most, n, 2 * keys.lanes))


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
    rounds: int,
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
    # A segment: its keys lie from `start` to `stop`, are from `low` to `high`, and hold the ranks
    # that `order` lists from `first` to `last`. The parity of `depth` says which buffer it is in.
    start, stop, low, high = 0, n, ~keys.largest, keys.largest
    first, last, depth, postponed, random = 0, wanted, 0, 0, n
    while True:
        source, target = (spare, keys) if depth & 1 else (keys, spare)
        segment, length = source + start, stop - start
        if low < high and length > 8 * lanes:
            if depth < rounds:
                least, most = stop, start
                for i in range(first, last):
                    rank = ranks[order[opaque(i)]]
                    least, most = min(least, rank), max(most, rank)
                random = random * 6364136223846793005 + 1442695040888963407
                pivot = _pivot(sample, segment, length, least - start, most - start, random)
            else:
                pivot = (low >> 1) + (high >> 1) + 1
            pivot = min(max(pivot, low + 1), high)
            middle = start + split_keys(target + start, segment, length, pivot, upcoming)
            upcoming += length * (keys.itemsize >> 1)
            depth += 1
            cut = first
            for i in range(first, last):
                item = order[i]
                order[i], order[cut] = order[cut], item
                cut += ranks[item] < middle
            if cut == first:
                start, low = middle, pivot
                continue
            if cut < last:
                frame = stack + _FRAME * postponed
                frame[0], frame[1], frame[2], frame[3] = middle, stop, pivot, high
                frame[4], frame[5], frame[6] = cut, last, depth
                postponed += 1
            stop, high, last = middle, pivot - 1, cut
            continue

        vectors = 0 if low == high else _sort_few(sample, segment, length)
        for i in range(first, last):
            item, under = order[i], start
            key = _at_rank(sample, vectors, ranks[item] - start) if vectors else low
            for at in range(0, vectors * lanes, lanes):
                under += simd.count_true(simd.load(sample + at) < key)
            found[item], smaller[item] = key, under
        if not postponed:
            return 0
        postponed -= 1
        frame = stack + _FRAME * postponed
        start, stop, low, high = frame[0], frame[1], frame[2], frame[3]
        first, last, depth = frame[4], frame[5], frame[6]
