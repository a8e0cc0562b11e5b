"""Cutting the work into tiles: a batch of groups by a panel of columns, in one layer."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import BOOL
from fastgrad._core.records import Shape
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.buckets import first_bucket
from fastgrad._cpu.fast.compiler import inline
from fastgrad._cpu.fast.move.listed import Listed, copy_listed, listed
from fastgrad._cpu.fast.select.finish import Results
from fastgrad._cpu.fast.select.slicing import Slicing, Steps, slicing_of
from fastgrad._cpu.fast.vector import Integers, Table
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import split

_GROUP_COST = 8  # beside that of its rows


class Grouped(NamedTuple):
    """What the planners know of a call, whose arrays are `Sheets`. The labels play no part."""

    shape: Shape
    x: Steps
    where: Steps | None
    dtype: np.dtype
    selection: Selection
    return_index: bool
    results: Steps
    groups: int
    total: int  # results for each q
    is_sorted: bool = False  # x is one contiguous line, which has been dealt

    def slicing(self, longest: int) -> Slicing:
        """Describe the call as if each result had a contiguous slice of its own."""
        size, mask = self.dtype.itemsize, None if self.where is None else (longest, 1)
        layout = (self.total, longest), (longest * size, size), self.dtype, mask
        return slicing_of(*layout, self.selection._replace(axes=(1,)), self.return_index)

    @property
    def work(self) -> int:
        layers, n, columns = self.shape
        return layers * (n + self.groups) * columns * self.dtype.itemsize * tuning.SELECT_WORK


class Lists(NamedTuple):
    """What the labels decide: where each group starts among the sorted entries, and those."""

    starts: Table
    order: Table


class Tiles(NamedTuple):
    units: int
    groups: int
    shortest: int  # a launch takes the groups whose sizes are within these
    longest: int
    batches: int
    batch_rows: int
    columns: int
    width: int
    results: Steps
    x: Steps
    where: Steps
    copy: Annotated[Any, copy_listed]  # left out if x is sorted
    values: Listed
    mask: Listed
    masked: bool


@inline
def tile_at(tiles: Tiles, lists: Lists, unit: int) -> tuple[int, int, int, int, int]:
    """Return its range of groups, its layer, its first column and its number of columns.

    Batches go round fastest, so that the panels of a large group fall to different threads.
    """
    rest, batch = split(unit, tiles.batches)
    layer, panel = split(rest, -(-tiles.columns // tiles.width))
    first = first_bucket(lists.starts, tiles.groups, _GROUP_COST, batch * tiles.batch_rows)
    last = first_bucket(lists.starts, tiles.groups, _GROUP_COST, (batch + 1) * tiles.batch_rows)
    column = panel * tiles.width
    return first, last, layer, column, min(tiles.width, tiles.columns - column)


@inline
def load_group(
    tiles: Tiles, data: Inputs, rows: Table, n: int, layer: int, column: int, count: int, to: Any
) -> None:
    """`to` holds the places for the values, for the mask, and for a tile on the way."""
    source = data.x + (layer * tiles.x.layer + column * tiles.x.column)
    call(tiles.copy, tiles.values, to[0], source, rows, n, count, to[2])
    if tiles.masked:
        source = data.where + (layer * tiles.where.layer + column * tiles.where.column)
        call(tiles.copy, tiles.mask, to[1], source, rows, n, count, to[2])


@inline
def place_of(tiles: Tiles, group: int, layer: int, column: int) -> int:
    return layer * tiles.results.layer + group * tiles.results.along + column * tiles.results.column


@inline
def to_positions(
    tiles: Tiles, results: Results, rows: Table, index: Integers, place: int, count: int
) -> None:
    """Turn the positions among a group's `rows` into those within its slice."""
    for nth in range(results.quantiles):
        pair = index + 2 * (nth * results.slices + place)
        for _ in range(count):
            if pair[0] >= 0:
                pair[0], pair[1] = rows[pair[0]], rows[pair[1]]
            pair += 2 * tiles.results.column


def tiles_of(grouped: Grouped, sizes: range, width: int, pitch: int, column_pitch: int) -> Tiles:
    """The pitches are those of the copy, as for `listed`."""
    layers, n, columns = grouped.shape

    def copier(steps: Steps | None, dtype: np.dtype) -> Any:
        if steps is None or grouped.is_sorted:
            return None
        return listed(dtype, steps.along, steps.column, width, pitch, column_pitch)

    batches = (n + grouped.groups * _GROUP_COST) // tuning.BATCH_ROWS + 1
    units, taken = layers * -(-columns // width) * batches, (sizes.start, sizes.stop - 1)
    cut = units, grouped.groups, *taken, batches, tuning.BATCH_ROWS, columns, width
    steps = grouped.results, grouped.x, grouped.where or Steps()
    copy = None if grouped.is_sorted else copy_listed.compile()
    copies = copy, copier(grouped.x, grouped.dtype), copier(grouped.where, BOOL)
    return Tiles._make((*cut, *steps, *copies, grouped.where is not None))
