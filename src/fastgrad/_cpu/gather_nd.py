"""`gather_nd` and its gradient, after Paddle's kernel.

`x` is seen as (batch, blocks, block), the index as (batch, rows, coordinates), and the result as
(batch, rows, block). `bounds` has the lengths of the axes that the coordinates go along. Each loop
returns how many rows were bad.
"""

import numpy as np
from numba import njit, prange

from fastgrad._math.positions import BAD, block_number
from fastgrad._math.reducers import combine


@njit(parallel=True)
def gather_nd(out: np.ndarray, x: np.ndarray, index: np.ndarray, bounds: np.ndarray) -> int:
    batches, rows, width = out.shape
    bad = 0
    for i in prange(batches * rows):
        batch, row = divmod(np.int64(i), rows)
        block = block_number(index, batch, row, bounds)
        if block == BAD:
            bad += 1
        else:
            for k in range(width):
                out[batch, row, k] = x[batch, block, k]
    return bad


@njit(parallel=True)
def gather_nd_grad(
    x_grad: np.ndarray, out_grad: np.ndarray, index: np.ndarray, bounds: np.ndarray, reducer: int
) -> int:
    """The gradient is `ADD` into zeros. Any reducer into a copy of `x` is `scatter_nd`."""
    batches, rows, width = out_grad.shape
    bad = 0
    for batch in prange(batches):  # rows can meet in a block, so they stay in order
        for row in range(rows):
            block = block_number(index, batch, row, bounds)
            if block == BAD:
                bad += 1
            else:
                for k in range(width):
                    old = x_grad[batch, block, k]
                    x_grad[batch, block, k] = combine(reducer, old, out_grad[batch, row, k])
    return bad
