"""Scattering rows in the order of the result, which is then written only once.

Plain writes become a gather, in which a row that a later one overwrites is never read. Reductions
sort the rows by tile, and finish each tile in cache.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Groups
from fastgrad._core.dtypes import number_format
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.buckets import Buckets, first_bucket
from fastgrad._cpu.fast.compiler import Choice, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move import actions
from fastgrad._cpu.fast.move.blocks import Block, block, copy_block
from fastgrad._cpu.fast.move.scatter.cut import IN_PLACE, TWIN, RowList
from fastgrad._cpu.fast.move.visit import LIST_LENGTH, SCRATCH_BYTES, list_owned
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer
from fastgrad._cpu.fast.vector.pointers import as_bytes, pointer_to, shift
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
    first = 0
    while first < layout.rows:
        count, following = list_owned(places, index, first, layout.rows, low, high)
        for i in range(count):
            sources[places[i]] = values.address + (first + listed[i]) * layout.pitch
        first = following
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


class Tiles(NamedTuple):
    layout: RowList
    bits: int  # of a block's place in its tile, which are the low ones of a term
    number: int
    share: int  # the rows and blocks of a unit, taken together
    ahead: int
    initial_pitch: int  # between its blocks: 0 for a constant
    read: Block
    write: Block


@kernel
def reduce_tiles(
    start: int,
    stop: int,
    x: Pointer,
    job: Tiles,
    out: Bytes,
    initial: Bytes,
    values: Pointer,
    starts: Integers,
    terms: Integers,
    action: Choice,
) -> int:
    """A tile is finished in `x`, which is scratch, while the next one's initial values arrive."""
    layout, height, width = job.layout, 1 << job.bits, job.layout.columns.length
    first = first_bucket(starts, job.number, height, start * job.share)
    for tile in range(first, first_bucket(starts, job.number, height, stop * job.share)):
        top, length = tile * height, min(height, layout.blocks - tile * height) * width
        copy_block(job.read, as_bytes(x), initial + top * job.initial_pitch, 1, length)
        for at in range(starts[tile], starts[tile + 1]):
            term, later = terms[at], terms[min(at + job.ahead, layout.rows - 1)]
            target = x + (term & height - 1) * width
            row = shift(values, (term >> job.bits) * layout.pitch)
            later_block = initial + (top + height + (at & height - 1)) * job.initial_pitch
            later_row = as_bytes(values) + (later >> job.bits) * layout.pitch
            actions.act_on_block(action, target, row, width, layout.columns, later_block, later_row)
        copy_block(job.write, out + top * layout.block_bytes, as_bytes(x), 1, length)
    return 0


@planner
def _plan_tiles(layout: RowList, dtypes: Any, twin: bool, action: actions.Action) -> Launch:
    """`dtypes` holds those of `out`, of the index and of the values."""
    bits = (tuning.SORTED_TILE_BYTES // layout.block_bytes // 2).bit_length()
    size, length = dtypes[0].itemsize, layout.columns.length << bits
    tiles = -(-layout.blocks >> bits)
    read = block((1,), (length, size, size * twin), dtypes[0])
    write = block((1,), (length, size, size), dtypes[0], streams=layout.streams)
    share, ahead = layout.rows // tiles + 2**bits + 1, actions.blocks_ahead(layout.block_bytes)
    job = Tiles(layout, bits, tiles, share, ahead, layout.block_bytes * twin, read, write)
    formats, rows = actions.formats_for(action, *dtypes), 2 * layout.blocks + layout.rows
    body = reduce_tiles.compile(x=formats["x"], values=formats["values"], action=action)
    return Launch(body, job, tiles, rows * layout.block_bytes, length * size)


def scatter(arrays: tuple[Any, ...], layout: RowList, threads: int, action: actions.Action) -> bool:
    """Return whether it was done. `arrays` are out, initial, the numbered index and the values."""
    out, initial, numbers, values = arrays
    if action == actions.WRITE:
        _plan_overwrite(layout, numbers.dtype, threads)(*arrays, np.empty(layout.blocks, np.int64))
        return True
    launch = _plan_tiles(layout, (out.dtype, numbers.dtype, values.dtype), initial.size > 1, action)
    rows = np.lib.stride_tricks.as_strided(numbers, (layout.rows,), (numbers.itemsize,))
    buckets = Buckets(Groups(rows, launch.job.number), launch.job.bits)
    is_even = buckets.sizes.max() * threads <= layout.rows  # or a hot tile keeps the others waiting
    return is_even and not launch(
        out, initial, values, buckets.starts, buckets.order(rows, launch.job.bits)
    )


def pays(rows: RowList, action: actions.Action, start_from: int) -> bool:
    size = rows.block_bytes
    if start_from == IN_PLACE or action == actions.TAKE or size > tuning.WIDE_BLOCK_BYTES:
        return False
    if action == actions.WRITE:
        return start_from == TWIN and size >= tuning.OVERWRITE_BLOCK_BYTES
    return size >= tuning.SORTED_BLOCK_BYTES and rows.blocks * size >= tuning.SORTED_BYTES
