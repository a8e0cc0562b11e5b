"""Plain writes of rows, as a gather: a row that a later one overwrites is never read."""

from typing import NamedTuple

import numpy as np

from fastgrad._cpu.actions import GATHER, STREAM, act_on_block, blocks_ahead
from fastgrad._cpu.batches import LIST_BYTES, OWNED_BATCH, SCRATCH_BYTES, list_owned
from fastgrad._cpu.compiler import kernel
from fastgrad._cpu.ir.pointers import Integers, Pointer, pointer_to
from fastgrad._cpu.memory import address
from fastgrad._cpu.runtime import Launch, planner
from fastgrad._cpu.scatter.axes import Rows
from fastgrad._cpu.walk import Axis
from fastgrad._dtypes import number_format


class Overwrite(NamedTuple):
    rows: Axis
    blocks: Axis
    bytes: Axis  # of a block
    units: int
    ahead: int


@kernel
def overwrite_blocks(
    start: int,
    stop: int,
    places: Pointer,
    job: Overwrite,
    out: Pointer,
    initial: Pointer,
    index: Pointer,
    values: Pointer,
    sources: Integers,
    action: int,
) -> int:
    """Each block of a range comes from the last row that names it, or else from `initial`."""
    rows, blocks, listed = job.rows, job.blocks, places + LIST_BYTES
    low, high = blocks.length * start // job.units, blocks.length * stop // job.units
    for block in range(low, high):
        sources[block] = initial.address + block * blocks.b
    for first in range(0, rows.length, OWNED_BATCH):
        for i in range(list_owned(places, index, first, rows.length, low, high)):
            sources[places[i]] = values.address + (first + listed[i]) * rows.c
    for block in range(low, high):
        source, to = pointer_to(sources[block]), out + block * blocks.a
        later = pointer_to(sources[min(block + job.ahead, high - 1)])
        act_on_block(action, source, to, blocks.a, job.bytes, later, to)
    return 0


@planner
def _plan(layout: Rows, index: np.dtype, threads: int) -> Launch:
    rows, _, blocks = layout
    job = Overwrite(rows, blocks, Axis(blocks.a, 1, 0, 1), threads, blocks_ahead(blocks.a))
    format, action = number_format(index), STREAM if layout.streams else GATHER
    body = overwrite_blocks.compile(places=format, index=format, action=action)
    work = 2 * blocks.length * blocks.a + 8 * rows.length
    return Launch(body, job, threads, work, SCRATCH_BYTES)


def overwrite(
    out: np.ndarray,
    initial: np.ndarray,
    numbers: np.ndarray,
    values: np.ndarray,
    layout: Rows,
    threads: int,
) -> None:
    if not layout.blocks.b:
        initial = np.repeat(initial, layout.columns.length)
    sources = np.empty(layout.blocks.length, np.int64)
    _plan(layout, numbers.dtype, threads)(*map(address, (out, initial, numbers, values, sources)))
