"""The gather: `take_along_axis`, `gather_nd`, and the gradients of the scatters."""

from typing import Any, TypeAlias

import numpy as np

from fastgrad._core.backend import Lookup
from fastgrad._core.dtypes import word_format
from fastgrad._core.records import Shape
from fastgrad._core.shapes import Dim, lookup_dims
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.copy import in_words
from fastgrad._cuda.intrinsics import device, move
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import Layout, View
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, padded, walk
from fastgrad._runtime.plans import planner

# For each coordinate: its axis's length, what to add to a negative, its stride in x, and its offset
# in a row of the index. A length of -1 ends them.
Picked: TypeAlias = tuple[tuple[int, ...], ...]


def picked(bounds: Shape, steps: Shape, index: Layout) -> Picked:
    apart = index.strides[-1] // index.itemsize if len(bounds) > 1 else 0
    signed = index.dtype.kind == "i"
    axes = enumerate(zip(bounds, steps, strict=True))
    rows = [(n, n * signed, step, i * apart) for i, (n, step) in axes]
    return padded(rows, (-1, 0, 0, 0))


def picked_in(x: Layout, word: int, index: Layout, lookup: Lookup) -> Picked:
    return picked(lookup.bounds, tuple(x.strides[axis] // word for axis in lookup.picked), index)


@device
def picked_offset(axes: Picked, index: Any, row: int) -> tuple[int, bool]:
    """Return the offset in `x` that a row of the index names, and whether it is in bounds."""
    offset = 0
    for k in range(len(axes)):
        n, wrap, step, at = axes[k]
        if n < 0:
            break
        position = np.int64(index[row + at])
        if position < 0:
            position += wrap
        if position < 0 or position >= n:
            return 0, False
        offset += position * step
    return offset, True


@cuda.jit
def gather_words(
    count: int, places: Walk, axes: Picked, x: Any, index: Any, out: Any, bad: Any
) -> None:
    for i in range(first_item(), count, grid_step()):
        a, b, _ = offsets(places, i)
        offset, good = picked_offset(axes, index, b)
        if good:
            move(out, i, x, a + offset)
        else:
            bad[0] = 1


@cuda.jit
def check_rows(count: int, places: Walk, axes: Picked, index: Any, bad: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        if not picked_offset(axes, index, offsets(places, i)[0])[1]:
            bad[0] = 1


def in_picked_words(
    dims: list[Dim], x: Layout, values: Layout, lookup: Lookup
) -> tuple[list[Dim], int]:
    """Apply `in_words` to `lookup_dims`, each of which may have further steps after its three."""
    steps = [x.strides[axis] for axis in lookup.picked if x.shape[axis] > 1]
    byte = (x.itemsize, 1, 0, 1, *[0] * (len(dims[0]) - 4 if dims else 0))
    return in_words(dims, byte, (x.phase, values.phase, *steps))


@planner
def _plan(out: Layout, x: Layout, index: Layout, lookup: Lookup) -> tuple[Walk, Picked, str]:
    dims = lookup_dims(lookup, x.strides, index.strides, out.strides)
    dims, word = in_picked_words(dims, x, out, lookup)
    places = walk(dims, (word, index.itemsize, word), (x.origin, index.origin))
    return places, picked_in(x, word, index, lookup), word_format(word)


def readable(queue: Queue, index: View) -> View:
    """An index with no coordinates is never read, but a kernel's array needs an element."""
    return index if index.size else queue.empty((1,), index.dtype)


def gather(queue: Queue, out: View, x: View, index: View, lookup: Lookup) -> bool:
    index, bad = queue.aligned(index), queue.flag()
    places, axes, word = _plan(out.layout, x.layout, index.layout, lookup)
    arrays = x.flat(word), readable(queue, index), out.flat(word)
    queue.run(gather_words, places[0][0], places, axes, *arrays, bad)
    return not queue.raised(bad)


@planner
def _plan_check(index: Layout, bounds: Shape) -> tuple[Walk, Picked]:
    dims = list(zip(index.shape, index.strides, strict=True))
    places = walk(dims[:-1] if len(bounds) > 1 else dims, [index.itemsize], [index.origin])
    return places, picked(bounds, (0,) * len(bounds), index)


def in_range(queue: Queue, index: View, bounds: Shape) -> bool:
    index, bad = queue.aligned(index), queue.flag()
    places, axes = _plan_check(index.layout, bounds)
    queue.run(check_rows, places[0][0], places, axes, index, bad)
    return not queue.raised(bad)
