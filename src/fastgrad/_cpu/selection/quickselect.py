"""Finding the keys at several ranks, by partitioning vectors back and forth between two buffers."""

from fastgrad._cpu.compiler import inline, kernel, specialise
from fastgrad._cpu.ir.pointers import VECTOR_BYTES, Integers, Pointer, prefetch, retype
from fastgrad._cpu.ir.simd import (
    blend,
    count_true,
    lane_numbers,
    load,
    partition,
    sorter,
    splat,
    store,
)

SLACK = 8 * VECTOR_BYTES  # how far past its last key each buffer is read
_sort2, _sort4, _sort8 = map(sorter, (2, 4, 8))
_FRAME = 8  # words in a postponed segment


def search_bytes(ranks: int) -> int:
    """The size of `search`: the ranks, their keys, the counts of smaller keys, then private use."""
    return 8 * ranks * (4 + _FRAME) + SLACK


@inline
def _at_rank(sample: Pointer, vectors: int, rank: int) -> int:
    """In 2, 4 or 8 sorted vectors."""
    return sample[(rank & vectors - 1) * sample.lanes + (rank >> (vectors >> 2) + 1)]


@specialise
def _draw(sample: Pointer, keys: Pointer, n: int, vectors: int, random: int) -> None:
    """One vector from a random place in each part of the keys."""
    gap = (n - keys.lanes) // vectors
    for i in range(vectors):
        at = i * gap + ((random >> (48 - 8 * i) & 0xFFFF) * gap >> 16)
        store(sample + i * VECTOR_BYTES, load(keys + at * keys.itemsize))


@specialise
def _fill(sample: Pointer, keys: Pointer, n: int, vectors: int) -> None:
    for i in range(vectors):
        real = lane_numbers(keys) < n - i * keys.lanes
        vector = blend(real, load(keys + i * VECTOR_BYTES), splat(keys, keys.largest))
        store(sample + i * VECTOR_BYTES, vector)


@inline
def split_keys(out: Pointer, keys: Pointer, n: int, pivot: int, upcoming: Pointer) -> int:
    """Move keys under `pivot` to the front of `out` and the rest to its back; count the first.

    Each vector is stored whole at both ends. What does not belong lands in the gap between them.
    Memory would be idle meanwhile, so half as many bytes are fetched from `upcoming`.
    """
    lanes, size = keys.lanes, keys.itemsize
    odd = n & (lanes - 1)
    vector, real = load(keys), lane_numbers(keys) < odd
    under = (vector < pivot) & real
    store(out, partition(vector, under))
    store(out + (n - lanes) * size, partition(vector, under | ~real))
    front = count_true(under)
    back = out + (n - lanes - odd) * size
    for i in range(odd, n, lanes):
        prefetch(upcoming + (i * size >> 1))
        vector = load(keys + i * size)
        under = vector < pivot
        vector = partition(vector, under)
        store(out + front * size, vector)
        store(back + front * size, vector)
        front += count_true(under)
        back += -VECTOR_BYTES
    return front


@inline
def _aim(first: int, last: int, n: int, samples: int) -> int:
    """The rank in a sample that cuts off as much as is likely to hold none of `first` to `last`."""
    scale, margin = samples / n, 1 + (samples > 16)
    if 2 * last < n:
        return min(int(last * scale) + margin, samples // 2)
    if 2 * first > n:
        return max(int(first * scale) - margin, samples // 2)
    return samples // 2


@kernel
def quickselect(
    keys: Pointer,
    spare: Pointer,
    n: int,
    search: Integers,
    wanted: int,
    rounds: int,
    upcoming: Pointer,
) -> int:
    """Fill in `search` for its `wanted` ranks, which come in any order. Both buffers are spoilt.

    About a slice's bytes are prefetched from `upcoming`, which may be any address.
    """
    ranks, found, smaller = search, search + 8 * wanted, search + 16 * wanted
    order, stack = search + 24 * wanted, search + 32 * wanted
    sample = retype(stack + 8 * _FRAME * wanted, keys)
    size, lanes = keys.itemsize, keys.lanes
    for i in range(wanted):
        order[i] = i
    # A segment: its keys lie from `start` to `stop`, are from `low` to `high`, and hold the ranks
    # that `order` lists from `first` to `last`. The parity of `depth` says which buffer it is in.
    start, stop, low, high = 0, n, ~keys.largest, keys.largest
    first, last, depth, postponed, random = 0, wanted, 0, 0, n
    while True:
        source, target = (spare, keys) if depth & 1 else (keys, spare)
        segment, length = source + start * size, stop - start
        if low < high and length > 8 * lanes:
            if depth < rounds:
                least, most = stop, start
                for i in range(first, last):
                    least, most = min(least, ranks[order[i]]), max(most, ranks[order[i]])
                random = random * 6364136223846793005 + 1442695040888963407
                if length > 32 * lanes:
                    _draw(sample, segment, length, 4, random)
                    _sort4(sample)
                    pivot = _at_rank(
                        sample, 4, _aim(least - start, most - start, length, 4 * lanes)
                    )
                else:
                    _draw(sample, segment, length, 2, random)
                    _sort2(sample)
                    pivot = _at_rank(
                        sample, 2, _aim(least - start, most - start, length, 2 * lanes)
                    )
            else:
                pivot = (low >> 1) + (high >> 1) + 1
            pivot = min(max(pivot, low + 1), high)
            middle = start + split_keys(target + start * size, segment, length, pivot, upcoming)
            upcoming += length * size >> 1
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
                frame = stack + 8 * _FRAME * postponed
                frame[0], frame[1], frame[2], frame[3] = middle, stop, pivot, high
                frame[4], frame[5], frame[6] = cut, last, depth
                postponed += 1
            stop, high, last = middle, pivot - 1, cut
            continue

        if low == high:
            for i in range(first, last):
                found[order[i]], smaller[order[i]] = low, start
        else:
            vectors = 8 if length > 4 * lanes else 4
            if vectors == 8:
                _fill(sample, segment, length, 8)
                _sort8(sample)
            else:
                _fill(sample, segment, length, 4)
                _sort4(sample)
            for i in range(first, last):
                key, under = _at_rank(sample, vectors, ranks[order[i]] - start), start
                for at in range(0, vectors * VECTOR_BYTES, VECTOR_BYTES):
                    under += count_true(load(sample + at) < key)
                found[order[i]], smaller[order[i]] = key, under
        if not postponed:
            return 0
        postponed -= 1
        frame = stack + 8 * _FRAME * postponed
        start, stop, low, high = frame[0], frame[1], frame[2], frame[3]
        first, last, depth = frame[4], frame[5], frame[6]
