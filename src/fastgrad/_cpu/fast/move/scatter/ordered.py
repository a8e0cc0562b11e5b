"""Scattering rows in the order of the result, which is then written only once.

In the order of the index, a result that outgrows the caches comes back from memory for every row.
Plain writes become a gather, in which a row that a later one overwrites is never read. Reductions
sort the rows by tile, and finish each tile in cache.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastgrad._core.backend import Groups
from fastgrad._core.dtypes import number_format
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import Choice, inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move import actions
from fastgrad._cpu.fast.move.blocks import Block, block, copy_block
from fastgrad._cpu.fast.move.buckets import Buckets
from fastgrad._cpu.fast.move.scatter.cut import IN_PLACE, TWIN, RowList, Sample
from fastgrad._cpu.fast.move.visit import LIST_LENGTH, OWNED_BATCH, SCRATCH_BYTES, list_owned
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer
from fastgrad._cpu.fast.vector.pointers import as_bytes, pointer_to, shift
from fastgrad._runtime import limits
from fastgrad._runtime.plans import planner


class Overwrite(NamedTuple):
    layout: RowList
    bytes: actions.LookupAxis  # of a block
    units: int
    ahead: int


@kernel
def overwrite_blocks(
    start: int,
    stop: int,
    places: Pointer,
    job: Overwrite,
    out: Bytes,
    x: Bytes,
    index: Pointer,
    values: Bytes,
    sources: Integers,
    action: Choice,
) -> int:
    """Each block of a range comes from the last row that names it, or else from `x`, a twin."""
    layout, size, listed = job.layout, job.layout.block_bytes, places + LIST_LENGTH
    low, high = layout.blocks * start // job.units, layout.blocks * stop // job.units
    for nth in range(low, high):
        sources[nth] = x.address + nth * size
    for first in range(0, layout.rows, OWNED_BATCH):
        for i in range(list_owned(places, index, first, layout.rows, low, high)):
            sources[places[i]] = values.address + (first + listed[i]) * layout.pitch
    for nth in range(low, high):
        source, to = pointer_to(sources[nth]), out + nth * size
        later = pointer_to(sources[min(nth + job.ahead, high - 1)])
        actions.act_on_block(action, source, to, size, job.bytes, later, to)
    return 0


@planner
def _plan_overwrite(layout: RowList, index: np.dtype, threads: int) -> Launch:
    size, format = layout.block_bytes, number_format(index)
    job = Overwrite(layout, actions.LookupAxis(size, 1, 0, 1), threads, actions.blocks_ahead(size))
    action = actions.STREAM if layout.streams else actions.GATHER
    body = overwrite_blocks.compile(places=format, index=format, action=action)
    return Launch(body, job, threads, 2 * layout.blocks * size + 8 * layout.rows, SCRATCH_BYTES)


class Segments(NamedTuple):
    layout: RowList
    bits: int
    tiles: int
    units: int
    ahead: int
    initial_pitch: int  # between its blocks: 0 for a constant
    read: Block
    write: Block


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
    """A tile is finished in `x`, which is scratch, while the next one's initial values arrive.

    A term is a row, with its block's place in the tile in the low bits.
    """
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
            actions.act_on_block(action, target, row, width, layout.columns, later_block, later_row)
        copy_block(job.write, out + top * layout.block_bytes, as_bytes(x), 1, length)
    return 0


@planner
def _plan(
    layout: RowList,
    dtypes: tuple[np.dtype, np.dtype, np.dtype],
    twin: bool,
    threads: int,
    action: actions.Action,
    bits: int,
) -> Launch:
    """`dtypes` holds those of `out`, of the index and of the values."""
    tiles, formats = -(-layout.blocks >> bits), actions.formats_for(action, *dtypes)
    del formats["index"]
    size, length = dtypes[0].itemsize, layout.columns.length << bits
    row_bytes = layout.columns.length * layout.columns.values
    read = block((1,), (length, size, size * twin), dtypes[0])
    write = block((1,), (length, size, size), dtypes[0], streams=layout.streams)
    units, ahead = threads * limits.PIECES_PER_THREAD, actions.blocks_ahead(row_bytes)
    job = Segments(layout, bits, tiles, units, ahead, layout.block_bytes * twin, read, write)
    work = 2 * layout.blocks * layout.block_bytes + layout.rows * row_bytes
    body = reduce_tiles.compile(**formats, action=action)
    return Launch(body, job, job.units, work, length * size)


def scatter(arrays: tuple[Any, ...], layout: RowList, threads: int, action: actions.Action) -> bool:
    """Return whether it was done. `arrays` are out, initial, the numbered index and the values."""
    out, initial, numbers, values = arrays
    if action == actions.WRITE:
        sources = np.empty(layout.blocks, np.int64)
        _plan_overwrite(layout, numbers.dtype, threads)(*arrays, sources)
        return True
    sample = Sample(numbers, layout.blocks)
    if sample.crowding(threads) > 1:  # sums into one hot block are better shared by columns
        return False
    # Hot blocks are often neighbours, and one tile of them must not keep the other threads waiting.
    bits = (tuning.SEGMENTS_TILE_BYTES // layout.block_bytes // 2).bit_length()
    while bits and sample.crowding(2 * threads - 1, bits) > 1:
        bits -= 1
    dtypes = out.dtype, numbers.dtype, values.dtype
    reduce = _plan(layout, dtypes, initial.size > 1, threads, action, bits)
    rows = as_strided(numbers, (layout.rows,), (numbers.itemsize,))  # less any broadcast axes
    buckets = Buckets(Groups(rows, reduce.job.tiles), bits)
    ends, terms = buckets.starts[1:], buckets.order()
    reduce(out, initial, values, ends, terms)
    return True


def pays(rows: RowList, action: actions.Action, start_from: int) -> bool:
    size = rows.block_bytes
    if start_from == IN_PLACE or action == actions.TAKE or size > tuning.WIDE_BLOCK_BYTES:
        return False
    if action == actions.WRITE:
        return start_from == TWIN and size >= tuning.OVERWRITE_BLOCK_BYTES
    return size >= tuning.SEGMENTS_BLOCK_BYTES and rows.blocks * size >= tuning.SEGMENTS_BYTES
