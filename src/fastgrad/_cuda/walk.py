"""Loops of any rank over up to three arrays, passed to kernels by value."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from fastgrad._core.shapes import Dim, merge
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.intrinsics import device

# The size and the first offset in each array; then each axis and its strides, the last one first.
Walk: TypeAlias = tuple[tuple[int, ...], ...]
_ENDLESS = (2**62, 0, 0, 0)


def padded(rows: Sequence[Dim], filler: Dim) -> tuple[Dim, ...]:
    """A kernel is compiled for each length of a tuple, so lengths are rounded up."""
    return (*rows, *[filler] * (-len(rows) % 4 if rows else 4))


def walk(dims: Sequence[Dim], words: Sequence[int], origins: Sequence[int] = ()) -> Walk:
    """Turn strides and origins in bytes into offsets in each array's own words."""

    def in_words(length: int, *steps: int) -> Dim:
        return (length, *(s // w for s, w in zip(steps, words, strict=False)), 0, 0, 0)[:4]

    axes = [in_words(*dim) for dim in reversed(merge(dims))]
    return in_words(math.prod(axis[0] for axis in axes), *origins), *padded(axes, _ENDLESS)


def inner_walk(dims: Sequence[Dim], words: Sequence[int]) -> Walk:
    """Plan an innermost loop. One axis is common, and worth a kernel that never divides."""
    steps = walk(dims, words)
    return steps[:2] if steps[2] == _ENDLESS else steps


@device
def split(i: int, n: int) -> tuple[int, int]:
    """This is `divmod`, for a natural number. Division is slow, and often not needed."""
    if i < n:
        return 0, i
    quotient = np.int64(np.uint64(i) // np.uint64(n))
    return quotient, i - quotient * n  # type: ignore[return-value]


@device
def offsets(walk: Walk, i: int) -> tuple[int, int, int]:
    _, a, b, c = walk[0]
    for d in range(1, len(walk)):
        i, position = split(i, walk[d][0]) if d < len(walk) - 1 else (0, i)
        a += position * walk[d][1]
        b += position * walk[d][2]
        c += position * walk[d][3]
        if i == 0:
            break
    return a, b, c


@device
def place_of(x: Any, item: int) -> tuple[int, int, int, int]:
    """Place an element in three axes, and give the number of its slice along the middle one."""
    row, k = split(item, x.shape[2])
    o, j = split(row, x.shape[1])
    return o, j, k, o * x.shape[2] + k


@device
def first_item() -> int:
    return np.int64(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x


@device
def grid_step() -> int:
    return np.int64(cuda.gridDim.x) * cuda.blockDim.x


@device
def seat(group: int, across: int) -> tuple[int, int, int]:
    """Return this thread's slice of the `group` in a block, its place there, and how many share it.

    Neighbouring threads take neighbouring slices if `across`, and else neighbouring places.
    """
    thread, places = np.int64(cuda.threadIdx.x), np.int64(cuda.blockDim.x) // group
    if across:
        return thread % group, thread // group, places  # type: ignore[return-value]
    return thread // places, thread % places, places  # type: ignore[return-value]


def power_of_two(n: int) -> int:
    """Return the least one that is not under `n`."""
    return 1 << max(n - 1, 0).bit_length()
