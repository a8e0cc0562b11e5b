"""A short cut for the quickselect: aiming at the few keys round one pair of ranks.

Counting the keys under a bound takes a fifth as long as partitioning them. Two counts, the second
at a bound that the first suggests, give a line from ranks to values. The range that it points to
holds the pair, unless the values are far from smooth.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgrad._cpu.fast.compiler import inline
from fastgrad._cpu.fast.vector import Bytes, Pointer, simd
from fastgrad._cpu.fast.vector.bits import count_bits, lowest_bit
from fastgrad._cpu.fast.vector.doubles import key_of, value_of
from fastgrad._cpu.fast.vector.pointers import opaque, prefetch

_LARGEST = 9e18  # that converts to an integer
_OVERSHOOT = 5  # ranks, which keeps the two counts apart
_USUAL = 4  # keys that are kept among 64


class Pivoting(NamedTuple):
    rounds: int  # after which pivots halve the range of keys
    aimed: int  # the least length that is aimed at
    floating: bool  # the keys are those of floats as wide as they are


@inline
def _count_under(keys: Pointer, n: int, bound: int, upcoming: Bytes) -> int:
    lanes, odd = keys.lanes, n & (4 * keys.lanes - 1)
    a = b = c = d = simd.splat(keys, 0)
    for i in range(0, odd, lanes):
        a += (simd.load(keys + opaque(i)) < bound) & (simd.lane_numbers(keys) < odd - i)
    for i in range(odd, n, 4 * lanes):
        prefetch(upcoming + (i * keys.itemsize >> 1))
        a += simd.load(keys + i) < bound
        b += simd.load(keys + i + lanes) < bound
        c += simd.load(keys + i + 2 * lanes) < bound
        d += simd.load(keys + i + 3 * lanes) < bound
    return -simd.total(a + b + c + d)


@inline
def _moved(job: Pivoting, like: Pointer, key: int, a: int, b: int, times: float) -> Any:
    """Move a key's value by so many `times` the distance from `a` to `b`."""
    if job.floating:
        return key_of(like, value_of(like, key) + (value_of(like, b) - value_of(like, a)) * times)
    moved = np.floor(key + (np.float64(b) - a) * times)
    return np.int64(moved if abs(moved) < _LARGEST else 0.0)


@inline
def range_round(job: Pivoting, keys: Pointer, n: int, rank: int, near: Any, upcoming: Bytes) -> Any:
    """Guess the first and the last key of a range that holds `rank` and the next.

    `near` has three rising keys of a sample, and how many ranks likely lie from first to last.
    """
    low, a, high, spanned = near
    under_a = _count_under(keys, n, a, upcoming)
    distance = rank - under_a + (_OVERSHOOT if rank > under_a else -_OVERSHOOT)
    b = _moved(job, keys, a, low, high, distance / spanned)
    under_b = _count_under(keys, n, b, upcoming + (n * keys.itemsize >> 1))
    rest, between = rank - under_b, under_b - under_a
    margin = 2 * math.sqrt(abs(rest) + 4) + abs(rest) / 10  # for chance, and for the line's slope
    first = _moved(job, keys, b, a, b, (rest - margin) / between)
    return first, _moved(job, keys, b, a, b, (rest + 1 + margin) / between)


@inline
def keep_between(out: Pointer, keys: Pointer, n: int, first: int, last: int) -> tuple[int, int]:
    """Copy the few keys from `first` to `last`. Returns how many lie under those, and their count.

    `n` is at least 128, so that what is written past the kept keys stays within the first `n`.
    """
    under, kept, odd = simd.splat(keys, 0), 0, n & 63
    for i in range(0, odd, keys.lanes):
        vector, real = simd.load(keys + opaque(i)), simd.lane_numbers(keys) < odd - i
        inside = (vector >= first) & (vector <= last) & real
        under += (vector < first) & real
        simd.store(out + kept, simd.partition(vector, inside))
        kept += simd.count_true(inside)
    for start in range(odd, n, 64):
        word = -1
        for lane in range(0, 64, keys.lanes):
            vector = simd.load(keys + start + lane)
            under += vector < first
            word ^= simd.true_lanes((vector < first) | (vector > last)) << lane
        to, kept = out + kept, kept + count_bits(word)
        for i in range(_USUAL):  # whether they are there or not, which spares a branch
            to[i], word = keys[start + lowest_bit(word)], word & word - 1
        while word:
            to[_USUAL], to, word = keys[start + lowest_bit(word)], to + 1, word & word - 1
    return -simd.total(under), kept
