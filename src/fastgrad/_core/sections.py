"""The few axes in which a kernel sees an array of any rank."""

import functools
import math
from typing import NamedTuple

from fastgrad._core.backend import Lookup
from fastgrad._core.records import Shape
from fastgrad._core.shapes import Dim, broadcast_strides, contiguous_strides, merge, reduced_shape


def around(shape: Shape, first: int, stop: int) -> Shape:
    """Merge the axes into three: those before `first`, those up to `stop`, and the rest."""
    return math.prod(shape[:first]), math.prod(shape[first:stop]), math.prod(shape[stop:])


def three_axes(shape: Shape, axes: Shape) -> tuple[Shape, Shape]:
    """Return an order that makes `axes` neighbours, and three axes with those in the middle.

    Slices keep their order, and so do the entries of each.
    """
    first = axes[0] if axes else 0
    order = (*range(first), *axes, *[a for a in range(first, len(shape)) if a not in axes])
    return order, around(tuple(shape[a] for a in order), first, first + len(axes))


class Sections(NamedTuple):
    x: Shape
    picks: Shape  # the index
    values: Shape


@functools.lru_cache(256)
def lookup_sections(lookup: Lookup) -> Sections | None:
    """See each array in three axes, or give None if `x` and the values differ off the axis."""
    shape, x_shape, k = lookup.shape, lookup.x_shape, len(lookup.picked)
    if lookup.by_rows:
        rows = sum(axis is not None for axis in lookup.index_axes)
        batch = len(x_shape) - k - (len(shape) - rows)
        values = around(shape, batch, rows)
        return Sections(around(x_shape, batch, batch + k), (*values[:2], k), values)
    (axis,) = lookup.picked
    off_axis = [a for a in range(len(shape)) if a != axis]
    if len(shape) != len(x_shape) or any(
        shape[a] != x_shape[a] or (shape[a] > 1 and lookup.x_axes[a] != a) for a in off_axis
    ):
        return None
    values = around(shape, axis, axis + 1)
    return Sections(around(x_shape, axis, axis + 1), values, values)


@functools.lru_cache(256)
def grid_sections(grid: Shape, line: Shape) -> Shape | None:
    """Return the grid as (before, n, after), or None unless `line` runs along neighbouring axes."""
    line = (1,) * (len(grid) - len(line)) + line
    along = [axis for axis, n in enumerate(line) if n != 1]
    first, stop = (along[0], along[-1] + 1) if along else (0, 0)
    return around(grid, first, stop) if grid[first:stop] == line[first:stop] else None


class WindowSteps(NamedTuple):
    """Each axis of a window is its length, and its step in `x` and in the value, in elements."""

    size: int
    axes: tuple[Dim, ...]  # the last one first


@functools.lru_cache(256)
def window_steps(shape: Shape, strides: Shape, itemsize: int, value_shape: Shape) -> WindowSteps:
    """Describe a view of a contiguous `x`, and a contiguous value that broadcasts to it."""
    steps = broadcast_strides(value_shape, contiguous_strides(value_shape, 1), len(shape))
    axes = merge(zip(shape, [stride // itemsize for stride in strides], steps, strict=True))
    # A CUDA kernel is compiled for each length of a tuple, so lengths are rounded up.
    padding = [(1, 0, 0)] * (-len(axes) % 4 if axes else 4)
    return WindowSteps(math.prod(shape), (*reversed(axes), *padding))


def slice_axes(
    shape: Shape, strides: Shape, where_strides: Shape, axes: Shape, return_index: bool
) -> tuple[list[Dim], list[Dim]]:
    """Return the axes between slices, and those within one, in the order to walk them.

    Each has the strides of `x` and `where`. One between slices has the step in the results too.
    """
    places = contiguous_strides(reduced_shape(shape, axes, True), 1)
    dims = list(zip(shape, strides, where_strides, places, strict=True))
    kept: list[Dim] = [dim for axis, dim in enumerate(dims) if axis not in axes]
    within: list[Dim] = [dims[axis][:3] for axis in axes]
    # Positions count in C order, but values do not care.
    for unordered in [kept] if return_index else [kept, within]:
        unordered.sort(key=lambda dim: -abs(dim[1]))
    return merge(kept), merge(within)


def window_axes(shape: Shape, size: Shape, before: Shape) -> tuple[Dim, ...]:
    """List the axes for `positions.cell_source`, padded as in `window_steps`."""
    axes = [axis for axis in zip(shape, size, before, strict=True) if axis[:2] != (1, 1)]
    return (*reversed(axes), *[(1, 1, 0)] * (-len(axes) % 4 if axes else 4))
