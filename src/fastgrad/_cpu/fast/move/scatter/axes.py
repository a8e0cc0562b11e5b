"""What each axis of a scatter does."""

import math
from typing import NamedTuple

from fastgrad._core.backend import Lookup, Shape
from fastgrad._core.plans import planner
from fastgrad._core.shapes import lookup_dims, merge
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.move.actions import LookupAxis
from fastgrad._cpu.fast.move.blocks import CopyAxis

# Where destinations get their first values from. A twin is laid out as out is.
IN_PLACE, CONSTANT, TWIN = range(3)
NO_AXIS = LookupAxis(1)


class RowList(NamedTuple):
    """A list of dense rows of values, for the blocks of a dense out."""

    rows: int
    pitch: int  # between rows
    columns: LookupAxis
    blocks: int
    block_bytes: int

    @property
    def streams(self) -> bool:
        return self.blocks * self.block_bytes >= tuning.STREAM_BYTES


class Axes(NamedTuple):
    """Free axes move through `out`; the others, the turns, can meet one destination again."""

    outer: list[LookupAxis]
    free: LookupAxis
    turns: list[LookupAxis]
    turn: LookupAxis
    turn_is_last: bool
    depth: CopyAxis  # the picked axes as one; of length 0 if they are not
    row_list: RowList | None  # if the scatter is that simple, and could reach all of out


@planner
def sort_axes(
    lookup: Lookup, strides: tuple[Shape, Shape, Shape], size: int, value_size: int
) -> Axes:
    """For the strides of out, the index and the values."""
    axes = [LookupAxis(*dim) for dim in merge(lookup_dims(lookup, *strides))]
    *outer, free = [NO_AXIS, *(axis for axis in axes if axis.x)]
    *turns, turn = [NO_AXIS, *(axis for axis in axes if not axis.x)]
    picked = merge((lookup.x_shape[axis], strides[0][axis]) for axis in lookup.picked) or [(1, 0)]
    depth = CopyAxis(*picked[0]) if len(picked) == 1 else CopyAxis(0)

    one_list = outer == turns == [NO_AXIS] and turn.index != 0
    dense = free[1:] == (size, 0, value_size) and depth.out == free.length * size
    row_list = None
    if one_list and dense and depth.length * free.length == math.prod(lookup.x_shape):
        row_list = RowList(turn.length, turn.values, free, depth.length, depth.out)
    return Axes(outer, free, turns, turn, bool(axes) and not axes[-1].x, depth, row_list)
