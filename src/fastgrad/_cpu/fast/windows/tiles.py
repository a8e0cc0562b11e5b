"""Cutting `x` into tiles, and loading one as keys, with the margin that its windows reach.

A tile gives results for some rows by some columns of one plane. In scratch it is an array of cells:
(the window's planes, rows, `pitch`). Planes stand for all other axes that a window spans. A flag
beside each key is 1 where the entry is present.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.records import Shape, Windows
from fastgrad._core.shapes import contiguous_strides
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.compiler import Choice, inline, kernel
from fastgrad._cpu.fast.launch import odd_lines
from fastgrad._cpu.fast.move.blocks import copy_bytes
from fastgrad._cpu.fast.select.encode import read_vector, traits_of
from fastgrad._cpu.fast.select.finish import Finishing, finishing
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer, Table, pointers
from fastgrad._cpu.fast.vector.simd import blend, count_true, lane_numbers, load, splat, store
from fastgrad._cpu.fast.walk import Walk, offsets, split, walk
from fastgrad._math import positions
from fastgrad._math.keys import Code, code_for
from fastgrad._math.positions import CONSTANT, OUTSIDE, footprint_text
from fastgrad._runtime.rebinding import rebound

source = rebound(positions.source, inline)


class Filtering(NamedTuple):
    """What the planners know of a call."""

    shape: Shape
    strides: Shape
    dtype: np.dtype
    where_strides: Shape | None
    windows: Windows
    selection: Selection
    return_index: bool
    threads: int
    channels: int = 1  # neighbours along the last axis that belong to one position

    @property
    def spanned(self) -> list[int]:
        return [axis for axis, size in enumerate(self.windows.size) if size > 1]

    @property
    def spanned_or_last(self) -> list[int | None]:
        """Return the axes of a tile that has no others than it needs."""
        return [None, None, *(self.spanned or [*range(len(self.shape))][-1:])]

    def window_over(self, axes: Sequence[int | None]) -> Windows:
        """Return the bare window as planes, rows and columns. `axes` has all that it spans."""
        *planes, rows, columns = [1 if a is None else self.windows.size[a] for a in axes]
        return Windows((math.prod(planes), rows, columns), (), self.windows.footprint, 0, 0)

    def interleaved(self) -> "Filtering":
        """Merge channels along the last axis into the spanned axis before, if they can be."""
        size, before, channels = self.windows.size, self.windows.before, self.shape[-1]
        arrays = [self.strides, *filter(None, [self.where_strides])]
        if size[-1] > 1 or size[-2] == 1 or any(s[-2] != channels * s[-1] for s in arrays):
            return self
        cells = np.zeros((*size[:-2], (size[-2] - 1) * channels + 1), bool)
        cells[..., ::channels] = self.windows.cells[..., 0]
        before, text = (*before[:-2], before[-2] * channels), footprint_text(cells)
        windows = self.windows._replace(size=cells.shape, before=before, footprint=text)
        strides, where = (s and (*s[:-2], s[-1]) for s in (self.strides, self.where_strides))
        shape = (*self.shape[:-2], self.shape[-2] * channels)
        merged = self._replace(shape=shape, strides=strides or (), where_strides=where)
        return merged._replace(windows=windows, channels=channels)


class Axis(NamedTuple):
    length: int
    size: int  # of the window
    before: int
    tile: int  # results
    tiles: int
    x: int
    where: int
    out: int  # in elements


_LENGTH, _SIZE, _BEFORE, _, _, _X, _WHERE, _OUT, _AXIS_WORDS = range(9)


class Planes(NamedTuple):
    results: Walk
    size: int  # of the window
    rank: int
    axes: Table  # the words of an `Axis` for each, the last one first


class Tiles(NamedTuple):
    outer: Walk  # over the other axes, in x, where and the results
    planes: Planes
    rows: Axis
    columns: Axis
    pitch: int
    plane_pitch: int
    mode: int
    cval: int  # its key
    code: Code
    channels: int


@inline
def tile_at(tiles: Tiles, unit: int) -> tuple[int, int, int, int]:
    """Return the tile's step of the outer walk, and its first plane, row and column."""
    rest, across = split(unit, tiles.columns.tiles)
    rest, plane = split(rest, tiles.planes.results.size)
    outer, down = split(rest, tiles.rows.tiles)
    return outer, plane, down * tiles.rows.tile, across * tiles.columns.tile


@inline
def extent(tiles: Tiles, unit: int) -> tuple[int, int]:
    """Return the tile's rows and columns of results."""
    (_, _, row, column), rows, columns = tile_at(tiles, unit), tiles.rows, tiles.columns
    return min(rows.tile, rows.length - row), min(columns.tile, columns.length - column)


