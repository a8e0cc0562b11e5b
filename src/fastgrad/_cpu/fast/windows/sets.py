"""Windows of any lengths along a row, as sets of ranks in the way of `sliding`.

A tile takes windows while it is at most a few times as long as the shortest of them. So its members
lie close together, and ranking it costs little for each step, however bursty the lengths are.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import number_format
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.compiler import Choice, Constant, inline, kernel
from fastgrad._cpu.fast.launch import lay_out
from fastgrad._cpu.fast.move.blocks import copy_bytes
from fastgrad._cpu.fast.select.encode import read_vector, traits_of
from fastgrad._cpu.fast.select.finish import decode
from fastgrad._cpu.fast.sort import CELL, scratch_bytes, sort_cells
from fastgrad._cpu.fast.vector import Counters, Integers, Pointer
from fastgrad._cpu.fast.vector.bits import nth_bit
from fastgrad._cpu.fast.vector.pointers import as_bytes, floats, integers, opaque, shift
from fastgrad._cpu.fast.vector.simd import store
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import split
from fastgrad._cpu.fast.windows.ranking import WORD
from fastgrad._cpu.fast.windows.sliding import LEAP_BITS, MEMBER, seek
from fastgrad._math.keys import Code, code_for

LINE = 128  # results that are finished at a time
_WINDOWS = 4  # of the shortest kind, in a tile


class Areas(NamedTuple):
    keys: int
    flags: int  # and then spare room for the sort
    values: int  # as float64, and infinite where they are missing
    items: int
    sort: int
    ranks: int
    members: int
    stretches: int
    lower: int  # a line of each
    upper: int
    counts: int
    own: int


@kernel
def load_run(
    areas: Areas,
    code: Code,
    scratch: Integers,
    data: Inputs,
    first: int,
    n: int,
    like: Pointer,
    traits: Choice,
    decodes: Constant,
) -> int:
    """Give `n` cells from `first` on their keys, flags and values. `like` is the scratch again."""
    keys, flags = shift(scratch, areas.keys), shift(scratch, areas.flags)
    staged, mask = shift(like, areas.items), as_bytes(scratch) + areas.members
    copy_bytes(as_bytes(staged), data.x + first * like.itemsize, n * like.itemsize)
    if traits.masked:
        copy_bytes(mask, data.where + first, n)
    for i in range(0, n, keys.lanes):
        key, skipped, _ = read_vector(keys, staged + i, mask + i, code, traits)
        store(keys + i, key)
        store(flags + i, skipped + 1)
    values = floats(shift(scratch, areas.values))
    for i in range(n if decodes else 0):
        values[i] = np.float64(decode(like, keys[i])) if flags[i] else math.inf
    return 0


class Tiles(NamedTuple):
    areas: Areas
    code: Code
    load: Annotated[Any, load_run]
    sort: Annotated[Any, sort_cells]
    n: int
    stretch: int  # the results of a unit
    stretches: int  # in a row
    least: int  # cells that a tile may have beyond its share
    cells: int  # the most in a tile
    nowhere: int  # the rank of the cells that are missing
    leaps: bool


@inline
def results_of(job: Tiles, unit: int) -> tuple[int, int, int]:
    """Return where the unit's row starts, and its first result and its end within that."""
    row, nth = split(unit, job.stretches)
    return row * job.n, nth * job.stretch, min((nth + 1) * job.stretch, job.n)


@kernel
def rank_spans(
    job: Tiles,
    scratch: Counters,
    data: Inputs,
    origin: int,
    starts: Integers,
    stops: Integers,
    n: int,
) -> int:
    """Rank a tile for some of these `n` windows, and start with no members. Return how many."""
    areas, words, taken, shortest = job.areas, integers(scratch), 1, stops[0] - starts[0]
    while taken < n:
        shortest = min(shortest, stops[taken] - starts[taken])
        if stops[taken] - starts[0] > _WINDOWS * shortest + job.least:
            break
        taken += 1
    cells, present = stops[taken - 1] - starts[0], 0
    call(job.load, areas, job.code, words, data, origin + starts[0], cells, words)
    items, flags, rank_of = (
        shift(words, areas.items),
        shift(words, areas.flags),
        shift(scratch, areas.ranks),
    )
    for cell in range(cells):
        items[present], rank_of[cell] = opaque(cell), job.nowhere
        present += flags[cell]
    call(job.sort, items, flags, present, shift(words, areas.keys), shift(words, areas.sort))
    for rank in range(present):
        items[rank] &= CELL
        rank_of[items[opaque(rank)]] = rank
    for rank in range(present + WORD):
        as_bytes(scratch)[areas.members + rank] = 0
    for part in range((present >> LEAP_BITS) + 1):
        shift(scratch, areas.stretches)[opaque(part)] = 0
    return taken


@inline
def change(job: Tiles, scratch: Counters, cell: int, sign: int) -> int:
    """Add a cell to the members, or with a `sign` of -1 take it out. Return its rank."""
    rank = shift(scratch, job.areas.ranks)[opaque(cell)]
    as_bytes(scratch)[job.areas.members + rank] = MEMBER if sign > 0 else 0
    if job.leaps:
        shift(scratch, job.areas.stretches)[rank >> LEAP_BITS] += sign
    return rank


@inline
def passed(cursor: Any, rank: int, sign: int) -> Any:
    """A cursor is a rank, and how many members lie below it."""
    return cursor[0], cursor[1] + sign * np.int64(rank < cursor[0])


@inline
def find(job: Tiles, scratch: Counters, cursor: Any, nth: int) -> tuple[Any, int]:
    """Move a cursor to the `nth` member. Return it, and that member's cell."""
    members, stretches = as_bytes(scratch) + job.areas.members, shift(scratch, job.areas.stretches)
    at, below, word = seek(members, stretches, job.leaps != 0, cursor[0], cursor[1], nth)
    return (at, below), shift(integers(scratch), job.areas.items)[at + nth_bit(word, nth - below)]


def tiles_of(
    n: int, dtype: np.dtype, masked: bool, selection: Selection, longest: int, own: int | None
) -> tuple[Tiles, int]:
    """Also return the bytes of scratch. A caller with its `own` bytes also gets the values."""
    cells = min(n, _WINDOWS * longest + tuning.LEAST_SPAN)
    nowhere, words = (cells + WORD >> LEAP_BITS) + 1 << LEAP_BITS, 8 * (cells + WORD)
    loaded = words, words, 0 if own is None else words, words
    sets = scratch_bytes(cells), 4 * cells, nowhere + WORD, 4 * (nowhere >> LEAP_BITS)
    areas, scratch = lay_out(Areas(*loaded, *sets, 8 * LINE, 8 * LINE, 8 * LINE, own or 0))
    traits = traits_of(dtype, selection, masked)
    steps = (
        load_run.compile(like=number_format(dtype), traits=traits, decodes=own is not None),
        sort_cells.compile(),
    )
    stretch, leaps = max(2 * _WINDOWS * longest, 8 * tuning.LEAST_SPAN), cells > tuning.LEAP_CELLS
    sizes = n, stretch, -(-n // stretch), tuning.LEAST_SPAN, cells, nowhere
    return Tiles(areas, code_for(dtype, selection.nodata), *steps, *sizes, leaps), scratch
