"""Cutting the work into tiles: a batch of groups by a panel of columns, in one layer."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import BOOL
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.compiler import inline
from fastgrad._cpu.fast.move.listed import Listed, copy_listed, listed
from fastgrad._cpu.fast.select.finish import Results
from fastgrad._cpu.fast.select.slicing import Slicing, Steps, slicing_of
from fastgrad._cpu.fast.vector import Integers, Table
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import split

_GROUP_COST = 8  # beside that of its rows


class Grouped(NamedTuple):
    """What the planners know of a call. `x` and `where` are `Sheets`."""

    x: np.ndarray
    where: np.ndarray | None
    selection: Selection
    return_index: bool
    results: Steps
    total: int  # results for each q
    sizes: np.ndarray
    starts: np.ndarray
    order: np.ndarray | None
    is_sorted: bool = False  # x is one contiguous line, which has been dealt

    def slicing(self, longest: int) -> Slicing:
        """Describe the call as if each result had a contiguous slice of its own."""
        size, mask = self.x.itemsize, None if self.where is None else (longest, 1)
        layout = (self.total, longest), (longest * size, size), self.x.dtype, mask
        return slicing_of(*layout, self.selection._replace(axes=(1,)), self.return_index)


class Tiles(NamedTuple):
    units: int
    groups: Table  # those that this launch takes
    batches: Table  # where each starts among them
    batch_count: int
    columns: int
    width: int
    starts: Table
    order: Table
    results: Steps
    x: Steps
    where: Steps
    copy: Annotated[Any, copy_listed]  # left out if x is sorted
    values: Listed
    mask: Listed
    masked: bool


@inline
def tile_at(tiles: Tiles, unit: int) -> tuple[int, int, int, int, int]:
    """Return its range among `groups`, its layer, its first column and its number of columns.

    Batches go round fastest, so that the panels of a large group fall to different threads.
    """
    rest, batch = split(unit, tiles.batch_count)
    layer, panel = split(rest, -(-tiles.columns // tiles.width))
    count = min(tiles.width, tiles.columns - panel * tiles.width)
    return tiles.batches[batch], tiles.batches[batch + 1], layer, panel * tiles.width, count


@inline
def load_group(
    tiles: Tiles, data: Inputs, group: int, layer: int, column: int, count: int, to: Any
) -> None:
    """`to` holds the places for the values, for the mask, and for a tile on the way."""
    rows, n = tiles.order + tiles.starts[group], tiles.starts[group + 1] - tiles.starts[group]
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
    tiles: Tiles, results: Results, group: int, index: Integers, place: int, count: int
) -> None:
    """Turn the positions within a group into those within its slice."""
    rows, step = tiles.order + tiles.starts[group], 2 * tiles.results.column
    for nth in range(results.quantiles):
        pair = index + 2 * (nth * results.slices + place)
        for _ in range(count):
            if pair[0] >= 0:
                pair[0], pair[1] = rows[pair[0]], rows[pair[1]]
            pair += step


def tiles_of(
    grouped: Grouped, groups: np.ndarray, rows: int, width: int, pitch: int, column_pitch: int
) -> Tiles:
    """Cut batches of about so many `rows`. The pitches are those of the copy, as for `listed`."""
    x, where, (layers, _, columns) = grouped.x, grouped.where, grouped.x.shape
    costs = np.cumsum(grouped.sizes[groups] + _GROUP_COST)
    cuts = np.searchsorted(costs, np.arange(rows, costs[-1], rows), "right")
    batches = np.unique(np.concatenate([[0], cuts, [len(groups)]]))

    def copier(array: np.ndarray | None, dtype: np.dtype) -> Any:
        if array is None or grouped.is_sorted:
            return None
        return listed(dtype, *array.strides[1:], width, pitch, column_pitch)  # type: ignore[call-arg]

    units = layers * -(-columns // width) * (len(batches) - 1)
    cut = units, groups, batches, len(batches) - 1, columns, width
    steps = grouped.results, Steps(*x.strides), Steps(*(() if where is None else where.strides))
    copy = None if grouped.is_sorted else copy_listed.compile()
    copies = copy, copier(x, x.dtype), copier(where, BOOL), where is not None
    return Tiles._make((*cut, grouped.starts, grouped.order, *steps, *copies))
