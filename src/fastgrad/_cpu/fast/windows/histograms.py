"""Large rectangles of bytes, after Perreault and Hébert: the time does not grow with the window.

Each column of a tile has a histogram of the window's rows, and a window's is a running sum of
those. All are cumulative, so a rank's key is the number of bins that do not exceed it.
"""

import math
from typing import NamedTuple

from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs, Outputs
from fastgrad._cpu.fast.compiler import inline, kernel, ranks
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.select.finish import write_line
from fastgrad._cpu.fast.vector import Pointer
from fastgrad._cpu.fast.vector.pointers import opaque, shift, shorts
from fastgrad._cpu.fast.vector.simd import lane_numbers, load, load_as, splat, store, total
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.windows.tiles import Filtering, Tiling, extent, first_result, tiling

_BINS, _LEAST_KEY = 256, -128


class Areas(NamedTuple):
    keys: int
    flags: int
    staged: int
    columns: int  # a histogram of zeros, and then one for each column
    window: int
    lower: int
    upper: int
    counts: int


class Job(NamedTuple):
    tiling: Tiling
    areas: Areas


@inline
def _exchange(column: Pointer, old: int, new: int) -> None:
    """The key of a missing entry is beyond every bin."""
    leaving, entering = splat(column, min(old, _BINS)), splat(column, min(new, _BINS))
    for first in range(0, _BINS, column.lanes):
        bins = lane_numbers(column) + (first + _LEAST_KEY)
        store(column + first, load(column + first) - (leaving > bins) + (entering > bins))


@inline
def _key_at(window: Pointer, rank: int) -> int:
    passed, wanted = splat(window, 0), splat(window, rank)
    for first in range(0, _BINS, window.lanes):
        passed += load(window + first) > wanted
    return _LEAST_KEY + _BINS + total(passed)


@inline
def _move(window: Pointer, leaving: Pointer, entering: Pointer) -> None:
    """The bins of a window may be wider than those of a column."""
    for first in range(0, _BINS, window.lanes):
        change = load_as(entering + first, window, False) - load_as(leaving + first, window, False)
        store(window + first, load(window + first) + change)


@kernel
def count_windows(
    start: int, stop: int, scratch: Pointer, job: Job, data: Inputs, out: Outputs
) -> int:
    tiles, areas, results, any_empty = job.tiling.tiles, job.areas, job.tiling.finishing.job, 0
    rows, columns, nothing = tiles.rows, tiles.columns, scratch.largest
    keys, flags = shift(scratch, areas.keys), shift(scratch, areas.flags)
    zeros, window = shift(shorts(scratch), areas.columns), shift(scratch, areas.window)
    lower, upper = shift(scratch, areas.lower), shift(scratch, areas.upper)
    staged, counts = shift(scratch, areas.staged), shift(scratch, areas.counts)
    ranked, low, high = 0, 0, 0
    for unit in range(start, stop):
        call(job.tiling.load, tiles, unit, data, keys, flags, staged, 0)
        corner, (height, n) = first_result(tiles, unit), extent(tiles, unit)
        for first in range(0, (n + columns.size) * _BINS, zeros.lanes):
            store(zeros + first, splat(zeros, 0))
        for down in range(1 - rows.size, height):
            leaving = keys + (down - 1) * tiles.pitch
            entering = keys + (down + rows.size - 1) * tiles.pitch
            for first in range(0, _BINS, window.lanes):
                store(window + first, splat(window, 0))
            for across in range(n + columns.size - 1):
                own, i = zeros + (opaque(across) + 1) * _BINS, across - columns.size + 1
                _exchange(own, leaving[across] if down > 0 else nothing, entering[across])
                if down < 0:
                    continue
                _move(window, zeros + max(i, 0) * _BINS, own)
                if i < 0:
                    continue
                count = window[_BINS - 1]
                counts[i] = count if count >= job.tiling.min_count else 0
                if count != ranked:
                    ranked = count
                    low, high, _ = ranks(max(count, 1), results.q[0], results.method)
                lower[i] = upper[i] = _key_at(window, low)
                if high > low:
                    upper[i] = _key_at(window, high)
            if down >= 0:
                place, found = corner + down * rows.out, (lower, upper, counts)
                any_empty |= write_line(job.tiling.finishing, 0, place, columns.out, n, found, out)
    return any_empty


def suits(filtering: Filtering) -> bool:
    windows, axes = filtering.windows, filtering.spanned
    is_box = len(axes) == 2 and not windows.footprint and windows.size[axes[0]] < 2**15
    return is_box and filtering.dtype.itemsize == 1 and not filtering.return_index


def plan(filtering: Filtering) -> Launch:
    axes = filtering.spanned
    height, width = (filtering.windows.size[axis] for axis in axes)
    size = 2 if height * width < 2**15 else 4  # of a window's bins; a column's have 16 bits
    rows, columns = (max(4 * k, tuning.HISTOGRAM_SIDE) for k in (height, width))
    tiled = tiling(filtering, [None, *axes], rows, columns, size)
    tile, histogram, line = size * tiled.cells, size * _BINS, size * tiled.tiles.columns.tile
    staged, every = tiled.staged_bytes(1), 2 * _BINS * (tiled.tiles.pitch + 1)
    areas, scratch = lay_out(Areas(tile, tile, staged, every, histogram, line, line, line))
    body, work = count_windows.compile(scratch=f"i{size}"), 128 * math.prod(filtering.shape)
    return Launch(body, Job(tiled, areas), tiled.units, work, scratch)
