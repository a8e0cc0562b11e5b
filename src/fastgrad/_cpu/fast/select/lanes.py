"""Short slices: load a panel of them, and sort it with no branch on the data."""

from typing import Annotated, Any, NamedTuple

from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import Constant, kernel
from fastgrad._cpu.fast.launch import Launch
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
    Panels,
    lane_size,
    panels,
    rank_table,
    select_in_column,
    write_run,
)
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
from fastgrad._cpu.fast.vector.simd import splat, store
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import Walk, last_axis, offsets, run_length, walk


class Lanes(NamedTuple):
    panels: Panels
    load: Fetch
    fetch: Annotated[Any, fetch]
    share: int  # for `prefetch_part`
    height: int  # rows in a column, with padding
    steps: Table
    step_count: int
    results: Walk
    result_step: int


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
    slices, areas, out = job.load.slices, job.panels.columns.areas, (values, index, weight, empty)
    n, width, lanes = slices.within.size, job.panels.columns.width, scratch.lanes
    panel, mask = as_bytes(scratch) + areas.panel, as_bytes(scratch) + areas.mask
    for row in range(n + 1, job.height + 1):
        store(shift(scratch, areas.column) + opaque(row) * lanes, splat(scratch, scratch.largest))

    flags = 0
    for unit in range(start, stop):
        first, last = unit * width, min((unit + 1) * width, slices.kept.size)
        call(job.fetch, job.load, x, where, first, last, 0, n, panel, mask)
        upcoming, _, _ = offsets(slices.kept, last)
        least, most, at = n, 0, first
        for lane in range(0, last - first, lanes):
            prefetch_part(slices, x, upcoming, width, job.share, lane, lanes)
            least, most = select_in_column(
                job.panels, scratch, n, lane, job.steps, job.step_count, least, most, locates
            )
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
    job = Lanes(
        sorting,
        fetching(slicing, width, 1, sorting.columns.pitch),
        fetcher(slicing),
        prefetch_share(slicing, width),
        height,
        steps,
        len(steps),
        walk(slicing.results),
        (*last_axis(slicing.results), 0)[1],
    )
    body = select_lanes.compile(scratch=f"i{lane_size(slicing)}", locates=slicing.locates)
    return Launch(body, job, -(-slicing.count // width), slicing.work, scratch)
