"""Ranking a tile: a stable sort of its cells by their keys, and results from pairs of ranks.

Radix passes sort by the leading bits of the keys' own range, which leaves few ties. Those are
sorted in the same way by their own range, or by insertion if they are few.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._cpu.fast.arrays import Inputs, Outputs
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import lay_out
from fastgrad._cpu.fast.select.finish import write_line
from fastgrad._cpu.fast.vector import Integers, Pointer
from fastgrad._cpu.fast.vector.bits import bit_length
from fastgrad._cpu.fast.vector.pointers import opaque, shift
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import split
from fastgrad._cpu.fast.windows.tiles import Filtering, Tiling, cell_extent

CELL_BITS = 31  # an item holds a cell's number, under the digits of its key
CELL = 2**CELL_BITS - 1
_DIGIT_BITS = 11
_FEW = 24
WORD_BITS = 6
WORD = 1 << WORD_BITS  # ranks that are searched at a time, with a bit for each


@inline
def _distance(high: int, low: int) -> Any:
    """Unsigned, since it may need all 64 bits."""
    return np.uint64(high) - np.uint64(low)


@inline
def _insert(items: Integers, n: int, keys: Integers) -> None:
    for i in range(1, n):
        item, at = items[i], i
        while at and keys[items[at - 1] & CELL] > keys[item & CELL]:
            items[at] = items[at - 1]
            at -= 1
        items[at] = item


@inline
def _pass(out: Integers, items: Integers, n: int, tally: Pointer, shift: int, bits: int) -> None:
    mask, total = (1 << bits) - 1, 0
    for digit in range(mask + 1):
        tally[digit] = 0
    for i in range(n):
        tally[items[i] >> shift & mask] += 1
    for digit in range(mask + 1):
        tally[digit], total = total, total + tally[digit]
    for i in range(n):
        item = items[i]
        to = tally[item >> shift & mask]
        out[to], tally[item >> shift & mask] = item, to + 1


@kernel
def sort_cells(
    items: Integers, spare: Integers, count: int, keys: Integers, tally: Pointer, stack: Integers
) -> int:
    """`items` holds the numbers of the cells. Afterwards, their bits above `CELL` mean nothing."""
    stack[0], stack[1], pending = 0, count, 1
    while pending:
        pending -= 1
        start, n = stack[2 * pending], stack[2 * pending + 1]
        part, low, high = items + start, keys.largest, ~keys.largest
        for i in range(n):
            key = keys[part[opaque(i)] & CELL]
            low, high = min(low, key), max(high, key)
        if high <= low:
            continue
        span = bit_length(_distance(high, low))
        widest = min(max(bit_length(n) - 1, 8), _DIGIT_BITS)
        passes = min((span - 1) // widest + 1, 2 if n < 2**16 else 3)
        bits = min((span - 1) // passes + 1, widest)
        dropped = max(span - passes * bits, 0)
        source, target = (spare, part) if passes & 1 else (part, spare)
        for i in range(n):
            cell = part[opaque(i)] & CELL
            digits = np.int64(_distance(keys[cell], low) >> np.uint64(dropped))
            source[i] = digits << CELL_BITS | cell
        for nth in range(passes):
            _pass(target, source, n, tally, CELL_BITS + nth * bits, bits)
            source, target = target, source
        i = 1 if dropped else n
        while i < n:
            if (part[i] ^ part[i - 1]) >> CELL_BITS == 0:
                first = i - 1
                while i < n and (part[i] ^ part[first]) >> CELL_BITS == 0:
                    i += 1
                if i - first <= _FEW:
                    _insert(part + first, i - first, keys)
                else:
                    stack[2 * pending], stack[2 * pending + 1] = start + first, i - first
                    pending += 1
            i += 1
    return 0


class Areas(NamedTuple):
    keys: int
    flags: int  # and then spare room for the sort
    staged: int
    items: int
    tally: int
    stack: int
    places: int
    lower: int  # a line of ranks, which become keys
    upper: int
    counts: int


class Ranking(NamedTuple):
    tiling: Tiling
    sort: Annotated[Any, sort_cells]
    areas: Areas


@kernel
def rank_tile(job: Ranking, scratch: Integers, unit: int, data: Inputs) -> int:
    """Load a tile and sort its cells into `items`. Returns how many are present."""
    tiles, areas, present = job.tiling.tiles, job.areas, 0
    keys, flags = shift(scratch, areas.keys), shift(scratch, areas.flags)
    items, (height, width) = shift(scratch, areas.items), cell_extent(tiles, unit)
    call(job.tiling.load, tiles, unit, data, keys, flags, shift(scratch, areas.staged), 1)
    if job.tiling.place.given:
        call(job.tiling.place, tiles, unit, shift(scratch, areas.places))
    for line in range(tiles.planes.size * height):
        depth, down = split(line, height)
        first = depth * tiles.plane_pitch + down * tiles.pitch
        for cell in range(first, first + width):
            items[present] = opaque(cell)
            present += flags[cell]
    tally, stack = shift(scratch, areas.tally), shift(scratch, areas.stack)
    call(job.sort, items, flags, present, keys, tally, stack)
    for rank in range(present, present + WORD):
        items[rank] = 0
    return present


@kernel
def write_ranked(
    job: Ranking, scratch: Integers, place: int, step: int, n: int, out: Outputs
) -> int:
    """Write a line of results from their pairs of ranks, and their counts."""
    areas, pairs = job.areas, out.index + 2 * place
    keys, items = shift(scratch, areas.keys), shift(scratch, areas.items)
    lower, upper = shift(scratch, areas.lower), shift(scratch, areas.upper)
    counts, places = shift(scratch, areas.counts), shift(scratch, areas.places)
    for i in range(n if out.index.address else 0):
        is_empty = -np.int64(counts[opaque(i)] == 0)
        pairs[2 * i * step] = places[items[lower[i]] & CELL] | is_empty
        pairs[2 * i * step + 1] = places[items[upper[i]] & CELL] | is_empty
    for i in range(n):
        lower[i], upper[i] = keys[items[lower[opaque(i)]] & CELL], keys[items[upper[i]] & CELL]
    return write_line(job.tiling.finishing, 0, place, step, n, (lower, upper, counts), out)


class Ranked(NamedTuple):
    """The first step and the last of an algorithm that works on ranks."""

    job: Ranking
    rank: Annotated[Any, rank_tile]
    write: Annotated[Any, write_ranked]


def ranked_tiles(filtering: Filtering, tiled: Tiling) -> tuple[Ranked, int]:
    """Also return how many bytes it takes, at the start of the scratch."""
    cells, line = tiled.cells + WORD, 8 * max(tiled.tiles.rows.tile, tiled.tiles.columns.tile)
    if cells > CELL // 2:
        raise MemoryError(f"a window of shape {filtering.windows.size} needs too large a tile")
    staged, stack = tiled.staged_bytes(filtering.dtype.itemsize), 16 * (cells // _FEW + 2)
    sorting = 8 * cells, 8 * cells, staged, 8 * cells, 4 << _DIGIT_BITS, stack
    areas, size = lay_out(Areas(*sorting, tiled.place_bytes, line, line, line))
    job = Ranking(tiled, sort_cells.compile(tally="i4"), areas)
    return Ranked(job, rank_tile.compile(), write_ranked.compile()), size
