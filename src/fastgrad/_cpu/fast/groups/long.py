"""Long groups, and those of a single slice: a quickselect on the run of each."""

from typing import NamedTuple

import numpy as np

from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.groups.tiles import (
    Grouped,
    Tiles,
    load_group,
    place_of,
    tile_at,
    tiles_of,
    to_positions,
)
from fastgrad._cpu.fast.launch import Launch, lay_out, odd_lines
from fastgrad._cpu.fast.move.listed import tile_bytes
from fastgrad._cpu.fast.select.finish import Out
from fastgrad._cpu.fast.select.rows import Selecting, select_in_run, selecting
from fastgrad._cpu.fast.select.runs import key_size
from fastgrad._cpu.fast.vector.pointers import Bytes, Pointer, as_bytes
from fastgrad._cpu.memory import LINE
from fastgrad._runtime.pool import threads_for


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
    x: Bytes,
    where: Bytes,
    origin: int,
    out: Out,
) -> int:
    """The results start at place `origin`."""
    tiles, runs, index = job.tiles, job.selecting.runs, out.index
    space, size, flags = as_bytes(scratch) + job.selecting.areas.staged, runs.slices.itemsize, 0
    staged = space + job.staged.values, space + job.staged.mask, space + job.staged.tile
    for unit in range(start, stop):
        first, last, layer, column, count = tile_at(tiles, unit)
        for nth in range(first, last):
            group = tiles.groups[nth]
            at, place = tiles.starts[group], origin + place_of(tiles, group, layer, column)
            n, source, mask = tiles.starts[group + 1] - at, x + at * size, where + at
            if tiles.copy.given:
                load_group(tiles, x, where, group, layer, column, count, staged)
                source, mask, _ = staged
            for i in range(count):
                run, which = source + i * job.pitch * size, place + i * tiles.results.column
                own_mask, ahead = mask + i * job.pitch, run + n * size
                flags |= select_in_run(job.selecting, scratch, run, own_mask, n, which, ahead, out)
            if index.address:
                to_positions(tiles, runs.finishing.job, group, index, place, count)
    return flags


def plan(grouped: Grouped, groups: np.ndarray) -> Launch:
    sizes, size, (layers, _, columns) = grouped.sizes[groups], grouped.x.itemsize, grouped.x.shape
    longest, rows = max(int(sizes.max()), 2), int(sizes.sum()) + len(groups)
    work, slicing = rows * layers * columns * size * tuning.SELECT_WORK, grouped.slicing(longest)
    # A whole line of each row, unless that takes too much scratch, or leaves a thread idle.
    shared = columns * layers * rows // (longest * threads_for(work))
    width = max(1, min(columns, LINE // size, 2 * tuning.BATCH_BYTES // (longest * size), shared))
    pitch = odd_lines(longest)
    cells = 0 if grouped.is_sorted else width * pitch
    staged, space = lay_out(
        Staged(cells * size, cells * (grouped.where is not None), tile_bytes(width, size))
    )
    steps, scratch = selecting(slicing, space)
    tiles = tiles_of(grouped, groups, tuning.BATCH_ROWS, width, 1, pitch if width > 1 else 1)
    body = select_long_groups.compile(scratch=f"i{key_size(slicing)}")
    return Launch(body, Long(tiles, steps, staged, pitch), tiles.units, work, scratch)
