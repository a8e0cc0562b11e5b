"""Selecting from one slice: the steps that the plain loops of both back ends compile."""

from typing import Any


def pair_at(values: Any, count: int, lower: int, upper: int, seed: int) -> tuple[Any, Any]:
    """Select ranks `lower` and `upper` among the first `count` values, which are shuffled.

    `upper` is `lower` or the next rank. No value is a NaN. Pivots are drawn by `seed`, which
    decides only the time. Each pass swaps without a branch, since none could be predicted.
    """
    start, stop, random = 0, count, seed
    while start < lower:
        random = ((random & 0xFFFFFFFF) * 1664525 + 1013904223) & 0xFFFFFFFF
        part = values[start:stop]
        pivot, under = part[(random >> 12) * len(part) >> 20], 0
        for i in range(len(part)):
            value = part[i]
            part[i], part[under] = part[under], value
            under += value < pivot
        if lower < start + under:
            stop = start + under
            continue
        if not under:  # the pivot is the least value, so set its equals aside
            for i in range(len(part)):
                value = part[i]
                part[i], part[under] = part[under], value
                under += value == pivot
        start = start + under if start + under < lower else lower
    # The pair is now the two least of what is left.
    rest = values[lower : stop if upper < stop else count]
    a = b = rest[0]
    for i in range(1, len(rest)):
        value = rest[i]
        larger = a if value < a else value
        a, b = value if value < a else a, larger if i == 1 or larger < b else b
    b = a if upper == lower else b
    return abs(a) if a == 0 else a, abs(b) if b == 0 else b  # minus zero is read as zero


def stable_position(x: Any, kept: Any, i: int, value: Any, rank: int) -> int:
    """Return where in slice `i` a stable sort finds `rank`, which holds `value`."""
    for j in range(x.shape[1]):
        rank -= kept[i, j] and x[i, j] < value
    for j in range(x.shape[1]):
        rank -= kept[i, j] and x[i, j] == value
        if rank < 0:
            return j
    return -1  # another thread has changed the slice
