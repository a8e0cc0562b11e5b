"""Plain writes of rows, as a gather: a row that a later one overwrites is never read."""

from typing import NamedTuple

import numpy as np

from fastgrad._core.dtypes import number_format
from fastgrad._cpu.fast.compiler import Choice, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move.actions import GATHER, STREAM, LookupAxis, act_on_block, blocks_ahead
from fastgrad._cpu.fast.move.scatter.cut import RowList
from fastgrad._cpu.fast.move.visit import LIST_LENGTH, OWNED_BATCH, SCRATCH_BYTES, list_owned
from fastgrad._cpu.fast.vector.pointers import Bytes, Integers, Pointer, pointer_to
from fastgrad._cpu.memory import address
from fastgrad._runtime.plans import planner


class Overwrite(NamedTuple):
    layout: RowList
    bytes: LookupAxis  # of a block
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
    for block in range(low, high):
        sources[block] = x.address + block * size
    for first in range(0, layout.rows, OWNED_BATCH):
        for i in range(list_owned(places, index, first, layout.rows, low, high)):
            sources[places[i]] = values.address + (first + listed[i]) * layout.pitch
    for block in range(low, high):
        source, to = pointer_to(sources[block]), out + block * size
        later = pointer_to(sources[min(block + job.ahead, high - 1)])
        act_on_block(action, source, to, size, job.bytes, later, to)
    return 0


@planner
def _plan(layout: RowList, index: np.dtype, threads: int) -> Launch:
    size, format = layout.block_bytes, number_format(index)
    job = Overwrite(layout, LookupAxis(size, 1, 0, 1), threads, blocks_ahead(size))
    body = overwrite_blocks.compile(
        places=format, index=format, action=STREAM if layout.streams else GATHER
    )
    return Launch(body, job, threads, 2 * layout.blocks * size + 8 * layout.rows, SCRATCH_BYTES)


def overwrite(
    out: np.ndarray,
    x: np.ndarray,
    numbers: np.ndarray,
    values: np.ndarray,
    layout: RowList,
    threads: int,
) -> None:
    sources = np.empty(layout.blocks, np.int64)
    _plan(layout, numbers.dtype, threads)(*map(address, (out, x, numbers, values, sources)))
