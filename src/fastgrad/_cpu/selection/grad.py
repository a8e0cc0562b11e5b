"""The gradients of the medians and quantiles: each slice's goes to its pair of positions."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from fastgrad._backend import Shape
from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.copy import copy
from fastgrad._cpu.ir.pointers import Floats, Pointer
from fastgrad._cpu.memory import address, constant, optional_address
from fastgrad._cpu.runtime import Launch, planner
from fastgrad._cpu.walk import Walk, offsets, walk
from fastgrad._dtypes import number_format
from fastgrad._shapes import contiguous_strides

_SKIP, _BAD = 1, 2


class Pairs(NamedTuple):
    kept: Walk
    within: Walk
    quantiles: int


def halve(grad: Any) -> Any:
    """In the gradient's own type; an integer toward zero."""


@overload(halve)
def _halve(grad):  # type: ignore[no-untyped-def]
    if isinstance(grad, types.Integer):
        one = grad.cast_python_value(1)
        return lambda grad: type(grad)((grad + one if grad < 0 else grad) >> one)
    if isinstance(grad, types.Complex):
        return lambda grad: type(grad)(complex(grad.real * 0.5, grad.imag * 0.5))
    return lambda grad: type(grad)(grad * 0.5)


@inline
def _pair(job: Pairs, index: Pointer, i: int) -> tuple[int, int, int]:
    """What is wrong with pair `i`, if anything, and its offsets in a slice."""
    lower, upper = np.int64(index[2 * i]), np.int64(index[2 * i + 1])
    if index.signed and lower < 0:
        return _SKIP, 0, 0
    if max(np.uint64(lower), np.uint64(upper)) >= np.uint64(job.within.size):
        return _BAD, 0, 0
    return 0, offsets(job.within, lower)[0], offsets(job.within, upper)[0]


@kernel
def median_grad(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Pairs,
    x_grad: Pointer,
    out_grad: Pointer,
    index: Pointer,
) -> int:
    for i in range(start, stop):
        fault, lower, upper = _pair(job, index, i)
        if fault == _BAD:
            return 1
        if fault != _SKIP:
            row = x_grad + offsets(job.kept, i)[0]
            share = out_grad[i] if lower == upper else halve(out_grad[i])
            (row + lower)[0] = (row + upper)[0] = share
    return 0


@kernel
def quantile_grad(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Pairs,
    x_grad: Pointer,
    out_grad: Pointer,
    index: Pointer,
    weight: Floats,
) -> int:
    for i in range(start, stop):
        row = x_grad + offsets(job.kept, i)[0]
        for j in range(i, job.quantiles * job.kept.size, job.kept.size):
            fault, lower, upper = _pair(job, index, j)
            if fault == _BAD:
                return 1
            if fault == _SKIP:
                continue
            grad, share = np.float64(out_grad[j]), weight[j] if lower != upper else 0.0
            if share != 1:
                (row + lower)[0] += grad * (1 - share)
            if share != 0:
                (row + upper)[0] += grad * share
    return 0


@planner
def _plan(
    shape: Shape, axes: Shape, dtypes: tuple[np.dtype, ...], terms: int, weighted: bool
) -> Launch:
    dims = list(zip(shape, contiguous_strides(shape, dtypes[0].itemsize), strict=True))
    kept = walk([dim for axis, dim in enumerate(dims) if axis not in axes])
    job = Pairs(kept, walk([dims[axis] for axis in axes]), terms // kept.size)
    formats = dict(zip(("x_grad", "out_grad", "index"), map(number_format, dtypes), strict=True))
    body = (quantile_grad if weighted else median_grad).compile(**formats)
    return Launch(body, job, kept.size, 64 * terms)


def select_grad(
    x_grad: np.ndarray,
    out_grad: np.ndarray,
    index: np.ndarray,
    weight: np.ndarray | None,
    axes: Shape,
) -> bool:
    copy(x_grad, constant(0, x_grad.dtype))
    dtypes = x_grad.dtype, out_grad.dtype, index.dtype
    launch = _plan(x_grad.shape, axes, dtypes, out_grad.size, weight is not None)
    return not launch(address(x_grad), address(out_grad), address(index), optional_address(weight))
