"""Elementwise steps: those of a scatter and its gradient, and filling in empty results."""

from typing import Any

import numpy as np

from fastgrad._core.dtypes import BOOL
from fastgrad._core.shapes import broadcast_strides
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.formats import Number, float_from, load_float, number_of, store_float
from fastgrad._cuda.intrinsics import load, store, times
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, split, walk


@cuda.jit
def compare(count: int, number: Number, bools: int, out: Any, first: Any, second: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        a, b = load(first, i, number.size), load(second, i, number.size)
        equal = a == b
        if bools:  # any byte but 0 is true
            equal = (a == 0) == (b == 0)
        elif number.fraction_bits:
            x, y = float_from(number, a), float_from(number, b)
            equal = x == y or (x != x and y != y)
        out[i] = 1 if equal else 0


@cuda.jit
def zero_losers(count: int, size: int, grad: Any, ties: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        if not ties[i]:
            store(grad, i, size, 0)


@cuda.jit
def divide_shares(count: int, run: int, numbers: Any, out: Any, source: Any, counts: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        quotient = load_float(source, i, numbers[1]) / counts[split(i, run)[0]]
        store_float(out, i, numbers[0], quotient)


@cuda.jit
def copy_unreached(count: int, run: int, size: int, out: Any, x: Any, counts: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        if not counts[split(i, run)[0]]:
            store(out, i, size, load(x, i, size))


@cuda.jit
def fill_marked(count: int, tail: int, least: int, words: Any, array: Any, counts: Any) -> None:
    slices, count_size, size, bits = words
    for i in range(first_item(), count, grid_step()):
        if 0 <= load(counts, split(split(i, tail)[0], slices)[1], count_size) < least:
            store(array, i, size, bits)


@cuda.jit
def scale_each(count: int, places: Walk, out: Any, gain: Any, offset: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        in_gain, in_offset, _ = offsets(places, i)
        product = out.dtype.type(times(np.float64(out[i]), np.float64(gain[in_gain])))
        out[i] = product + offset[in_offset]


def scale(queue: Queue, x: View, gain: View, offset: View) -> View:
    out, terms = queue.clone(x), [queue.clone(gain), queue.clone(offset)]
    if out.size:
        steps = [broadcast_strides(array.shape, array.strides, x.ndim) for array in terms]
        places = walk([*zip(x.shape, *steps, strict=True)], [x.dtype.itemsize] * 2)
        queue.run(scale_each, out.size, places, out, *terms)
    return out


def fill_short(queue: Queue, array: View, counts: View, least: int, fill: np.ndarray) -> None:
    words = counts.size, counts.dtype.itemsize, fill.itemsize, int(fill.view(f"i{fill.itemsize}"))
    arrays = array.flat("u1"), counts.flat("u1")
    queue.run(fill_marked, array.size, array.shape[2], least, words, *arrays)


def mark_ties(queue: Queue, out: View, a: View, b: View) -> None:
    arrays = out, queue.aligned(a).flat("u1"), b.flat("u1")
    queue.run(compare, out.size, number_of(a.dtype), int(a.dtype == BOOL), *arrays)


def divide(queue: Queue, out: View, source: View, counts: View) -> None:
    numbers, run = (number_of(out.dtype), number_of(source.dtype)), out.size // counts.size
    queue.run(divide_shares, out.size, run, numbers, out.flat("u1"), source.flat("u1"), counts)


def keep_unreached(queue: Queue, out: View, x: View, counts: View) -> None:
    size = number_of(out.dtype).size
    words, arrays = out.layout.span // size, (out.flat("u1"), queue.aligned(x).flat("u1"))
    queue.run(copy_unreached, words, words // counts.size, size, *arrays, counts)


def keep_ties(queue: Queue, grad: View, ties: View) -> None:
    queue.run(zero_losers, grad.size, grad.dtype.itemsize, grad.flat("u1"), ties)
