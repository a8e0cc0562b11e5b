"""`set_value` and its gradient, after Paddle's kernels: copy `x`, then pass over the window.

Arrays are flat. The window starts at `first`, and `axes` holds each of its axes, the last one
first: the length, the step in `x` and the step in the value.
"""

import numpy as np
from numba import njit, prange

from fastgrad._core.records import Key
from fastgrad._core.sections import window_steps
from fastgrad._cpu.elementwise import copy
from fastgrad._cpu.loops import as_array, run, words
from fastgrad._math.positions import window_offsets
from fastgrad._runtime.internals import address


@njit(parallel=True)
def set_value(out: np.ndarray, value: np.ndarray, first: int, size: int, axes: np.ndarray) -> int:
    width, step, value_step = axes[0, 0], axes[0, 1], axes[0, 2]
    for row in prange(size // width):
        start, value_start = window_offsets(axes, np.int64(row) * width)
        for k in range(width):
            out[first + start + k * step] = value[value_start + k * value_step]
    return 0


@njit(parallel=True)
def set_value_grad(
    x_grad: np.ndarray, value_grad: np.ndarray, first: int, size: int, axes: np.ndarray
) -> int:
    """`x_grad` starts as a copy of `out_grad`, and `value_grad` has the shape of the window."""
    width, step, value_step = axes[0, 0], axes[0, 1], axes[0, 2]
    for row in prange(size // width):
        start, value_start = window_offsets(axes, np.int64(row) * width)
        for k in range(width):
            value_grad[value_start + k * value_step] = x_grad[first + start + k * step]
            x_grad[first + start + k * step] = 0
    return 0


def _run(loop: object, out: np.ndarray, window: np.ndarray, value: np.ndarray) -> None:
    if window.size:
        first = (address(window) - address(out)) // out.itemsize
        size, axes = window_steps(window.shape, window.strides, out.itemsize, value.shape)
        arrays = words(out).ravel(), words(value).ravel()
        run(loop, 2 * window.nbytes, *arrays, first, size, as_array(axes))


def run_set_value(out: np.ndarray, x: np.ndarray, key: Key, value: np.ndarray) -> None:
    copy(out, x)
    _run(set_value, out, out[key], value)


def run_set_value_grad(x_grad: np.ndarray, out_grad: np.ndarray, key: Key) -> np.ndarray:
    copy(x_grad, out_grad)
    window = x_grad[key]
    value_grad = np.empty(window.shape, window.dtype)
    _run(set_value_grad, x_grad, window, value_grad)
    return value_grad
