"""`topk`. `x` is seen as (outer, n, inner), and the positions as (outer, k, inner)."""

import numpy as np
from numba import njit, prange

from fastgrad._core.sections import around
from fastgrad._cpu.elementwise import numbers
from fastgrad._cpu.loops import run
from fastgrad._math.heap import top_positions

_WORK = 8  # bytes that a copy moves while the heap passes over one


@njit(parallel=True)
def topk(index: np.ndarray, x: np.ndarray, largest: bool) -> int:
    outer, _, inner = x.shape
    for i in prange(outer * inner):
        o, k = divmod(np.int64(i), inner)
        top_positions(index[o, :, k], x[o, :, k], largest)
    return 0


def run_topk(
    values: np.ndarray, index: np.ndarray, x: np.ndarray, axis: int, largest: bool
) -> None:
    positions, lines = (a.reshape(around(a.shape, axis, axis + 1)) for a in (index, numbers(x)))
    run(topk, _WORK * x.nbytes, positions, lines, largest)
    values[...] = np.take_along_axis(x, index, axis)
