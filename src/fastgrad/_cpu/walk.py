"""Loops of any rank over up to three arrays, called a, b and c."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastgrad._cpu.compiler import inline
from fastgrad._cpu.ir.pointers import Table
from fastgrad._shapes import Dim, merge

NO_DIM: Dim = (1, 0, 0, 0)


class Axis(NamedTuple):
    length: int
    a: int = 0
    b: int = 0
    c: int = 0


class Walk(NamedTuple):
    """Elements in C order. They come in runs along the last axis."""

    size: int
    run: Axis
    rank: int
    dims: Table  # an Axis a row, the last one first


class Tiling(NamedTuple):
    """Two axes cut into tiles, for each step of a walk over the others."""

    outer: Walk
    rows: Axis
    columns: Axis
    tile_rows: int
    tile_columns: int
    down: int
    across: int

    @property
    def tiles(self) -> int:
        return self.outer.size * self.down * self.across


def walk(dims: Sequence[Dim]) -> Walk:
    axes = [Axis(*dim) for dim in reversed(merge(dims) or [NO_DIM])]
    size = math.prod(axis.length for axis in axes)
    return Walk(size, axes[0], len(axes), np.array(axes, np.int64))


def tiling(outer: Sequence[Dim], rows: Dim, columns: Dim, height: int, width: int) -> Tiling:
    height, width = (max(1, min(n, dim[0])) for n, dim in ((height, rows), (width, columns)))
    down, across = -(-rows[0] // height), -(-columns[0] // width)
    return Tiling(walk(outer), Axis(*rows), Axis(*columns), height, width, down, across)


def last_two(dims: Sequence[Dim]) -> tuple[list[Dim], Dim, Dim]:
    """The outer axes, the rows and the columns."""
    rows, columns = [NO_DIM, NO_DIM, *dims][-2:]
    return list(dims[:-2]), rows, columns


@inline
def split(i: int, n: int) -> tuple[int, int]:
    """`divmod`, for a natural number."""
    if i < n:
        return 0, i
    quotient = np.int64(np.uint64(i) // np.uint64(n))
    return quotient, i - quotient * n  # type: ignore[return-value]


@inline
def offsets(walk: Walk, i: int) -> tuple[int, int, int]:
    """Where element `i` of the walk lies in each array."""
    a = b = c = 0
    dims = walk.dims
    for d in range(walk.rank):
        i, position = split(i, dims[4 * d])
        a += position * dims[4 * d + 1]
        b += position * dims[4 * d + 2]
        c += position * dims[4 * d + 3]
    return a, b, c


@inline
def run_length(walk: Walk, i: int, stop: int) -> int:
    """How many elements from `i` on, and before `stop`, lie in one run."""
    return min(stop - i, walk.run.length - split(i, walk.run.length)[1])


@inline
def tile_at(tiling: Tiling, tile: int) -> tuple[int, int, int, int, int]:
    """The tile's rows and columns, then its offset in each array."""
    rest, across = split(tile, tiling.across)
    outer, down = split(rest, tiling.down)
    row, column = down * tiling.tile_rows, across * tiling.tile_columns
    rows, columns = tiling.rows, tiling.columns
    a, b, c = offsets(tiling.outer, outer)
    return (
        min(tiling.tile_rows, rows.length - row),
        min(tiling.tile_columns, columns.length - column),
        a + row * rows.a + column * columns.a,
        b + row * rows.b + column * columns.b,
        c + row * rows.c + column * columns.c,
    )
