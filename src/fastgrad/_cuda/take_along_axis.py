"""The twins of `_cpu/take_along_axis.py`. A bad index raises the flag `bad`."""

from typing import Any

from fastgrad._cuda.driver import cuda
from fastgrad._cuda.intrinsics import device_copy
from fastgrad._cuda.walk import first_item, grid_step, split
from fastgrad._math import positions, reducers
from fastgrad._math.positions import BAD

position, combine = device_copy(positions.position), device_copy(reducers.combine)


@cuda.jit
def take_along_axis(count: int, out: Any, x: Any, index: Any, bad: Any) -> None:
    """Each element of the result has a thread."""
    _, picks, inner = index.shape
    for item in range(first_item(), count, grid_step()):
        row, k = split(item, inner)
        i, j = split(row, picks)
        at = position(index[i, j, k], x.shape[1])
        if at == BAD:
            bad[0] = 1
        else:
            out[i, j, k] = x[i, at, k]


@cuda.jit
def take_along_axis_grad(
    count: int, x_grad: Any, out_grad: Any, index: Any, reducer: int, bad: Any
) -> None:
    """Each line along the picked axis has a thread, so that terms meet in the CPU's order."""
    _, picks, inner = index.shape
    for item in range(first_item(), count, grid_step()):
        i, k = split(item, inner)
        for j in range(picks):
            at = position(index[i, j, k], x_grad.shape[1])
            if at == BAD:
                bad[0] = 1
            else:
                x_grad[i, at, k] = combine(reducer, x_grad[i, at, k], out_grad[i, j, k])
