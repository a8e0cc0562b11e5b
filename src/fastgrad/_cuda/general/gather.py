"""The gather: `take_along_axis`, `gather_nd`, and the gradients of the scatters."""

from typing import Any, TypeAlias

import numpy as np

from fastgrad._core.backend import Lookup, Shape
from fastgrad._core.dtypes import word_format
from fastgrad._core.shapes import lookup_dims
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.copy import in_words
from fastgrad._cuda.intrinsics import device, move
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, padded, walk

# For each coordinate: its axis's length, what to add to a negative, its stride in x, and its offset
# in a row of the index. A length of -1 ends them.
Picked: TypeAlias = tuple[tuple[int, ...], ...]


def picked(bounds: Shape, steps: Shape, index: View) -> Picked:
    apart = index.strides[-1] // index.dtype.itemsize if len(bounds) > 1 else 0
    signed = index.dtype.kind == "i"
    rows = [
        (n, n * signed, step, i * apart)
        for i, (n, step) in enumerate(zip(bounds, steps, strict=True))
    ]
    return padded(rows, (-1, 0, 0, 0))


def picked_in(x: View, word: int, index: View, lookup: Lookup) -> Picked:
    return picked(lookup.bounds, tuple(x.strides[axis] // word for axis in lookup.picked), index)


@device
def picked_offset(axes: Picked, index: Any, row: int) -> tuple[int, bool]:
    """The offset in `x` that a row of the index names, and whether it is in bounds."""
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


def gather(queue: Queue, out: View, x: View, index: View, lookup: Lookup) -> bool:
    index, bad = queue.aligned(index), queue.flag()
    dims = lookup_dims(lookup, x.strides, index.strides, out.strides)
    steps = [x.strides[axis] for axis in lookup.picked if x.shape[axis] > 1]
    dims, word = in_words(dims, (x.dtype.itemsize, 1, 0, 1), (x.pointer, out.pointer, *steps))
    places = walk(dims, (word, index.dtype.itemsize, word), (x.origin, index.origin))
    axes, name = picked_in(x, word, index, lookup), word_format(word)
    queue.run(
        gather_words, places[0][0], places, axes, (x, name), some(queue, index), (out, name), bad
    )
    return not queue.raised(bad)


def some(queue: Queue, index: View) -> View:
    """An index with no coordinates is never read, but a kernel's array needs an element."""
    return index if index.size else queue.empty((1,), index.dtype)


def in_range(queue: Queue, index: View, bounds: Shape) -> bool:
    index, bad = queue.aligned(index), queue.flag()
    dims = list(zip(index.shape, index.strides, strict=True))
    places = walk(dims[:-1] if len(bounds) > 1 else dims, [index.dtype.itemsize], [index.origin])
    queue.run(
        check_rows, places[0][0], places, picked(bounds, (0,) * len(bounds), index), index, bad
    )
    return not queue.raised(bad)
