"""The strided copy: `meshgrid`, `set_value`, and both halves of its gradient."""

import math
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
from fastgrad._shapes import broadcast_strides, merge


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


@planner
def _plan(
    shape: Shape,
    strides: Shape,
    dtype: np.dtype,
    source_shape: Shape,
    source_strides: Shape,
    source_dtype: np.dtype,
) -> Launch:
    steps = broadcast_strides(source_shape, source_strides, len(shape))
    dims = merge(sorted(zip(shape, strides, steps, strict=True), key=lambda dim: -abs(dim[1])))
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
    written = math.prod(shape) * size
    # A broadcast result is most often one grid of several, which together outgrow the caches.
    streams = written * (1 if source_shape == shape else 2) >= tuning.STREAM_BYTES
    job = Copy(tiles, block_copier(dtype, source_dtype, streams))
    return Launch(copy_tiles.compile(), job, tiles.tiles, 2 * written)


def _repeats_short_runs(out: np.ndarray, source: np.ndarray) -> bool:
    """Whether `out` is many copies of `source` broadcast to its last axes, in short runs."""
    period = math.prod(out.shape[out.ndim - source.ndim :])
    if out.size < 8 * max(period, tuning.PATTERN_BYTES // out.itemsize):
        return False
    steps = broadcast_strides(source.shape, source.strides, out.ndim)
    run = merge(zip(out.shape, out.strides, steps, strict=True))[-1][0]
    return out.flags.c_contiguous and run * out.itemsize < tuning.SHORT_RUN_BYTES


def _copy_pattern(out: np.ndarray, source: np.ndarray) -> None:
    block = out.shape[out.ndim - source.ndim :]
    repeats = -(-tuning.PATTERN_BYTES // (math.prod(block) * out.itemsize))
    pattern = np.empty((repeats, *block), out.dtype)
    _copy(pattern, source)
    flat, pattern = out.reshape(-1), pattern.reshape(-1)
    whole = flat.size - flat.size % pattern.size
    _copy(flat[:whole].reshape(-1, pattern.size), pattern)
    _copy(flat[whole:], pattern[: flat.size - whole])


def _copy(out: np.ndarray, source: np.ndarray) -> None:
    if out.size:
        launch = _plan(
            out.shape, out.strides, out.dtype, source.shape, source.strides, source.dtype
        )
        launch(address(out), address(source))


def copy(out: np.ndarray, source: np.ndarray) -> None:
    if out.dtype != source.dtype and not (out.dtype.isnative and source.dtype.isnative):
        np.copyto(out, source, casting="unsafe")
    elif out.nbytes > tuning.PATTERN_BYTES and _repeats_short_runs(out, source):
        _copy_pattern(out, source)
    else:
        _copy(out, source)
