"""Short slices side by side in a panel: sort a vector of them at a time, one in each lane."""

import functools
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs, Outputs
from fastgrad._cpu.fast.compiler import Constant, inline, kernel
from fastgrad._cpu.fast.launch import Launch, lay_out, odd_lines
from fastgrad._cpu.fast.select.bisect import ROWS_AT_ONCE, bisect_column
from fastgrad._cpu.fast.select.encode import encode_column, encoder
from fastgrad._cpu.fast.select.finish import Finishing, finishing, write_line
from fastgrad._cpu.fast.select.load import (
    Loader,
    load_slices,
    loader,
    prefetch_part,
    prefetch_share,
    spare_bytes,
)
from fastgrad._cpu.fast.select.network import pick, program, sort_column
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector import Bytes, Pointer, Table
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, as_bytes, opaque, shift
from fastgrad._cpu.fast.vector.simd import largest, load, smallest, splat, store
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import Walk, last_axis, offsets, run_length, walk
from fastgrad._math.keys import Code
from fastgrad._math.order import ranks


class Areas(NamedTuple):
    """In the scratch, a column has a row of counts before it, and a line a key for each slice."""

    column: int
    spare: int  # another column, of unsorted keys with the other filler or of deviations
    twin: int  # and one with the usual filler, where a key could equal either
    counts: int  # a line
    picked: int  # for each quantile four lines: lower keys, upper keys, and their positions
    panel: int
    mask: int
    raw: int  # the panel before it is scaled


class Columns(NamedTuple):
    """How to make a column of keys from a panel, and where its results are."""

    areas: Areas
    width: int  # slices in a panel
    pitch: int  # elements between its rows
    itemsize: int
    code: Code
    encode: Annotated[Any, encode_column]
    sort: Annotated[Any, sort_column]
    quantiles: int
    filler_can_tie: bool


@kernel
def locate_in_column(job: Columns, scratch: Pointer, n: int, lane: int) -> int:
    """Turn the ranks of the keys that were picked from the sorted column into positions."""
    lanes, areas = scratch.lanes, job.areas
    values = as_bytes(scratch) + (areas.panel + lane * job.itemsize)
    mask = as_bytes(scratch) + (areas.mask + lane)
    column = shift(scratch, areas.column) + lanes
    unsorted = twin = shift(scratch, areas.spare) + lanes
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
    longest: int
    ranks: Table  # by quantile and count: the lower and the upper rank
    bisect: Annotated[Any, bisect_column]  # if given, in place of a sort
    locate: Annotated[Any, locate_in_column]
    finishing: Finishing


@inline
def pad_column(job: Columns, scratch: Pointer, n: int, height: int) -> None:
    """Put the filler in the rows that a sort touches after the first `n`."""
    for row in range(n + 1, height + 1):
        place = shift(scratch, job.areas.column) + opaque(row) * scratch.lanes
        store(place, splat(scratch, scratch.largest))


@inline
def sort_lanes(job: Columns, scratch: Pointer, n: int, lane: int, steps: Table, count: int) -> None:
    """Encode a vector of the panel's slices into the column, and sort it in `count` steps."""
    column = shift(scratch, job.areas.column) + scratch.lanes
    values = as_bytes(scratch) + (job.areas.panel + lane * job.itemsize)
    mask = as_bytes(scratch) + (job.areas.mask + lane)
    call(job.encode, column, values, mask, n, job.pitch, scratch.largest, job.code)
    call(job.sort, column, steps, count)


