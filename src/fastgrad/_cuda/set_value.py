"""The twins of `_cpu/set_value.py`, with a thread for each element of the window."""

from typing import Any

from fastgrad._cuda.driver import cuda
from fastgrad._cuda.intrinsics import device_copy
from fastgrad._cuda.walk import first_item, grid_step
from fastgrad._math import positions

window_offsets = device_copy(positions.window_offsets)


@cuda.jit
def set_value(size: int, out: Any, value: Any, first: int, axes: Any) -> None:
    for i in range(first_item(), size, grid_step()):
        in_x, in_value = window_offsets(axes, i)
        out[first + in_x] = value[in_value]


@cuda.jit
def set_value_grad(size: int, x_grad: Any, value_grad: Any, first: int, axes: Any) -> None:
    for i in range(first_item(), size, grid_step()):
        in_x, in_value = window_offsets(axes, i)
        value_grad[in_value] = x_grad[first + in_x]
        x_grad[first + in_x] = 0