@inline
def first_result(tiles: Tiles, unit: int) -> int:
    outer, plane, row, column = tile_at(tiles, unit)
    corner = offsets(tiles.outer, outer)[2] + offsets(tiles.planes.results, plane)[0]
    return corner + row * tiles.rows.out + column * tiles.columns.out


@inline
def cell_extent(tiles: Tiles, unit: int) -> tuple[int, int]:
    height, width = extent(tiles, unit)
    return height + tiles.rows.size - 1, width + tiles.columns.size - 1


@inline
def cell_count(tiles: Tiles, unit: int) -> int:
    height, width = cell_extent(tiles, unit)
    return tiles.planes.size * height * width


@inline
def _line_at(tiles: Tiles, plane: int, depth: int, row: int) -> tuple[bool, int, int, int]:
    """Say whether a line of cells has a source, and where that lies in x, where and the results."""
    rows, planes = tiles.rows, tiles.planes
    at = source(row - rows.before, rows.length, tiles.mode)
    inside, in_x, in_where, in_out = at != OUTSIDE, at * rows.x, at * rows.where, at * rows.out
    for nth in range(planes.rank):
        axis = planes.axes + nth * _AXIS_WORDS
        (plane, own), (depth, cell) = split(plane, axis[_LENGTH]), split(depth, axis[_SIZE])
        at = source(own - axis[_BEFORE] + cell, axis[_LENGTH], tiles.mode)
        inside &= at != OUTSIDE
        in_x += at * axis[_X]
        in_where += at * axis[_WHERE]
        in_out += at * axis[_OUT]
    return inside, in_x, in_where, in_out


