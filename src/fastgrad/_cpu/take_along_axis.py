"""`take_along_axis` and its gradient, after Paddle's gather and scatter kernels.

Arrays are seen as (outer, picked axis, inner). Each loop returns how many indices were bad.
"""

import numpy as np
from numba import njit, prange

from fastgrad._math.positions import BAD, position
from fastgrad._math.reducers import combine


@njit(parallel=True)
def take_along_axis(out: np.ndarray, x: np.ndarray, index: np.ndarray) -> int:
    outer, picks, inner = index.shape
    bad = 0
    for i in prange(outer):
        for j in range(picks):
            for k in range(inner):
                at = position(index[i, j, k], x.shape[1])
                if at == BAD:
                    bad += 1
                else:
                    out[i, j, k] = x[i, at, k]
    return bad


@njit(parallel=True)
def take_along_axis_grad(
    x_grad: np.ndarray, out_grad: np.ndarray, index: np.ndarray, reducer: int
) -> int:
    """The gradient is `ADD` into zeros. Any reducer into a copy of `x` is `put_along_axis`."""
    outer, picks, inner = index.shape
    bad = 0
    for i in prange(outer):
        for j in range(picks):
            for k in range(inner):
                at = position(index[i, j, k], x_grad.shape[1])
                if at == BAD:
                    bad += 1
                else:
                    x_grad[i, at, k] = combine(reducer, x_grad[i, at, k], out_grad[i, j, k])
    return bad
