"""The twins of `_cpu/meshgrid.py`."""

from typing import Any

import numpy as np

from fastgrad._cuda.driver import cuda
from fastgrad._cuda.walk import first_item, grid_step, split


@cuda.jit
def meshgrid(count: int, grid: Any, x: Any) -> None:
    """Each element of the grid has a thread."""
    _, n, after = grid.shape
    for item in range(first_item(), count, grid_step()):
        row, k = split(item, after)
        i, j = split(row, n)
        grid[i, j, k] = x[j]


@cuda.jit
def meshgrid_grad(n: int, x_grad: Any, out_grad: Any) -> None:
    """Each sum has a thread. The terms are floats."""
    before, _, after = out_grad.shape
    for j in range(first_item(), n, grid_step()):
        total = np.float64(0)
        for i in range(before):
            for k in range(after):
                total += out_grad[i, j, k]
        x_grad[j] = total
