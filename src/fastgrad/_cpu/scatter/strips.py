"""The general scatter: a unit takes a strip of the free axes, and follows the index in order."""

import math
from typing import NamedTuple

import numpy as np

from fastgrad._backend import Lookup, Shape
from fastgrad._cpu import tuning
from fastgrad._cpu.actions import formats_for
from fastgrad._cpu.batches import SCRATCH_BYTES, visit_blocks, visit_owned
from fastgrad._cpu.blocks import block_copier
from fastgrad._cpu.compiler import kernel
from fastgrad._cpu.ir.pointers import Integers, Pointer
from fastgrad._cpu.ir.structs import Function, call
from fastgrad._cpu.memory import LINE
from fastgrad._cpu.runtime import Launch, planner
from fastgrad._cpu.scatter.axes import CONSTANT, IN_PLACE, TWIN, Axes, sort_axes
from fastgrad._cpu.visit import (
    Visit,
    narrow_width,
    strip_width,
    visit,
    visit_along,
    visit_elements,
    visit_narrow,
)
from fastgrad._cpu.walk import NO_DIM, Axis, Tiling, Walk, offsets, split, tile_at, tiling, walk


class Scatter(NamedTuple):
    strips: Tiling  # of out, index and values: the last turn by the last free axis
    turns: Walk  # the earlier turns
    strips_are_rows: bool
    owners: int  # among whom the destinations along `depth` are shared
    depth: Axis  # over out and a staged strip
    visit: Visit
    visit_tile: Function
    copy_block: Function
    start_from: int
    staged: bool
    itemsize: int


@kernel
def scatter_strips(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Scatter,
    out: Pointer,
    index: Pointer,
    values: Pointer,
    initial: Pointer,
    cuts: Integers,
) -> int:
    depth, step, size = job.depth, job.strips.columns.a, job.itemsize
    for unit in range(start, stop):
        strip, owner = split(unit, job.owners)
        run, width, a, b, c = tile_at(job.strips, strip)
        top, bottom = (cuts[owner], cuts[owner + 1]) if job.owners > 1 else (0, depth.length)
        if job.owners > 1 and top == bottom:
            continue
        owned = out + (a + top * depth.a), depth.a, step
        work, area = (scratch, (scratch, depth.b, size)) if job.staged else (out + a, owned)
        extent = bottom - top, width

        if job.start_from == CONSTANT:
            call(job.copy_block, area + (initial, 0, 0) + extent)
        elif job.start_from == TWIN:
            call(job.copy_block, area + (initial + (a + top * depth.a), depth.a, step) + extent)
        elif job.staged:
            call(job.copy_block, area + owned + extent)
        rows, columns = (width, run) if job.strips_are_rows else (run, width)
        for turn in range(job.turns.size):
            _, i, v = offsets(job.turns, turn)
            tile = work, index + (b + i), values + (c + v), rows, columns
            if call(job.visit_tile, tile + (job.visit, scratch, top, bottom)):
                return 1
        if job.staged:
            call(job.copy_block, owned + area + extent)
    return 0


def leave_threads_idle(axes: Axes, itemsize: int, threads: int) -> bool:
    """Whether the free axes leave threads with nothing to do, and destinations can be shared."""
    strips, reach = axes.free[0], axes.depth.length * itemsize
    if axes.turn_is_last:
        quick = reach <= tuning.SHARED_REACH
    else:
        quick = strips * itemsize < LINE and strips * reach <= tuning.CACHED_BYTES
    if quick and threads < tuning.SHARING_THREADS:
        return False
    if not axes.turn_is_last:
        strips = threads if axes.free[2] else strips * itemsize // tuning.BLOCK_STRIP_BYTES
    return (
        axes.depth.length > 0 and math.prod(dim[0] for dim in axes.outer) * max(strips, 1) < threads
    )


def _block_strip_width(columns: int, itemsize: int, threads: int, crowding: int) -> int:
    """Threads share blocks by columns where those are wide, or where one destination is hot."""
    line = max(1, LINE // itemsize)
    strips = max(1, min(threads, columns * itemsize // tuning.BLOCK_STRIP_BYTES), crowding)
    return -(-columns // (strips * line)) * line


@planner
def plan(
    lookup: Lookup,
    action: int,
    dtypes: tuple[np.dtype, np.dtype, np.dtype],
    strides: tuple[Shape, Shape, Shape],
    start_from: int,
    threads: int,
    crowding: int,
) -> tuple[Launch, Scatter]:
    """For out, the index and the values. With any `crowding`, the index has been numbered."""
    outer, free, turns, turn, strips_are_rows, depth = sort_axes(lookup, *strides)
    size, k = dtypes[0].itemsize, 1 if crowding else len(lookup.picked)
    staged = 0 if strips_are_rows or crowding else strip_width(lookup, turn, free, size)
    if strips_are_rows:
        reach = math.prod(lookup.bounds)
        width = tuning.TILE_BYTES // (size * max(turn[0], reach))
        far_apart = reach * size >= tuning.FAR_BYTES and turn[0] >= tuning.PREFETCHED_RUN
        if blocks := bool(far_apart or crowding):  # of one element each
            outer, free, strips_are_rows = [*outer, free], NO_DIM, False
    else:
        blocks, slabs = not free[2], math.prod(dim[0] for dim in outer)
        width = staged or _block_strip_width(free[0], size, -(-threads // slabs), crowding)
    strips = tiling(outer, turn, free, turn[0], width)
    shared = crowding and blocks and turn[2] == dtypes[1].itemsize
    owners = -(-threads // strips.tiles) if shared else 1

    rows, columns = (free, turn) if strips_are_rows else (turn, free)
    scratch = SCRATCH_BYTES
    if staged:
        depth = depth._replace(b=staged * size)
        tile = visit_along(rows, (free[0], size, *free[2:]), depth.length, depth.b)
        scratch = depth.length * depth.b
    elif crowding:
        tile = visit_along(rows, columns, depth.length, depth.a)
    else:
        tile = visit(rows, columns, lookup, *strides[:2])

    formats = formats_for(action, *dtypes)
    narrow = narrow_width(lookup, columns, size, dtypes[2].itemsize)
    if not blocks:
        body = visit_elements.compile(**formats, action=action, k=k)
    elif owners > 1:
        body = visit_owned.compile(**formats, action=action, width=narrow)
    elif narrow:
        body = visit_narrow.compile(**formats, action=action, k=k, width=narrow)
    else:
        body = visit_blocks.compile(**formats, action=action, k=k)
    elements = math.prod(lookup.x_shape)
    if strips.outer.size * free[0] * depth.length != elements:
        start_from = IN_PLACE  # some of out belongs to no unit
    job = Scatter(
        strips,
        walk(turns),
        strips_are_rows,
        owners,
        depth,
        tile,
        body,
        block_copier(dtypes[0]),
        start_from,
        bool(staged),
        size,
    )
    work = size * (3 * math.prod(lookup.shape) + elements * (start_from != IN_PLACE))
    return Launch(scatter_strips.compile(), job, strips.tiles * owners, work, scratch), job
