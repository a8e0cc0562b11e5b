"""A set of ranks, as a byte for each, and a cursor in it that knows how many members lie below."""

from typing import Any

import numpy as np

from fastgrad._cpu.fast.compiler import inline
from fastgrad._cpu.fast.vector.bits import count_bits
from fastgrad._cpu.fast.vector.pointers import Bytes, Pointer, Table, opaque
from fastgrad._cpu.fast.vector.simd import load, true_lanes

MEMBER = 255
WORD = 64  # ranks that the cursor passes at a time,
LEAP_BITS = 12  # or 2 to this power, where the members of each such stretch are counted


@inline
def _word_at(members: Bytes, cursor: int) -> int:
    return true_lanes(load(members + cursor)) | true_lanes(load(members + cursor + 32)) << 32


@inline
def _under(rank: int, bound: int) -> int:
    return np.int64(np.uint64(rank) < np.uint64(bound))


@inline
def _count_under(a: int, b: int, c: int, d: int, bound: int) -> int:
    return _under(a, bound) + _under(b, bound) + _under(c, bound) + _under(d, bound)


@inline
def exchange(
    members: Bytes, here: Pointer, back: Table, there: Pointer, front: Table, n: int, bounds: Any
) -> tuple[int, int]:
    """Swap `n` cells for others. Returns how many more members lie under each of two bounds.

    Ranks are read several at a time, since a read may have to wait for the writes before it.
    """
    (first, second), under_first, under_second = bounds, 0, 0
    for nth in range(0, n - 3, 4):
        old, new = back + opaque(nth), front + nth
        a, b, c, d = here[old[0]], here[old[1]], here[old[2]], here[old[3]]
        e, f, g, h = there[new[0]], there[new[1]], there[new[2]], there[new[3]]
        members[a] = members[b] = members[c] = members[d] = 0
        members[e] = members[f] = members[g] = members[h] = MEMBER
        under_first += _count_under(e, f, g, h, first) - _count_under(a, b, c, d, first)
        under_second += _count_under(e, f, g, h, second) - _count_under(a, b, c, d, second)
    for nth in range(n & -4, n):
        a, e = here[back[opaque(nth)]], there[front[nth]]
        members[a], members[e] = 0, MEMBER
        under_first += _under(e, first) - _under(a, first)
        under_second += _under(e, second) - _under(a, second)
    return under_first, under_second


@inline
def seek(
    members: Bytes, stretches: Pointer, leaps: bool, cursor: int, below: int, wanted: int
) -> tuple[int, int, int]:
    """Move the cursor to the word with the `wanted` member. Returns it, `below`, and the word."""
    stretch = 1 << LEAP_BITS
    while below > wanted:
        whole = leaps and cursor & stretch - 1 == 0
        if whole and below - stretches[(cursor >> LEAP_BITS) - 1] > wanted:
            cursor -= stretch
            below -= stretches[cursor >> LEAP_BITS]
        else:
            cursor -= WORD
            below -= count_bits(_word_at(members, cursor))
    word = _word_at(members, cursor)
    while below + count_bits(word) <= wanted:
        whole = leaps and cursor & stretch - 1 == 0
        if whole and below + stretches[cursor >> LEAP_BITS] <= wanted:
            cursor, below = cursor + stretch, below + stretches[cursor >> LEAP_BITS]
        else:
            cursor, below = cursor + WORD, below + count_bits(word)
        word = _word_at(members, cursor)
    return cursor, below, word
