"""Short groups with many columns: the rows of each are a panel for the sorting network."""

from typing import NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import Constant, kernel
from fastgrad._cpu.fast.groups.tiles import (
    Grouped,
    Tiles,
    load_group,
    place_of,
    tile_at,
    tiles_of,
    to_positions,
)
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.select.finish import Out
from fastgrad._cpu.fast.select.network import program
from fastgrad._cpu.fast.select.panels import (
    Panels,
    lane_size,
    pad_column,
    panels,
    pick_lanes,
    rank_table,
    sort_lanes,
    write_run,
)
from fastgrad._cpu.fast.vector.pointers import Bytes, Pointer, Table, as_bytes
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
    x: Bytes,
    where: Bytes,
    out: Out,
    return_index: Constant,
) -> int:
    tiles, networks, areas, lanes = job.tiles, job.networks, job.panels.columns.areas, scratch.lanes
    panel, mask = as_bytes(scratch) + areas.panel, as_bytes(scratch) + areas.mask
    columns, flags = job.panels.columns, 0
    for unit in range(start, stop):
        first, last, layer, column, count = tile_at(tiles, unit)
        for nth in range(first, last):
            group = tiles.groups[nth]
            n = tiles.starts[group + 1] - tiles.starts[group]
            load_group(tiles, x, where, group, layer, column, count, (panel, mask, panel))
            network, least, most = (n + _GRAIN - 1) // _GRAIN, max(n, 1), 0
            steps = networks.steps + 5 * networks.starts[network]
            step_count = networks.starts[network + 1] - networks.starts[network]
            pad_column(columns, scratch, n, networks.heights[network])
            for lane in range(0, count, lanes):
                sort_lanes(columns, scratch, n, lane, steps, step_count)
                least, most = pick_lanes(job.panels, scratch, n, lane, least, most, return_index)
            place = place_of(tiles, group, layer, column)
            flags |= write_run(job.panels, scratch, 0, count, place, tiles.results.column, out)
            if return_index:
                to_positions(tiles, job.panels.finishing.job, group, out.index, place, count)
    return flags


@planner
def _networks(selection: Selection, longest: int) -> tuple[Networks, np.ndarray]:
    """And the table of ranks."""
    table, lengths = rank_table(selection, longest), range(_GRAIN, longest + 1, _GRAIN)
    steps, heights = zip(*[program(n, int(table[:, n].max()) + 1) for n in lengths], strict=True)
    starts = np.cumsum([0, 0, *map(len, steps)], dtype=np.int64)  # an empty group takes no step
    return Networks(np.concatenate(steps), starts, np.array([0, *heights], np.int64)), table


def plan(grouped: Grouped, groups: np.ndarray) -> Launch:
    sizes, size, columns = grouped.sizes[groups], grouped.x.itemsize, grouped.x.shape[2]
    longest = max(int(sizes.max()) + 31, 32) // 32 * 32  # so that new labels seldom need a new plan
    slicing, (networks, table) = grouped.slicing(longest), _networks(grouped.selection, longest)
    width = min(max(tuning.PANEL_ROW_BYTES // size, 16), -(-columns // 16) * 16)
    sorting, scratch = panels(slicing, width, table, int(networks.heights.max()))
    tiles = tiles_of(grouped, groups, tuning.BATCH_ROWS, width, sorting.columns.pitch, 1)
    body = select_short_groups.compile(
        scratch=f"i{lane_size(slicing)}", return_index=grouped.return_index
    )
    work = (int(sizes.sum()) + len(groups)) * len(grouped.x) * columns * size * tuning.SELECT_WORK
    return Launch(body, Short(tiles, sorting, networks), tiles.units, work, scratch)
