"""A word of scratch for each destination of a scatter, in which its terms meet by atomics.

Destinations are numbered. Where few of them can be reached, the table is a hash table, so that time
and memory follow the index and not `x`. An entry is then the number plus one, and the word.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Lookup
from fastgrad._core.records import Shape
from fastgrad._core.shapes import Dim, contiguous_strides
from fastgrad._cuda import tuning
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.gather import Picked, picked
from fastgrad._cuda.intrinsics import device
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import Layout, View
from fastgrad._cuda.walk import power_of_two

_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, which spreads any stride


class Table(NamedTuple):
    words: int
    hash_bits: int  # 0 where each destination has its own word

    def cleared(self, queue: Queue) -> View:
        return queue.filled((self.words,), np.dtype("u8"))


def table_for(destinations: int, claims: int) -> Table:
    if destinations <= tuning.SPARSE_CLAIMS * claims:
        return Table(destinations, 0)
    entries = power_of_two(2 * claims)
    return Table(2 * entries, entries.bit_length() - 1)


def numbering(lookup: Lookup, index: Layout, shape: Shape) -> tuple[list[Dim], Picked, int]:
    """Number the destinations in C order. `shape` is that of `x`, with 1 where it does not count.

    Returns the axes of the values, each with its step in the numbers and its stride in the index;
    the steps of the picked axes; and how many numbers there are.
    """
    steps = contiguous_strides(shape, 1)
    dims: list[Dim] = [
        (n, 0 if a is None or shape[a] == 1 else steps[a], 0 if b is None else index.strides[b])
        for n, a, b in zip(lookup.shape, lookup.x_axes, lookup.index_axes, strict=True)
    ]
    axes = picked(lookup.bounds, tuple(steps[axis] for axis in lookup.picked), index)
    return dims, axes, math.prod(shape)


@device
def slot_of(table: Any, hash_bits: int, destination: int, claims: bool) -> int:
    """Find its word. Unless it `claims` one, a destination that has none gets a word of 0."""
    if not hash_bits:
        return destination
    name, nobody = np.uint64(destination + 1), np.uint64(0)
    entry = np.int64(name * np.uint64(_GOLDEN) >> np.uint64(64 - hash_bits))
    while True:
        owner = table[2 * entry]
        if claims and owner == nobody:
            owner = cuda.atomic.cas(table, 2 * entry, nobody, name)
        if owner == nobody or owner == name:  # noqa: SIM109
            return 2 * entry + 1
        entry = entry + 1 & (1 << hash_bits) - 1


@device
def bid(table: Any, slot: int, offer: Any) -> None:
    """Keep the highest. Atomics on one word take turns, and most bids for a busy one are low."""
    if offer > table[slot]:
        cuda.atomic.max(table, slot, offer)
