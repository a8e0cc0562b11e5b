"""Plain writes of rows, in the order of the result, which is then written only once.

They become a gather, in which a row that a later one overwrites is never read.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import number_format
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import Choice, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move import actions
from fastgrad._cpu.fast.move.scatter.cut import TWIN, RowList
from fastgrad._cpu.fast.move.visit import LIST_LENGTH, SCRATCH_BYTES, list_owned
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer
from fastgrad._cpu.fast.vector.pointers import pointer_to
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
def _plan(layout: RowList, index: np.dtype, threads: int) -> Launch:
    size, format = layout.block_bytes, number_format(index)
    job = Overwrite(layout, actions.LookupAxis(size, 1, 0, 1), threads, actions.blocks_ahead(size))
    action = actions.STREAM if layout.streams else actions.GATHER
    body = overwrite_blocks.compile(places=format, index=format, action=action)
    return Launch(body, job, threads, 2 * layout.blocks * size + 8 * layout.rows, SCRATCH_BYTES)


def overwrite(arrays: tuple[Any, ...], layout: RowList, threads: int) -> None:
    """`arrays` are out, its twin, the numbered index and the values."""
    _plan(layout, arrays[2].dtype, threads)(*arrays, np.empty(layout.blocks, np.int64))


def pays(rows: RowList, action: actions.Action, start_from: int) -> bool:
    is_wide = tuning.OVERWRITE_BLOCK_BYTES <= rows.block_bytes <= tuning.WIDE_BLOCK_BYTES
    return is_wide and action == actions.WRITE and start_from == TWIN
