"""Ranking a tile: sorting its cells by their keys, and making results from pairs of ranks."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._cpu.fast.arrays import Inputs, Outputs
from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.launch import lay_out
from fastgrad._cpu.fast.select.finish import write_line
from fastgrad._cpu.fast.sort import CELL, scratch_bytes, sort_cells
from fastgrad._cpu.fast.vector import Integers
from fastgrad._cpu.fast.vector.pointers import opaque, shift
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import split
from fastgrad._cpu.fast.windows.tiles import Filtering, Tiling, cell_extent

WORD_BITS = 6
WORD = 1 << WORD_BITS  # ranks that are searched at a time, with a bit for each


class Areas(NamedTuple):
    keys: int
    flags: int  # and then spare room for the sort
    staged: int
    items: int
    sort: int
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
    call(job.sort, items, flags, present, keys, shift(scratch, areas.sort))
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
    staged = tiled.staged_bytes(filtering.dtype.itemsize)
    sorting = 8 * cells, 8 * cells, staged, 8 * cells, scratch_bytes(cells)
    areas, size = lay_out(Areas(*sorting, tiled.place_bytes, line, line, line))
    job = Ranking(tiled, sort_cells.compile(), areas)
    return Ranked(job, rank_tile.compile(), write_ranked.compile()), size
