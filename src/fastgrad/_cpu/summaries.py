"""Any robust statistic, on the plain loops of `robust`; and the steps of their gradients."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastgrad._core.backend import Recipe, Selection, Summary
from fastgrad._core.dtypes import FLOAT64
from fastgrad._core.frames import by_strips
from fastgrad._core.sections import sandwich
from fastgrad._cpu import robust
from fastgrad._cpu.elementwise import copy, numbers
from fastgrad._cpu.loops import run
from fastgrad._cpu.slices import kept_entries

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
    run(getattr(robust, statistic), _WORK * x.nbytes, found, slices, work, recipe, id(work))
    write_summary(out, list(found))


def _beside(each: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.reshape(each, (len(x), 1, -1)) if np.ndim(each) else each


def keep_within(out: np.ndarray, x: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
    shape = len(x), 1, x.shape[2]
    bounds = [np.broadcast_to(_beside(each, x), shape).astype(FLOAT64) for each in (lower, upper)]
    run(robust.keep_within, 2 * out.nbytes, out, x, *bounds)


def deviations(out: np.ndarray, x: np.ndarray, centre: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        np.abs(np.subtract(x, _beside(centre, x), out=out), out=out)


def on_threads(loop: Any) -> Callable[..., object]:
    """For a loop that writes its first argument."""
    return lambda out, *more: run(loop, 2 * out.nbytes, out, *more)
