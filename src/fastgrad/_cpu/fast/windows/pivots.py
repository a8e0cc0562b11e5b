"""Large boxes and disks, after Weiss (2025): a whole row of windows steps down at once.

A tile is ranked, and each rank keeps the row and column of its cell. Ranks come in blocks of 64. A
window has only a pivot, which is one of those blocks, and the number of its members under that.
Vectors keep those numbers right as the row steps down. Each pivot then moves to the block with the
wanted member: the rows and columns of a block's ranks tell which of them are in the window.
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.records import Windows
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs, Outputs
from fastgrad._cpu.fast.compiler import Choice, inline, kernel, ranks
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.sort import CELL
from fastgrad._cpu.fast.vector import Integers, Pointer, Table, Vector
from fastgrad._cpu.fast.vector.bits import bit_length, count_bits, nth_bit
from fastgrad._cpu.fast.vector.pointers import integers, opaque, shift
from fastgrad._cpu.fast.vector.simd import load, splat, store, true_lanes, within_radius
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.windows.outlines import outline_of
from fastgrad._cpu.fast.windows.ranking import WORD, WORD_BITS, Ranked, ranked_tiles
from fastgrad._cpu.fast.windows.tiles import Filtering, cell_count, extent, first_result, tiling
from fastgrad._runtime.plans import planner

_BYTE_SIDE = 256  # the rows and columns of a tile this large fit a byte
_LONGEST_SIDE = 2**10  # Ctrl-C has to wait for a tile


class Areas(NamedTuple):
    ranking: int
    blocks: int  # for each cell, that of its rank
    rows: int  # for each rank, where its cell is
    columns: int
    pivots: int  # for each window of a row, its pivot,
    under: int  # how many members are under that,
    counts: int  # how many there are in all,
    words: int  # and a bit for each that is in the pivot's block
    pending: int  # the windows that are still searching


class Search(NamedTuple):
    height: int  # of a window
    width: int
    radius: int  # of a disk, squared
    pitch: int
    row_of_line: Table
    items: int  # among the areas of the ranking
    areas: Areas


@inline
def _in_box(job: Search, rows: Pointer, columns: Pointer, top: int, left: int) -> Vector:
    """Mark which of a vector of ranks lie in the window with this corner."""
    bias = ~rows.largest  # which makes the comparisons unsigned
    down, across = load(rows) - (top + bias), load(columns) - (left + bias)
    return (down < job.height + bias) & (across < job.width + bias)


@inline
def _in_disk(job: Search, rows: Pointer, columns: Pointer, top: int, left: int) -> Vector:
    """A distance that wraps round is still too far, since the whole window is in the tile."""
    down, across = load(rows) - (top + (job.height >> 1)), load(columns) - (left + (job.width >> 1))
    return within_radius(down, across, job.radius)


class Shape(NamedTuple):
    holds: Callable[..., Vector]


@kernel
def place_ranks(job: Search, scratch: Pointer, rows: Pointer, present: int) -> int:
    """Give each cell its block, and each rank its row and column."""
    items, blocks = shift(integers(scratch), job.items), shift(scratch, job.areas.blocks)
    columns, bits = shift(rows, job.areas.columns - job.areas.rows), 32 + bit_length(job.pitch)
    reciprocal = (1 << bits) // job.pitch + 1  # which divides any cell's number exactly
    for rank in range(present):
        cell = items[opaque(rank)] & CELL
        line = cell * reciprocal >> bits
        rows[rank], columns[rank] = job.row_of_line[line], cell - line * job.pitch
        blocks[cell] = rank >> WORD_BITS
    return 0


@kernel
def find_ranks(
    job: Search, scratch: Pointer, rows: Pointer, top: int, n: int, wanted: Integers, shape: Choice
) -> int:
    """Turn the `wanted` rank in each window into a rank in the tile. A negative one becomes 0.

    In a round, each window that is pending looks at one block. So no branch depends on the data.
    """
    areas, left = job.areas, 0
    pivots, under = shift(scratch, areas.pivots), shift(scratch, areas.under)
    words, pending = shift(integers(scratch), areas.words), shift(integers(scratch), areas.pending)
    columns = shift(rows, areas.columns - areas.rows)
    for i in range(n):
        pending[left] = opaque(i)
        left += wanted[i] >= 0
    while left:
        searching, left = left, 0
        for nth in range(searching):
            i, word = pending[nth], 0
            rest = wanted[i] - under[i]
            falls = rest >> 63
            block = pivots[i] + falls
            for lane in range(0, WORD, rows.lanes):
                rank = (block << WORD_BITS) + lane
                word |= true_lanes(shape.holds(job, rows + rank, columns + rank, top, i)) << lane
            rises = np.int64(rest >= count_bits(word))
            passed = (count_bits(word) & -rises) - (count_bits(word) & falls)
            pivots[i], under[i], words[i] = block + rises, under[i] + passed, word
            pending[left] = i
            left += rises | (rest < passed)
    for i in range(n):
        within = nth_bit(words[opaque(i)], wanted[i] - under[i] & WORD - 1)
        wanted[i] = (pivots[i] << WORD_BITS) + within if wanted[i] >= 0 else 0
    return 0


class Cells(NamedTuple):
    offsets: Table
    size: int


class Job(NamedTuple):
    ranked: Ranked
    whole: Cells  # of a window
    top: Cells  # its edges
    bottom: Cells
    search: Search
    place: Annotated[Any, place_ranks]
    find: Annotated[Any, find_ranks]


@inline
def _count_under(blocks: Pointer, cells: Cells, pivot: Vector) -> Vector:
    count = splat(blocks, 0)
    for nth in range(cells.size):
        count -= load(blocks + cells.offsets[nth]) < pivot
    return count


@inline
def _step(job: Job, here: Pointer, pivot: Vector, under: Pointer, is_first: bool) -> None:
    """Count the members `under` their pivots, for a vector of windows that have come `here`."""
    if is_first:
        store(under, _count_under(here, job.whole, pivot))
    else:
        lost = _count_under(here - job.search.pitch, job.top, pivot)
        store(under, load(under) + _count_under(here, job.bottom, pivot) - lost)


@inline
def _find_row(job: Job, scratch: Pointer, top: int, n: int) -> None:
    """Give a row of windows their counts, and their pairs of ranks in the tile."""
    ranking, words, search = job.ranked.job, integers(scratch), job.search
    results, counts = ranking.tiling.finishing.job, shift(scratch, search.areas.counts)
    lower, upper = shift(words, ranking.areas.lower), shift(words, ranking.areas.upper)
    ranked, low, high, has_pairs = 0, -1, -1, False
    for i in range(n):
        count = counts[i] if counts[i] >= ranking.tiling.min_count else 0
        if count != ranked:
            ranked = count
            low, high, _ = ranks(count, results.q[0], results.method) if count else (-1, -1, 0.0)
            has_pairs |= high > low
        lower[i], upper[i], shift(words, ranking.areas.counts)[i] = low, high, count
    call(job.find, search, scratch, shift(scratch, search.areas.rows), top, n, lower)
    if has_pairs:
        call(job.find, search, scratch, shift(scratch, search.areas.rows), top, n, upper)
    for i in range(0 if has_pairs else n):
        upper[i] = lower[i]


@kernel
def step_windows(
    start: int, stop: int, scratch: Pointer, job: Job, data: Inputs, out: Outputs
) -> int:
    ranking, areas, words, any_empty = job.ranked.job, job.search.areas, integers(scratch), 0
    tiles, q = ranking.tiling.tiles, ranking.tiling.finishing.job.q[0]
    blocks, pivots = shift(scratch, areas.blocks), shift(scratch, areas.pivots)
    under, counts = shift(scratch, areas.under), shift(scratch, areas.counts)
    for unit in range(start, stop):
        present = call(job.ranked.rank, ranking, words, unit, data)
        has_gaps, (height, n) = present < cell_count(tiles, unit), extent(tiles, unit)
        for cell in range(tiles.planes.size * tiles.plane_pitch if has_gaps else 0):
            blocks[cell] = blocks.largest  # which is under no pivot
        call(job.place, job.search, scratch, shift(scratch, areas.rows), present)
        for i in range(0, n, scratch.lanes):
            store(pivots + i, splat(scratch, np.int64(present * q) >> WORD_BITS))
            store(counts + i, splat(scratch, job.whole.size))
        corner = first_result(tiles, unit)
        for top in range(height):
            here, place = blocks + top * tiles.pitch, corner + top * tiles.rows.out
            for i in range(0, n, scratch.lanes):
                _step(job, here + i, load(pivots + i), under + i, top == 0)
                if has_gaps:
                    _step(job, here + i, splat(here, here.largest), counts + i, top == 0)
            _find_row(job, scratch, top, n)
            any_empty |= call(job.ranked.write, ranking, words, place, tiles.columns.out, n, out)
    return any_empty


@functools.partial(planner, remembered=4)
def _squared_radius(window: Windows) -> int | None:
    """Return it for a footprint that is the same disk in every plane."""
    down, across = (np.arange(-1, k + 1) - k // 2 for k in window.size[1:])
    distances = down[:, None] ** 2 + across**2
    footprint = np.pad(window.cells, ((0, 0), (1, 1), (1, 1)))
    radius = int(distances[footprint.any(0)].max())
    return radius if ((distances <= radius) == footprint).all() else None


def suits(filtering: Filtering) -> bool:
    window = filtering.window_over(filtering.spanned_or_last)
    is_known = not window.footprint or _squared_radius(window) is not None
    return is_known and min(window.size[1:]) > tuning.NARROW_WINDOW


def _side(k: int, least: int) -> int:
    """Choose the results along one side of a tile. Ranking its margin is the cost of too few."""
    fitting = _BYTE_SIDE + 1 - k
    return min(k + least, fitting) if 2 * fitting > k else min(k, _LONGEST_SIDE)


def plan(filtering: Filtering) -> Launch:
    axes = filtering.spanned_or_last
    window = filtering.window_over(axes)
    depth, height, width = window.size
    sides = _side(height, tuning.LEAST_SIDE), _side(width, 2 * tuning.LEAST_SIDE)
    tiled = tiling(filtering, axes, *sides, 8)
    (ranked, size), tiles, cells = ranked_tiles(filtering, tiled), tiled.tiles, tiled.cells + WORD
    pitches, n = np.array([tiles.plane_pitch, tiles.pitch, 1], np.int64), tiles.columns.tile
    whole, top, bottom = (Cells(each @ pitches, len(each)) for each in outline_of(window)[:3])

    lines = tiles.plane_pitch // tiles.pitch
    longest = max(lines, n + width - 1)
    place = 1 if longest <= _BYTE_SIDE else 2 if longest < 2**15 else 4
    lane = 2 if max(whole.size, cells >> WORD_BITS) < 2**15 - 1 else 4
    sizes = [size, lane * cells, *[place * cells] * 2, *[lane * n] * 3, 8 * n, 8 * n]
    areas, scratch = lay_out(Areas._make(sizes))
    radius = (_squared_radius(window) or 0) if window.footprint else 0
    row_of_line = np.arange(depth * lines, dtype=np.int64) % lines
    search = Search(height, width, radius, tiles.pitch, row_of_line, ranked.job.areas.items, areas)
    formats = {"scratch": f"i{lane}", "rows": f"i{place}"}
    find = find_ranks.compile(**formats, shape=Shape(_in_disk if window.footprint else _in_box))
    job = Job(ranked, whole, top, bottom, search, place_ranks.compile(**formats), find)
    body = step_windows.compile(scratch=f"i{lane}")
    return Launch(body, job, tiled.units, 128 * tiled.units * cells, scratch)
