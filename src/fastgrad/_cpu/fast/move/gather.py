"""The gather, and two passes that follow an index alone: checking its rows, and numbering them."""

import math
from typing import NamedTuple

import numpy as np

from fastgrad._core.backend import Lookup
from fastgrad._core.dtypes import number_format, word_format
from fastgrad._core.records import Shape
from fastgrad._core.shapes import contiguous_strides, lookup_dims, merge
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move.actions import CHECK, GATHER, NUMBER, STREAM, LookupAxis
from fastgrad._cpu.fast.move.blocks import Block, block, copy_block
from fastgrad._cpu.fast.move.visit import (
    SCRATCH_BYTES,
    AnyVisit,
    Visit,
    lie_far_apart,
    narrow_width,
    strip_width,
    visit,
    visit_along,
    visit_blocks,
    visit_elements,
    visit_narrow,
)
from fastgrad._cpu.fast.vector import Bytes
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import Tiling, last_two, tile_at, tiling
from fastgrad._cpu.memory import in_native_order
from fastgrad._runtime.plans import planner


class Gather(NamedTuple):
    tiling: Tiling  # of x, index and out
    visit: Visit
    visit_tile: AnyVisit
    depth: int = 0  # unless 0, pack so many rows of the strip of x into scratch, to stay in cache
    pack: Block = None  # type: ignore[assignment]


@kernel
def gather_tiles(
    start: int, stop: int, scratch: Bytes, job: Gather, x: Bytes, index: Bytes, out: Bytes
) -> int:
    for tile in range(start, stop):
        rows, columns, in_x, in_index, in_out = tile_at(job.tiling, tile)
        source = x + in_x
        if job.depth:
            copy_block(job.pack, scratch, source, job.depth, columns)
            source = scratch
        picks, to = index + in_index, out + in_out
        if call(job.visit_tile, source, picks, to, rows, columns, job.visit, scratch, 0, 0):
            return 1
    return 0


@planner
def plan(
    lookup: Lookup, dtype: np.dtype, x_strides: Shape, index_dtype: np.dtype, index_strides: Shape
) -> Launch:
    size, count, k = dtype.itemsize, math.prod(lookup.shape), len(lookup.picked)
    out_strides = contiguous_strides(lookup.shape, size)
    dims = merge(lookup_dims(lookup, x_strides, index_strides, out_strides))
    if dims and dims[-1][1:] == (size, 0, size) and dims[-1][0] * size in (2, 4, 8, 16):
        count, size = count // dims[-1][0], size * dims.pop()[0]  # a block is then one word
    outer, *tile = last_two(dims)
    rows, columns = (LookupAxis(*dim) for dim in tile)
    word, work = word_format(size), count * (2 * size + index_dtype.itemsize)
    formats = {"x": word, "index": number_format(index_dtype), "values": word}

    if width := strip_width(lookup, rows, columns, size):
        depth, pitch = lookup.bounds[0], width * size
        tiles = tiling(outer, rows, columns, max(4 * depth, tuning.TILE_BYTES), width)
        down = depth, pitch, x_strides[lookup.picked[0]]
        pack = block(down, (width, size, columns.x), np.dtype(word))
        packed = visit_along(rows, columns._replace(x=size), depth, pitch)
        body = visit_elements.compile(**formats, action=GATHER, k=k)
        job = Gather(tiles, packed, body, depth, pack)
        return Launch(gather_tiles.compile(), job, tiles.tiles, work, depth * pitch)

    if columns.index and not columns.x and lie_far_apart(lookup, x_strides, columns.length):
        outer, rows, columns = [*outer, rows], columns, LookupAxis(1)
    narrow = narrow_width(lookup, columns, size, size)
    if columns.index:
        body = visit_elements.compile(**formats, action=GATHER, k=k)
    elif narrow:
        body = visit_narrow.compile(**formats, action=GATHER, k=k, width=narrow)
    else:
        action = STREAM if count * size >= tuning.STREAM_BYTES else GATHER
        body = visit_blocks.compile(**formats, action=action, k=k)
    width = narrow or min(columns.length, max(1, 4 * tuning.TILE_BYTES // size))
    tiles = tiling(outer, rows, columns, 4 * tuning.TILE_BYTES // (width * size + 8), width)
    job = Gather(tiles, visit(rows, columns, lookup, x_strides, index_strides), body)
    return Launch(gather_tiles.compile(), job, tiles.tiles, work, SCRATCH_BYTES)


def gather(out: np.ndarray, x: np.ndarray, index: np.ndarray, lookup: Lookup) -> bool:
    index = in_native_order(index)
    launch = plan(lookup, out.dtype, x.strides, index.dtype, index.strides)
    bad = launch(x, index, out)
    if not x.dtype.isnative:
        out.byteswap(inplace=True)
    return not bad


@planner
def _plan_numbers(
    shape: Shape, strides: Shape, dtype: np.dtype, bounds: Shape, size: int
) -> Launch:
    """Writes numbers of `size` bytes, or none. They are offsets in an `x` of bytes at address 0."""
    k = len(bounds)
    rows_shape = shape[:-1] if k > 1 else shape
    places = zip(rows_shape, strides, contiguous_strides(rows_shape, size), strict=False)
    outer, rows, columns = last_two(merge((n, 0, stride, step) for n, stride, step in places))
    width = min(columns[0], tuning.TILE_BYTES)
    tiles = tiling(outer, rows, columns, tuning.TILE_BYTES // width, width)
    lookup = Lookup(shape, bounds, tuple(range(k)), (), ())
    formats = {"x": "u1", "index": number_format(dtype), "values": f"i{size or 1}"}
    body = visit_elements.compile(**formats, action=NUMBER if size else CHECK, k=k)
    job = Gather(tiles, visit(rows, columns, lookup, contiguous_strides(bounds, 1), strides), body)
    return Launch(gather_tiles.compile(), job, tiles.tiles, math.prod(shape) * dtype.itemsize)


def in_range(index: np.ndarray, bounds: Shape) -> bool:
    index = in_native_order(index)
    check = _plan_numbers(index.shape, index.strides, index.dtype, bounds, 0)
    return not check(0, index, 0)


def number_blocks(index: np.ndarray, bounds: Shape) -> np.ndarray | None:
    """Return the flat position that each row names, or None on a bad one. Broadcast axes stay."""
    shape = index.shape[:-1] if len(bounds) > 1 else index.shape
    distinct = index[tuple(slice(None if step else 1) for step in index.strides[: len(shape)])]
    dtype = np.dtype(np.int32 if math.prod(bounds) < 2**31 else np.int64)
    rows = distinct.shape[: len(shape)]
    numbers = np.empty(math.prod(rows) + VECTOR_BYTES, dtype)  # the last vector is read whole
    launch = _plan_numbers(distinct.shape, distinct.strides, index.dtype, bounds, dtype.itemsize)
    if launch(0, distinct, numbers):
        return None
    return np.broadcast_to(numbers[:-VECTOR_BYTES].reshape(rows), shape)
