"""Short slices side by side in a panel: sorting a vector of them at a time, one in each lane."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import lay_out, odd_lines
from fastgrad._cpu.fast.select.encode import encode_column, encoder
from fastgrad._cpu.fast.select.finish import Finishing, finishing
from fastgrad._cpu.fast.select.network import pick, sort_column
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, Pointer, Table, as_bytes, shift
from fastgrad._cpu.fast.vector.simd import largest, load, smallest, splat, store
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._math.keys import Code
from fastgrad._math.order import ranks


class Areas(NamedTuple):
    """Of scratch. A column has a row of counts before it; a line has a key for each slice."""

    column: int
    unsorted: int  # a column, with the other filler
    twin: int  # and one with the usual filler, where a key could equal either
    counts: int  # a line
    picked: int  # for each quantile four lines: lower keys, upper keys, and their positions
    panel: int
    mask: int


class Columns(NamedTuple):
    """How to make a column of keys from a panel, and where its results are."""

    areas: Areas
    longest: int
    width: int  # slices in a panel
    pitch: int  # elements between its rows
    itemsize: int
    code: Code
    encode: Annotated[Any, encode_column]
    quantiles: int
    ranks: Table  # by quantile and count: the lower and the upper rank
    filler_can_tie: bool


@kernel
def locate_in_column(job: Columns, scratch: Pointer, n: int, lane: int) -> int:
    """Turn the ranks of the keys that were picked from the sorted column into positions."""
    lanes, areas = scratch.lanes, job.areas
    values = as_bytes(scratch) + (areas.panel + lane * job.itemsize)
    mask = as_bytes(scratch) + (areas.mask + lane)
    column = shift(scratch, areas.column) + lanes
    unsorted = twin = shift(scratch, areas.unsorted) + lanes
    call(job.encode, unsorted, values, mask, n, job.pitch, ~scratch.largest, job.code)
    if job.filler_can_tie:
        twin = shift(scratch, areas.twin) + lanes
        call(job.encode, twin, values, mask, n, job.pitch, scratch.largest, job.code)
    count = load(column - lanes)
    for nth in range(job.quantiles):
        keys = shift(scratch, areas.picked) + (4 * nth * job.width + lane)
        places = keys + 2 * job.width
        lower, upper = load(keys), load(keys + job.width)
        lower_rank, upper_rank = load(places), load(places + job.width)
        # Less the smaller keys, a rank says how many of its equals a stable sort passes first.
        for row in range(n):
            key = load(column + row * lanes)
            lower_rank += key < lower
            upper_rank += key < upper
        first = second = splat(column, 0)
        for row in range(n):
            key, its_twin = load(unsorted + row * lanes), load(twin + row * lanes)
            lower_rank += (key == lower) & (its_twin == lower)
            upper_rank += (key == upper) & (its_twin == upper)
            first -= lower_rank >= 0
            second -= upper_rank >= 0
        store(places, first | (count < 1))
        store(places + job.width, second | (count < 1))
    return 0


class Panels(NamedTuple):
    columns: Columns
    sort: Annotated[Any, sort_column]
    locate: Annotated[Any, locate_in_column]
    finishing: Finishing


@inline
def select_in_column(
    job: Panels,
    scratch: Pointer,
    n: int,
    lane: int,
    steps: Table,
    step_count: int,
    least: int,
    most: int,
    locates: int,
) -> tuple[int, int]:
    """Rows past `n` hold the filler. Returns `least` and `most`, widened to take in each count.

    They only widen, so that the loop over counts is predicted.
    """
    columns, areas, lanes = job.columns, job.columns.areas, scratch.lanes
    column, width = shift(scratch, areas.column) + lanes, columns.width
    values = as_bytes(scratch) + (areas.panel + lane * columns.itemsize)
    mask = as_bytes(scratch) + (areas.mask + lane)
    call(columns.encode, column, values, mask, n, columns.pitch, scratch.largest, columns.code)
    call(job.sort, column, steps, step_count)
    count = load(column - lanes)
    store(shift(scratch, areas.counts) + lane, count)
    least, most = min(least, max(smallest(count), 1)), max(most, largest(count))
    for nth in range(columns.quantiles):
        table = columns.ranks + nth * (columns.longest + 1) * 2
        to = shift(scratch, areas.picked) + (4 * nth * width + lane)
        lower, upper, lower_rank, upper_rank = pick(column, count, least, most, table)
        store(to, lower)
        store(to + width, upper)
        if locates:
            store(to + 2 * width, lower_rank)
            store(to + 3 * width, upper_rank)
    if locates:
        call(job.locate, columns, scratch, n, lane)
    return least, most


@inline
def write_run(
    job: Panels, scratch: Pointer, first: int, run: int, place: int, step: int, out: Any
) -> int:
    """Finish some slices of the panel, from its `first` on. `out` holds a `Selected`'s arrays."""
    results, areas, width = job.finishing.job, job.columns.areas, job.columns.width
    values, index, weight, empty = out
    counts, finish, flags = shift(scratch, areas.counts) + first, job.finishing.finish, 0
    for nth in range(results.quantiles):
        lower = shift(scratch, areas.picked) + (4 * nth * width + first)
        upper, pairs = lower + width, index + (nth * results.slices + place) * 2
        flags |= call(
            finish,
            results,
            nth,
            place,
            step,
            run,
            lower,
            upper,
            counts,
            values,
            weight,
            empty,
            values,
        )
        for i in range(run if index.address else 0):
            pairs[2 * i * step] = lower[2 * width + i]
            pairs[2 * i * step + 1] = lower[3 * width + i]
    return flags


def lane_size(slicing: Slicing) -> int:
    """A lane also counts to the length of a slice."""
    return max(slicing.dtype.itemsize, 2)


def rank_table(selection: Selection, longest: int) -> np.ndarray:
    counts, method = range(longest + 1), selection.method
    pairs = [[ranks(max(count, 1), q, method)[:2] for count in counts] for q in selection.q]
    return np.array(pairs, np.int64)


def panels(slicing: Slicing, width: int, table: np.ndarray, height: int) -> tuple[Panels, int]:
    """And the bytes of scratch. A sort touches `height` rows."""
    n, size, key = slicing.length, slicing.dtype.itemsize, f"i{lane_size(slicing)}"
    pitch, line = odd_lines(width * size) // size, width * lane_size(slicing)
    unsorted = (n + 1) * VECTOR_BYTES * slicing.locates
    areas, scratch = lay_out(
        Areas(
            column=(max(height, n) + 1) * VECTOR_BYTES,
            unsorted=unsorted,
            twin=unsorted,
            counts=line,
            picked=4 * slicing.quantiles * line,
            panel=n * pitch * size,
            mask=n * pitch * slicing.slices.masked,
        )
    )
    encoding = size, slicing.code, encoder(encode_column, slicing, key)
    job = Panels(
        Columns(
            areas, n, width, pitch, *encoding, slicing.quantiles, table, slicing.filler_can_tie
        ),
        sort_column.compile(column=key),
        locate_in_column.compile(scratch=key) if slicing.locates else None,
        finishing(slicing.selection, slicing.dtype, slicing.count, key),
    )
    return job, scratch
