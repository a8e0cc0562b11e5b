"""`nanmedian` and its gradient, after Paddle's kernels. The quantiles share them.

`x` is seen as (slices, n). Results have an axis for `q` before that of the slices.
"""

import numpy as np
from numba import njit, prange

from fastgrad._core.backend import SPOILED, Selected, Selection
from fastgrad._core.dtypes import FLOAT64, is_half, is_time
from fastgrad._core.records import Shape
from fastgrad._cpu.elementwise import copy, numbers
from fastgrad._cpu.lookups import as_int64
from fastgrad._cpu.loops import run
from fastgrad._cpu.slices import (
    as_floats,
    between,
    blank_for,
    entries,
    for_loop,
    halve,
    rows_of,
    without_nat,
    write_back,
)
from fastgrad._inputs.frames import by_strips
from fastgrad._math.order import ranks
from fastgrad._math.quickselect import pair_at, stable_position


@njit(parallel=True)
def nanmedian(
    out: np.ndarray,
    x: np.ndarray,
    kept: np.ndarray,
    work: np.ndarray,
    median_index: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    q: np.ndarray,
    method: int,
    skip_nan: bool,
    blank: float,
    seed: int,
) -> int:
    """Copy the `kept` entries of each slice to `work`, and select from them.

    `median_index`, `weights` and `counts` are filled unless they have no elements. Returns how
    many slices had no result, and so got `blank`.
    """
    blanks = 0
    for i in prange(len(x)):
        values, count, nans = work[i], 0, 0
        for j in range(x.shape[1]):
            values[count] = value = x[i, j]
            count += kept[i, j] & (value == value)
            nans += kept[i, j] & (value != value)
        count = SPOILED if nans and not skip_nan else count
        if len(counts):
            counts[i] = count
        blanks += count <= 0
        for nth in range(len(q)):
            out[nth, i], weight, first, second = blank, 0.0, -1, -1
            if count > 0:
                lower, upper, weight = ranks(count, q[nth], method)
                a, b = pair_at(values, count, lower, upper, seed)
                if weight == 0:
                    out[nth, i] = a
                else:
                    out[nth, i] = between(out[nth, i], a, b, weight, method)
                if len(median_index):
                    first = stable_position(x, kept, i, a, lower)
                    second = stable_position(x, kept, i, b, upper)
            if len(median_index):
                median_index[nth, i, 0], median_index[nth, i, 1] = first, second
                weights[nth, i] = weight
    return blanks


@njit(parallel=True)
def nanmedian_grad(x_grad: np.ndarray, out_grad: np.ndarray, median_index: np.ndarray) -> int:
    """There is no axis for `q` here. Returns how many pairs were bad."""
    slices, n = x_grad.shape
    bad = 0
    for i in prange(slices):
        for j in range(n):
            x_grad[i, j] = 0
        lower, upper = median_index[i, 0], median_index[i, 1]
        if lower < 0:
            continue
        if lower >= n or not 0 <= upper < n:
            bad += 1
        elif lower == upper:
            x_grad[i, lower] = out_grad[i]
        else:
            x_grad[i, lower] = x_grad[i, upper] = halve(out_grad[i])
    return bad


@njit(parallel=True)
def nanquantile_grad(
    x_grad: np.ndarray, out_grad: np.ndarray, index: np.ndarray, weight: np.ndarray
) -> int:
    """Add the terms of each `q` in turn, and count bad pairs. A share of 0 adds nothing."""
    slices, n = x_grad.shape
    bad = 0
    for i in prange(slices):
        for j in range(n):
            x_grad[i, j] = 0
        for nth in range(len(out_grad)):
            lower, upper = index[nth, i, 0], index[nth, i, 1]
            if lower < 0:
                continue
            if lower >= n or not 0 <= upper < n:
                bad += 1
                continue
            grad, share = np.float64(out_grad[nth, i]), weight[nth, i] if lower != upper else 0.0
            if share != 1:
                x_grad[i, lower] += grad * (1 - share)
            if share != 0:
                x_grad[i, upper] += grad * share
    return bad


@by_strips
def select(out: Selected, x: np.ndarray, where: np.ndarray | None, selection: Selection) -> bool:
    slices, kept = entries(x, where, selection)
    spoiled = None
    if is_time(x.dtype):
        kept, spoiled = without_nat(slices, kept, selection.skip_nan)
    found = for_loop(out, selection, (len(selection.q), len(slices)))
    work = np.empty(slices.shape, slices.dtype)
    request = as_floats(selection.q), selection.method, selection.skip_nan, blank_for(out), id(work)
    arrays = found.values, slices, kept, work, *found[1:]
    blanks = run(nanmedian, _WORK * x.nbytes, *arrays, *request)
    if spoiled is not None and out.counts is not None:
        found.counts[spoiled] = SPOILED
    write_back(out, found)
    return blanks > 0


def select_grad(
    x_grad: np.ndarray,
    out_grad: np.ndarray,
    index: np.ndarray,
    weight: np.ndarray | None,
    axes: Shape,
) -> bool:
    order, rows, _ = rows_of(x_grad.shape, axes)
    target, grads, pairs = x_grad.transpose(order), numbers(out_grad), as_int64(index)
    in_place = target.flags.c_contiguous and not is_half(x_grad.dtype)
    dtype = FLOAT64 if is_half(x_grad.dtype) else x_grad.dtype
    work = target.reshape(rows) if in_place else np.empty(rows, dtype)
    if weight is None:
        bad = run(nanmedian_grad, work.nbytes, work, grads.reshape(-1), pairs.reshape(-1, 2))
    else:
        shape = -1, rows[0]
        terms = grads.reshape(shape), pairs.reshape((*shape, 2)), weight.reshape(shape)
        bad = run(nanquantile_grad, work.nbytes, work, *terms)
    if not in_place:
        copy(target, work.reshape(target.shape))
    return not bad


_WORK = 16  # bytes that a copy moves while selection passes over one
