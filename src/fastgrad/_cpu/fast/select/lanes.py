"""Short slices: load a panel of them, and sort it with no branch on the data."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import Constant, inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.select.finish import Out
from fastgrad._cpu.fast.select.load import (
    Fetch,
    fetch,
    fetcher,
    fetching,
    prefetch_part,
    prefetch_share,
)
from fastgrad._cpu.fast.select.network import program
from fastgrad._cpu.fast.select.panels import (
    Columns,
    Panels,
    lane_size,
    pad_column,
    panels,
    pick_lanes,
    rank_table,
    sort_lanes,
    write_run,
)
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, Bytes, Pointer, Table, as_bytes
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import Walk, last_axis, offsets, run_length, walk


class Lanes(NamedTuple):
    """How to load and sort the panels of a selection, or of a robust statistic."""

    columns: Columns
    load: Fetch
    fetch: Annotated[Any, fetch]
    share: int  # for `prefetch_part`
    height: int  # rows in a column, with padding
    steps: Table
    step_count: int


def lanes_of(slicing: Slicing, columns: Columns, steps: np.ndarray, height: int) -> Lanes:
    load, share = (
        fetching(slicing, columns.width, 1, columns.pitch),
        prefetch_share(slicing, columns.width),
    )
    return Lanes(columns, load, fetcher(slicing), share, height, steps, len(steps))


@inline
def load_panel(job: Lanes, scratch: Pointer, x: Bytes, where: Bytes, unit: int) -> Any:
    """Return its first slice, the end of its slices, and where the next panel lies in `x`."""
    slices, areas, width, space = (
        job.load.slices,
        job.columns.areas,
        job.columns.width,
        as_bytes(scratch),
    )
    first, last, n = unit * width, min((unit + 1) * width, slices.kept.size), slices.within.size
    call(job.fetch, job.load, x, where, first, last, 0, n, space + areas.panel, space + areas.mask)
    return first, last, offsets(slices.kept, last)[0]


@inline
def sort_next(job: Lanes, scratch: Pointer, x: Bytes, upcoming: int, lane: int) -> None:
    """Sort one column of the panel, while its share of the next panel is fetched."""
    slices = job.load.slices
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
    x: Bytes,
    where: Bytes,
    out: Out,
    return_index: Constant,
) -> int:
    """A unit is a panel: load it, then encode, sort and pick a column at a time, then finish."""
    n, flags = job.panels.longest, 0
    pad_column(job.lanes.columns, scratch, n, job.lanes.height)
    for unit in range(start, stop):
        first, last, upcoming = load_panel(job.lanes, scratch, x, where, unit)
        least, most, at = n, 0, first
        for lane in range(0, last - first, scratch.lanes):
            sort_next(job.lanes, scratch, x, upcoming, lane)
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


def plan(slicing: Slicing) -> Launch:
    width = panel_width(slicing, lane_size(slicing))
    table = rank_table(slicing.selection, slicing.length)
    steps, height = program(slicing.length, int(table.max()) + 1)
    sorting, scratch = panels(slicing, width, table, height)
    results = walk(slicing.results), (*last_axis(slicing.results), 0)[1]
    job = Job(lanes_of(slicing, sorting.columns, steps, height), sorting, *results)
    body = select_lanes.compile(scratch=f"i{lane_size(slicing)}", return_index=slicing.return_index)
    return Launch(body, job, -(-slicing.count // width), slicing.work, scratch)