@inline
def pick_lanes(
    job: Panels, scratch: Pointer, n: int, lane: int, least: int, most: int, return_index: int
) -> tuple[int, int]:
    """Pick from the sorted column. Returns `least` and `most`, widened to take in each count.

    They only widen, so that the loop over counts is predicted.
    """
    columns, areas, lanes = job.columns, job.columns.areas, scratch.lanes
    column, width = shift(scratch, areas.column) + lanes, columns.width
    count = load(column - lanes)
    store(shift(scratch, areas.counts) + lane, count)
    least, most = min(least, max(smallest(count), 1)), max(most, largest(count))
    for nth in range(columns.quantiles):
        table = job.ranks + nth * (job.longest + 1) * 2
        to = shift(scratch, areas.picked) + (4 * nth * width + lane)
        if job.bisect.given:
            call(job.bisect, column, n + -n % ROWS_AT_ONCE, table, to, width)
            continue
        lower, upper, lower_rank, upper_rank = pick(column, count, least, most, table)
        store(to, lower)
        store(to + width, upper)
        if return_index:
            store(to + 2 * width, lower_rank)
            store(to + 3 * width, upper_rank)
    if return_index:
        call(job.locate, columns, scratch, n, lane)
    return least, most


@inline
def write_run(
    job: Panels, scratch: Pointer, first: int, run: int, place: int, step: int, out: Outputs
) -> int:
    """Finish some slices of the panel, from its `first` on."""
    results, areas, width = job.finishing.job, job.columns.areas, job.columns.width
    counts, index, flags = shift(scratch, areas.counts) + first, out.index, 0
    for nth in range(results.quantiles):
        lower = shift(scratch, areas.picked) + (4 * nth * width + first)
        keys, pairs = (lower, lower + width, counts), index + (nth * results.slices + place) * 2
        flags |= write_line(job.finishing, nth, place, step, run, keys, out)
        for i in range(run if index.address else 0):
            pairs[2 * i * step] = lower[2 * width + i]
            pairs[2 * i * step + 1] = lower[3 * width + i]
    return flags


def lane_size(slicing: Slicing) -> int:
    """A lane also counts to the length of a slice."""
    return max(slicing.keyed.itemsize, 2)


@functools.lru_cache(64)
def _ranks_up_to(q: float, method: int, longest: int) -> np.ndarray:
    return np.array([ranks(max(count, 1), q, method)[:2] for count in range(longest + 1)], np.int64)


def rank_table(selection: Selection, longest: int) -> np.ndarray:
    """Return the pair of ranks for each `q` and each count."""
    rounded = 1 << longest.bit_length()  # so that a new length seldom needs new ranks
    tables = [_ranks_up_to(q, selection.method, rounded) for q in selection.q]
    return np.array([table[: longest + 1] for table in tables])


def columns_of(slicing: Slicing, width: int, height: int, lines: int) -> tuple[Columns, int]:
    """Also return the bytes of scratch. A sort touches `height` rows, and results take `lines`."""
    n, size, key = slicing.length, slicing.dtype.itemsize, f"i{lane_size(slicing)}"
    pitch, column = odd_lines(width * size) // size, (max(height, n) + 1) * VECTOR_BYTES
    twin = (n + 1) * VECTOR_BYTES * slicing.return_index
    spare, panel = twin if slicing.real is None else n * VECTOR_BYTES, n * pitch
    sizes = width * lane_size(slicing), lines, panel * size, panel * slicing.slices.masked
    raw = spare_bytes(slicing, 0, panel)
    areas, scratch = lay_out(Areas(column, spare, twin, *sizes, raw))
    steps = slicing.code, encoder(encode_column, slicing, key), sort_column.compile(column=key)
    job = Columns(areas, width, pitch, size, *steps, slicing.quantiles, slicing.filler_can_tie)
    return job, scratch


def panels(
    slicing: Slicing, width: int, table: np.ndarray, height: int, bisects: bool = False
) -> tuple[Panels, int]:
    key, picked = f"i{lane_size(slicing)}", 4 * slicing.quantiles * width * lane_size(slicing)
    columns, scratch = columns_of(slicing, width, height, picked)
    locate = locate_in_column.compile(scratch=key) if slicing.return_index else None
    finish = finishing(slicing.selection, slicing.dtype, slicing.count, key)
    bisect = bisect_column.compile(column=key, picked=key) if bisects else None
    return Panels(columns, slicing.length, table, bisect, locate, finish), scratch


