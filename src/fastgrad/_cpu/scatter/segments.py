"""Reducing rows a tile of the result at a time, after a stable sort of the rows by tile.

In the order of the index, a result that outgrows the caches comes back from memory for every row.
"""

from typing import NamedTuple

import numpy as np

from fastgrad._cpu import tuning
from fastgrad._cpu.actions import act_on_block, blocks_ahead, formats_for
from fastgrad._cpu.blocks import block_copier
from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.ir.pointers import Integers, Pointer
from fastgrad._cpu.ir.structs import Function, call
from fastgrad._cpu.memory import address
from fastgrad._cpu.runtime import Launch, planner
from fastgrad._cpu.scatter.axes import Rows
from fastgrad._cpu.scatter.owners import Sample


class Segments(NamedTuple):
    layout: Rows
    shift: int  # a tile has 2**shift blocks
    tiles: int
    units: int
    ahead: int = 0
    copy_block: Function = 0
    write_block: Function = 0


@kernel
def sort_rows(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Segments,
    index: Pointer,
    places: Integers,
    terms: Integers,
) -> int:
    """A unit counts its share of the rows for each tile, or, given `terms`, places them.

    A term is a row, with its block's place in the tile in the low bits.
    """
    rows, shift = job.layout.rows.length, job.shift
    for unit in range(start, stop):
        own = places + 8 * unit * job.tiles
        for row in range(rows * unit // job.units, rows * (unit + 1) // job.units):
            tile = index[row] >> shift
            if terms.address:
                terms[own[tile]] = row << shift | index[row] - (tile << shift)
            own[tile] += 1
    return 0


@inline
def _first_tile(job: Segments, ends: Integers, unit: int) -> int:
    """Each unit has about as many terms and blocks, taken together."""
    before = (job.layout.rows.length + (job.tiles << job.shift)) * unit // job.units
    low, high = 0, job.tiles
    while low < high:
        middle = (low + high) >> 1
        if ends[middle] + ((middle + 1) << job.shift) <= before:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def reduce_tiles(
    start: int,
    stop: int,
    x: Pointer,
    job: Segments,
    out: Pointer,
    initial: Pointer,
    values: Pointer,
    ends: Integers,
    terms: Integers,
    action: int,
) -> int:
    """A tile is finished in `x`, which is scratch, while the next one's initial values arrive."""
    rows, columns, blocks = job.layout.rows, job.layout.columns, job.layout.blocks
    shift, height = job.shift, 1 << job.shift
    for tile in range(_first_tile(job, ends, start), _first_tile(job, ends, stop)):
        top, staged = tile << shift, (x, 0, columns.a)
        extent = 1, min(height, blocks.length - top) * columns.length
        call(job.copy_block, staged + (initial + top * blocks.b, 0, columns.b) + extent)
        for at in range(ends[tile - 1] if tile else 0, ends[tile]):
            block = x + (terms[at] & (height - 1)) * blocks.a
            row = values + (terms[at] >> shift) * rows.c
            later_block = initial + (top + height + (at & (height - 1))) * blocks.b
            later_row = values + (terms[at + job.ahead] >> shift) * rows.c
            act_on_block(action, block, row, columns.length, columns, later_block, later_row)
        call(job.write_block, (out + top * blocks.a, 0, columns.a) + staged + extent)
    return 0


@planner
def _plan(
    layout: Rows, dtypes: tuple[np.dtype, np.dtype, np.dtype], threads: int, action: int, shift: int
) -> tuple[Launch, Launch, Segments]:
    """For out, the index and the values."""
    rows, columns, blocks = layout
    tiles, formats = -(-blocks.length >> shift), formats_for(action, *dtypes)
    sorters = max(1, min(threads, rows.length // tiles))  # each has a count for every tile
    job = Segments(layout, shift, tiles, sorters)
    sort = Launch(sort_rows.compile(index=formats.pop("index")), job, sorters, 16 * rows.length)
    size = columns.length * columns.c
    job = job._replace(
        units=threads * tuning.PIECES_PER_THREAD,
        ahead=blocks_ahead(size),
        copy_block=block_copier(dtypes[0]),
        write_block=block_copier(dtypes[0], streams=layout.streams),
    )
    body = reduce_tiles.compile(**formats, action=action)
    work = 2 * blocks.length * blocks.a + rows.length * size
    return sort, Launch(body, job, job.units, work, blocks.a << shift), job


def reduce_segments(
    out: np.ndarray,
    initial: np.ndarray,
    numbers: np.ndarray,
    values: np.ndarray,
    layout: Rows,
    threads: int,
    action: int,
    sample: Sample,
) -> None:
    # Hot blocks are often neighbours, and one tile of them must not keep the other threads waiting.
    shift = (tuning.SEGMENTS_TILE_BYTES // layout.blocks.a // 2).bit_length()
    while shift and sample.crowding(2 * threads - 1, shift) > 1:
        shift -= 1
    dtypes = out.dtype, numbers.dtype, values.dtype
    sort, reduce, job = _plan(layout, dtypes, threads, action, shift)
    places = np.zeros((sort.units, job.tiles), np.int64)
    sort(address(numbers), address(places), 0)
    places[...] = places.T.cumsum().reshape(job.tiles, -1).T - places
    terms = np.empty(layout.rows.length + job.ahead, np.int64)
    sort(*map(address, (numbers, places, terms)))
    reduce(*map(address, (out, initial, values, places[-1], terms)))
