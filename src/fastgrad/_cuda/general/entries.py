"""Every entry of `x`, numbered a slice at a time; and those numbers in the order of their keys."""

from typing import Any, NamedTuple

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import INT64
from fastgrad._core.records import Shape
from fastgrad._core.shapes import broadcast_strides
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.scatter.sort import stable_sort
from fastgrad._cuda.general.select.slicing import Rules, ordinal, read_key, rules_for
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.runtime.arguments import Words
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, first_item, grid_step, split, walk


class Entries(NamedTuple):
    """Four parameters of a kernel, for `read_key`."""

    places: Walk
    rules: Rules
    x: Words
    where: Words


def slices_last(rank: int, axes: Shape) -> Shape:
    return *[axis for axis in range(rank) if axis not in axes], *axes


def entries_of(
    queue: Queue, x: View, where: View | None, selection: Selection, order: Shape
) -> Entries:
    """Numbered in C order, once the axes of `x` have this `order`."""
    x, size = queue.aligned(x), x.dtype.itemsize
    steps = broadcast_strides(where.shape, where.strides, x.ndim) if where else (0,) * x.ndim
    dims = [(x.shape[axis], x.strides[axis], steps[axis]) for axis in order]
    places = walk(dims, (size, 1), (x.layout.origin, where.layout.origin if where else 0))
    skips = where is not None, selection.skip_nan, selection.nodata, selection.keep
    return Entries(places, rules_for(x.dtype, *skips), x.flat(f"i{size}"), (where or x).flat("u1"))


@cuda.jit
def list_keys(
    size: int, places: Walk, rules: Rules, x: Any, where: Any, keys: Any, items: Any
) -> None:
    for i in range(first_item(), size, grid_step()):
        keys[i], items[i] = ordinal(rules, read_key(places, rules, (x, where, 0, 0), i)[0]), i


def by_key(queue: Queue, entries: Entries) -> tuple[View, View]:
    """Room for another key of each, and the numbers."""
    size = entries.places[0][0]
    keys, items = queue.empty((size,), INT64), queue.empty((size,), INT64)
    queue.run(list_keys, size, *entries, keys, items)
    return stable_sort(queue, keys, items, 2 * (entries.rules.largest + 1))


@cuda.jit
def list_slices(size: int, n: int, items: Any, slices: Any) -> None:
    for i in range(first_item(), size, grid_step()):
        slices[i] = split(items[i], n)[0]


def by_slice(queue: Queue, room: View, items: View, n: int) -> View:
    """Sort the numbers again, stably, so that the `n` of each slice lie together."""
    queue.run(list_slices, items.size, n, items, room)
    return stable_sort(queue, room, items, items.size // n)[1]
