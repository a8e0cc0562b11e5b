"""The twins of `_cpu/nanmedian.py`, for floats, with a thread for each slice."""

import math
from typing import Any

import numpy as np

from fastgrad._core.records import MIDPOINT
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.intrinsics import device, device_copy, times
from fastgrad._cuda.walk import first_item, grid_step
from fastgrad._math import order, quickselect

ranks, midpoint, interpolate = map(device_copy, (order.ranks, order.midpoint, order.interpolate))
pair_at, stable_position = map(device_copy, (quickselect.pair_at, quickselect.stable_position))


@device
def between(a: float, b: float, weight: float, method: int) -> float:
    a, b = np.float64(a), np.float64(b)
    value = midpoint(a, b) if method == MIDPOINT else interpolate(a, b, weight)
    return value if value == value else math.nan


@cuda.jit
def nanmedian(
    slices: int,
    out: Any,
    x: Any,
    kept: Any,
    work: Any,
    median_index: Any,
    weights: Any,
    q: Any,
    method: int,
    skip_nan: int,
) -> None:
    for i in range(first_item(), slices, grid_step()):
        values, count, nans = work[i], 0, 0
        for j in range(x.shape[1]):
            values[count] = value = x[i, j]
            count += kept[i, j] and value == value
            nans += kept[i, j] and value != value
        for nth in range(len(out)):
            out[nth, i], weight, first, second = math.nan, 0.0, -1, -1
            if count > 0 and (skip_nan or not nans):
                lower, upper, weight = ranks(count, q[nth], method)
                a, b = pair_at(values, count, lower, upper, i)
                out[nth, i] = np.float64(a) if weight == 0 else between(a, b, weight, method)
                first = stable_position(x, kept, i, a, lower)
                second = stable_position(x, kept, i, b, upper)
            median_index[nth, i, 0], median_index[nth, i, 1] = first, second
            weights[nth, i] = weight


@cuda.jit
def nanmedian_grad(slices: int, x_grad: Any, out_grad: Any, median_index: Any, bad: Any) -> None:
    n = x_grad.shape[1]
    for i in range(first_item(), slices, grid_step()):
        for j in range(n):
            x_grad[i, j] = 0
        lower, upper = median_index[i, 0], median_index[i, 1]
        if lower < 0:
            continue
        if lower >= n or not 0 <= upper < n:
            bad[0] = 1
        elif lower == upper:
            x_grad[i, lower] = out_grad[i]
        else:
            x_grad[i, lower] = x_grad[i, upper] = out_grad[i] * 0.5


@cuda.jit
def nanquantile_grad(
    slices: int, x_grad: Any, out_grad: Any, index: Any, weight: Any, bad: Any
) -> None:
    n = x_grad.shape[1]
    for i in range(first_item(), slices, grid_step()):
        for j in range(n):
            x_grad[i, j] = 0
        for nth in range(len(out_grad)):
            lower, upper = index[nth, i, 0], index[nth, i, 1]
            if lower < 0:
                continue
            if lower >= n or not 0 <= upper < n:
                bad[0] = 1
                continue
            grad, share = np.float64(out_grad[nth, i]), weight[nth, i] if lower != upper else 0.0
            if share != 1:
                x_grad[i, lower] += times(grad, 1 - share)
            if share != 0:
                x_grad[i, upper] += times(grad, share)
