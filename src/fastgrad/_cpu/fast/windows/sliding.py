"""Any window: rank a tile once, and keep the window as a set of ranks while it snakes over it.

The set has a byte for each rank, and a cursor that knows how many members lie below it. A step
changes only the cells on two edges of the footprint, so the wanted member is seldom far away.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs, Outputs
from fastgrad._cpu.fast.compiler import inline, kernel, ranks
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.sort import CELL
from fastgrad._cpu.fast.vector import Bytes, Pointer, Table
from fastgrad._cpu.fast.vector.bits import count_bits, nth_bit
from fastgrad._cpu.fast.vector.pointers import as_bytes, integers, opaque, shift
from fastgrad._cpu.fast.vector.simd import load, true_lanes
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.windows.outlines import outline_of
from fastgrad._cpu.fast.windows.ranking import WORD, Ranked, ranked_tiles
from fastgrad._cpu.fast.windows.tiles import Filtering, cell_count, extent, first_result, tiling

MEMBER = 255
LEAP_BITS = 12  # the cursor can pass 2 to this power of ranks, if their members are counted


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


class Edges(NamedTuple):
    """The cells that a window loses and gains when it moves on by `step` cells."""

    back: Table
    front: Table
    size: int
    step: int


class Areas(NamedTuple):
    ranking: int
    ranks: int
    members: int
    stretches: int


class Job(NamedTuple):
    ranked: Ranked
    footprint: Table
    cells: int
    upright: bool  # lines run down the tile, and not across it
    along: Edges
    over: Edges
    leaps: bool
    nowhere: int  # the rank of the cells that are missing, which the cursor never reaches
    areas: Areas


@kernel
def slide_windows(
    start: int, stop: int, scratch: Pointer, job: Job, data: Inputs, out: Outputs
) -> int:
    ranking, words, leaps, any_empty = job.ranked.job, integers(scratch), job.leaps != 0, 0
    tiles, results = ranking.tiling.tiles, ranking.tiling.finishing.job
    items, counts = shift(words, ranking.areas.items), shift(words, ranking.areas.counts)
    lower, upper = shift(words, ranking.areas.lower), shift(words, ranking.areas.upper)
    rank_of, stretches = shift(scratch, job.areas.ranks), shift(scratch, job.areas.stretches)
    members, nowhere = as_bytes(scratch) + job.areas.members, job.nowhere
    q, least, ranked, low, high = results.q[0], ranking.tiling.min_count, 0, 0, 0
    for unit in range(start, stop):
        present = call(job.ranked.rank, ranking, words, unit, data)
        has_gaps = present < cell_count(tiles, unit)
        for cell in range(tiles.planes.size * tiles.plane_pitch if has_gaps else 0):
            rank_of[cell] = nowhere
        for rank in range(present):
            rank_of[items[opaque(rank)] & CELL] = rank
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

                i, first, second = n - 1 - turn if backwards else turn, 0, 0
                if count >= least:
                    if count != ranked:
                        ranked = count
                        low, high, _ = ranks(count, q, results.method)
                    cursor, below, word = seek(members, stretches, leaps, cursor, below, low)
                    first = second = cursor + nth_bit(word, low - below)
                    if high > low:
                        cursor, below, word = seek(members, stretches, leaps, cursor, below, high)
                        second = cursor + nth_bit(word, high - below)
                lower[i], upper[i], counts[i] = first, second, count if count >= least else 0
            any_empty |= call(job.ranked.write, ranking, words, place, step, n, out)
    return any_empty


def plan(filtering: Filtering) -> Launch:
    axes = filtering.spanned_or_last
    window = filtering.window_over(axes)
    (_, height, width), outline = window.size, outline_of(window)
    if height == 1:
        rows, columns = 1, max(tuning.LINE_WINDOWS * width, tuning.LEAST_LINE)
    else:
        rows, columns = (max(k, tuning.LEAST_SIDE) + k // 2 for k in (height, width))
    exchanged = 2 * min(map(len, outline[1:]))  # in each step
    while rows * columns > max(_MOST_EXCHANGES // exchanged, 1):
        rows, columns = -(-rows // 2), -(-columns // 2)
    tiled = tiling(filtering, axes, rows, columns, 8)
    (ranked, size), tiles, cells = ranked_tiles(filtering, tiled), tiled.tiles, tiled.cells
    pitches = np.array([tiles.plane_pitch, tiles.pitch, 1], np.int64)
    listed, top, bottom, left, right = (each @ pitches for each in outline)
    down, across = Edges(top, bottom, len(top), tiles.pitch), Edges(left, right, len(left), 1)
    upright = down.size <= across.size and tiles.rows.tile > 1
    along, over = (down, across) if upright else (across, down)
    stretches = (cells >> LEAP_BITS) + 1
    nowhere = stretches << LEAP_BITS
    areas, scratch = lay_out(Areas(size, 4 * cells, nowhere + WORD, 4 * (stretches + 1)))
    # Data can make the cursor cross a whole tile at each step, which must not dwarf the step.
    leaps = cells > tuning.LEAP_CELLS * along.size
    job = Job(ranked, listed, len(listed), upright, along, over, leaps, nowhere, areas)
    work = max(math.prod(filtering.shape) * max(256, 8 * along.size), 128 * tiled.units * cells)
    return Launch(slide_windows.compile(scratch="i4"), job, tiled.units, work, scratch)
