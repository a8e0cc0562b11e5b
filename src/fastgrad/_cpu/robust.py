"""The robust statistics and their gradients. `_core.robust` has what is done to each slice.

`x` is seen as (outer, n, inner), with NaN for what is skipped. Slice `i` is `x[o, :, k]`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import njit, prange

from fastgrad._core.backend import Recipe, Selection, Summary
from fastgrad._core.dtypes import FLOAT64
from fastgrad._core.sections import sandwich
from fastgrad._cpu.elementwise import copy, numbers
from fastgrad._cpu.loops import helper, run
from fastgrad._cpu.slices import kept_entries
from fastgrad._inputs.frames import by_strips
from fastgrad._math import robust, shares
from fastgrad._runtime.rebinding import rebound

_nanmad, _trimmed_mean, _sigma_clipped_stats = (
    rebound(statistic, helper)
    for statistic in (robust.nanmad, robust.trimmed_mean, robust.sigma_clipped_stats)
)
mad_shares, trimmed_share, clipped_share = (
    rebound(step, helper)
    for step in (shares.mad_shares, shares.trimmed_share, shares.clipped_share)
)


@njit(parallel=True)
def nanmad(out: np.ndarray, x: np.ndarray, work: np.ndarray, recipe: Recipe, seed: int) -> int:
    for i in prange(len(work)):
        o, k = divmod(np.int64(i), x.shape[2])
        out[0, i], out[1, i] = _nanmad((x[o, :, k], work[i], seed), recipe)
    return 0


@njit(parallel=True)
def trimmed_mean(
    out: np.ndarray, x: np.ndarray, work: np.ndarray, recipe: Recipe, seed: int
) -> int:
    for i in prange(len(work)):
        o, k = divmod(np.int64(i), x.shape[2])
        out[0, i], out[1, i] = _trimmed_mean((x[o, :, k], work[i], seed), recipe)
    return 0


@njit(parallel=True)
def sigma_clipped_stats(
    out: np.ndarray, x: np.ndarray, work: np.ndarray, recipe: Recipe, seed: int
) -> int:
    for i in prange(len(work)):
        o, k = divmod(np.int64(i), x.shape[2])
        found = _sigma_clipped_stats((x[o, :, k], work[i], seed), recipe)
        for nth in range(len(found)):
            out[nth, i] = found[nth]
    return 0


@njit(parallel=True)
def copy_within(out: np.ndarray, x: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> int:
    outer, n, inner = x.shape
    for row in prange(outer * n):
        o, j = divmod(np.int64(row), n)
        for k in range(inner):
            value = x[o, j, k]
            is_within = (value >= lower[o, 0, k]) & (value <= upper[o, 0, k])
            out[o, j, k] = value if is_within & (abs(value) < np.inf) else np.nan
    return 0


@njit(parallel=True)
def nanmad_grad(
    x_grad: np.ndarray,
    x: np.ndarray,
    grad: np.ndarray,
    scale: float,
    centre: np.ndarray,
    middle: np.ndarray,
    pairs: np.ndarray,
) -> int:
    """`x_grad` starts as zeros."""
    for i in prange(len(grad)):
        o, k = divmod(np.int64(i), x.shape[2])
        mad_shares(x_grad[o, :, k], x[o, :, k], grad[i] / scale, centre[i], middle[i], pairs[i])
    return 0


@njit(parallel=True)
def trimmed_mean_grad(
    x_grad: np.ndarray,
    x: np.ndarray,
    grad: np.ndarray,
    count: np.ndarray,
    cuts: np.ndarray,
    pairs: np.ndarray,
) -> int:
    outer, n, inner = x.shape
    for row in prange(outer * n):
        o, j = divmod(np.int64(row), n)
        for k in range(inner):
            i = o * inner + k
            ends, at = (cuts[0, i], cuts[1, i]), (pairs[0, i, 0], pairs[1, i, 0])
            x_grad[o, j, k] = trimmed_share(x[o, j, k], j, grad[i], count[i], ends, at)
    return 0


@njit(parallel=True)
def sigma_clipped_stats_grad(
    x: np.ndarray, grads: np.ndarray, count: np.ndarray, moments: np.ndarray, pairs: np.ndarray
) -> int:
    """In place."""
    outer, n, inner = x.shape
    for row in prange(outer * n):
        o, j = divmod(np.int64(row), n)
        for k in range(inner):
            i = o * inner + k
            given = grads[0, i], grads[1, i], grads[2, i]
            known = np.float64(count[i]), moments[0, i], moments[1, i]
            x[o, j, k] = clipped_share(x[o, j, k], j, given, known, (pairs[i, 0], pairs[i, 1]))
    return 0


_WORK = 32  # bytes that a copy moves while a statistic passes over one


def reals(x: np.ndarray, where: np.ndarray | None, selection: Selection) -> np.ndarray:
    order, shape = sandwich(x.shape, selection.axes)
    skips = where is not None or selection.nodata is not None
    with np.errstate(invalid="ignore"):
        found = numbers(x).transpose(order).astype(selection.dtype, "C", copy=skips)
    if skips:
        np.copyto(found, math.nan, where=~kept_entries(x, where, selection).transpose(order))
    return np.require(found.reshape(shape), requirements="A")


def write_summary(out: Summary, found: Sequence[np.ndarray]) -> None:
    """From the float64 results of a statistic."""
    for array, results in zip(out[:-1], found, strict=False):
        if array is not None:
            copy(array, np.reshape(results, array.shape))
    if out.empty is not None:
        out.empty[...] = np.reshape(found[0] == 0, out.empty.shape)


@by_strips
def summarise(
    out: Summary,
    x: np.ndarray,
    where: np.ndarray | None,
    selection: Selection,
    statistic: str,
    recipe: Recipe,
) -> None:
    slices = reals(x, where, selection)
    outer, n, inner = slices.shape
    work = np.empty((outer * inner, n), slices.dtype)
    found = np.empty((len(out) - 1, len(work)), FLOAT64)
    run(globals()[statistic], _WORK * x.nbytes, found, slices, work, recipe, id(work))
    write_summary(out, list(found))


def _beside(each: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.reshape(each, (len(x), 1, -1)) if np.ndim(each) else each


def keep_within(out: np.ndarray, x: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
    shape = len(x), 1, x.shape[2]
    bounds = [np.broadcast_to(_beside(each, x), shape).astype(FLOAT64) for each in (lower, upper)]
    run(copy_within, 2 * out.nbytes, out, x, *bounds)


def deviations(out: np.ndarray, x: np.ndarray, centre: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        np.abs(np.subtract(x, _beside(centre, x), out=out), out=out)


def on_threads(loop: Any) -> Callable[..., object]:
    """For a loop that writes its first argument."""
    return lambda out, *more: run(loop, 2 * out.nbytes, out, *more)
