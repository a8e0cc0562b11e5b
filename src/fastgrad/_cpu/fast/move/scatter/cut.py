"""How a scatter is cut up among threads. A `Cut` is a plain value: print one to see the path.

The cut affects only the time, since any division gives the same bits.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastgrad._core.backend import Lookup
from fastgrad._core.records import Shape
from fastgrad._core.shapes import lookup_dims, merge
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.move.actions import LookupAxis
from fastgrad._cpu.fast.move.blocks import CopyAxis
from fastgrad._cpu.fast.move.visit import lie_far_apart, narrow_width, strip_width
from fastgrad._cpu.memory import LINE
from fastgrad._runtime.plans import planner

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
    """`strides` holds those of `out`, of the index and of the values."""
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


class Cut(NamedTuple):
    path: str  # "rows", "columns", "staged columns", "narrow blocks", "blocks" or "owned blocks"
    outer: list[LookupAxis]
    free: LookupAxis  # which is cut into strips
    strip: int  # its length in each
    block_width: int = 0  # where that is compiled in
    owners: int = 1  # among whom the destinations of each strip are shared


def leave_threads_idle(axes: Axes, itemsize: int, threads: int) -> bool:
    """Say whether the free axes leave threads idle, and the destinations can be shared out."""
    strips, reach = axes.free.length, axes.depth.length * itemsize
    if axes.turn_is_last:
        quick = reach <= tuning.SHARED_REACH
    else:
        quick = strips * itemsize < LINE and strips * reach <= tuning.CACHED_BYTES
    if quick and threads < tuning.SHARING_THREADS:
        return False
    if not axes.turn_is_last:
        strips = threads if axes.free.index else strips * itemsize // tuning.BLOCK_STRIP_BYTES
    return axes.depth.length > 0 and _slabs(axes.outer) * max(strips, 1) < threads


def _slabs(outer: list[LookupAxis]) -> int:
    return math.prod(axis.length for axis in outer)


def _shared_width(axes: Axes, itemsize: int, threads: int, crowding: int) -> int:
    """Threads share blocks by columns where those are wide, or where one destination is hot."""
    columns, line = axes.free.length, max(1, LINE // itemsize)
    wanted = min(-(-threads // _slabs(axes.outer)), columns * itemsize // tuning.BLOCK_STRIP_BYTES)
    return -(-columns // (max(1, wanted, crowding) * line)) * line


def cut_for(
    lookup: Lookup,
    axes: Axes,
    x_strides: Shape,
    sizes: tuple[int, int, int],
    threads: int,
    crowding: int,
) -> Cut:
    """`sizes` are of out, the index and the values. With `crowding`, the index is numbered."""
    size, index_size, value_size = sizes

    def of_blocks(outer: list[LookupAxis], free: LookupAxis, strip: int) -> Cut:
        narrow = narrow_width(lookup, free, size, value_size)
        strips = _slabs(outer) * -(-free.length // strip)
        if crowding and axes.turn.index == index_size and strips < threads:
            return Cut("owned blocks", outer, free, strip, narrow, -(-threads // strips))
        return Cut("narrow blocks" if narrow else "blocks", outer, free, strip, narrow)

    if axes.turn_is_last and (crowding or lie_far_apart(lookup, x_strides, axes.turn.length)):
        return of_blocks([*axes.outer, axes.free], NO_AXIS, 1)
    if axes.turn_is_last:
        row = size * max(axes.turn.length, math.prod(lookup.bounds))
        return Cut("rows", axes.outer, axes.free, max(1, tuning.TILE_BYTES // row))
    if not crowding and (staged := strip_width(lookup, axes.turn, axes.free, size)):
        return Cut("staged columns", axes.outer, axes.free, staged)
    strip = _shared_width(axes, size, threads, crowding)
    if axes.free.index:
        return Cut("columns", axes.outer, axes.free, strip)
    return of_blocks(axes.outer, axes.free, strip)


_SAMPLE = 256
_upto = functools.partial(np.arange, dtype=np.int64)


class Sample:
    """Some of the numbers of the destinations, of which there are `depth`."""

    def __init__(self, numbers: np.ndarray, depth: int) -> None:
        self.depth, self.rows = depth, numbers.size
        spread = _upto(min(self.rows, _SAMPLE)) * (int(0.618 * self.rows) | 1) % self.rows
        self.positions = np.sort(numbers.squeeze().flat[spread])  # `flat` takes 32 axes

    def crowding(self, threads: int) -> int:
        """Estimate the hottest destination's terms, in threads' worth and as a power of two."""
        crowd, n, positions = 1, len(self.positions), self.positions
        while 3 * crowd < 2 * threads:
            span = 3 * n * crowd // (2 * threads)
            if not (positions[span:] == positions[: n - span]).any():
                break
            crowd *= 2
        return crowd

    def cuts(self, owners: int) -> np.ndarray:
        """Return where each owner's range starts, and the end. Clearing costs two terms a block."""
        cleared = max(1, min(2 * len(self.positions) * self.depth // self.rows, 8 * _SAMPLE))
        work = np.sort(np.append(self.positions, _upto(cleared) * self.depth // cleared))
        return np.append(work[_upto(owners) * len(work) // owners], self.depth)
