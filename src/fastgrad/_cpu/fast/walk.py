"""Loops of any rank over up to three arrays. Their users give the arrays names."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastgrad._core.shapes import Dim, merge
from fastgrad._cpu.fast.compiler import inline
from fastgrad._cpu.fast.vector import Table

_WORDS = 4  # in a row of a table of axes: the length, and the stride of each array


class Walk(NamedTuple):
    """Elements in C order. They come in runs along the last axis."""

    size: int
    run: int  # the length of each
    rank: int
    axes: Table  # the last one first


class Tiling(NamedTuple):
    """Two axes cut into tiles, for each step of a walk over the others."""

    outer: Walk
    rows: int
    columns: int
    tile_rows: int
    tile_columns: int
    down: int  # tiles
    across: int
    axes: Table  # the rows, then the columns

    @property
    def tiles(self) -> int:
        return self.outer.size * self.down * self.across


def _padded(dim: Dim) -> Dim:
    return (*dim, 0, 0, 0)[:_WORDS]


def walk(dims: Sequence[Dim]) -> Walk:
    axes = merge(map(_padded, dims))[::-1] or [_padded((1,))]
    size = math.prod(axis[0] for axis in axes)
    return Walk(size, axes[0][0], len(axes), np.array(axes, np.int64))


def last_axis(dims: Sequence[Dim]) -> Dim:
    """Return the axis that the runs of `walk(dims)` lie along."""
    return (merge(dims) or [(1,)])[-1]


def tiling(outer: Sequence[Dim], rows: Dim, columns: Dim, height: int, width: int) -> Tiling:
    height, width = (max(1, min(n, dim[0])) for n, dim in ((height, rows), (width, columns)))
    down, across = -(-rows[0] // height), -(-columns[0] // width)
    axes = np.array([_padded(rows), _padded(columns)], np.int64)
    return Tiling(walk(outer), rows[0], columns[0], height, width, down, across, axes)


def last_two(dims: Sequence[Dim]) -> tuple[list[Dim], Dim, Dim]:
    """Return the outer axes, the rows and the columns."""
    rows, columns = [(1,), (1,), *dims][-2:]
    return list(dims[:-2]), rows, columns


@inline
def split(i: int, n: int) -> tuple[int, int]:
    """This is `divmod`, for a natural number."""
    if i < n:
        return 0, i
    quotient = np.int64(np.uint64(i) // np.uint64(n))
    return quotient, i - quotient * n  # type: ignore[return-value]


@inline
def offsets(walk: Walk, i: int) -> tuple[int, int, int]:
    """Return where element `i` of the walk lies in each array."""
    first = second = third = 0
    for nth in range(walk.rank):
        axis = walk.axes + nth * _WORDS
        i, position = split(i, axis[0])
        first += position * axis[1]
        second += position * axis[2]
        third += position * axis[3]
    return first, second, third


@inline
def run_length(walk: Walk, i: int, stop: int) -> int:
    """Return how many elements from `i` on, and before `stop`, lie in one run."""
    _, position = split(i, walk.run)
    return min(stop - i, walk.run - position)


@inline
def tile_at(tiling: Tiling, tile: int) -> tuple[int, int, int, int, int]:
    """Return the tile's rows and columns, then its offset in each array."""
    rest, across = split(tile, tiling.across)
    outer, down = split(rest, tiling.down)
    row, column = down * tiling.tile_rows, across * tiling.tile_columns
    rows, columns = tiling.axes, tiling.axes + _WORDS
    first, second, third = offsets(tiling.outer, outer)
    return (
        min(tiling.tile_rows, tiling.rows - row),
        min(tiling.tile_columns, tiling.columns - column),
        first + row * rows[1] + column * columns[1],
        second + row * rows[2] + column * columns[2],
        third + row * rows[3] + column * columns[3],
    )
