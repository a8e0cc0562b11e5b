"""The twins of `_cpu/quantile_filter.py`, for floats. Each element has its own rows of scratch."""

import math
from typing import Any

import numpy as np

from fastgrad._cuda.driver import cuda
from fastgrad._cuda.intrinsics import device_copy, times
from fastgrad._cuda.nanmedian import between, pair_at, ranks, stable_position
from fastgrad._cuda.walk import first_item, grid_step
from fastgrad._math import positions
from fastgrad._math.positions import CONSTANT, OUTSIDE

cell_source = device_copy(positions.cell_source)


@cuda.jit
def quantile_filter(
    n: int,
    out: Any,
    x: Any,
    cval: float,
    axes: Any,
    window: Any,
    present: Any,
    work: Any,
    index: Any,
    weights: Any,
    mode: int,
    q: float,
    method: int,
    min_count: int,
) -> None:
    for i in range(first_item(), n, grid_step()):
        values, count = work[i], 0
        for cell in range(len(values)):
            at = cell_source(axes, mode, i, cell)
            value = cval if at == OUTSIDE else x[at]
            present[i, cell] = (at != OUTSIDE or mode == CONSTANT) and value == value
            window[i, cell] = values[count] = value
            count += int(present[i, cell])
        out[i], weight, first, second = math.nan, 0.0, -1, -1
        if count >= min_count:
            lower, upper, weight = ranks(count, q, method)
            a, b = pair_at(values, count, lower, upper, i)
            out[i] = np.float64(a) if weight == 0 else between(a, b, weight, method)
            first = cell_source(axes, mode, i, stable_position(window, present, i, a, lower))
            second = cell_source(axes, mode, i, stable_position(window, present, i, b, upper))
        index[i, 0], index[i, 1], weights[i] = first, second, weight


@cuda.jit
def quantile_filter_grad(
    n: int, x_grad: Any, out_grad: Any, index: Any, weight: Any, bad: Any
) -> None:
    """Each thread reads every term and adds its own, in order."""
    for j in range(first_item(), n, grid_step()):
        x_grad[j] = 0
        for i in range(n):
            if index[i, 0] == j and weight[i] != 1:
                x_grad[j] += times(np.float64(out_grad[i]), 1 - weight[i])
            if index[i, 1] == j and weight[i] != 0:
                x_grad[j] += times(np.float64(out_grad[i]), weight[i])
        if index[j, 0] >= n or index[j, 1] >= n:
            bad[0] = 1
