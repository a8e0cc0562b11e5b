"""The scatter: `put_along_axis`, `scatter_nd`, and the gradients of the gathers.

Each unit owns its destinations and meets their terms in C order. So there are no atomics, and the
bits do not depend on the number of threads.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastgrad._backend import Lookup, Shape
from fastgrad._cpu import tuning
from fastgrad._cpu.blocks import block_copier
from fastgrad._cpu.compiler import kernel
from fastgrad._cpu.copy import copy
from fastgrad._cpu.ir.pointers import Integers, Pointer
from fastgrad._cpu.ir.structs import Function, call
from fastgrad._cpu.memory import LINE, address, in_native_order, optional_address
from fastgrad._cpu.owners import Sample, reach
from fastgrad._cpu.runtime import Launch, planner, threads_for
from fastgrad._cpu.visit import (
    ADD,
    MAX,
    MIN,
    SCRATCH_BYTES,
    WRITE,
    Visit,
    staged_visit,
    strip_width,
    visit,
    visit_blocks,
    visit_elements,
)
from fastgrad._cpu.walk import NO_DIM, Axis, Tiling, Walk, offsets, split, tile_at, tiling, walk
from fastgrad._dtypes import number_format, sum_format, word_format
from fastgrad._shapes import broadcast_strides, lookup_dims, merge

_ACTIONS = {None: WRITE, "add": ADD, "min": MIN, "max": MAX}
# Where a unit's destinations get their first values from.
_IN_PLACE, _CONSTANT, _TWIN = range(3)


class Scatter(NamedTuple):
    """Free axes move through `out`; the others, the turns, can meet one destination again."""

    strips: Tiling  # of out, index and values: the last turn by the last free axis
    turns: Walk  # the earlier turns
    strips_are_rows: bool
    owners: int  # among whom the offsets that the index can give are shared
    origin: int  # the least of those offsets
    depth: Axis  # all of them, over out and a staged strip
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
        if top == bottom:
            continue
        low, high = job.origin + top * depth.a, job.origin + bottom * depth.a
        owned = out + (a + low), depth.a, step
        work, area = (scratch, (scratch, depth.b, size)) if job.staged else (out + a, owned)
        extent = bottom - top, width

        if job.start_from == _CONSTANT:
            call(job.copy_block, area + (initial, 0, 0) + extent)
        elif job.start_from == _TWIN:
            call(job.copy_block, area + (initial + (a + low), depth.a, step) + extent)
        elif job.staged:
            call(job.copy_block, area + owned + extent)
        rows, columns = (width, run) if job.strips_are_rows else (run, width)
        for turn in range(job.turns.size):
            _, i, v = offsets(job.turns, turn)
            tile = work, index + (b + i), values + (c + v), rows, columns
            if call(job.visit_tile, tile + (job.visit, scratch, low, high)):
                return 1
        if job.staged:
            call(job.copy_block, owned + area + extent)
    return 0


def _formats(dtype: np.dtype, values: np.dtype, index: np.dtype, action: int) -> dict[str, str]:
    name = sum_format if action == ADD else number_format
    x, value = (word_format(d.itemsize) if action == WRITE else name(d) for d in (dtype, values))
    return {"x": x, "index": number_format(index), "values": value}


def _block_strip_width(columns: int, itemsize: int, threads: int, crowding: int) -> int:
    """Threads share blocks by columns where those are wide, or where one destination is hot."""
    line = max(1, LINE // itemsize)
    strips = max(min(threads, columns * itemsize // tuning.BLOCK_STRIP_BYTES), crowding)
    return -(-columns // (strips * line)) * line


@planner
def _plan(
    lookup: Lookup,
    action: int,
    dtype: np.dtype,
    strides: Shape,
    index_dtype: np.dtype,
    index_strides: Shape,
    value_dtype: np.dtype,
    value_shape: Shape,
    value_strides: Shape,
    start_from: int,
    threads: int,
    crowding: int,
) -> tuple[Launch, Scatter]:
    size, count = dtype.itemsize, math.prod(lookup.shape)
    value_strides = broadcast_strides(value_shape, value_strides, len(lookup.shape))
    dims = merge(lookup_dims(lookup, strides, index_strides, value_strides))
    *outer, free = [NO_DIM, *(dim for dim in dims if dim[1])]
    *turns, turn = [NO_DIM, *(dim for dim in dims if not dim[1])]
    origin, depth, exact = reach(lookup, strides)
    slabs = math.prod(dim[0] for dim in outer)
    strips_are_rows = bool(dims) and not dims[-1][1]
    staged = not (strips_are_rows or origin) and strip_width(lookup, turn, free, size)

    if strips_are_rows:
        width = tuning.TILE_BYTES // (size * max(turn[0], depth.length))
        far_apart = depth.length * size > tuning.FAR_BYTES and turn[0] >= tuning.PREFETCHED_RUN
        # Sharing one row's destinations pays only then: each owner follows the whole index.
        blocks = far_apart
        if blocks:
            outer, free, strips_are_rows = [*outer, free], NO_DIM, False
    else:
        blocks = not free[2]
        width = staged or _block_strip_width(free[0], size, -(-threads // slabs), crowding)
    strips = tiling(outer, turn, free, turn[0], width)
    owners = -(-threads // strips.tiles) if blocks else 1

    rows, columns = (free, turn) if strips_are_rows else (turn, free)
    tile, scratch = visit(rows, columns, lookup, strides, index_strides), SCRATCH_BYTES
    if staged:
        depth = depth._replace(b=staged * size)
        tile, scratch = staged_visit(rows, columns, depth, size), depth.length * depth.b
    covered = strips.outer.size * free[0] * depth.length == math.prod(lookup.x_shape)
    starts = exact and covered
    body = (visit_blocks if blocks else visit_elements).compile(
        **_formats(dtype, value_dtype, index_dtype, action), action=action, k=len(lookup.picked)
    )
    job = Scatter(
        strips,
        walk(turns),
        strips_are_rows,
        owners,
        origin,
        depth,
        tile,
        body,
        block_copier(dtype),
        start_from if starts else _IN_PLACE,
        bool(staged),
        size,
    )
    work = size * (3 * count + math.prod(lookup.x_shape) * (job.start_from != _IN_PLACE))
    launch = Launch(scatter_strips.compile(), job, strips.tiles * owners, work, scratch)
    return launch, job


def scatter(
    out: np.ndarray,
    initial: np.ndarray | None,
    index: np.ndarray,
    values: np.ndarray,
    lookup: Lookup,
    reduce: str | None,
    deterministic: bool,
) -> bool:
    index = in_native_order(index)
    start_from = _IN_PLACE
    if initial is not None and initial.size == 1 and initial.dtype in (out.dtype, values.dtype):
        initial, start_from = initial.astype(out.dtype, copy=False), _CONSTANT
    elif initial is not None and (initial.dtype, initial.strides) == (out.dtype, out.strides):
        start_from = _TWIN
    threads = threads_for(out.itemsize * (3 * math.prod(lookup.shape) + out.size))
    places = out.dtype, out.strides, index.dtype, index.strides
    terms = values.dtype, values.shape, values.strides
    plan = functools.partial(_plan, lookup, _ACTIONS[reduce], *places, *terms, start_from, threads)
    (launch, job), cuts = plan(1), None
    if job.owners > 1:
        sample = Sample(index, lookup, out.strides)
        launch, job = plan(sample.crowding(-(-threads // job.strips.outer.size)))
        cuts = sample.cuts(job.owners)
    if initial is not None and job.start_from == _IN_PLACE:
        copy(out, initial)
    arrays = map(address, (out, index, values))
    return not launch(*arrays, optional_address(initial), optional_address(cuts))
