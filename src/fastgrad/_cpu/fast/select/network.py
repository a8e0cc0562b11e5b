"""Sorting a column of vectors, a slice in each lane, by a network of any length.

Blocks of 16 rows are sorted in registers and then merged bitonically, four levels to a pass. Rows
past the end hold the largest key, which no comparator moves.
"""

import functools

import numpy as np

from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.vector import Pointer, Table, Vector
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES
from fastgrad._cpu.fast.vector.simd import blend, load, network, splat
from fastgrad._math.networks import cleaning, merging, sorting

SORT4, SORT8, SORT12, SORT16, MERGE2, MERGE4, MERGE8, MERGE16, CLEAN16 = range(9)
_HALVES = (2, 4, 6, 8, 1, 2, 4, 8, 8)  # half the rows that each of those takes
_sort4, _sort8, _sort12, _sort16 = (network(sorting(n)) for n in (4, 8, 12, 16))
_merge2, _merge4, _merge8, _merge16 = (network(merging(n)) for n in (2, 4, 8, 16))
_clean16 = network(cleaning(16))


@kernel
def sort_column(column: Pointer, steps: Table, count: int) -> int:
    """A step is its kind, the first row of each half, their stride in bytes, and its repeats."""
    lanes = column.lanes
    for i in range(count):
        step = steps + i * 5
        kind, a, b, stride = step[0], column + step[1] * lanes, column + step[2] * lanes, step[3]
        span = step[4] * lanes
        if kind == CLEAN16 and stride == VECTOR_BYTES:  # which then needs no register for a row
            _clean16(a, a + 8 * lanes, VECTOR_BYTES)
        elif kind == CLEAN16:
            for on in range(0, span, lanes):
                _clean16(a + on, b + on, stride)
        elif kind == SORT16:
            _sort16(a, a + 8 * lanes, VECTOR_BYTES)
        elif kind == SORT12:
            _sort12(a, a + 6 * lanes, VECTOR_BYTES)
        elif kind == SORT8:
            _sort8(a, a + 4 * lanes, VECTOR_BYTES)
        elif kind == SORT4:
            _sort4(a, a + 2 * lanes, VECTOR_BYTES)
        elif kind == MERGE2:
            for on in range(0, span, lanes):
                _merge2(a - on, b + on, stride)
        elif kind == MERGE4:
            for on in range(0, span, lanes):
                _merge4(a - on, b + on, stride)
        elif kind == MERGE8:
            for on in range(0, span, lanes):
                _merge8(a - on, b + on, stride)
        else:
            for on in range(0, span, lanes):
                _merge16(a - on, b + on, stride)
    return 0


def _steps(n: int, wanted: int) -> list[tuple[int, int, int, int, int]]:
    steps = []
    for a in range(0, n, 16):
        kind = min(n - a - 1, 15) // 4
        steps.append((kind, a, a + _HALVES[kind], 1, 1))
    for level in range(5, (n - 1).bit_length() + 1):
        size, first_levels = 1 << level, (level - 1) % 4 + 1
        for base in range(0, n - size // 2, size):
            stride, middle = size >> first_levels, base + size // 2
            repeats = min(stride, n - middle)
            steps.append((MERGE2 + first_levels - 1, base + stride - 1, middle, stride, repeats))
            # After the last merge, a block that holds no wanted rank need not be sorted.
            end = min(base + size, wanted if size >= n else n)
            while stride > 1:
                block, stride = stride, stride // 16
                for a in range(base, end, block):
                    if (repeats := min(stride, n - a - stride)) > 0:
                        steps.append((CLEAN16, a, a + 8 * stride, stride, repeats))
    return steps


@functools.lru_cache(64)
def program(n: int, wanted: int) -> tuple[np.ndarray, int]:
    """Return the steps that sort the first `wanted` of `n` rows, and how many rows they touch."""
    steps = _steps(n, wanted)
    rows = max(b + (_HALVES[kind] - 1) * stride + repeats for kind, _, b, stride, repeats in steps)
    return np.array(steps, np.int64) * (1, 1, 1, VECTOR_BYTES, 1), rows


@inline
def pick(
    column: Pointer, count: Vector, least: int, most: int, ranks: Table
) -> tuple[Vector, Vector, Vector, Vector]:
    """Return each lane's lower and upper key from a sorted column, and their ranks.

    `ranks` has a pair for each count, and each lane's `count` is from `least` to `most`.
    """
    lower = upper = lower_rank = upper_rank = splat(column, 0)
    for n in range(least, most + 1):
        these, low, high = count == n, ranks[2 * n], ranks[2 * n + 1]
        lower = blend(these, load(column + low * column.lanes), lower)
        upper = blend(these, load(column + high * column.lanes), upper)
        lower_rank = blend(these, splat(column, low), lower_rank)
        upper_rank = blend(these, splat(column, high), upper_rank)
    return lower, upper, lower_rank, upper_rank
