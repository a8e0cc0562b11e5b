"""The gradients of the medians and quantiles: each slice's goes to its pair of positions."""

import functools
from typing import Any

import numpy as np

from fastgrad._core.backend import Shape
from fastgrad._core.dtypes import number_format
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.copy import copy
from fastgrad._cuda.general.formats import format_of
from fastgrad._cuda.intrinsics import device, times
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, split, walk


@device
def _pair(within: Walk, index: Any, signed: int, i: int, bad: Any) -> tuple[bool, int, int]:
    """Whether pair `i` takes a gradient, and its offsets in a slice."""
    lower, upper = np.int64(index[2 * i]), np.int64(index[2 * i + 1])
    if signed and lower < 0:
        return False, 0, 0
    if min(lower, upper) < 0 or max(lower, upper) >= within[0][0]:
        bad[0] = 1
        return False, 0, 0
    return True, offsets(within, lower)[0], offsets(within, upper)[0]


@functools.cache
def _median_grad(name: str) -> Any:
    _, read, write = format_of(name)
    one = np.dtype(name if name[0] in "iu" else "i8").type

    @device
    def halve_integer(grad: Any) -> Any:
        return write((grad + one(grad < 0)) >> one(1))

    @device
    def halve_float(grad: Any) -> Any:
        return write(read(grad) * 0.5)

    halve = halve_integer if name[0] in "iu" else halve_float

    @cuda.jit
    def median_grad(
        count: int,
        parts: int,
        kept: Walk,
        within: Walk,
        signed: int,
        x_grad: Any,
        out_grad: Any,
        index: Any,
        bad: Any,
    ) -> None:
        """A complex gradient has two parts, each with a thread."""
        for i in range(first_item(), count, grid_step()):
            which, part = split(i, parts)
            takes, lower, upper = _pair(within, index, signed, which, bad)
            if takes:
                row = offsets(kept, which)[0] + part
                share = out_grad[i] if lower == upper else halve(out_grad[i])
                x_grad[row + lower] = x_grad[row + upper] = share

    return median_grad


@functools.cache
def _quantile_grad(sum_name: str, name: str) -> Any:
    (_, read_sum, write), read = format_of(sum_name), format_of(name).read

    @cuda.jit
    def quantile_grad(
        slices: int,
        kept: Walk,
        within: Walk,
        signed: int,
        x_grad: Any,
        out_grad: Any,
        index: Any,
        weight: Any,
        bad: Any,
    ) -> None:
        for i in range(first_item(), slices, grid_step()):
            row = offsets(kept, i)[0]
            for j in range(i, len(out_grad), slices):
                takes, lower, upper = _pair(within, index, signed, j, bad)
                grad, share = np.float64(read(out_grad[j])), weight[j] if lower != upper else 0.0
                if takes and share != 1:
                    x_grad[row + lower] = write(
                        read_sum(x_grad[row + lower]) + times(grad, 1 - share)
                    )
                if takes and share != 0:
                    x_grad[row + upper] = write(read_sum(x_grad[row + upper]) + times(grad, share))

    return quantile_grad


def select_grad(
    queue: Queue, x_grad: View, out_grad: View, index: View, weight: View | None, axes: Shape
) -> bool:
    copy(queue, x_grad, queue.constant(0, x_grad.dtype))
    parts = 2 if x_grad.dtype.kind == "c" else 1
    word = x_grad.dtype.itemsize // parts
    names = [f"f{word}" if parts == 2 else number_format(a.dtype) for a in (x_grad, out_grad)]
    dims = list(zip(x_grad.shape, x_grad.strides, strict=True))
    kept = walk([dim for axis, dim in enumerate(dims) if axis not in axes], [word])
    job = kept, walk([dims[axis] for axis in axes], [word]), int(index.dtype.kind == "i")
    grads = (
        (x_grad, format_of(names[0]).stored),
        (queue.aligned(out_grad), format_of(names[1]).stored),
    )
    arguments, bad = (*job, *grads, queue.aligned(index)), queue.flag()
    if weight is None:
        queue.run(_median_grad(names[0]), parts * kept[0][0], parts, *arguments, bad)
    else:
        queue.run(_quantile_grad(*names), kept[0][0], *arguments, queue.aligned(weight), bad)
    return not queue.raised(bad)
