"""Sorting a column of vectors, a slice in each lane, by a network of any length.

Blocks of 16 rows are sorted in registers and then merged bitonically, four levels to a pass. Rows
past the end hold the largest key, which no comparator moves.
"""

import functools

import numpy as np

from fastgrad._cpu.compiler import kernel
from fastgrad._cpu.ir.pointers import VECTOR_BYTES, Pointer, Table
from fastgrad._cpu.ir.simd import network
from fastgrad._networks import cleaning, merging, sorting

SORT4, SORT8, SORT12, SORT16, MERGE2, MERGE4, MERGE8, MERGE16, CLEAN16 = range(9)
_HALVES = (2, 4, 6, 8, 1, 2, 4, 8, 8)  # half the rows that each of those takes
_sort4, _sort8, _sort12, _sort16 = (network(sorting(n)) for n in (4, 8, 12, 16))
_merge2, _merge4, _merge8, _merge16 = (network(merging(n)) for n in (2, 4, 8, 16))
_clean16 = network(cleaning(16))


@kernel
def sort_column(column: Pointer, steps: Table, count: int) -> int:
    """A step is its kind, the first row of each half, their stride, and how often it repeats."""
    for i in range(count):
        step = steps + i * 5 * 8
        kind, a, b, stride, repeats = step[0], column + step[1], column + step[2], step[3], step[4]
        span = repeats * VECTOR_BYTES
        if kind == CLEAN16:
            for shift in range(0, span, VECTOR_BYTES):
                _clean16(a + shift, b + shift, stride)
        elif kind == SORT16:
            _sort16(a, a + 8 * VECTOR_BYTES, VECTOR_BYTES)
        elif kind == SORT12:
            _sort12(a, a + 6 * VECTOR_BYTES, VECTOR_BYTES)
        elif kind == SORT8:
            _sort8(a, a + 4 * VECTOR_BYTES, VECTOR_BYTES)
        elif kind == SORT4:
            _sort4(a, a + 2 * VECTOR_BYTES, VECTOR_BYTES)
        elif kind == MERGE2:
            for shift in range(0, span, VECTOR_BYTES):
                _merge2(a + -shift, b + shift, stride)
        elif kind == MERGE4:
            for shift in range(0, span, VECTOR_BYTES):
                _merge4(a + -shift, b + shift, stride)
        elif kind == MERGE8:
            for shift in range(0, span, VECTOR_BYTES):
                _merge8(a + -shift, b + shift, stride)
        else:
            for shift in range(0, span, VECTOR_BYTES):
                _merge16(a + -shift, b + shift, stride)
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
    """The steps that put the first `wanted` of `n` rows in place, and how many rows they touch."""
    steps = _steps(n, wanted)
    rows = max(b + (_HALVES[kind] - 1) * stride + repeats for kind, _, b, stride, repeats in steps)
    return np.array(steps, np.int64) * (1, VECTOR_BYTES, VECTOR_BYTES, VECTOR_BYTES, 1), rows
