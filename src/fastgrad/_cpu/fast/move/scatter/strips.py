"""The general scatter: a unit takes a strip of the free axes, and follows the index in order."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Lookup
from fastgrad._core.records import Shape
from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move.actions import Action, formats_for
from fastgrad._cpu.fast.move.blocks import Block, block, copy_block
from fastgrad._cpu.fast.move.scatter.cut import CONSTANT, IN_PLACE, Cut, cut_for, sort_axes
from fastgrad._cpu.fast.move.visit import (
    SCRATCH_BYTES,
    AnyVisit,
    Visit,
    visit,
    visit_along,
    visit_blocks,
    visit_elements,
    visit_narrow,
    visit_owned,
)
from fastgrad._cpu.fast.vector import Bytes, Integers
from fastgrad._cpu.fast.vector.structs import Compiled, call
from fastgrad._cpu.fast.walk import Tiling, Walk, offsets, split, tile_at, tiling, walk
from fastgrad._runtime.plans import planner


class Scatter(NamedTuple):
    strips: Tiling  # of out, index and values: the last turn by the last free axis
    turns: Walk  # the earlier turns
    strips_are_rows: bool
    owners: int
    depth: int  # how many destinations each column of a strip has,
    pitch: int  # and their stride in out
    visit: Visit
    visit_tile: AnyVisit
    start_from: int
    staged: bool  # in scratch
    read: Block  # gives the destinations their first values, unless they have them
    write_back: Block  # if staged


@kernel
def scatter_strips(
    start: int,
    stop: int,
    scratch: Bytes,
    job: Scatter,
    out: Bytes,
    index: Bytes,
    values: Bytes,
    initial: Bytes,
    cuts: Integers,
) -> int:
    for unit in range(start, stop):
        strip, owner = split(unit, job.owners)
        run, width, in_out, in_index, in_values = tile_at(job.strips, strip)
        top, bottom = (cuts[owner], cuts[owner + 1]) if job.owners > 1 else (0, job.depth)
        if job.owners > 1 and top == bottom:
            continue
        owned = in_out + top * job.pitch
        if job.staged or job.start_from != IN_PLACE:
            source = out if job.start_from == IN_PLACE else initial
            source += 0 if job.start_from == CONSTANT else owned
            target = scratch if job.staged else out + owned
            copy_block(job.read, target, source, bottom - top, width)
        x = scratch if job.staged else out + in_out
        rows, columns = (width, run) if job.strips_are_rows else (run, width)
        for turn in range(job.turns.size):
            _, index_step, value_step = offsets(job.turns, turn)
            picks, terms = index + (in_index + index_step), values + (in_values + value_step)
            if call(
                job.visit_tile, x, picks, terms, rows, columns, job.visit, scratch, top, bottom
            ):
                return 1
        if job.staged:
            copy_block(job.write_back, out + owned, scratch, bottom - top, width)
    return 0


def _visit_kernel(cut: Cut, k: int, **choices: Any) -> Compiled:
    if cut.path == "owned blocks":
        return visit_owned.compile(**choices, width=cut.block_width)
    if cut.path == "narrow blocks":
        return visit_narrow.compile(**choices, k=k, width=cut.block_width)
    return (visit_blocks if cut.path == "blocks" else visit_elements).compile(**choices, k=k)


@planner
def plan(
    lookup: Lookup,
    action: Action,
    dtypes: tuple[np.dtype, np.dtype, np.dtype],
    strides: tuple[Shape, Shape, Shape],
    start_from: int,
    threads: int,
    crowding: int,
) -> Launch:
    """Tuples are of `out`, the index and the values. With `crowding`, the index is numbered."""
    size, index_size, value_size = (dtype.itemsize for dtype in dtypes)
    axes = sort_axes(lookup, strides, size, value_size)
    cut = cut_for(lookup, axes, strides[0], (size, index_size, value_size), threads, crowding)
    turn, free, (depth, pitch, _) = axes.turn, cut.free, axes.depth
    strips = tiling(cut.outer, turn, free, turn.length, cut.strip)
    elements = math.prod(lookup.x_shape)
    if strips.outer.size * free.length * depth != elements:
        start_from = IN_PLACE  # some of out belongs to no unit

    staged, width = cut.path == "staged columns", strips.tile_columns
    work_pitch, work_step = (width * size, size) if staged else (pitch, free.x)
    rows, columns = (free, turn) if cut.path == "rows" else (turn, free._replace(x=work_step))
    if staged or crowding:
        tile, k = visit_along(rows, columns, depth, work_pitch), 1
    else:
        tile, k = visit(rows, columns, lookup, *strides[:2]), len(lookup.picked)

    read: Any = None
    if staged or start_from != IN_PLACE:
        moves = start_from != CONSTANT
        down, across = (depth, work_pitch, pitch * moves), (width, work_step, free.x * moves)
        read = block(down, across, dtypes[0])
    write_back: Any = (
        block((depth, pitch, work_pitch), (width, free.x, size), dtypes[0]) if staged else None
    )
    visits = tile, _visit_kernel(cut, k, **formats_for(action, *dtypes), action=action)
    units = strips, walk(axes.turns), cut.path == "rows", cut.owners
    job = Scatter(*units, depth, pitch, *visits, start_from, staged, read, write_back)
    work = size * (3 * math.prod(lookup.shape) + elements * (start_from != IN_PLACE))
    scratch = depth * work_pitch if staged else SCRATCH_BYTES
    return Launch(scatter_strips.compile(), job, strips.tiles * cut.owners, work, scratch)
