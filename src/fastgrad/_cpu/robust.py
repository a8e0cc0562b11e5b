"""The robust statistics and their gradients. `_core.robust` has what is done to each slice.

`x` is seen as (outer, n, inner), with NaN for what is skipped. Slice `i` is `x[o, :, k]`.
"""

import numpy as np
from numba import njit, prange

from fastgrad._core import robust, shares
from fastgrad._core.backend import Recipe
from fastgrad._core.rebinding import rebound
from fastgrad._cpu.loops import helper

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
def keep_within(out: np.ndarray, x: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> int:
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
