"""Selecting from the groups of a tile.

The rows of a short group with many columns are a panel for the sorting network. A long group, or
one of a single slice, gets a quickselect on each of its runs.
"""

from typing import NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs, Outputs
from fastgrad._cpu.fast.compiler import Constant, kernel
from fastgrad._cpu.fast.groups.tiles import (
    Grouped,
    Lists,
    Tiles,
    load_group,
    place_of,
    tile_at,
    tiles_of,
    to_positions,
)
from fastgrad._cpu.fast.launch import Launch, lay_out, odd_lines
from fastgrad._cpu.fast.move.listed import tile_bytes
from fastgrad._cpu.fast.select.lanes import (
    Panels,
    lane_size,
    pad_column,
    panels,
    pick_lanes,
    rank_table,
    sort_lanes,
    write_run,
)
from fastgrad._cpu.fast.select.network import program
from fastgrad._cpu.fast.select.rows import Selecting, select_in_run, selecting
from fastgrad._cpu.fast.select.runs import key_size
from fastgrad._cpu.fast.vector import Pointer, Table
from fastgrad._cpu.fast.vector.pointers import as_bytes
from fastgrad._cpu.memory import LINE
from fastgrad._runtime.plans import planner

_GRAIN = 4  # lengths that share a network


class Networks(NamedTuple):
    """One for every `_GRAIN` lengths."""

    steps: Table
    starts: Table  # of each one's steps
    heights: Table


class Short(NamedTuple):
    tiles: Tiles
    panels: Panels
    networks: Networks


@kernel
def select_short_groups(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Short,
    data: Inputs,
    lists: Lists,
    out: Outputs,
    origin: int,
    return_index: Constant,
) -> int:
    tiles, networks, areas, lanes = job.tiles, job.networks, job.panels.columns.areas, scratch.lanes
    panel, mask = as_bytes(scratch) + areas.panel, as_bytes(scratch) + areas.mask
    columns, flags = job.panels.columns, 0
    for unit in range(start, stop):
        first, last, layer, column, count = tile_at(tiles, lists, unit)
        for group in range(first, last):
            at = lists.starts[group]
            rows, n = lists.order + at, lists.starts[group + 1] - at
            if n > tiles.longest:
                continue
            load_group(tiles, data, rows, n, layer, column, count, (panel, mask, panel))
            network, least, most = (n + _GRAIN - 1) // _GRAIN, max(n, 1), 0
            steps = networks.steps + 5 * networks.starts[network]
            step_count = networks.starts[network + 1] - networks.starts[network]
            pad_column(columns, scratch, n, networks.heights[network])
            for lane in range(0, count, lanes):
                sort_lanes(columns, scratch, n, lane, steps, step_count)
                least, most = pick_lanes(job.panels, scratch, n, lane, least, most, return_index)
            place = origin + place_of(tiles, group, layer, column)
            flags |= write_run(job.panels, scratch, 0, count, place, tiles.results.column, out)
            if return_index:
                to_positions(tiles, job.panels.finishing.job, rows, out.index, place, count)
    return flags


@planner
def _networks(selection: Selection, longest: int) -> tuple[Networks, np.ndarray]:
    """Return them, and the table of ranks."""
    table, lengths = rank_table(selection, longest), range(_GRAIN, longest + 1, _GRAIN)
    steps, heights = zip(*[program(n, int(table[:, n].max()) + 1) for n in lengths], strict=True)
    starts = np.cumsum([0, 0, *map(len, steps)], dtype=np.int64)  # an empty group takes no step
    return Networks(np.concatenate(steps), starts, np.array([0, *heights], np.int64)), table


@planner
def plan_short(grouped: Grouped, longest: int) -> Launch:
    size, columns, room = grouped.dtype.itemsize, grouped.shape[2], longest + -longest % 32 or 32
    slicing, (networks, table) = grouped.slicing(room), _networks(grouped.selection, room)
    width = min(max(tuning.PANEL_ROW_BYTES // size, 16), -(-columns // 16) * 16)
    sorting, scratch = panels(slicing, width, table, int(networks.heights.max()))
    tiles = tiles_of(grouped, range(longest + 1), width, sorting.columns.pitch, 1)
    key = f"i{lane_size(slicing)}"
    body = select_short_groups.compile(scratch=key, return_index=grouped.return_index)
    return Launch(body, Short(tiles, sorting, networks), tiles.units, grouped.work, scratch)


class Staged(NamedTuple):
    values: int
    mask: int
    tile: int


class Long(NamedTuple):
    tiles: Tiles
    selecting: Selecting
    staged: Staged
    pitch: int  # between the copies of two columns


@kernel
def select_long_groups(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Long,
    data: Inputs,
    lists: Lists,
    out: Outputs,
    origin: int,
) -> int:
    """The results start at place `origin`."""
    tiles, runs, index = job.tiles, job.selecting.runs, out.index
    space, size, flags = as_bytes(scratch) + job.selecting.areas.staged, runs.slices.itemsize, 0
    staged = space + job.staged.values, space + job.staged.mask, space + job.staged.tile
    for unit in range(start, stop):
        first, last, layer, column, count = tile_at(tiles, lists, unit)
        for group in range(first, last):
            at, place = lists.starts[group], origin + place_of(tiles, group, layer, column)
            n, source, mask = lists.starts[group + 1] - at, data.x + at * size, data.where + at
            if not tiles.shortest <= n <= tiles.longest:
                continue
            if tiles.copy.given:
                load_group(tiles, data, lists.order + at, n, layer, column, count, staged)
                source, mask, _ = staged
            for i in range(count):
                run, which = source + i * job.pitch * size, place + i * tiles.results.column
                own_mask, ahead = mask + i * job.pitch, run + n * size
                flags |= select_in_run(job.selecting, scratch, run, own_mask, n, which, ahead, out)
            if index.address:
                to_positions(tiles, runs.finishing.job, lists.order + at, index, place, count)
    return flags


@planner
def plan_long(grouped: Grouped, sizes: range, threads: int) -> Launch:
    (layers, n, columns), size, longest = grouped.shape, grouped.dtype.itemsize, max(sizes[-1], 2)
    # A whole line of each row, unless that takes too much scratch, or leaves a thread idle.
    shared = columns * layers * (n + grouped.groups) // (longest * threads)
    width = max(1, min(columns, LINE // size, 2 * tuning.BATCH_BYTES // (longest * size), shared))
    pitch, slicing = odd_lines(longest), grouped.slicing(longest)
    cells = 0 if grouped.is_sorted else width * pitch
    mask_bytes = 0 if grouped.where is None else cells
    staged, space = lay_out(Staged(cells * size, mask_bytes, tile_bytes(width, size)))
    steps, scratch = selecting(slicing, space)
    tiles = tiles_of(grouped, sizes, width, 1, pitch if width > 1 else 1)
    body = select_long_groups.compile(scratch=f"i{key_size(slicing)}")
    return Launch(body, Long(tiles, steps, staged, pitch), tiles.units, grouped.work, scratch)
