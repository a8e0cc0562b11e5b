"""The gather: `take_along_axis`, `gather_nd`, and the gradients of the scatters."""

import math
from typing import NamedTuple

import numpy as np

from fastgrad._backend import Lookup, Shape
from fastgrad._cpu import tuning
from fastgrad._cpu.actions import GATHER, STREAM
from fastgrad._cpu.batches import SCRATCH_BYTES, visit_blocks
from fastgrad._cpu.blocks import block_copier
from fastgrad._cpu.compiler import kernel
from fastgrad._cpu.ir.pointers import Pointer
from fastgrad._cpu.ir.structs import Function, call
from fastgrad._cpu.memory import LINE, address, in_native_order
from fastgrad._cpu.runtime import Launch, planner
from fastgrad._cpu.visit import (
    Visit,
    narrow_width,
    strip_width,
    visit,
    visit_along,
    visit_elements,
    visit_narrow,
)
from fastgrad._cpu.walk import NO_DIM, Axis, Tiling, last_two, tile_at, tiling
from fastgrad._dtypes import number_format, word_format
from fastgrad._shapes import contiguous_strides, lookup_dims, merge


class Gather(NamedTuple):
    tiling: Tiling  # of x, index and out
    visit: Visit
    visit_tile: Function
    stage: Function = 0  # packs the strip of x that a tile reads into scratch, to stay in cache
    depth: Axis = Axis(0)  # the picked axis, over x and that copy
    itemsize: int = 0


@kernel
def gather_tiles(
    start: int, stop: int, scratch: Pointer, job: Gather, x: Pointer, index: Pointer, out: Pointer
) -> int:
    depth = job.depth
    for tile in range(start, stop):
        rows, columns, a, b, c = tile_at(job.tiling, tile)
        source = x + a
        if job.stage:
            strip = source, depth.a, job.tiling.columns.a, depth.length, columns
            call(job.stage, (scratch, depth.b, job.itemsize) + strip)
            source = scratch
        tile_arguments = source, index + b, out + c, rows, columns, job.visit, scratch
        if call(job.visit_tile, tile_arguments):
            return 1
    return 0


@planner
def _plan(
    lookup: Lookup, dtype: np.dtype, x_strides: Shape, index_dtype: np.dtype, index_strides: Shape
) -> Launch:
    size, count = dtype.itemsize, math.prod(lookup.shape)
    dims = lookup_dims(lookup, x_strides, index_strides, contiguous_strides(lookup.shape, size))
    dims = merge(dims)
    if dims and dims[-1][1:] == (size, 0, size) and dims[-1][0] * size in (2, 4, 8, 16):
        count, size = count // dims[-1][0], size * dims.pop()[0]  # a block is then one word
    outer, rows, columns = last_two(dims)
    word, work = word_format(size), count * (2 * size + index_dtype.itemsize)
    formats = {"x": word, "index": number_format(index_dtype), "values": word}
    k = len(lookup.picked)

    if width := strip_width(lookup, rows, columns, size):
        tiles = tiling(outer, rows, columns, max(4 * lookup.bounds[0], tuning.TILE_BYTES), width)
        depth = Axis(lookup.bounds[0], x_strides[lookup.picked[0]], width * size)
        body = visit_elements.compile(**formats, action=GATHER, k=k)
        packed = visit_along(rows, (columns[0], size, *columns[2:]), depth.length, depth.b)
        job = Gather(tiles, packed, body, block_copier(np.dtype(word)), depth, size)
        return Launch(gather_tiles.compile(), job, tiles.tiles, work, depth.length * depth.b)

    spacing = min([LINE, *(abs(x_strides[axis]) for axis in lookup.picked)])
    far_apart = math.prod(lookup.bounds) * spacing >= tuning.FAR_BYTES
    if columns[2] and not columns[1] and far_apart and columns[0] >= tuning.PREFETCHED_RUN:
        outer, rows, columns = [*outer, rows], columns, NO_DIM
    narrow = narrow_width(lookup, columns, size, size)
    if columns[2]:
        body = visit_elements.compile(**formats, action=GATHER, k=k)
    elif narrow:
        body = visit_narrow.compile(**formats, action=GATHER, k=k, width=narrow)
    else:
        action = STREAM if count * size >= tuning.STREAM_BYTES else GATHER
        body = visit_blocks.compile(**formats, action=action, k=k)
    width = narrow or min(columns[0], max(1, 4 * tuning.TILE_BYTES // size))
    tiles = tiling(outer, rows, columns, 4 * tuning.TILE_BYTES // (width * size + 8), width)
    job = Gather(tiles, visit(rows, columns, lookup, x_strides, index_strides), body)
    return Launch(gather_tiles.compile(), job, tiles.tiles, work, SCRATCH_BYTES)


def gather(out: np.ndarray, x: np.ndarray, index: np.ndarray, lookup: Lookup) -> bool:
    index = in_native_order(index)
    launch = _plan(lookup, out.dtype, x.strides, index.dtype, index.strides)
    bad = launch(address(x), address(index), address(out))
    if not x.dtype.isnative:
        out.byteswap(inplace=True)
    return not bad
