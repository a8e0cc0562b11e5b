"""Reducing rows a tile of the result at a time, after a stable sort of the rows by tile.

In the order of the index, a result that outgrows the caches comes back from memory for every row.
"""

from typing import NamedTuple

import numpy as np

from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import Choice, inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move.actions import Action, act_on_block, blocks_ahead, formats_for
from fastgrad._cpu.fast.move.blocks import Block, block, copy_block
from fastgrad._cpu.fast.move.scatter.cut import RowList, Sample
from fastgrad._cpu.fast.vector.pointers import Bytes, Integers, Pointer, as_bytes, shift
from fastgrad._cpu.memory import address
from fastgrad._runtime import limits
from fastgrad._runtime.plans import planner


class Sorting(NamedTuple):
    rows: int
    bits: int  # a tile has 2**bits blocks
    tiles: int
    units: int


class Segments(NamedTuple):
    layout: RowList
    bits: int
    tiles: int
    units: int
    ahead: int
    initial_pitch: int  # between its blocks: 0 for a constant
    read: Block
    write: Block


@kernel
def sort_rows(
    start: int,
    stop: int,
    scratch: Bytes,
    job: Sorting,
    index: Pointer,
    places: Integers,
    terms: Integers,
) -> int:
    """A unit counts its share of the rows for each tile, or, given `terms`, places them.

    A term is a row, with its block's place in the tile in the low bits.
    """
    for unit in range(start, stop):
        own = places + unit * job.tiles
        for row in range(job.rows * unit // job.units, job.rows * (unit + 1) // job.units):
            tile = index[row] >> job.bits
            if terms.address:
                terms[own[tile]] = row << job.bits | index[row] - (tile << job.bits)
            own[tile] += 1
    return 0


@inline
def _first_tile(job: Segments, ends: Integers, unit: int) -> int:
    """Each unit has about as many terms and blocks, taken together."""
    before = (job.layout.rows + (job.tiles << job.bits)) * unit // job.units
    low, high = 0, job.tiles
    while low < high:
        middle = (low + high) >> 1
        if ends[middle] + ((middle + 1) << job.bits) <= before:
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
    out: Bytes,
    initial: Bytes,
    values: Pointer,
    ends: Integers,
    terms: Integers,
    action: Choice,
) -> int:
    """A tile is finished in `x`, which is scratch, while the next one's initial values arrive."""
    layout, bits, height = job.layout, job.bits, 1 << job.bits
    width = layout.columns.length
    for tile in range(_first_tile(job, ends, start), _first_tile(job, ends, stop)):
        top = tile << bits
        length = min(height, layout.blocks - top) * width
        copy_block(job.read, as_bytes(x), initial + top * job.initial_pitch, 1, length)
        for at in range(ends[tile - 1] if tile else 0, ends[tile]):
            target = x + (terms[at] & (height - 1)) * width
            row = shift(values, (terms[at] >> bits) * layout.pitch)
            later_block = initial + (top + height + (at & (height - 1))) * job.initial_pitch
            later_row = as_bytes(values) + (terms[at + job.ahead] >> bits) * layout.pitch
            act_on_block(action, target, row, width, layout.columns, later_block, later_row)
        copy_block(job.write, out + top * layout.block_bytes, as_bytes(x), 1, length)
    return 0


@planner
def _plan(
    layout: RowList,
    dtypes: tuple[np.dtype, np.dtype, np.dtype],
    twin: bool,
    threads: int,
    action: Action,
    bits: int,
) -> tuple[Launch, Launch]:
    """For out, the index and the values."""
    tiles, formats = -(-layout.blocks >> bits), formats_for(action, *dtypes)
    sorters = max(1, min(threads, layout.rows // tiles))  # each has a count for every tile
    sorting = Sorting(layout.rows, bits, tiles, sorters)
    sort = Launch(sort_rows.compile(index=formats.pop("index")), sorting, sorters, 16 * layout.rows)

    size, length = dtypes[0].itemsize, layout.columns.length << bits
    row_bytes = layout.columns.length * layout.columns.values
    job = Segments(
        layout,
        bits,
        tiles,
        threads * limits.PIECES_PER_THREAD,
        blocks_ahead(row_bytes),
        layout.block_bytes * twin,
        block((1,), (length, size, size * twin), dtypes[0]),
        block((1,), (length, size, size), dtypes[0], streams=layout.streams),
    )
    work = 2 * layout.blocks * layout.block_bytes + layout.rows * row_bytes
    return sort, Launch(
        reduce_tiles.compile(**formats, action=action), job, job.units, work, length * size
    )


def reduce_segments(
    out: np.ndarray,
    initial: np.ndarray,
    numbers: np.ndarray,
    values: np.ndarray,
    layout: RowList,
    threads: int,
    action: Action,
    sample: Sample,
) -> None:
    # Hot blocks are often neighbours, and one tile of them must not keep the other threads waiting.
    bits = (tuning.SEGMENTS_TILE_BYTES // layout.block_bytes // 2).bit_length()
    while bits and sample.crowding(2 * threads - 1, bits) > 1:
        bits -= 1
    dtypes = out.dtype, numbers.dtype, values.dtype
    sort, reduce = _plan(layout, dtypes, initial.size > 1, threads, action, bits)
    places = np.zeros((sort.units, sort.job.tiles), np.int64)
    sort(address(numbers), address(places), 0)
    places[...] = places.T.cumsum().reshape(sort.job.tiles, -1).T - places
    terms = np.empty(layout.rows + reduce.job.ahead, np.int64)
    sort(*map(address, (numbers, places, terms)))
    reduce(*map(address, (out, initial, values, places[-1], terms)))
