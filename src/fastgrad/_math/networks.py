"""Sorting networks, as lists of the pairs of positions to put in order."""

from typing import TypeAlias

Network: TypeAlias = list[tuple[int, int]]


def _merge(positions: range) -> Network:
    """Batcher's odd-even merge of two sorted halves."""
    if len(positions) == 2:
        return [(positions[0], positions[1])]
    neighbours = zip(positions[1:-1:2], positions[2::2], strict=True)
    return [*_merge(positions[::2]), *_merge(positions[1::2]), *neighbours]


def _sort(positions: range) -> Network:
    half = len(positions) // 2
    return [*_sort(positions[:half]), *_sort(positions[half:]), *_merge(positions)] if half else []


def sorting(n: int) -> Network:
    """Any length will do: positions from `n` on would hold the largest keys, and never move."""
    return [pair for pair in _sort(range(1 << (n - 1).bit_length())) if pair[1] < n]


def merging(n: int) -> Network:
    """Sorts two sorted halves. `n` is a power of two."""
    return _merge(range(n))


def cleaning(n: int, first: int = 0) -> Network:
    """Sorts a bitonic sequence, one half after the other. `n` is a power of two."""
    half = n // 2
    pairs = [(i, i + half) for i in range(first, first + half)]
    return pairs and [*pairs, *cleaning(half, first), *cleaning(half, first + half)]
