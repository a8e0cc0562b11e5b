"""Finding the keys at several ranks, by partitioning vectors back and forth between two buffers."""

from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.ir.pointers import VECTOR_BYTES, Integers, Pointer, retype
from fastgrad._cpu.ir.simd import (
    blend,
    count_true,
    lane_numbers,
    largest,
    load,
    maximum,
    partition,
    repeat,
    splat,
    store,
)

SLACK = 4 * VECTOR_BYTES  # how far past its last key each buffer is read
_FRAME = 8  # words in a postponed segment


def search_bytes(ranks: int) -> int:
    """The size of `search`: the ranks, their keys, the counts of smaller keys, then private use."""
    return 8 * ranks * (4 + _FRAME) + SLACK


@inline
def _rank_sample(sample: Pointer, n: int) -> tuple:
    """For each key in four vectors, how many of the first `n` are smaller."""
    a, b = load(sample), load(sample + VECTOR_BYTES)
    c, d = load(sample + 2 * VECTOR_BYTES), load(sample + 3 * VECTOR_BYTES)
    under_a = under_b = under_c = under_d = splat(sample, 0)
    for i in range(n):
        key = repeat(sample + i * sample.itemsize)
        under_a -= key < a
        under_b -= key < b
        under_c -= key < c
        under_d -= key < d
    return (a, b, c, d), (under_a, under_b, under_c, under_d)


@inline
def _at_rank(like: Pointer, ranked: tuple, rank: int) -> tuple[int, int]:
    """The key at `rank`, which is the largest with no more than that under it, and that count."""
    keys, under = ranked
    lowest = key = splat(like, ~like.largest)
    zero = count = splat(like, 0)
    for i in range(4):
        beyond = under[i] > rank
        key = maximum(key, blend(beyond, lowest, keys[i]))
        count = maximum(count, blend(beyond, zero, under[i]))
    return largest(key), largest(count)


@inline
def _partition(out: Pointer, keys: Pointer, n: int, pivot: int) -> int:
    """Move keys under `pivot` to the front of `out` and the rest to its back; count the first.

    Each vector is stored whole at both ends. What does not belong lands in the gap between them.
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
    if 2 * last < n:
        return min(last * samples // n + 1 + (8 * last > n), samples // 2)
    if 2 * first > n:
        return max(first * samples // n - 1 - (8 * first < 7 * n), samples // 2)
    return samples // 2


@kernel
def quickselect(
    keys: Pointer, spare: Pointer, n: int, search: Integers, wanted: int, rounds: int
) -> int:
    """Fill in `search` for its `wanted` ranks, which come in any order. Both buffers are spoilt."""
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
        if low < high and length > 4 * lanes:
            if depth < rounds:
                least, most = stop, start
                for i in range(first, last):
                    least, most = min(least, ranks[order[i]]), max(most, ranks[order[i]])
                random = random * 6364136223846793005 + 1442695040888963407
                gap = (length - lanes) >> 2
                for i in range(4):
                    at = i * gap + ((random >> (48 - 8 * i) & 0xFFFF) * gap >> 16)
                    store(sample + i * VECTOR_BYTES, load(segment + at * size))
                aim = _aim(least - start, most - start, length, 4 * lanes)
                pivot = _at_rank(keys, _rank_sample(sample, 4 * lanes), aim)[0]
            else:
                pivot = (low >> 1) + (high >> 1) + 1
            pivot = min(max(pivot, low + 1), high)
            middle = start + _partition(target + start * size, segment, length, pivot)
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
            for i in range(4):
                real = lane_numbers(keys) < length - i * lanes
                vector = blend(real, load(segment + i * VECTOR_BYTES), splat(keys, high))
                store(sample + i * VECTOR_BYTES, vector)
            ranked = _rank_sample(sample, 4 * lanes)
            for i in range(first, last):
                key, under = _at_rank(keys, ranked, ranks[order[i]] - start)
                found[order[i]], smaller[order[i]] = key, start + under
        if not postponed:
            return 0
        postponed -= 1
        frame = stack + 8 * _FRAME * postponed
        start, stop, low, high = frame[0], frame[1], frame[2], frame[3]
        first, last, depth = frame[4], frame[5], frame[6]
