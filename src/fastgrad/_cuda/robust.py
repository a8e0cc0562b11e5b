"""The twins of `_cpu/robust.py`, with a thread for each slice, or for each entry of a gradient."""

from typing import Any

import numpy as np

from fastgrad._core.backend import Recipe
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.intrinsics import device_copy
from fastgrad._cuda.walk import first_item, grid_step, place_of, split
from fastgrad._math import robust, shares

_nanmad, _trimmed_mean = device_copy(robust.nanmad), device_copy(robust.trimmed_mean)
_sigma_clipped_stats = device_copy(robust.sigma_clipped_stats)
mad_shares, trimmed_share = device_copy(shares.mad_shares), device_copy(shares.trimmed_share)
clipped_share = device_copy(shares.clipped_share)


@cuda.jit
def nanmad(slices: int, out: Any, x: Any, work: Any, recipe: Recipe) -> None:
    for i in range(first_item(), slices, grid_step()):
        o, k = split(i, x.shape[2])
        out[0, i], out[1, i] = _nanmad((x[o, :, k], work[i], i), recipe)


@cuda.jit
def trimmed_mean(slices: int, out: Any, x: Any, work: Any, recipe: Recipe) -> None:
    for i in range(first_item(), slices, grid_step()):
        o, k = split(i, x.shape[2])
        out[0, i], out[1, i] = _trimmed_mean((x[o, :, k], work[i], i), recipe)


@cuda.jit
def sigma_clipped_stats(slices: int, out: Any, x: Any, work: Any, recipe: Recipe) -> None:
    for i in range(first_item(), slices, grid_step()):
        o, k = split(i, x.shape[2])
        found = _sigma_clipped_stats((x[o, :, k], work[i], i), recipe)
        for nth in range(len(found)):
            out[nth, i] = found[nth]


@cuda.jit
def nanmad_grad(
    slices: int, x_grad: Any, x: Any, grad: Any, scale: float, centre: Any, middle: Any, pairs: Any
) -> None:
    for i in range(first_item(), slices, grid_step()):
        o, k = split(i, x.shape[2])
        mad_shares(x_grad[o, :, k], x[o, :, k], grad[i] / scale, centre[i], middle[i], pairs[i])


@cuda.jit
def trimmed_mean_grad(
    size: int, x_grad: Any, x: Any, grad: Any, count: Any, cuts: Any, pairs: Any
) -> None:
    for item in range(first_item(), size, grid_step()):
        o, j, k, i = place_of(x, item)
        ends, at = (cuts[0, i], cuts[1, i]), (pairs[0, i, 0], pairs[1, i, 0])
        x_grad[o, j, k] = trimmed_share(x[o, j, k], j, grad[i], count[i], ends, at)


@cuda.jit
def sigma_clipped_stats_grad(
    size: int, x: Any, grads: Any, count: Any, moments: Any, pairs: Any
) -> None:
    for item in range(first_item(), size, grid_step()):
        o, j, k, i = place_of(x, item)
        given = grads[0, i], grads[1, i], grads[2, i]
        known = np.float64(count[i]), moments[0, i], moments[1, i]
        x[o, j, k] = clipped_share(x[o, j, k], j, given, known, (pairs[i, 0], pairs[i, 1]))
