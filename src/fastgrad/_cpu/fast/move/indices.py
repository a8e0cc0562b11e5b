"""Passes over an index alone: checking its rows, and numbering the blocks that they pick."""

import math

import numpy as np

from fastgrad._core.backend import Lookup, Shape
from fastgrad._core.dtypes import number_format
from fastgrad._core.plans import planner
from fastgrad._core.shapes import contiguous_strides, merge
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move.actions import CHECK, NUMBER
from fastgrad._cpu.fast.move.gather import Gather, gather_tiles
from fastgrad._cpu.fast.move.visit import visit, visit_elements
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES
from fastgrad._cpu.fast.walk import last_two, tiling
from fastgrad._cpu.memory import address, in_native_order


@planner
def _plan(shape: Shape, strides: Shape, dtype: np.dtype, bounds: Shape, size: int) -> Launch:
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
    return not _plan(index.shape, index.strides, index.dtype, bounds, 0)(0, address(index), 0)


def number_blocks(index: np.ndarray, bounds: Shape) -> np.ndarray | None:
    """The flat position that each row names, or None on a bad one. Broadcast axes stay so."""
    shape = index.shape[:-1] if len(bounds) > 1 else index.shape
    distinct = index[tuple(slice(None if step else 1) for step in index.strides[: len(shape)])]
    dtype = np.dtype(np.int32 if math.prod(bounds) < 2**31 else np.int64)
    rows = distinct.shape[: len(shape)]
    numbers = np.empty(math.prod(rows) + VECTOR_BYTES, dtype)  # the last vector is read whole
    launch = _plan(distinct.shape, distinct.strides, index.dtype, bounds, dtype.itemsize)
    if launch(0, address(distinct), address(numbers)):
        return None
    return np.broadcast_to(numbers[:-VECTOR_BYTES].reshape(rows), shape)
