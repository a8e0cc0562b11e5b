"""`set_value`: a copy with a window replaced, by tiles, so that each byte is written once."""

import math
from typing import NamedTuple

import numpy as np

from fastgrad._core.records import Key, Shape
from fastgrad._core.shapes import Window, broadcast_strides, window_of
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move.blocks import Block, block, copy_block
from fastgrad._cpu.fast.move.copy import copy
from fastgrad._cpu.fast.vector import Bytes, Table
from fastgrad._cpu.fast.walk import Tiling, split, tile_at, tiling
from fastgrad._cpu.memory import constant
from fastgrad._runtime.plans import planner


class Span(NamedTuple):
    """One axis, and the window's ascending positions along it."""

    length: int
    first: int
    step: int
    taken: int
    value_stride: int


class Writes(NamedTuple):
    x: Block
    value: Block


class Overlay(NamedTuple):
    outer: Table  # a Span a row, the last one first
    outer_rank: int
    rows: Span
    columns: Span
    tiling: Tiling  # whose offsets count the outer steps, the rows and the columns
    itemsize: int
    value_origin: int
    twice: Writes  # for a tile that gets some of each, and so must stay in cache
    once: Writes


_SPAN_WORDS = len(Span._fields)


@inline
def _taken_before(span: Span, position: int) -> int:
    if position <= span.first:
        return 0
    taken, _ = split(position - span.first + span.step - 1, span.step)
    return min(span.taken, taken)


@inline
def _find_in_window(job: Overlay, outer: int) -> tuple[bool, int]:
    """Say whether the window reaches these outer positions, and where they are in the value."""
    offset = job.value_origin
    for axis in range(job.outer_rank):
        span = job.outer + axis * _SPAN_WORDS
        length, first, step, taken, value_stride = span[0], span[1], span[2], span[3], span[4]
        outer, position = split(outer, length)
        if position < first:
            return False, 0
        nth, between = split(position - first, step)
        if between or nth >= taken:
            return False, 0
        offset += nth * value_stride
    return True, offset


@kernel
def overlay_tiles(
    start: int, stop: int, scratch: Bytes, job: Overlay, out: Bytes, x: Bytes, value: Bytes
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
        taken, length = reached * taken_rows * taken_columns, height * width
        writes = job.twice if 0 < taken < length else job.once
        if taken < length:
            copy_block(writes.x, out + corner, x + corner, 1, length)
        if taken:
            to = out + corner + (rows.first + row * rows.step - top) * pitch
            to += (columns.first + column * columns.step - left) * size
            source = value + offset + row * rows.value_stride + column * columns.value_stride
            copy_block(writes.value, to, source, taken_rows, taken_columns)
    return 0


def _spans(shape: Shape, window: Window, value_strides: Shape) -> tuple[list[Span], int]:
    """Merge the axes, and find the offset in the value of the window's first element in memory."""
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
def _plan(shape: Shape, dtype: np.dtype, window: Window, value_strides: Shape) -> Launch | None:
    """Give None where tiles would be so small that finding them costs more than copying twice."""
    spans, origin = _spans(shape, window, value_strides)
    rows, columns = ([Span(1, 0, 1, 1, 0)] * 2 + spans)[-2:]
    outer, size, written = spans[:-2], dtype.itemsize, math.prod(shape) * dtype.itemsize
    # A tile is whole rows or part of one, and so is contiguous.
    width = tuning.TILE_BYTES // size
    steps = [(math.prod(span.length for span in outer), 1, 0, 0)]
    down, across = (rows.length, 0, 1, 0), (columns.length, 0, 0, 1)
    tiles = tiling(steps, down, across, width // columns.length, width)
    if tiles.tiles * tuning.LEAST_TILE_BYTES > written:
        return None

    def writes(streams: bool) -> Writes:
        taken_rows = rows.taken, rows.step * columns.length * size, rows.value_stride
        taken_columns = columns.taken, columns.step * size, columns.value_stride
        whole = block((1,), (max(width, 2), size, size), dtype, streams=streams)
        return Writes(whole, block(taken_rows, taken_columns, dtype, streams=streams))

    table, once = np.array(outer[::-1], np.int64), writes(written >= tuning.STREAM_BYTES)
    job = Overlay(table, len(outer), rows, columns, tiles, size, origin, writes(False), once)
    return Launch(overlay_tiles.compile(), job, tiles.tiles, 2 * written)


def set_value(out: np.ndarray, x: np.ndarray, key: Key, value: np.ndarray) -> None:
    target, launch = out[key], None
    large = out.nbytes >= tuning.OVERLAY_BYTES and target.size
    if large and x.flags.c_contiguous and x.dtype.isnative:
        strides = broadcast_strides(value.shape, value.strides, target.ndim)
        launch = _plan(out.shape, out.dtype, window_of(out.shape, key), strides)
    if launch:
        launch(out, x, value)
    else:
        copy(out, x)
        copy(target, value)


def set_value_grad(x_grad: np.ndarray, out_grad: np.ndarray, key: Key) -> np.ndarray:
    set_value(x_grad, out_grad, key, constant(0, out_grad.dtype))
    return out_grad[key]
