"""Plain writes and their gradient: each row of the index bids its number, and the last one wins."""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Lookup
from fastgrad._core.dtypes import word_format
from fastgrad._core.shapes import broadcast_strides, contiguous_strides, lookup_dims
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.gather import (
    Picked,
    in_picked_words,
    picked_in,
    picked_offset,
    readable,
)
from fastgrad._cuda.general.scatter.claims import Table, bid, numbering, slot_of, table_for
from fastgrad._cuda.intrinsics import move
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import Layout, View
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, walk
from fastgrad._runtime.plans import planner


@cuda.jit
def claim_blocks(
    count: int, rows: Walk, numbers: Picked, hash_bits: int, table: Any, index: Any, bad: Any
) -> None:
    for row in range(first_item(), count, grid_step()):
        first, b, _ = offsets(rows, row)
        number, good = picked_offset(numbers, index, b)
        if good:
            bid(table, slot_of(table, hash_bits, first + number, True), np.uint64(row + 1))
        else:
            bad[0] = 1


@cuda.jit
def write_last(
    count: int,
    places: Walk,
    axes: Picked,
    owners: Walk,
    numbers: Picked,
    hash_bits: int,
    backwards: int,
    table: Any,
    index: Any,
    out: Any,
    values: Any,
) -> None:
    """Run `backwards`, the winner takes what it finds and leaves a zero, and others get zero."""
    for i in range(first_item(), count, grid_step()):
        (a, b, c), (first, row, _) = offsets(places, i), offsets(owners, i)
        offset, good = picked_offset(axes, index, b)
        if not good:
            continue
        slot = slot_of(table, hash_bits, first + picked_offset(numbers, index, b)[0], False)
        wins = table[slot] == np.uint64(row + 1)
        if wins and not backwards:
            move(out, a + offset, values, c)
        elif wins:
            move(values, c, out, a + offset)
            out[a + offset] = 0
        elif backwards:
            values[c] = 0


class _Plan(NamedTuple):
    rows: Walk  # over the rows of the index: the number of a block, and the index
    places: Walk  # over the words of the values: `out`, the index and the values
    owners: Walk  # over the same words: the number of their block, and of their row
    axes: Picked
    numbers: Picked
    table: Table
    word: str


@planner
def _plan(out: Layout, index: Layout, values: Layout, lookup: Lookup) -> _Plan:
    # Along the axes of a block only `x` moves, so one claim serves them all.
    pairs = zip(lookup.x_axes, lookup.index_axes, strict=True)
    block = {axis: a for axis, (a, b) in enumerate(pairs) if a is not None and b is None}
    blocks = tuple(1 if a in block.values() else n for a, n in enumerate(lookup.x_shape))
    numbered, numbers, destinations = numbering(lookup, index, blocks)
    row_dims = [dim for axis, dim in enumerate(numbered) if axis not in block]
    rows = walk(row_dims, (1, index.itemsize), (0, index.origin))

    # Each word of the values must also find its block's number, and its row's.
    row_shape = tuple(1 if axis in block else n for axis, n in enumerate(lookup.shape))
    row_steps = broadcast_strides(row_shape, contiguous_strides(row_shape, 1), len(row_shape))
    value_steps = broadcast_strides(values.shape, values.strides, len(lookup.shape))
    dims = lookup_dims(lookup, out.strides, index.strides, value_steps)
    dims = [(*dim, own[1], step) for dim, own, step in zip(dims, numbered, row_steps, strict=True)]
    dims, word = in_picked_words(dims, out, values, lookup)
    origins = out.origin, index.origin, values.origin
    places = walk([dim[:4] for dim in dims], (word, index.itemsize, word), origins)
    owners = walk([(dim[0], *dim[4:]) for dim in dims], (1, 1))
    axes, table = picked_in(out, word, index, lookup), table_for(destinations, rows[0][0])
    return _Plan(rows, places, owners, axes, numbers, table, word_format(word))


def scatter(
    queue: Queue, out: View, index: View, values: View, lookup: Lookup, backwards: bool, bad: View
) -> None:
    layouts = out.layout, index.layout, values.layout
    rows, places, owners, axes, numbers, table, word = _plan(*layouts, lookup)
    claims = table.cleared(queue), readable(queue, index)
    queue.run(claim_blocks, rows[0][0], rows, numbers, table.hash_bits, *claims, bad)
    how = places, axes, owners, numbers, table.hash_bits, int(backwards)
    queue.run(write_last, places[0][0], *how, *claims, out.flat(word), values.flat(word))
