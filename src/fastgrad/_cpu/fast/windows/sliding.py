"""Any window: rank a tile once, and keep the window as a set of ranks while it snakes over it.

The set has a byte for each rank, and a cursor that knows how many members lie below it. A step
changes only the cells on two edges of the footprint, so the wanted member is seldom far away.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.records import Windows
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs, Outputs
from fastgrad._cpu.fast.compiler import inline, kernel, ranks
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.select.finish import write_line
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer, Table
from fastgrad._cpu.fast.vector.bits import count_bits, nth_bit
from fastgrad._cpu.fast.vector.pointers import as_bytes, integers, opaque, shift
from fastgrad._cpu.fast.vector.simd import load, true_lanes
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import offsets, split
from fastgrad._cpu.fast.windows.ranking import CELL, TALLY_BYTES, sort_cells, stack_bytes
from fastgrad._cpu.fast.windows.tiles import (
    Axis,
    Filtering,
    Tiles,
    Tiling,
    cell_extent,
    extent,
    first_result,
    source,
    tile_at,
    tiling,
)
from fastgrad._math.positions import OUTSIDE
from fastgrad._runtime.plans import planner

MEMBER = 255
WORD = 64  # ranks that the cursor passes at a time,
LEAP_BITS = 12  # or 2 to this power, where the members of each such stretch are counted


@inline
def _word_at(members: Bytes, cursor: int) -> int:
    return true_lanes(load(members + cursor)) | true_lanes(load(members + cursor + 32)) << 32


@inline
def _under(rank: int, bound: int) -> int:
    return np.int64(np.uint64(rank) < np.uint64(bound))


@inline
def _count_under(a: int, b: int, c: int, d: int, bound: int) -> int:
    return _under(a, bound) + _under(b, bound) + _under(c, bound) + _under(d, bound)


@inline
def exchange(
    members: Bytes, here: Pointer, back: Table, there: Pointer, front: Table, n: int, bounds: Any
) -> tuple[int, int]:
    """Swap `n` cells for others. Returns how many more members lie under each of two bounds.

    Ranks are read several at a time, since a read may have to wait for the writes before it.
    """
    (first, second), under_first, under_second = bounds, 0, 0
    for nth in range(0, n - 3, 4):
        old, new = back + opaque(nth), front + nth
        a, b, c, d = here[old[0]], here[old[1]], here[old[2]], here[old[3]]
        e, f, g, h = there[new[0]], there[new[1]], there[new[2]], there[new[3]]
        members[a] = members[b] = members[c] = members[d] = 0
        members[e] = members[f] = members[g] = members[h] = MEMBER
        under_first += _count_under(e, f, g, h, first) - _count_under(a, b, c, d, first)
        under_second += _count_under(e, f, g, h, second) - _count_under(a, b, c, d, second)
    for nth in range(n & -4, n):
        a, e = here[back[opaque(nth)]], there[front[nth]]
        members[a], members[e] = 0, MEMBER
        under_first += _under(e, first) - _under(a, first)
        under_second += _under(e, second) - _under(a, second)
    return under_first, under_second


@inline
def seek(
    members: Bytes, stretches: Pointer, leaps: bool, cursor: int, below: int, wanted: int
) -> tuple[int, int, int]:
    """Move the cursor to the word with the `wanted` member. Returns it, `below`, and the word."""
    stretch = 1 << LEAP_BITS
    while below > wanted:
        whole = leaps and cursor & stretch - 1 == 0
        if whole and below - stretches[(cursor >> LEAP_BITS) - 1] > wanted:
            cursor -= stretch
            below -= stretches[cursor >> LEAP_BITS]
        else:
            cursor -= WORD
            below -= count_bits(_word_at(members, cursor))
    word = _word_at(members, cursor)
    while below + count_bits(word) <= wanted:
        whole = leaps and cursor & stretch - 1 == 0
        if whole and below + stretches[cursor >> LEAP_BITS] <= wanted:
            cursor, below = cursor + stretch, below + stretches[cursor >> LEAP_BITS]
        else:
            cursor, below = cursor + WORD, below + count_bits(word)
        word = _word_at(members, cursor)
    return cursor, below, word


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
def _rank_cells(job: Job, scratch: Pointer, unit: int, data: Inputs) -> tuple[int, int]:
    """Load and sort a tile. Returns how many cells are present, and whether any is not.

    Those that are not share a rank that the cursor never reaches.
    """
    tiles, areas, words = job.tiling.tiles, job.areas, integers(scratch)
    keys, flags = shift(words, areas.keys), shift(words, areas.flags)
    items = shift(words, areas.items)
    staged, rank_of = shift(words, areas.staged), shift(scratch, areas.ranks)
    has_gaps = call(job.tiling.load, tiles, unit, data, keys, flags, staged, 1)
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
    return present, has_gaps


@inline
def _nowhere(tiles: Tiles) -> int:
    return (tiles.planes.size * tiles.plane_pitch >> LEAP_BITS) + 1 << LEAP_BITS


@kernel
def slide_windows(
    start: int, stop: int, scratch: Pointer, job: Job, data: Inputs, out: Outputs
) -> int:
    words, index, any_empty = integers(scratch), out.index, 0
    tiles, results = job.tiling.tiles, job.tiling.finishing.job
    areas, leaps = job.areas, job.leaps != 0
    keys, items = shift(words, areas.keys), shift(words, areas.items)
    rank_of, stretches = shift(scratch, areas.ranks), shift(scratch, areas.stretches)
    members, counts = as_bytes(scratch) + areas.members, shift(words, areas.counts)
    lower, upper, nowhere = shift(words, areas.lower), shift(words, areas.upper), _nowhere(tiles)
    q, ranked, low, high = results.q[0], 0, 0, 0
    for unit in range(start, stop):
        present, has_gaps = _rank_cells(job, scratch, unit, data)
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
                if has_gaps:  # or else the count stays, and is not worked out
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
            found = lower, upper, counts
            any_empty |= write_line(job.tiling.finishing, 0, place, step, n, found, out)
    return any_empty


def _find_outline(window: Windows) -> list[np.ndarray]:
    """List the coordinates of its cells, and then of each edge: top, bottom, left and right."""
    footprint, found = window.cells, []
    for axis in (1, 2):
        zero = np.int8(0)
        changes = np.diff(footprint.astype(np.int8), axis=axis, prepend=zero, append=zero)
        found += [np.delete(changes, -1, axis) > 0, np.delete(changes, 0, axis) < 0]
    return [np.argwhere(chosen) for chosen in (footprint, *found)]


_outline = planner(_find_outline, remembered=4)


def plan(filtering: Filtering) -> Launch:
    spanned = filtering.spanned or [*range(len(filtering.shape))][-1:]
    axes: list[int | None] = [None, None, None, *spanned][-3:]
    window = filtering.window_over(axes)
    _, height, width = window.size
    is_large = math.prod(window.size) > 2**16  # and so not worth its memory
    outline = (_find_outline if is_large else _outline)(window)
    if height == 1:
        rows, columns = 1, max(tuning.LINE_WINDOWS * width, tuning.LEAST_LINE)
    else:
        rows, columns = (max(k, tuning.LEAST_SIDE) + k // 2 for k in (height, width))
    exchanged = 2 * min(map(len, outline[1:]))  # in each step
    while rows * columns > max(_MOST_EXCHANGES // exchanged, 1):
        rows, columns = -(-rows // 2), -(-columns // 2)
    tiled = tiling(filtering, axes, rows, columns, 8)
    tiles, cells, room = tiled.tiles, tiled.cells, tiled.cells + 2 * 2**LEAP_BITS
    if room > CELL:
        raise MemoryError(
            f"a window of shape {filtering.windows.size} needs tiles of over 2**31 cells"
        )

    pitches = np.array([tiles.plane_pitch, tiles.pitch, 1], np.int64)
    listed, top, bottom, left, right = (each @ pitches for each in outline)
    down, across = Edges(top, bottom, len(top), tiles.pitch), Edges(left, right, len(left), 1)
    upright = down.size <= across.size and tiles.rows.tile > 1
    along, over = (down, across) if upright else (across, down)
    line = 8 * max(tiles.rows.tile, tiles.columns.tile)
    sizes = Areas(
        keys=8 * cells,
        flags=8 * cells,
        staged=tiled.staged_bytes(filtering.dtype.itemsize),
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
    areas, scratch = lay_out(sizes)
    # Data can make the cursor cross a whole tile at each step, which must not dwarf the step.
    leaps = cells > tuning.LEAP_CELLS * along.size
    sort, locate = sort_cells.compile(tally="i4"), locate_cells.compile()
    job = Job(tiled, sort, locate, listed, len(listed), upright, along, over, leaps, areas)
    work = max(math.prod(filtering.shape) * max(256, 8 * along.size), 128 * tiled.units * cells)
    return Launch(slide_windows.compile(scratch="i4"), job, tiled.units, work, scratch)
