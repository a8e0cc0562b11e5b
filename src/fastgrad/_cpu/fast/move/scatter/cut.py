"""How the general scatter is cut up. A `Cut` is a plain value: print one to see the path."""

import math
from typing import NamedTuple

from fastgrad._core.backend import Lookup, Shape
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.move.actions import LookupAxis
from fastgrad._cpu.fast.move.scatter.axes import NO_AXIS, Axes
from fastgrad._cpu.fast.move.suits import lie_far_apart, narrow_width, strip_width
from fastgrad._cpu.memory import LINE


class Cut(NamedTuple):
    path: str  # "rows", "columns", "staged columns", "narrow blocks", "blocks" or "owned blocks"
    outer: list[LookupAxis]
    free: LookupAxis  # which is cut into strips
    strip: int  # its length in each
    block_width: int = 0  # where that is compiled in
    owners: int = 1  # among whom the destinations of each strip are shared


def leave_threads_idle(axes: Axes, itemsize: int, threads: int) -> bool:
    """Whether the free axes leave threads with nothing to do, and destinations can be shared."""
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
