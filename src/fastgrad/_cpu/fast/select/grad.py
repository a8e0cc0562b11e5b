"""The gradients of the medians and quantiles: each slice's goes to its pair of positions.

Unlike the plain loops, these take any axes and half floats without a copy.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import number_format
from fastgrad._core.records import Shape
from fastgrad._core.shapes import contiguous_strides
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import Choice, inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move.blocks import Block, block, copy_block
from fastgrad._cpu.fast.move.copy import copy
from fastgrad._cpu.fast.vector import Bytes, Floats, Pointer
from fastgrad._cpu.fast.vector.pointers import as_bytes, shift
from fastgrad._cpu.fast.walk import Walk, last_axis, offsets, run_length, walk
from fastgrad._cpu.memory import LINE, constant
from fastgrad._cpu.slices import halve
from fastgrad._runtime.plans import planner

_SKIP, _BAD = 1, 2


class Pairs(NamedTuple):
    kept: Walk
    within: Walk
    quantiles: int
    grain: int  # slices in a unit
    group: int  # slices that are cleared together, and then written while in cache
    clear: Block  # None if all of x_grad is cleared beforehand


@inline
def _clear(job: Pairs, x_grad: Bytes, zero: Bytes, first: int, stop: int) -> int:
    """Clear the next few slices, and return where they end."""
    if job.group == 0:
        return stop
    count = run_length(job.kept, first, min(first + job.group, stop))
    start, _, _ = offsets(job.kept, first)
    for at in range(0, job.within.size, job.within.run):
        step, _, _ = offsets(job.within, at)
        copy_block(job.clear, x_grad + (start + step), zero, job.within.run, count)
    return first + count


@inline
def _pair(job: Pairs, index: Pointer, i: int) -> tuple[int, int, int]:
    """Return what is wrong with pair `i`, if anything, and its offsets in a slice."""
    lower, upper = np.int64(index[2 * i]), np.int64(index[2 * i + 1])
    if index.signed and lower < 0:
        return _SKIP, 0, 0
    n = np.uint64(job.within.size)
    if np.uint64(lower) >= n or np.uint64(upper) >= n:
        return _BAD, 0, 0
    if job.within.rank == 1:
        return 0, lower * job.within.axes[1], upper * job.within.axes[1]
    (first, _, _), (second, _, _) = offsets(job.within, lower), offsets(job.within, upper)
    return 0, first, second


@inline
def _halves(row: Pointer, lower: int, upper: int, grad: Pointer, weight: Floats) -> None:
    shift(row, lower)[0] = shift(row, upper)[0] = grad[0] if lower == upper else halve(grad[0])


@inline
def _weighted(row: Pointer, lower: int, upper: int, grad: Pointer, weight: Floats) -> None:
    share = weight[0] if lower != upper else 0.0
    if share != 1:
        shift(row, lower)[0] += np.float64(grad[0]) * (1 - share)
    if share != 0:
        shift(row, upper)[0] += np.float64(grad[0]) * share


class Sharing(NamedTuple):
    share: Callable[..., None]


@kernel
def share_grads(
    start: int,
    stop: int,
    scratch: Bytes,
    job: Pairs,
    x_grad: Pointer,
    out_grad: Pointer,
    index: Pointer,
    weight: Floats,
    zero: Bytes,
    rule: Choice,
) -> int:
    slices = job.kept.size
    start, stop = start * job.grain, min(stop * job.grain, slices)
    while start < stop:
        last = start + run_length(job.kept, start, _clear(job, as_bytes(x_grad), zero, start, stop))
        first_row, _, _ = offsets(job.kept, start)
        for nth in range(job.quantiles):
            for i in range(start, last):
                term = nth * slices + i
                fault, lower, upper = _pair(job, index, term)
                if fault == _BAD:
                    return 1
                if fault != _SKIP:
                    row = shift(x_grad, first_row + (i - start) * job.kept.axes[1])
                    rule.share(row, lower, upper, out_grad + term, weight + term)
        start = last
    return 0


@planner
def _plan(
    shape: Shape, axes: Shape, dtypes: tuple[np.dtype, ...], terms: int, weighted: bool
) -> Launch:
    size = dtypes[0].itemsize
    dims = list(zip(shape, contiguous_strides(shape, size), strict=True))
    kept = [dim for axis, dim in enumerate(dims) if axis not in axes]
    within = [dim for axis, dim in enumerate(dims) if axis in axes]
    slices, length = walk(kept), walk(within)
    between, along = last_axis(kept), last_axis(within)
    group, work = min(tuning.CACHED_BYTES // 2 // (length.size * size), between[0]), LINE * terms
    clear: Any = None
    if group * size < 4 * LINE:  # threads would share lines, or have too few slices
        group = 0
    else:
        clear, work = block(along, (group, *between[1:]), dtypes[0]), work + math.prod(shape) * size
    formats = dict(zip(("x_grad", "out_grad", "index"), map(number_format, dtypes), strict=True))
    body = share_grads.compile(**formats, rule=Sharing(_weighted if weighted else _halves))
    grain = LINE // size if between[1:] == (size,) else 1  # or threads would share lines
    job = Pairs(slices, length, terms // slices.size, grain, group, clear)
    return Launch(body, job, -(-slices.size // grain), work)


def select_grad(
    x_grad: np.ndarray,
    out_grad: np.ndarray,
    index: np.ndarray,
    weight: np.ndarray | None,
    axes: Shape,
) -> bool:
    dtypes, zero = (x_grad.dtype, out_grad.dtype, index.dtype), constant(0, x_grad.dtype)
    launch = _plan(x_grad.shape, axes, dtypes, out_grad.size, weight is not None)
    if not launch.job.group:
        copy(x_grad, zero)
    return not launch(x_grad, out_grad, index, weight, zero)
