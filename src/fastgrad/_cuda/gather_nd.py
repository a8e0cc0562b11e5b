"""The twins of `_cpu/gather_nd.py`. A bad row raises the flag `bad`."""

from typing import Any

from fastgrad._cuda.driver import cuda
from fastgrad._cuda.intrinsics import device_copy
from fastgrad._cuda.walk import first_item, grid_step, split
from fastgrad._math import positions, reducers
from fastgrad._math.positions import BAD

block_number, combine = device_copy(positions.block_number), device_copy(reducers.combine)


@cuda.jit
def gather_nd(count: int, out: Any, x: Any, index: Any, bounds: Any, bad: Any) -> None:
    """Each element of the result has a thread."""
    _, rows, width = out.shape
    for item in range(first_item(), count, grid_step()):
        i, k = split(item, width)
        batch, row = split(i, rows)
        block = block_number(index, batch, row, bounds)
        if block == BAD:
            bad[0] = 1
        else:
            out[batch, row, k] = x[batch, block, k]


@cuda.jit
def gather_nd_grad(
    count: int, x_grad: Any, out_grad: Any, index: Any, bounds: Any, reducer: int, bad: Any
) -> None:
    """Each column of each batch has a thread, so that terms meet in the CPU's order."""
    _, rows, width = out_grad.shape
    for item in range(first_item(), count, grid_step()):
        batch, k = split(item, width)
        for row in range(rows):
            block = block_number(index, batch, row, bounds)
            if block == BAD:
                bad[0] = 1
            else:
                old = x_grad[batch, block, k]
                x_grad[batch, block, k] = combine(reducer, old, out_grad[batch, row, k])
