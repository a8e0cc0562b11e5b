"""The quantile of each element's window, and its gradient. Arrays are flat.

A thread takes a part of the elements, and has a row of each array of scratch.
"""

import math

import numpy as np
from numba import njit, prange

from fastgrad._core.backend import Selected, Selection
from fastgrad._core.dtypes import BOOL, INT8, INT64, is_time, native
from fastgrad._core.records import Windows
from fastgrad._core.sections import window_axes
from fastgrad._cpu.elementwise import numbers
from fastgrad._cpu.lookups import as_int64
from fastgrad._cpu.loops import as_array, run, threads_for_loop
from fastgrad._cpu.slices import between, blank_for, for_loop, kept_entries, without_nat, write_back
from fastgrad._math.order import ranks
from fastgrad._math.positions import CONSTANT, OUTSIDE, cell_source
from fastgrad._math.quickselect import pair_at, stable_position
from fastgrad._runtime import limits
from fastgrad._runtime.interrupts import rounds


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
    counts: np.ndarray,
    mode: int,
    q: float,
    method: int,
    min_count: int,
    blank: float,
    start: int,
    stop: int,
) -> int:
    """Filter the elements from `start` to `stop`. Return how many had no result, and got `blank`.

    `index`, `weights` and `counts` are filled unless they have no elements. A count is 0 or 1.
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
            if len(counts):
                counts[i] = count >= min_count
            if len(index):
                index[i, 0], index[i, 1], weights[i] = first, second, weight
    return blanks


@njit(parallel=True)
def quantile_filter_grad(
    x_grad: np.ndarray,
    out_grad: np.ndarray,
    index: np.ndarray,
    weight: np.ndarray,
    reach: np.ndarray,
    parts: int,
) -> int:
    """Each thread adds the terms for its part of `x_grad`, in order. Returns how many were bad.

    Windows are local. So a thread reads only those blocks of terms whose `reach` meets its part.
    """
    n, terms, blocks, bad = len(x_grad), len(out_grad), len(reach), 0
    for block in prange(blocks):
        least, most = n, -1
        for i in range(terms * block // blocks, terms * (block + 1) // blocks if blocks > 1 else 0):
            lower, upper = index[i, 0], index[i, 1]
            least = min(least, n if lower < 0 else lower, n if upper < 0 else upper)
            most = max(most, lower, upper)
        reach[block, 0], reach[block, 1] = (least, most) if blocks > 1 and most < n else (0, n)
    for part in prange(parts):
        start, stop = n * part // parts, n * (part + 1) // parts
        for j in range(start, stop):
            x_grad[j] = 0
        for block in range(blocks):
            if reach[block, 1] < start or stop <= reach[block, 0]:
                continue
            for i in range(terms * block // blocks, terms * (block + 1) // blocks):
                lower, upper = index[i, 0], index[i, 1]
                bad += (lower >= n) | (upper >= n)
                if start <= lower < stop and weight[i] != 1:
                    x_grad[lower] += np.float64(out_grad[i]) * (1 - weight[i])
                if start <= upper < stop and weight[i] != 0:
                    x_grad[upper] += np.float64(out_grad[i]) * weight[i]
    return bad


_BLOCKS_A_PART = 32
_WORK = 32  # bytes that a copy moves while one cell is found and passed over


def select_windows(
    out: Selected, x: np.ndarray, where: np.ndarray | None, windows: Windows, selection: Selection
) -> bool:
    flat, kept = numbers(x).reshape(-1), kept_entries(x, where, selection).reshape(-1)
    if is_time(x.dtype):
        kept, _ = without_nat(flat, kept, skip_nan=True)
    cval = numbers(np.array([windows.cval], f"u{x.itemsize}").view(native(x.dtype)))
    footprint, work = windows.cells.reshape(-1), _WORK * x.size * math.prod(windows.size)
    shape = threads_for_loop(work), len(footprint)
    scratch = [np.empty(shape, dtype) for dtype in (INT64, flat.dtype, BOOL, flat.dtype)]
    counts = np.empty(0, INT8) if out.counts is None else out.counts.reshape(-1)
    out = out._replace(counts=None)
    found = for_loop(out, selection, (1, x.size))
    values, index, weights = found.values[0], found.index.reshape(-1, 2), found.weight.ravel()
    layout = as_array(window_axes(x.shape, windows.size, windows.before)), footprint
    request = windows.mode, selection.q[0], selection.method, selection.min_count, blank_for(out)
    arrays = values, flat, kept, cval, *layout, *scratch, index, weights, counts
    each = rounds(x.size, x.size * limits.ROUND_WORK // work, shape[0])
    blanks = sum(run(quantile_filter, work, *arrays, *request, *span) for span in each)
    write_back(out, found)
    return blanks > 0


def select_windows_grad(
    x_grad: np.ndarray, out_grad: np.ndarray, index: np.ndarray, weight: np.ndarray
) -> bool:
    terms = numbers(out_grad).reshape(-1), as_int64(index).reshape(-1, 2), weight.reshape(-1)
    work = out_grad.size * 32
    parts = threads_for_loop(work)
    reach = np.empty((1 if parts <= 2 else _BLOCKS_A_PART * parts, 2), INT64)  # two read it all
    return not run(quantile_filter_grad, work, x_grad.reshape(-1), *terms, reach, parts)
