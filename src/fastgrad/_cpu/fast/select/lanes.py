"""Short slices: sort a vector of them at a time, one in each lane, with no branch on the data."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import kind
from fastgrad._core.keys import Code
from fastgrad._core.order import ranks
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import Constant, inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.scratch import lay_out, odd_lines
from fastgrad._cpu.fast.select.encode import encode_column, encoder
from fastgrad._cpu.fast.select.finish import Finishing, finishing
from fastgrad._cpu.fast.select.load import (
    Fetch,
    fetch,
    fetcher,
    fetching,
    prefetch_part,
    prefetch_share,
)
from fastgrad._cpu.fast.select.network import pick, program, sort_column
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector.pointers import (
    VECTOR_BYTES,
    Bytes,
    Floats,
    Integers,
    Pointer,
    Table,
    as_bytes,
    opaque,
    shift,
)
from fastgrad._cpu.fast.vector.simd import largest, load, smallest, splat, store
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import Walk, last_axis, offsets, run_length, walk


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
    n: int
    width: int  # slices in a panel
    pitch: int  # elements between its rows
    code: Code
    encode: Annotated[Any, encode_column]
    quantiles: int
    ranks: Table  # by quantile and count: the lower and the upper rank
    filler_can_tie: bool


@kernel
def locate_in_column(job: Columns, scratch: Pointer, values: Bytes, mask: Bytes, lane: int) -> int:
    """Turn the ranks of the keys that were picked from the sorted column into positions."""
    n, lanes, areas = job.n, scratch.lanes, job.areas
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


class Lanes(NamedTuple):
    columns: Columns
    load: Fetch
    fetch: Annotated[Any, fetch]
    share: int  # for `prefetch_part`
    height: int  # rows in a column, with padding
    steps: Table
    step_count: int
    sort: Annotated[Any, sort_column]
    locate: Annotated[Any, locate_in_column]
    results: Walk
    result_step: int
    finishing: Finishing


@inline
def _write_panel(
    job: Lanes,
    scratch: Pointer,
    first: int,
    last: int,
    values: Bytes,
    index: Integers,
    weight: Floats,
    empty: Bytes,
) -> int:
    results, width, step = job.finishing.job, job.columns.width, job.result_step
    at, flags = first, 0
    while at < last:
        run, (place, _, _) = run_length(job.results, at, last), offsets(job.results, at)
        counts = shift(scratch, job.columns.areas.counts) + (at - first)
        for nth in range(results.quantiles):
            keys = shift(scratch, job.columns.areas.picked) + (4 * nth * width + at - first)
            flags |= call(
                job.finishing.finish,
                results,
                nth,
                place,
                step,
                run,
                keys,
                keys + width,
                counts,
                values,
                weight,
                empty,
                values,
            )
            pairs = index + (nth * results.slices + place) * 2
            for i in range(run if index.address else 0):
                pairs[2 * i * step] = keys[2 * width + i]
                pairs[2 * i * step + 1] = keys[3 * width + i]
        at += run
    return flags


@kernel
def select_lanes(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Lanes,
    x: Bytes,
    where: Bytes,
    values: Bytes,
    index: Integers,
    weight: Floats,
    empty: Bytes,
    locates: Constant,
) -> int:
    """A unit is a panel: load it, then encode, sort and pick a column at a time, then finish."""
    slices, columns, areas = job.load.slices, job.columns, job.columns.areas
    n, width, lanes = columns.n, columns.width, scratch.lanes
    column, picked = shift(scratch, areas.column) + lanes, shift(scratch, areas.picked)
    panel, mask = as_bytes(scratch) + areas.panel, as_bytes(scratch) + areas.mask
    for row in range(n, job.height):
        store(column + opaque(row) * lanes, splat(scratch, scratch.largest))

    flags = 0
    for unit in range(start, stop):
        first, last = unit * width, min((unit + 1) * width, slices.kept.size)
        call(job.fetch, job.load, x, where, first, last, 0, n, panel, mask)
        upcoming, _, _ = offsets(slices.kept, last)
        least, most = n, 0  # these only widen, so that the loop over counts is predicted
        for lane in range(0, last - first, lanes):
            prefetch_part(slices, x, upcoming, width, job.share, lane, lanes)
            source = panel + lane * slices.itemsize
            call(
                columns.encode,
                column,
                source,
                mask + lane,
                n,
                columns.pitch,
                scratch.largest,
                columns.code,
            )
            call(job.sort, column, job.steps, job.step_count)
            count = load(column - lanes)
            store(shift(scratch, areas.counts) + lane, count)
            least, most = min(least, max(smallest(count), 1)), max(most, largest(count))
            for nth in range(columns.quantiles):
                table, to = columns.ranks + nth * (n + 1) * 2, picked + (4 * nth * width + lane)
                lower, upper, lower_rank, upper_rank = pick(column, count, least, most, table)
                store(to, lower)
                store(to + width, upper)
                if locates:
                    store(to + 2 * width, lower_rank)
                    store(to + 3 * width, upper_rank)
            if locates:
                call(job.locate, columns, scratch, source, mask + lane, lane)
        flags |= _write_panel(job, scratch, first, last, values, index, weight, empty)
    return flags


def panel_width(slicing: Slicing, key_size: int) -> int:
    size, lanes = slicing.dtype.itemsize, VECTOR_BYTES // key_size
    width = tuning.PANEL_BYTES // (slicing.length * size + 4 * slicing.quantiles * key_size)
    if slicing.across:
        width = max(width, tuning.PANEL_ROW_BYTES // size)
    return min(max(width // 32 * 32, 32), -(-slicing.count // lanes) * lanes)


def plan(slicing: Slicing) -> Launch:
    n, size, selection = slicing.length, slicing.dtype.itemsize, slicing.selection
    key_size = max(size, 2)  # a lane also counts to n
    key, width = f"i{key_size}", panel_width(slicing, key_size)
    pairs = [[ranks(max(c, 1), q, selection.method)[:2] for c in range(n + 1)] for q in selection.q]
    table = np.array(pairs, np.int64)
    steps, height = program(n, int(table.max()) + 1)

    pitch = odd_lines(width * size) // size
    line = width * key_size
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
    skips = slicing.slices.masked or selection.nodata is not None
    columns = Columns(
        areas,
        n,
        width,
        pitch,
        slicing.code,
        encoder(encode_column, slicing, key),
        slicing.quantiles,
        table,
        filler_can_tie=skips and kind(slicing.dtype) != "f",
    )
    job = Lanes(
        columns,
        fetching(slicing, width, 1, pitch),
        fetcher(slicing),
        prefetch_share(slicing, width),
        height,
        steps,
        len(steps),
        sort_column.compile(column=key),
        locate_in_column.compile(scratch=key) if slicing.locates else None,
        walk(slicing.results),
        (*last_axis(slicing.results), 0)[1],
        finishing(slicing.selection, slicing.dtype, slicing.count, key),
    )
    body = select_lanes.compile(scratch=key, locates=slicing.locates)
    return Launch(body, job, -(-slicing.count // width), slicing.work, scratch)
