"""Any window: rank a tile once, and keep the window as a set of ranks while it snakes over it.

A step changes only the cells on two edges of the footprint. The wanted member is seldom far from
the last one.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.windows import OUTSIDE
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.formulas import ranks
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.scratch import lay_out
from fastgrad._cpu.fast.vector.bits import nth_bit
from fastgrad._cpu.fast.vector.pointers import (
    Bytes,
    Floats,
    Integers,
    Pointer,
    Table,
    as_bytes,
    integers,
    opaque,
    shift,
)
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import offsets, split
from fastgrad._cpu.fast.windows.members import LEAP_BITS, MEMBER, WORD, exchange, seek
from fastgrad._cpu.fast.windows.ranking import CELL, TALLY_BYTES, sort_cells, stack_bytes
from fastgrad._cpu.fast.windows.tiles import (
    Axis,
    Request,
    Tiles,
    Tiling,
    cell_extent,
    extent,
    finish_line,
    first_result,
    source,
    tile_at,
    tiling,
)

_MOST_EXCHANGES = 2**30  # in one tile, which Ctrl-C has to wait for


@inline
def _source(axis: Axis, first: int, cell: int, mode: int) -> int:
    at = source(first - axis.before + cell, axis.length, mode)
    return -(2**60) if at == OUTSIDE else at * axis.out


@kernel
def locate_cells(tiles: Tiles, unit: int, pairs: Integers, step: int, n: int) -> int:
    """Turn `n` pairs of cells, or of -1, into positions in `x`."""
    outer, plane, row, column = tile_at(tiles, unit)
    corner = offsets(tiles.outer, outer)[2]
    for i in range(2 * n):
        end = pairs + (2 * (i >> 1) * step + (i & 1))
        depth, rest = split(max(end[0], 0), tiles.plane_pitch)
        down, across = split(rest, tiles.pitch)
        flat = corner + _source(tiles.planes, plane, depth, tiles.mode)
        flat += _source(tiles.rows, row, down, tiles.mode)
        flat += _source(tiles.columns, column, across, tiles.mode)
        end[0] = max(flat, -1) if end[0] >= 0 else -1
    return 0


class Edges(NamedTuple):
    """The cells that a window loses and gains when it moves on by `step` cells."""

    back: Table
    front: Table
    size: int
    step: int


class Areas(NamedTuple):
    keys: int
    flags: int  # and then spare room for the sort
    staged: int
    items: int
    tally: int
    stack: int
    ranks: int
    members: int
    stretches: int
    lower: int
    upper: int
    counts: int


class Job(NamedTuple):
    tiling: Tiling
    sort: Annotated[Any, sort_cells]
    locate: Annotated[Any, locate_cells]
    footprint: Table
    cells: int
    upright: bool  # lines run down the tile, and not across it
    along: Edges
    over: Edges
    leaps: bool
    areas: Areas


@inline
def _rank_cells(job: Job, scratch: Pointer, unit: int, x: Bytes, where: Bytes) -> tuple[int, int]:
    """Load and sort a tile. Returns how many cells are present, and whether any is not.

    Those that are not share a rank that the cursor never reaches.
    """
    tiles, areas, words = job.tiling.tiles, job.areas, integers(scratch)
    keys, flags = shift(words, areas.keys), shift(words, areas.flags)
    items = shift(words, areas.items)
    staged, rank_of = shift(words, areas.staged), shift(scratch, areas.ranks)
    holed = call(job.tiling.load, tiles, unit, x, where, keys, flags, staged, 1)
    height, width = cell_extent(tiles, unit)
    present, nowhere = 0, _nowhere(tiles)
    for line in range(tiles.planes.size * height):
        depth, down = split(line, height)
        first = depth * tiles.plane_pitch + down * tiles.pitch
        for cell in range(first, first + width):
            items[present], rank_of[cell] = opaque(cell), nowhere
            present += flags[cell]
    tally, stack = shift(scratch, areas.tally), shift(words, areas.stack)
    call(job.sort, items, flags, present, keys, tally, stack)
    for rank in range(present):
        rank_of[items[opaque(rank)] & CELL] = rank
    return present, holed


@inline
def _nowhere(tiles: Tiles) -> int:
    return (tiles.planes.size * tiles.plane_pitch >> LEAP_BITS) + 1 << LEAP_BITS


@kernel
def slide_windows(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Job,
    x: Bytes,
    where: Bytes,
    values: Bytes,
    index: Integers,
    weight: Floats,
    empty: Bytes,
) -> int:
    words, out, lacking = integers(scratch), (values, weight, empty), 0
    tiles, results = job.tiling.tiles, job.tiling.finishing.job
    areas, leaps = job.areas, job.leaps != 0
    keys, items = shift(words, areas.keys), shift(words, areas.items)
    rank_of, stretches = shift(scratch, areas.ranks), shift(scratch, areas.stretches)
    members, counts = as_bytes(scratch) + areas.members, shift(words, areas.counts)
    lower, upper, nowhere = shift(words, areas.lower), shift(words, areas.upper), _nowhere(tiles)
    q, ranked, low, high = results.q[0], 0, 0, 0
    for unit in range(start, stop):
        present, holed = _rank_cells(job, scratch, unit, x, where)
        corner, (lines, n) = first_result(tiles, unit), extent(tiles, unit)
        line_step, step = tiles.rows.out, tiles.columns.out
        if job.upright:
            lines, n, line_step, step = n, lines, step, line_step

        for rank in range(present + WORD):
            members[rank] = 0
        for nth in range((nowhere >> LEAP_BITS) + 1):
            stretches[opaque(nth)] = 0
        count = cursor = below = 0
        for nth in range(job.cells):
            rank = rank_of[job.footprint[opaque(nth)]]
            members[rank] = MEMBER
            stretches[rank >> LEAP_BITS] += 1
            count += rank < nowhere

        here = rank_of
        for line in range(lines):
            place, backwards = corner + line * line_step, line & 1
            for turn in range(n):
                edges = job.along if turn else job.over
                leaving, entering, there = edges.back, edges.front, here + edges.step
                if backwards and turn:
                    leaving, entering, there = entering, leaving, here - edges.step
                size, bounds = edges.size if turn or line else 0, (cursor, nowhere)
                if holed:  # or else the count stays, and is not worked out
                    more = exchange(members, here, leaving, there, entering, size, bounds)
                    below, count = below + more[0], count + more[1]
                else:
                    below += exchange(members, here, leaving, there, entering, size, bounds)[0]
                for nth in range(size if leaps else 0):
                    stretches[here[leaving[opaque(nth)]] >> LEAP_BITS] -= 1
                    stretches[there[entering[nth]] >> LEAP_BITS] += 1
                here = there if turn or line else here

                i, first, second = n - 1 - turn if backwards else turn, -1, -1
                counts[i] = count if count >= job.tiling.min_count else 0
                if count >= job.tiling.min_count:
                    if count != ranked:
                        ranked = count
                        low, high, _ = ranks(count, q, results.method)
                    cursor, below, word = seek(members, stretches, leaps, cursor, below, low)
                    first = second = items[cursor + nth_bit(word, low - below)] & CELL
                    if high > low:
                        cursor, below, word = seek(members, stretches, leaps, cursor, below, high)
                        second = items[cursor + nth_bit(word, high - below)] & CELL
                    lower[i], upper[i] = keys[first], keys[second]
                if index.address:
                    index[2 * (place + i * step)], index[2 * (place + i * step) + 1] = first, second
            if index.address:
                call(job.locate, tiles, unit, index + 2 * place, step, n)
            lacking |= finish_line(job.tiling, place, step, n, lower, upper, counts, out)
    return lacking


def _cells(chosen: np.ndarray, tiles: Tiles) -> np.ndarray:
    return np.argwhere(chosen) @ np.array([tiles.plane_pitch, tiles.pitch, 1])


def _changes(footprint: np.ndarray, axis: int) -> np.ndarray:
    return np.diff(footprint.astype(np.int8), axis=axis, prepend=np.int8(0), append=np.int8(0))


def _edges(changes: np.ndarray, axis: int, tiles: Tiles) -> Edges:
    """The cells that have no neighbour before them along `axis`, and those with none after."""
    back = _cells(np.delete(changes, -1, axis) > 0, tiles)
    front = _cells(np.delete(changes, 0, axis) < 0, tiles)
    return Edges(back, front, len(back), tiles.pitch if axis == 1 else 1)


def plan(request: Request) -> Launch:
    spanned = request.spanned or [*range(len(request.shape))][-1:]
    axes: list[int | None] = [None, None, None, *spanned][-3:]
    footprint = request.footprint(axes)
    _, height, width = footprint.shape
    if height == 1:
        rows, columns = 1, max(tuning.LINE_WINDOWS * width, tuning.LEAST_LINE)
    else:
        rows, columns = (max(k, tuning.LEAST_SIDE) + k // 2 for k in (height, width))
    changes = {axis: _changes(footprint, axis) for axis in (1, 2)}
    exchanged = min(int(np.count_nonzero(each)) for each in changes.values())  # in each step
    while rows * columns > max(_MOST_EXCHANGES // exchanged, 1):
        rows, columns = -(-rows // 2), -(-columns // 2)
    tiled = tiling(request, axes, rows, columns, 8)
    tiles, cells, room = tiled.tiles, tiled.cells, tiled.cells + 2 * 2**LEAP_BITS
    if room > CELL:
        raise MemoryError(
            f"a window of shape {request.windows.size} needs tiles of over 2**31 cells"
        )

    down, across = (_edges(changes[axis], axis, tiles) for axis in (1, 2))
    upright = down.size <= across.size and tiles.rows.tile > 1
    along, over = (down, across) if upright else (across, down)
    line = 8 * max(tiles.rows.tile, tiles.columns.tile)
    sizes = Areas(
        keys=8 * cells,
        flags=8 * cells,
        staged=tiled.staged_bytes(request.dtype.itemsize),
        items=8 * cells,
        tally=TALLY_BYTES,
        stack=stack_bytes(cells),
        ranks=4 * cells,
        members=room,
        stretches=4 * (room >> LEAP_BITS),
        lower=line,
        upper=line,
        counts=line,
    )
    (areas, scratch), listed = lay_out(sizes), _cells(footprint, tiles)
    # Data can make the cursor cross a whole tile at each step, which must not dwarf the step.
    leaps = cells > tuning.LEAP_CELLS * along.size
    sort, locate = sort_cells.compile(tally="i4"), locate_cells.compile()
    job = Job(tiled, sort, locate, listed, len(listed), upright, along, over, leaps, areas)
    work = max(math.prod(request.shape) * max(256, 8 * along.size), 128 * tiled.units * cells)
    return Launch(slide_windows.compile(scratch="i4"), job, tiled.units, work, scratch)
