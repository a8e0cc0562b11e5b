"""The gradients of the medians and quantiles: each slice's goes to its pair of positions."""

from typing import Any

import numpy as np

from fastgrad._core.records import Shape
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.formats import Number, float_from, load_float, number_of, store_float
from fastgrad._cuda.intrinsics import device, load, store, times
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import Layout, View
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, split, walk
from fastgrad._runtime.plans import planner


@device
def _pair(within: Walk, index: Any, signed: int, i: int, bad: Any) -> tuple[bool, int, int]:
    """Say whether pair `i` takes a gradient, and its offsets in a slice."""
    lower, upper = np.int64(index[2 * i]), np.int64(index[2 * i + 1])
    if signed and lower < 0:
        return False, 0, 0
    if min(lower, upper) < 0 or max(lower, upper) >= within[0][0]:
        bad[0] = 1
        return False, 0, 0
    return True, offsets(within, lower)[0], offsets(within, upper)[0]


@cuda.jit
def median_grad(
    count: int,
    parts: int,
    kept: Walk,
    within: Walk,
    signed: int,
    number: Number,
    x_grad: Any,
    out_grad: Any,
    index: Any,
    bad: Any,
) -> None:
    """A complex gradient has two parts, each with a thread."""
    for i in range(first_item(), count, grid_step()):
        which, part = split(i, parts)
        takes, lower, upper = _pair(within, index, signed, which, bad)
        if not takes:
            continue
        row, bits = offsets(kept, which)[0] + part, load(out_grad, i, number.size)
        for at in (row + lower, row + upper):
            if lower == upper:
                store(x_grad, at, number.size, bits)
            elif number.fraction_bits:
                store_float(x_grad, at, number, float_from(number, bits) * 0.5)
            elif number.signed:
                store(x_grad, at, number.size, bits + int(bits < 0) >> 1)
            else:  # `load` has spread the top bit
                store(x_grad, at, number.size, bits >> 1 & ~(-1 << 8 * number.size - 1))


@cuda.jit
def quantile_grad(
    slices: int,
    terms: int,
    kept: Walk,
    within: Walk,
    signed: int,
    numbers: Any,
    x_grad: Any,
    out_grad: Any,
    index: Any,
    weight: Any,
    bad: Any,
) -> None:
    of_sums, of_terms = numbers
    for i in range(first_item(), slices, grid_step()):
        row = offsets(kept, i)[0]
        for j in range(i, terms, slices):
            takes, lower, upper = _pair(within, index, signed, j, bad)
            grad, share = load_float(out_grad, j, of_terms), weight[j] if lower != upper else 0.0
            for at, part in ((row + lower, 1 - share), (row + upper, share)):
                if takes and part != 0:
                    total = load_float(x_grad, at, of_sums) + times(grad, part)
                    store_float(x_grad, at, of_sums, total)


@planner
def _walks(x_grad: Layout, axes: Shape) -> tuple[Walk, Walk]:
    dims, word = list(zip(x_grad.shape, x_grad.strides, strict=True)), number_of(x_grad.dtype).size
    kept = [dim for axis, dim in enumerate(dims) if axis not in axes]
    return walk(kept, [word]), walk([dims[axis] for axis in axes], [word])


def select_grad(
    queue: Queue, x_grad: View, out_grad: View, index: View, weight: View | None, axes: Shape
) -> bool:
    queue.fill(x_grad)
    (kept, within), number = _walks(x_grad.layout, axes), number_of(x_grad.dtype)
    job, slices, bad = (kept, within, int(index.dtype.kind == "i")), kept[0][0], queue.flag()
    arrays = x_grad.flat("u1"), queue.aligned(out_grad).flat("u1"), queue.aligned(index)
    if weight is None:
        parts = x_grad.dtype.itemsize // number.size
        queue.run(median_grad, parts * slices, parts, *job, number, *arrays, bad)
    else:
        numbers, weight = (number, number_of(out_grad.dtype)), queue.aligned(weight)
        queue.run(quantile_grad, slices, out_grad.size, *job, numbers, *arrays, weight, bad)
    return not queue.raised(bad)
