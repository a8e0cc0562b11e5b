"""The strided copy, and `meshgrid`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastgrad._core.records import Shape
from fastgrad._core.shapes import Dim, broadcast_strides, merge
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move.blocks import Block, CopyAxis, block, copy_block
from fastgrad._cpu.fast.vector import Bytes
from fastgrad._cpu.fast.walk import Tiling, last_two, tile_at, tiling
from fastgrad._cpu.memory import LINE
from fastgrad._runtime.internals import address
from fastgrad._runtime.plans import planner

Copier = Callable[[np.ndarray, np.ndarray], object]  # on the addresses of out and source


class Copy(NamedTuple):
    tiling: Tiling  # of out and source
    block: Block


@kernel
def copy_tiles(start: int, stop: int, scratch: Bytes, job: Copy, out: Bytes, source: Bytes) -> int:
    for tile in range(start, stop):
        rows, columns, in_out, in_source, _ = tile_at(job.tiling, tile)
        copy_block(job.block, out + in_out, source + in_source, rows, columns)
    return 0


def _tiled(dims: list[Dim], dtype: np.dtype, source_dtype: np.dtype, streams: bool) -> Launch:
    size, axes = dtype.itemsize, [CopyAxis(*dim) for dim in dims]
    # Only long runs are passed over once, and so need not stay in the nearest cache.
    width = tile = tuning.TILE_BYTES // size * (4 if axes and axes[-1].length >= LINE else 1)
    # Where the source is dense along another axis than the result, a tile spans both.
    dense = [axis for axis in axes[:-1] if abs(axis.source) == source_dtype.itemsize]
    if dense and abs(axes[-1].source) > source_dtype.itemsize:
        axes.remove(dense[-1])
        axes.insert(-1, dense[-1])
        tile = tuning.TILE_BYTES // size
        width = max(2 * LINE // size, tile // dense[-1].length)
    outer, rows, columns = last_two(axes)
    tiles = tiling(outer, rows, columns, tile // max(1, min(width, columns[0])), width)
    job = Copy(tiles, block(rows, columns, dtype, source_dtype, streams))
    work = 2 * size * math.prod(dim[0] for dim in dims)
    return Launch(copy_tiles.compile(), job, tiles.tiles, work)


def _repeats_short_runs(axes: list[CopyAxis], size: int) -> bool:
    """Say whether a dense result is many copies of one period, which comes in short runs."""
    count = math.prod(axis.length for axis in axes)
    if len(axes) < 2 or axes[0].source or merge(axis[:2] for axis in axes) != [(count, size)]:
        return False
    many = count * size >= 8 * max(axes[0].out, tuning.PATTERN_BYTES)
    return many and axes[-1].length * size < tuning.SHORT_RUN_BYTES


def _patterned(dims: list[Dim], dtype: np.dtype, source_dtype: np.dtype, streams: bool) -> Copier:
    """Build some periods once, and then repeat them in long runs."""
    (periods, period, _), size = dims[0], dtype.itemsize
    repeats = -(-tuning.PATTERN_BYTES // period)
    length, (whole, rest) = repeats * period, divmod(periods, repeats)
    build = _tiled(merge([(repeats, period, 0), *dims[1:]]), dtype, source_dtype, False)
    repeat_it = _tiled([(whole, length, 0), (length // size, size, size)], dtype, dtype, streams)
    finish = _tiled([(rest * period // size, size, size)], dtype, dtype, False)

    def run(out: np.ndarray, source: np.ndarray) -> None:
        pattern = np.empty(length, np.uint8)
        build(pattern, source)
        repeat_it(out, pattern)
        finish(address(out) + whole * length, pattern)

    return run


@planner
def _plan(
    shape: Shape,
    strides: Shape,
    dtype: np.dtype,
    source_shape: Shape,
    source_strides: Shape,
    source_dtype: np.dtype,
    streams: bool,
) -> Copier:
    steps = broadcast_strides(source_shape, source_strides, len(shape))
    dims = merge(sorted(zip(shape, strides, steps, strict=True), key=lambda dim: -abs(dim[1])))
    repeats = _repeats_short_runs([CopyAxis(*dim) for dim in dims], dtype.itemsize)
    return (_patterned if repeats else _tiled)(dims, dtype, source_dtype, streams)


def _copy(out: np.ndarray, source: np.ndarray, streams: bool) -> None:
    if out.dtype != source.dtype and not (out.dtype.isnative and source.dtype.isnative):
        np.copyto(out, source, casting="unsafe")
    elif out.size:
        layouts = out.shape, out.strides, out.dtype, source.shape, source.strides, source.dtype
        _plan(*layouts, streams)(out, source)


def copy(out: np.ndarray, source: np.ndarray) -> None:
    """A broadcast reads next to nothing, and so leaves more of the cache to its result."""
    if source.size == out.size:
        _copy(out, source, out.nbytes >= tuning.STREAM_BYTES)
    else:
        _copy(out, source, out.nbytes > tuning.STREAM_GRIDS_BYTES)


def meshgrid(grid: np.ndarray, x: np.ndarray) -> None:
    # It is read many times, and a stride could make it evict itself.
    if x.size < grid.size and not x.flags.c_contiguous:
        x = np.ascontiguousarray(x)
    _copy(grid, x, grid.ndim * grid.nbytes > tuning.STREAM_GRIDS_BYTES)
