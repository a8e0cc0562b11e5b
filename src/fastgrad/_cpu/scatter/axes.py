"""What each axis of a scatter does."""

from typing import NamedTuple

import numpy as np

from fastgrad._backend import Lookup, Shape
from fastgrad._cpu import tuning
from fastgrad._cpu.runtime import planner
from fastgrad._cpu.walk import NO_DIM, Axis
from fastgrad._shapes import Dim, lookup_dims, merge

# Where destinations get their first values from. A twin is laid out as out is.
IN_PLACE, CONSTANT, TWIN = range(3)


class Axes(NamedTuple):
    """Free axes move through `out`; the others, the turns, can meet one destination again."""

    outer: list[Dim]
    free: Dim
    turns: list[Dim]
    turn: Dim
    turn_is_last: bool
    depth: Axis  # the picked axes as one; of length 0 if they are not


class Rows(NamedTuple):
    """A list of dense rows for the blocks of a dense out. Axes are over out, initial and values."""

    rows: Axis
    columns: Axis
    blocks: Axis

    @property
    def streams(self) -> bool:
        return self.blocks.length * self.blocks.a >= tuning.STREAM_BYTES


@planner
def sort_axes(lookup: Lookup, strides: Shape, index_strides: Shape, value_strides: Shape) -> Axes:
    dims = merge(lookup_dims(lookup, strides, index_strides, value_strides))
    *outer, free = [NO_DIM, *(dim for dim in dims if dim[1])]
    *turns, turn = [NO_DIM, *(dim for dim in dims if not dim[1])]
    picked = merge((lookup.x_shape[axis], strides[axis]) for axis in lookup.picked) or [(1, 0)]
    depth = Axis(*picked[0]) if len(picked) == 1 else Axis(0)
    return Axes(outer, free, turns, turn, bool(dims) and not dims[-1][1], depth)


def as_rows(axes: Axes, out: np.ndarray, values: np.ndarray, start_from: int) -> Rows | None:
    """The scatter as `Rows`, if it is that simple and must write all of `out`."""
    width, size, depth = axes.free[0], out.itemsize, axes.depth
    one_list = axes.outer == axes.turns == [NO_DIM] and axes.turn[2] != 0
    dense = axes.free[1:] == (size, 0, values.itemsize) and depth.a == width * size
    if start_from == IN_PLACE or not (one_list and dense and depth.length * width == out.size):
        return None
    moves = start_from == TWIN
    return Rows(
        Axis(axes.turn[0], c=axes.turn[3]),
        Axis(width, size, size * moves, values.itemsize),
        Axis(depth.length, depth.a, depth.a * moves),
    )
