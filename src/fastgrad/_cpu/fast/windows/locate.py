"""Positions for `networks`: which cell of each window a stable sort would put at a rank.

Less the smaller keys, that rank says how many cells with the same key come first.
"""

from typing import NamedTuple

import numpy as np

from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.vector import Integers, Pointer, Table, Vector
from fastgrad._cpu.fast.vector.pointers import integers, opaque, shift
from fastgrad._cpu.fast.vector.simd import blend, load, smallest, splat, store


class Cells(NamedTuple):
    """The cells of a window, in C order."""

    size: int
    offsets: Table  # of each in a tile, from the window's corner
    apart: int  # cells, between the windows of a run
    ranks: Table  # a pair for each count
    to_flags: int  # bytes from a key to its flag
    starts_at: int  # in the scratch: where the keys of each cell start,
    found_at: int  # and the numbers of those that are found


@inline
def _find(
    job: Cells, starts: Integers, keys: Pointer, key: Vector, rank: Vector, gaps: bool
) -> Vector:
    """A missing cell has the largest key, which one that is present can have too."""
    for nth in range(job.size):
        rank += load(shift(keys, starts[nth])) < key
    number = splat(keys, 0)
    for nth in range(job.size):
        cell = shift(keys, starts[nth])
        is_equal = load(cell) == key
        rank += is_equal & (load(shift(cell, job.to_flags)) > 0) if gaps else is_equal
        number -= rank >= 0
    return number


@kernel
def locate_run(
    job: Cells,
    scratch: Pointer,
    keys: Pointer,
    counts: Pointer,
    has_gaps: int,
    places: Integers,
    pairs: Integers,
    step: int,
    n: int,
    end: int,
) -> int:
    """Write the positions of the `keys` of `n` pairs, from one `end` to the last."""
    starts, found = shift(integers(scratch), job.starts_at), shift(scratch, job.found_at)
    ranks, full = job.ranks + end, splat(scratch, job.size)
    for i in range(0, n, scratch.lanes):
        count, key, rank = load(counts + i), load(keys + i), splat(scratch, ranks[2 * job.size])
        if has_gaps:
            for each in range(smallest(blend(count > 0, count, full)), job.size):
                rank = blend(count == each, splat(scratch, ranks[2 * opaque(each)]), rank)
            store(found + i, _find(job, starts, scratch + i, key, rank, True) | (count < 1))
        else:
            store(found + i, _find(job, starts, scratch + i, key, rank, False))
    for i in range(n):
        number = np.int64(found[opaque(i)])
        place = places[i * job.apart + job.offsets[max(number, 0)]] | number >> 63
        pairs[2 * i * step + end] = pairs[2 * i * step + 1] = place
    return 0