@inline
def _column_at(tiles: Tiles, column: int) -> int:
    """Return its source, which is negative if it has none."""
    position, channel = column // tiles.channels, column % tiles.channels
    at = source(position, tiles.columns.length // tiles.channels, tiles.mode)
    return OUTSIDE if at == OUTSIDE else at * tiles.channels + channel


@inline
def _stage(out: Pointer, line: Bytes, stride: int, start: int, n: int, tiles: Tiles) -> None:
    """Copy `n` entries of a line from `start` on. Where there is none, any will do."""
    length = tiles.columns.length
    inside = min(max(-start, 0), n)
    beyond = max(min(length - start, n), inside)
    first = pointers.retype(line + (start + inside) * stride, out)
    if stride == out.itemsize:
        to = pointers.as_bytes(out + inside)
        copy_bytes(to, pointers.as_bytes(first), (beyond - inside) * stride)
    else:
        for i in range(beyond - inside):
            out[inside + i] = pointers.shift(first, pointers.opaque(i) * stride)[0]
    for nth in range(inside + n - beyond):
        i = pointers.opaque(nth if nth < inside else beyond + nth - inside)
        out[i] = pointers.retype(line + max(_column_at(tiles, start + i), 0) * stride, out)[0]


@kernel
def load_tile(
    tiles: Tiles,
    unit: int,
    data: Inputs,
    keys: Pointer,
    flags: Pointer,
    staged: Pointer,
    flagged: int,
    traits: Choice,
) -> int:
    """Return 1 if an entry is missing. `flags` is written only if it is `flagged`."""
    planes, rows, columns, lanes = tiles.planes, tiles.rows, tiles.columns, keys.lanes
    outer, plane, row, column = tile_at(tiles, unit)
    in_x, in_where, _ = offsets(tiles.outer, outer)
    (height, width), start = cell_extent(tiles, unit), column - columns.before
    mask, filler = pointers.as_bytes(staged + tiles.pitch + lanes), splat(keys, keys.largest)
    has_cval, missing, outside = tiles.mode == CONSTANT, splat(keys, 0), 0
    for line in range(planes.size * height):
        depth, down = split(line, height)
        inside, line_in_x, line_in_where, _ = _line_at(tiles, plane, depth, row + down)
        first = depth * tiles.plane_pitch + down * tiles.pitch
        left = right = width  # what is not between them lies outside
        if inside:
            left, right = 0, width
            if tiles.mode >= CONSTANT:
                left, right = min(max(-start, 0), width), min(columns.length - start, width)
            values = data.x + (in_x + line_in_x)
            _stage(staged, values, columns.x, start, width, tiles)
            if traits.masked:
                kept = data.where + (in_where + line_in_where)
                _stage(mask, kept, columns.where, start, width, tiles)
            ahead = values + (2 * rows.x + start * columns.x)
            for i in range(0, width, lanes):
                pointers.prefetch(ahead + i * columns.x)
                key, skipped, _ = read_vector(keys, staged + i, mask + i, tiles.code, traits)
                store(keys + first + i, blend(skipped, filler, key))
                if traits.floating or traits.timed or traits.nodata or traits.masked:
                    missing |= skipped & (lane_numbers(keys) < min(width - i, lanes))
                if flagged:
                    store(flags + first + i, skipped + 1)
        for nth in range(left + width - right):
            i = first + pointers.opaque(nth if nth < left else right + nth - left)
            keys[i], flags[i], outside = tiles.cval if has_cval else keys.largest, int(has_cval), 1
    return 1 if count_true(missing) or (outside and not has_cval) else 0


@kernel
def place_cells(tiles: Tiles, unit: int, places: Integers) -> int:
    """Give each cell its flat position in `x`, or -1. One more line after them is scratch."""
    (outer, plane, row, column), (height, width) = tile_at(tiles, unit), cell_extent(tiles, unit)
    corner, columns = offsets(tiles.outer, outer)[2], tiles.columns
    in_line, far_outside = places + tiles.planes.size * tiles.plane_pitch, -(2**61)
    for i in range(width):
        at = column - columns.before + pointers.opaque(i)
        at = at if 0 <= at < columns.length else _column_at(tiles, at)
        in_line[i] = at * columns.out if at >= 0 else far_outside
    for line in range(tiles.planes.size * height):
        depth, down = split(line, height)
        inside, _, _, first = _line_at(tiles, plane, depth, row + down)
        start = splat(places, corner + first if inside else far_outside)
        to = places + (depth * tiles.plane_pitch + down * tiles.pitch)
        for i in range(0, width, places.lanes):
            place = load(in_line + i) + start
            store(to + i, place | (place < 0))
    return 0


class Tiling(NamedTuple):
    """The first step and the last, which every algorithm shares."""

    tiles: Tiles
    load: Annotated[Any, load_tile]
    place: Annotated[Any, place_cells]  # if positions are wanted
    finishing: Finishing
    min_count: int

    @property
    def units(self) -> int:
        tiles = self.tiles
        return tiles.outer.size * tiles.planes.results.size * tiles.rows.tiles * tiles.columns.tiles

    @property
    def cells(self) -> int:
        """Count those of a tile, with room for the last vector."""
        return self.tiles.planes.size * self.tiles.plane_pitch + pointers.VECTOR_BYTES

    @property
    def place_bytes(self) -> int:
        return 8 * (self.cells + self.tiles.pitch) if self.place else 0

    def staged_bytes(self, itemsize: int) -> int:
        return (self.tiles.pitch + pointers.VECTOR_BYTES) * (itemsize + 1)


def tiling(
    filtering: Filtering, axes: Sequence[int | None], rows: int, columns: int, key_size: int
) -> Tiling:
    """Plan tiles of at most so many results. The last two `axes` are the rows and columns."""
    shape, strides, dtype, where_strides, windows, selection, return_index, _, channels = filtering
    steps = strides, where_strides or (0,) * len(shape), contiguous_strides(shape, 1)

    def axis(a: int | None, most: int) -> Axis:
        if a is None:
            return Axis(1, 1, 0, 1, 1, 0, 0, 0)
        count = -(-shape[a] // most)
        window, own = (windows.size[a], windows.before[a]), [step[a] for step in steps]
        return Axis(shape[a], *window, -(-shape[a] // count), count, *own)

    down, across = axis(axes[-2], rows), axis(axes[-1], columns)
    wanted = filtering.threads * down.length * across.length / math.prod(shape)  # in each plane
    while down.tiles * across.tiles < wanted and down.tile * across.tile > tuning.SHARED_TILE:
        if down.tile > across.tile:
            down = axis(axes[-2], down.tile - 1)
        else:
            across = axis(axes[-1], across.tile - 1)
    leading = [axis(a, 1) for a in axes[:-2] if a is not None]
    results, depth = walk([(a.length, a.out) for a in leading]), math.prod(a.size for a in leading)
    planes = Planes(results, depth, len(leading), np.array(leading[::-1], np.int64))
    outer = walk([dim for a, dim in enumerate(zip(shape, *steps, strict=True)) if a not in axes])
    pitch = odd_lines((across.tile + across.size - 1) * key_size) // key_size
    cval = code_for(dtype, windows.cval).nodata
    margins = pitch, pitch * (down.tile + down.size - 1), windows.mode, cval
    code = code_for(dtype, selection.nodata)
    tiles = Tiles(outer, planes, down, across, *margins, code, channels)
    key, traits = f"i{key_size}", traits_of(dtype, selection, where_strides is not None)
    loader = load_tile.compile(keys=key, flags=key, staged=f"i{dtype.itemsize}", traits=traits)
    finish = finishing(selection, dtype, math.prod(shape), key)
    place = place_cells.compile() if return_index else None
    return Tiling(tiles, loader, place, finish, selection.min_count)
