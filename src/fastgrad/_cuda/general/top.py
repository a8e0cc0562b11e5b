"""The top k of any array: sort every entry by its key, and then by its line."""

from typing import Any

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import INT64
from fastgrad._core.sections import around
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.entries import by_slice, entries_of, slices_last
from fastgrad._cuda.general.scatter.sort import stable_sort
from fastgrad._cuda.general.select.slicing import PRESENT, Rules, ordinal, read_key
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, place_of


@cuda.jit
def list_turned_keys(
    size: int, places: Walk, rules: Rules, x: Any, where: Any, flip: int, keys: Any, items: Any
) -> None:
    for i in range(first_item(), size, grid_step()):
        key, state = read_key(places, rules, (x, where, 0, 0), i)
        keys[i], items[i] = ordinal(rules, (key if state == PRESENT else rules.largest) ^ flip), i


@cuda.jit
def take_first(
    count: int, places: Walk, x: Any, n: int, items: Any, values: Any, index: Any
) -> None:
    for i in range(first_item(), count, grid_step()):
        o, nth, k, line = place_of(index, i)
        item = items[line * n + nth]
        values[i], index[o, nth, k] = x[offsets(places, item)[0]], item - line * n


def top(queue: Queue, values: View, index: View, x: View, axis: int, largest: bool) -> None:
    entries = entries_of(queue, x, None, Selection((axis,)), slices_last(x.ndim, (axis,)))
    n, (keys, items) = x.shape[axis], (queue.empty((x.size,), INT64) for _ in range(2))
    queue.run(list_turned_keys, x.size, *entries, -int(largest), keys, items)
    items = by_slice(queue, *stable_sort(queue, keys, items, 2 * (entries.rules.largest + 1)), n)
    results = values.flat(entries.x.dtype), index.shaped(around(index.shape, axis, axis + 1))
    queue.run(take_first, index.size, entries.places, entries.x, n, items, *results)
