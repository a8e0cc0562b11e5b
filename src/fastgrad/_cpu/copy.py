"""The strided copy: `meshgrid`, `set_value`, and both halves of its gradient."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastgrad._backend import Shape
from fastgrad._cpu import tuning
from fastgrad._cpu.blocks import block_copier
from fastgrad._cpu.compiler import kernel
from fastgrad._cpu.ir.pointers import Pointer
from fastgrad._cpu.ir.structs import Function, call
from fastgrad._cpu.memory import LINE, address
from fastgrad._cpu.runtime import Launch, planner
from fastgrad._cpu.walk import Tiling, last_two, tile_at, tiling
from fastgrad._shapes import Dim, broadcast_strides, merge

Copier = Callable[[int, int], object]  # on the addresses of out and source


class Copy(NamedTuple):
    tiling: Tiling  # of out and source
    copy_block: Function


@kernel
def copy_tiles(
    start: int, stop: int, scratch: Pointer, job: Copy, out: Pointer, source: Pointer
) -> int:
    down, across = job.tiling.rows, job.tiling.columns
    for tile in range(start, stop):
        rows, columns, a, b, _ = tile_at(job.tiling, tile)
        call(
            job.copy_block, (out + a, down.a, across.a, source + b, down.b, across.b, rows, columns)
        )
    return 0


def _tiled(dims: list[Dim], dtype: np.dtype, source_dtype: np.dtype, streams: bool) -> Launch:
    size = dtype.itemsize
    # Only long runs are passed over once, and so need not stay in the nearest cache.
    width = tile = tuning.TILE_BYTES // size * (4 if dims and dims[-1][0] >= LINE else 1)
    # Where the source is dense along another axis than the result, a tile spans both.
    dense = [dim for dim in dims[:-1] if abs(dim[2]) == source_dtype.itemsize]
    if dense and abs(dims[-1][2]) > source_dtype.itemsize:
        dims.remove(dense[-1])
        dims.insert(-1, dense[-1])
        tile = tuning.TILE_BYTES // size
        width = max(2 * LINE // size, tile // dense[-1][0])
    outer, rows, columns = last_two(dims)
    height = tile // max(1, min(width, columns[0]))
    tiles = tiling(outer, rows, columns, height, width)
    job = Copy(tiles, block_copier(dtype, source_dtype, streams))
    work = 2 * size * math.prod(dim[0] for dim in dims)
    return Launch(copy_tiles.compile(), job, tiles.tiles, work)


def _repeats_short_runs(dims: list[Dim], size: int) -> bool:
    """Whether a dense result is many copies of one period, which comes in short runs."""
    count = math.prod(dim[0] for dim in dims)
    if len(dims) < 2 or dims[0][2] or merge(dim[:2] for dim in dims) != [(count, size)]:
        return False
    many = count * size >= 8 * max(dims[0][1], tuning.PATTERN_BYTES)
    return many and dims[-1][0] * size < tuning.SHORT_RUN_BYTES


def _patterned(dims: list[Dim], dtype: np.dtype, source_dtype: np.dtype, streams: bool) -> Copier:
    """Build some periods once, and then repeat them in long runs."""
    (periods, period, _), size = dims[0], dtype.itemsize
    repeats = -(-tuning.PATTERN_BYTES // period)
    length, (whole, rest) = repeats * period, divmod(periods, repeats)
    build = _tiled(merge([(repeats, period, 0), *dims[1:]]), dtype, source_dtype, False)
    repeat = _tiled([(whole, length, 0), (length // size, size, size)], dtype, dtype, streams)
    finish = _tiled([(rest * period // size, size, size)], dtype, dtype, False)

    def run(out: int, source: int) -> None:
        pattern = np.empty(length, np.uint8)
        build(address(pattern), source)
        repeat(out, address(pattern))
        finish(out + whole * length, address(pattern))

    return run


@planner
def _plan(
    shape: Shape,
    strides: Shape,
    dtype: np.dtype,
    source_shape: Shape,
    source_strides: Shape,
    source_dtype: np.dtype,
) -> Copier:
    steps = broadcast_strides(source_shape, source_strides, len(shape))
    dims = merge(sorted(zip(shape, strides, steps, strict=True), key=lambda dim: -abs(dim[1])))
    written = math.prod(shape) * dtype.itemsize
    if source_shape == shape:
        streams = written >= tuning.STREAM_BYTES
    else:  # a broadcast reads next to nothing. Unless it is a fill, expect a grid for each axis.
        grids = len(shape) if any(steps) else 1
        streams = grids * written > tuning.STREAM_GRIDS_BYTES
    plan = _patterned if _repeats_short_runs(dims, dtype.itemsize) else _tiled
    return plan(dims, dtype, source_dtype, streams)


def copy(out: np.ndarray, source: np.ndarray) -> None:
    if out.dtype != source.dtype and not (out.dtype.isnative and source.dtype.isnative):
        np.copyto(out, source, casting="unsafe")
    elif out.size:
        run = _plan(out.shape, out.strides, out.dtype, source.shape, source.strides, source.dtype)
        run(address(out), address(source))
