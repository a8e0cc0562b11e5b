"""The quantile of each element's window, and its gradient. Arrays are flat.

A thread takes a part of the elements, and has a row of each array of scratch.
"""

import numpy as np
from numba import njit, prange

from fastgrad._core.order import ranks
from fastgrad._core.quickselect import pair_at, stable_position
from fastgrad._core.windows import CONSTANT, OUTSIDE, cell_source
from fastgrad._cpu.arithmetic import between


@njit(parallel=True)
def quantile_filter(
    out: np.ndarray,
    x: np.ndarray,
    kept: np.ndarray,
    cval: np.ndarray,
    axes: np.ndarray,
    footprint: np.ndarray,
    sources: np.ndarray,
    window: np.ndarray,
    present: np.ndarray,
    work: np.ndarray,
    index: np.ndarray,
    weights: np.ndarray,
    empty: np.ndarray,
    mode: int,
    q: float,
    method: int,
    min_count: int,
    blank: float,
    start: int,
    stop: int,
) -> int:
    """For the elements from `start` to `stop`. Returns how many had no result, and got `blank`.

    `index`, `weights` and `empty` are filled unless they have no elements.
    """
    parts, n, blanks = len(work), stop - start, 0
    for part in prange(parts):
        values = work[part]
        for i in range(start + n * part // parts, start + n * (part + 1) // parts):
            count = 0
            for cell in range(len(footprint)):
                at = sources[part, cell] = cell_source(axes, mode, i, cell)
                value = cval[0] if at == OUTSIDE else x[at]
                keep = mode == CONSTANT if at == OUTSIDE else kept[at]
                present[part, cell] = keep and footprint[cell] and value == value
                window[part, cell] = values[count] = value
                count += present[part, cell]
            out[i], weight, first, second = blank, 0.0, -1, -1
            if count >= min_count:
                lower, upper, weight = ranks(count, q, method)
                a, b = pair_at(values, count, lower, upper, i)
                if weight == 0:
                    out[i] = a
                else:
                    out[i] = between(out[i], a, b, weight, method)
                if len(index):
                    first = sources[part, stable_position(window, present, part, a, lower)]
                    second = sources[part, stable_position(window, present, part, b, upper)]
            blanks += count < min_count
            if len(empty):
                empty[i] = count < min_count
            if len(index):
                index[i, 0], index[i, 1], weights[i] = first, second, weight
    return blanks


@njit(parallel=True)
def quantile_filter_grad(
    x_grad: np.ndarray, out_grad: np.ndarray, index: np.ndarray, weight: np.ndarray, parts: int
) -> int:
    """Each thread reads every term and adds its own, in order. Returns how many were bad."""
    n, bad = len(x_grad), 0
    for part in prange(parts):
        start, stop = n * part // parts, n * (part + 1) // parts
        for j in range(start, stop):
            x_grad[j] = 0
        for i in range(n):
            lower, upper = index[i, 0], index[i, 1]
            bad += (lower >= n) | (upper >= n)
            if start <= lower < stop and weight[i] != 1:
                x_grad[lower] += np.float64(out_grad[i]) * (1 - weight[i])
            if start <= upper < stop and weight[i] != 0:
                x_grad[upper] += np.float64(out_grad[i]) * weight[i]
    return bad