class Lanes(NamedTuple):
    """How to load and sort the panels of a selection, or of a robust statistic."""

    columns: Columns
    load: Loader
    share: int  # for `prefetch_part`
    height: int  # rows in a column, with padding
    steps: Table
    step_count: int


def lanes_of(slicing: Slicing, columns: Columns, steps: np.ndarray, height: int) -> Lanes:
    load = loader(
        slicing, columns.width, (1, columns.pitch), columns.areas.raw - columns.areas.panel
    )
    share = prefetch_share(slicing, columns.width)
    return Lanes(columns, load, share, height, steps, len(steps))


@inline
def load_panel(job: Lanes, scratch: Pointer, data: Inputs, unit: int) -> Any:
    """Return its first slice, the end of its slices, and where the next panel lies in `x`."""
    slices, areas, width = job.load.job.slices, job.columns.areas, job.columns.width
    space = as_bytes(scratch)
    first, last, n = unit * width, min((unit + 1) * width, slices.kept.size), slices.within.size
    load_slices(job.load, data, (first, last), 0, n, space + areas.panel, space + areas.mask)
    return first, last, offsets(slices.kept, last)[0]


@inline
def sort_next(job: Lanes, scratch: Pointer, x: Bytes, upcoming: int, lane: int) -> None:
    """Sort one column of the panel, while its share of the next panel is fetched."""
    slices = job.load.job.slices
    prefetch_part(slices, x, upcoming, job.columns.width, job.share, lane, scratch.lanes)
    sort_lanes(job.columns, scratch, slices.within.size, lane, job.steps, job.step_count)


class Job(NamedTuple):
    lanes: Lanes
    panels: Panels
    results: Walk
    result_step: int


@kernel
def select_lanes(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Job,
    data: Inputs,
    out: Outputs,
    return_index: Constant,
) -> int:
    """A unit is a panel: load it, then encode, sort and pick a column at a time, then finish."""
    n, flags = job.panels.longest, 0
    pad_column(job.lanes.columns, scratch, n, job.lanes.height)
    for unit in range(start, stop):
        first, last, upcoming = load_panel(job.lanes, scratch, data, unit)
        least, most, at = n, 0, first
        for lane in range(0, last - first, scratch.lanes):
            sort_next(job.lanes, scratch, data.x, upcoming, lane)
            least, most = pick_lanes(job.panels, scratch, n, lane, least, most, return_index)
        while at < last:
            run, (place, _, _) = run_length(job.results, at, last), offsets(job.results, at)
            flags |= write_run(job.panels, scratch, at - first, run, place, job.result_step, out)
            at += run
    return flags


def panel_width(slicing: Slicing, key_size: int) -> int:
    size, lanes = slicing.dtype.itemsize, VECTOR_BYTES // key_size
    width = tuning.PANEL_BYTES // (slicing.length * size + 4 * slicing.quantiles * key_size)
    if slicing.across:
        width = max(width, tuning.PANEL_ROW_BYTES // size)
    return min(max(width // 32 * 32, 32), -(-slicing.count // lanes) * lanes)


def bisects(slicing: Slicing) -> bool:
    """Counting costs as much again for each `q`, where a sort serves them all."""
    is_one_pair = slicing.real is None and slicing.quantiles == 1
    return is_one_pair and slicing.length >= tuning.BISECTED_LENGTH[lane_size(slicing)]


def plan(slicing: Slicing) -> Launch:
    width = panel_width(slicing, lane_size(slicing))
    table = rank_table(slicing.selection, slicing.length)
    if bisects(slicing):
        steps, height = np.empty(0, np.int64), slicing.length + ROWS_AT_ONCE
    else:
        steps, height = program(slicing.length, int(table.max()) + 1)
    sorting, scratch = panels(slicing, width, table, height, bisects(slicing))
    results = walk(slicing.results), (*last_axis(slicing.results), 0)[1]
    job = Job(lanes_of(slicing, sorting.columns, steps, height), sorting, *results)
    body = select_lanes.compile(scratch=f"i{lane_size(slicing)}", return_index=slicing.return_index)
    return Launch(body, job, -(-slicing.count // width), slicing.work, scratch)
