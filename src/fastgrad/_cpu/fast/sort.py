"""A stable sort of numbered cells by their keys.

Radix passes sort by the leading bits of the keys' own range, which leaves few ties. Those are
sorted in the same way by their own range, or by insertion if they are few.
"""

from typing import Any

import numpy as np

from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.vector import Counters, Integers
from fastgrad._cpu.fast.vector.bits import bit_length
from fastgrad._cpu.fast.vector.pointers import integers, opaque

CELL_BITS = 31  # an item holds a cell's number, under the digits of its key
CELL = 2**CELL_BITS - 1
_DIGIT_BITS = 11
_FEW = 24


def scratch_bytes(cells: int) -> int:
    """A tally comes first, and then a stack."""
    return (4 << _DIGIT_BITS) + 16 * (cells // _FEW + 2)


@inline
def distance(high: int, low: int) -> Any:
    """Unsigned, since it may need all 64 bits."""
    return np.uint64(high) - np.uint64(low)


@inline
def _insert(items: Integers, n: int, keys: Integers) -> None:
    for i in range(1, n):
        item, at = items[i], i
        while at and keys[items[at - 1] & CELL] > keys[item & CELL]:
            items[at] = items[at - 1]
            at -= 1
        items[at] = item


@inline
def _pass(out: Integers, items: Integers, n: int, tally: Counters, shift: int, bits: int) -> None:
    mask, total = (1 << bits) - 1, 0
    for digit in range(mask + 1):
        tally[digit] = 0
    for i in range(n):
        tally[items[i] >> shift & mask] += 1
    for digit in range(mask + 1):
        tally[digit], total = total, total + tally[digit]
    for i in range(n):
        item = items[i]
        to = tally[item >> shift & mask]
        out[to], tally[item >> shift & mask] = item, to + 1


@kernel
def sort_cells(
    items: Integers, spare: Integers, count: int, keys: Integers, tally: Counters
) -> int:
    """`items` holds the numbers of the cells. Afterwards, their bits above `CELL` mean nothing."""
    stack = integers(tally + (1 << _DIGIT_BITS))
    stack[0], stack[1], pending = 0, count, 1
    while pending:
        pending -= 1
        start, n = stack[2 * pending], stack[2 * pending + 1]
        part, low, high = items + start, keys.largest, ~keys.largest
        for i in range(n):
            key = keys[part[opaque(i)] & CELL]
            low, high = min(low, key), max(high, key)
        if high <= low:
            continue
        span = bit_length(distance(high, low))
        widest = min(max(bit_length(n) - 1, 8), _DIGIT_BITS)
        passes = min((span - 1) // widest + 1, 2 if n < 2**16 else 3)
        bits = min((span - 1) // passes + 1, widest)
        dropped = max(span - passes * bits, 0)
        source, target = (spare, part) if passes & 1 else (part, spare)
        for i in range(n):
            cell = part[opaque(i)] & CELL
            digits = np.int64(distance(keys[cell], low) >> np.uint64(dropped))
            source[i] = digits << CELL_BITS | cell
        for nth in range(passes):
            _pass(target, source, n, tally, CELL_BITS + nth * bits, bits)
            source, target = target, source
        i = 1 if dropped else n
        while i < n:
            if (part[i] ^ part[i - 1]) >> CELL_BITS == 0:
                first = i - 1
                while i < n and (part[i] ^ part[first]) >> CELL_BITS == 0:
                    i += 1
                if i - first <= _FEW:
                    _insert(part + first, i - first, keys)
                else:
                    stack[2 * pending], stack[2 * pending + 1] = start + first, i - first
                    pending += 1
            i += 1
    return 0
