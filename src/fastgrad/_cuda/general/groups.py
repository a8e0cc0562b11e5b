"""Groups of any size: sort every entry by its key, and then by the place of its result."""

import functools
from typing import Any

import numpy as np

from fastgrad._core.backend import Groups, Lookup, Selected, Selection
from fastgrad._core.dtypes import INT64
from fastgrad._core.sections import three_axes
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.entries import by_key, entries_of, slices_last
from fastgrad._cuda.general.scatter.sort import stable_sort
from fastgrad._cuda.general.select.finish import Wanted, finish, in_launches, ranks
from fastgrad._cuda.general.select.slicing import PRESENT, Rules, read_key
from fastgrad._cuda.intrinsics import load
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, first_item, grid_step, split


@cuda.jit
def read_labels(
    n: int, number: int, size: int, signed: int, labels: Any, groups: Any, order: Any, bad: Any
) -> None:
    """What is skipped goes to one more group."""
    for i in range(first_item(), n, grid_step()):
        label = load(labels, i, size)
        if not signed and size < 8:  # `load` has spread the top bit
            label &= (np.int64(1) << 8 * size) - 1
        groups[i], order[i] = label if 0 <= label < number else number, i
        if label >= number or (label < 0 and not signed):
            bad[0] = 1


@cuda.jit
def find_starts(count: int, keys: Any, starts: Any) -> None:
    for key in range(first_item(), count, grid_step()):
        low, high = 0, len(keys)
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
        starts[key] = low


def read_groups(queue: Queue, groups: Groups) -> tuple[View, View]:
    """Return each entry's group and its position, as int64."""
    labels, bad = queue.aligned(groups.labels), queue.flag()
    found = queue.empty(labels.shape, INT64), queue.empty(labels.shape, INT64)
    integer = labels.dtype.itemsize, int(labels.dtype.kind == "i")
    queue.run(read_labels, labels.size, groups.number, *integer, labels.flat("u1"), *found, bad)
    if queue.raised(bad):
        raise groups.too_large(int(queue.to_host(labels).max()))
    return found


def bucketed(queue: Queue, buckets: View, items: View, number: int) -> tuple[View, View]:
    """Sort the items by bucket, and return where each bucket starts. The inputs are overwritten."""
    buckets, items = stable_sort(queue, buckets, items, number + 1)
    starts = queue.empty((number + 1,), INT64)
    queue.run(find_starts, number + 1, buckets, starts)
    return items, starts


@cuda.jit
def list_places(
    size: int,
    places: Walk,
    rules: Rules,
    x: Any,
    where: Any,
    layout: Any,
    groups: Any,
    items: Any,
    out: Any,
) -> None:
    number, inner, results = layout
    for i in range(first_item(), size, grid_step()):
        which, position = split(items[i], len(groups))
        (o, k), group = split(which, inner), groups[position]
        is_present = read_key(places, rules, (x, where, 0, 0), items[i])[1] == PRESENT
        out[i] = (o * number + group) * inner + k if is_present and group < number else results


@cuda.jit
def pick_from_groups(
    results: int,
    places: Walk,
    rules: Rules,
    x: Any,
    where: Any,
    n: int,
    items: Any,
    starts: Any,
    request: Wanted,
    q: Any,
    numbers: Any,
    values: Any,
    index: Any,
    weights: Any,
    any_empty: Any,
) -> None:
    asked, entries = (request, q, numbers, values, index, weights, any_empty), (x, where, 0, 0)
    for place in range(first_item(), results, grid_step()):
        start, count = starts[place], starts[place + 1] - starts[place]
        for nth in range(request.quantiles):
            lower, upper, _ = ranks(max(count, 1), q[nth], request.method)
            a, b = (items[start + lower], items[start + upper]) if count else (0, 0)
            low = read_key(places, rules, entries, a)[0]
            high = read_key(places, rules, entries, b)[0]
            pair = low, high, split(a, n)[1], split(b, n)[1]
            finish(rules, asked, results, place, nth, count, pair)


def select_groups(
    queue: Queue, out: Selected, x: View, where: View | None, selection: Selection, groups: Groups
) -> bool:
    labels, _ = read_groups(queue, groups)
    _, (outer, n, inner) = three_axes(x.shape, selection.axes)
    entries = entries_of(queue, x, where, selection, slices_last(x.ndim, selection.axes))
    (buckets, items), results = by_key(queue, entries), outer * groups.number * inner
    counts = groups.number, inner, results
    queue.run(list_places, x.size, *entries, counts, labels, items, buckets)
    arguments = *entries, n, *bucketed(queue, buckets, items, results)
    pick = functools.partial(queue.run, pick_from_groups, results, *arguments)
    return in_launches(queue, out, x, selection, lambda asked: pick(*asked))


@cuda.jit
def follow_source(count: int, index: Any, source: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        if index[i] >= 0:
            index[i] = source[index[i]]


def select_sourced(
    backend: Any, out: Selected, x: View, where: View | None, selection: Selection, groups: Groups
) -> bool:
    """Take the entries first. The sort needs several times their memory in any case."""
    (axis,), source = selection.axes, groups.source
    shape = *x.shape[:axis], source.size, *x.shape[axis + 1 :]
    index = source.reshape(tuple(source.size if a == axis else 1 for a in range(x.ndim)))

    def taken(array: View) -> View:
        array = array.reshape((*[1] * (x.ndim - array.ndim), *array.shape))
        if array.shape[axis] < x.shape[axis]:
            return array
        moving = tuple(None if a == axis or n == 1 else a for a, n in enumerate(array.shape))
        picks = tuple(a if a == axis else None for a in range(x.ndim))
        found = backend.empty(shape, array.dtype)
        backend.gather(found, array, index, Lookup(shape, array.shape, (axis,), moving, picks))
        return found

    arrays, plain = (taken(x), where and taken(where)), groups._replace(source=None)
    any_empty = backend.select_groups(out, *arrays, selection, plain)
    if out.index is not None:
        backend.run(follow_source, out.index.size, out.index, source)
    return any_empty
