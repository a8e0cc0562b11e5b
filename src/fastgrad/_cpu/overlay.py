"""A copy with a window replaced, a tile at a time, so that each byte goes to memory once."""

import math
from typing import NamedTuple

import numpy as np

from fastgrad._backend import Key, Shape
from fastgrad._cpu import tuning
from fastgrad._cpu.blocks import block_copier
from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.copy import copy
from fastgrad._cpu.ir.pointers import Pointer, Table
from fastgrad._cpu.ir.structs import Function, call
from fastgrad._cpu.memory import address
from fastgrad._cpu.runtime import Launch, planner
from fastgrad._cpu.walk import Tiling, split, tile_at, tiling
from fastgrad._shapes import Window, broadcast_strides, window_of


class Span(NamedTuple):
    """One axis, and the window's ascending positions along it."""

    length: int
    first: int
    step: int
    taken: int
    value_stride: int


class Overlay(NamedTuple):
    outer: Table  # a Span a row, the last one first
    outer_rank: int
    rows: Span
    columns: Span
    tiling: Tiling  # whose offsets count the outer steps, the rows and the columns
    itemsize: int
    value_origin: int
    copy_block: Function
    stream_block: Function


@inline
def _taken_before(span: Span, position: int) -> int:
    if position <= span.first:
        return 0
    return min(span.taken, split(position - span.first + span.step - 1, span.step)[0])


@inline
def _find_in_window(job: Overlay, outer: int) -> tuple[bool, int]:
    """Whether the window reaches these outer positions, and where they are in the value."""
    offset = job.value_origin
    for d in range(job.outer_rank):
        span = job.outer + d * 5 * 8
        outer, position = split(outer, span[0])
        if position < span[1]:
            return False, 0
        nth, between = split(position - span[1], span[2])
        if between or nth >= span[3]:
            return False, 0
        offset += nth * span[4]
    return True, offset


@kernel
def overlay_tiles(
    start: int, stop: int, scratch: Pointer, job: Overlay, out: Pointer, x: Pointer, value: Pointer
) -> int:
    rows, columns, size = job.rows, job.columns, job.itemsize
    pitch = columns.length * size
    for tile in range(start, stop):
        height, width, outer, top, left = tile_at(job.tiling, tile)
        corner = (outer * rows.length + top) * pitch + left * size
        row, column = _taken_before(rows, top), _taken_before(columns, left)
        taken_rows = _taken_before(rows, top + height) - row
        taken_columns = _taken_before(columns, left + width) - column
        reached, offset = _find_in_window(job, outer)
        taken = reached * taken_rows * taken_columns
        length = height * width
        write = job.copy_block if 0 < taken < length else job.stream_block
        if taken < length:
            call(write, (out + corner, 0, size, x + corner, 0, size, 1, length))
        if taken:
            to = out + corner + (rows.first + row * rows.step - top) * pitch
            to += (columns.first + column * columns.step - left) * size
            source = value + offset + row * rows.value_stride + column * columns.value_stride
            target = to, rows.step * pitch, columns.step * size
            origin = source, rows.value_stride, columns.value_stride
            call(write, target + origin + (taken_rows, taken_columns))
    return 0


def _spans(shape: Shape, window: Window, value_strides: Shape) -> tuple[list[Span], int]:
    """The merged axes, and the offset in the value of the window's first element in memory."""
    spans: list[Span] = []
    origin = 0
    for n, (positions, axis) in zip(shape, window, strict=True):
        stride = 0 if axis is None else value_strides[axis]
        if positions.step < 0:
            origin += (len(positions) - 1) * stride
            positions, stride = positions[::-1], -stride
        taken = len(positions)
        span = Span(n, positions[0], positions.step if taken > 1 else 1, taken, stride)
        if spans and taken == n and spans[-1].step == 1 and spans[-1].value_stride == n * stride:
            last = spans.pop()
            span = Span(last.length * n, last.first * n, 1, last.taken * n, stride)
        if span.length > 1:
            spans.append(span)
    return spans, origin


@planner
def _plan(shape: Shape, dtype: np.dtype, window: Window, value_strides: Shape) -> Launch:
    spans, origin = _spans(shape, window, value_strides)
    rows, columns = ([Span(1, 0, 1, 1, 0)] * 2 + spans)[-2:]
    outer, size = spans[:-2], dtype.itemsize
    # A tile is whole rows or part of one, and so is contiguous.
    width = tuning.TILE_BYTES // size
    steps = [(math.prod(span.length for span in outer), 1, 0, 0)]
    down, across = (rows.length, 0, 1, 0), (columns.length, 0, 0, 1)
    tiles = tiling(steps, down, across, width // columns.length, width)
    written = math.prod(shape) * size
    copiers = block_copier(dtype), block_copier(dtype, streams=written >= tuning.STREAM_BYTES)
    table = np.array(outer[::-1], np.int64)
    job = Overlay(table, len(outer), rows, columns, tiles, size, origin, *copiers)
    return Launch(overlay_tiles.compile(), job, tiles.tiles, 2 * written)


def overlay(out: np.ndarray, x: np.ndarray, key: Key, value: np.ndarray) -> None:
    target = out[key]
    large = out.nbytes >= tuning.OVERLAY_BYTES and target.size
    if large and x.flags.c_contiguous and x.dtype.isnative:
        strides = broadcast_strides(value.shape, value.strides, target.ndim)
        launch = _plan(out.shape, out.dtype, window_of(out.shape, key), strides)
        if launch.units * tuning.LEAST_TILE_BYTES <= out.nbytes:
            launch(address(out), address(x), address(value))
            return
    copy(out, x)
    copy(target, value)
