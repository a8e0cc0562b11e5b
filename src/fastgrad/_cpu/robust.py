"""The loops of the robust statistics and of their gradients. `_math/robust.py` has their steps.

`x` is seen as (outer, n, inner), with NaN for what is skipped. Slice `i` is `x[o, :, k]`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit, prange

from fastgrad._core.backend import MOST_COUNTED, Selection, Terms
from fastgrad._core.dtypes import FLOAT64, INT8
from fastgrad._core.records import Recipe, Statistic
from fastgrad._core.sections import three_axes
from fastgrad._cpu.elementwise import copy, numbers
from fastgrad._cpu.loops import run, step, with_step
from fastgrad._cpu.slices import kept_entries
from fastgrad._inputs.frames import by_strips
from fastgrad._math.statistics import ROBUST

_RUN = 2**12
_WORK = 32  # bytes that a copy moves while a statistic passes over one


@njit(parallel=True)
def summarise(out: np.ndarray, x: np.ndarray, work: np.ndarray, recipe: Recipe, seed: int) -> int:
    """The `step` is a statistic's formula."""
    for i in prange(len(work)):
        o, k = divmod(np.int64(i), x.shape[2])
        found = step((x[o, :, k], work[i], seed), recipe)
        for nth in range(len(found)):
            out[nth, i] = found[nth]
    return 0


@njit(parallel=True)
def map_entries(
    out: np.ndarray, x: np.ndarray, rows: Any, counts: Any, index: Any, recipe: Recipe
) -> int:
    outer, n, inner = x.shape
    for row in prange(outer * n):
        o, j = divmod(np.int64(row), n)
        to, line, first = out[o, j], x[o, j], max(o * inner, 0)  # which needs no check for a sign
        for k in range(inner):
            to[k] = step(line[k], j, first + k, (rows, counts, index, recipe))
    return 0


@njit(parallel=True)
def map_along_rows(
    out: np.ndarray, x: np.ndarray, rows: Any, counts: Any, index: Any, recipe: Recipe
) -> int:
    """This is `map_entries` for an `x` of (slices, n), so that its loop too runs along memory."""
    runs = -(-x.shape[1] // _RUN)
    for run_number in prange(len(x) * runs):
        i, nth = divmod(np.int64(run_number), runs)
        to, line = out[i, nth * _RUN : (nth + 1) * _RUN], x[i, nth * _RUN : (nth + 1) * _RUN]
        for j in range(len(to)):
            to[j] = step(line[j], nth * _RUN + j, i, (rows, counts, index, recipe))
    return 0


@njit(parallel=True)
def map_slices(
    out: np.ndarray, x: np.ndarray, rows: Any, counts: Any, index: Any, recipe: Recipe
) -> int:
    for i in prange(len(counts)):
        o, k = divmod(np.int64(i), x.shape[2])
        step(out[o, :, k], x[o, :, k], np.int64(i), (rows, counts, index, recipe))
    return 0


_SUMMARISE = {name: with_step(summarise, row.formula) for name, row in ROBUST.items()}


def reals(x: np.ndarray, where: np.ndarray | None, selection: Selection) -> np.ndarray:
    order, shape = three_axes(x.shape, selection.axes)
    skips = where is not None or selection.nodata is not None
    with np.errstate(invalid="ignore"):
        found = numbers(x).transpose(order).astype(selection.dtype, "C", copy=skips)
    if skips:
        np.copyto(found, math.nan, where=~kept_entries(x, where, selection).transpose(order))
    return np.require(found.reshape(shape), requirements="A")


def write_summary(out: Sequence[Any], found: Any) -> None:
    """Round the float64 numbers that a formula returned into the arrays that are wanted."""
    for array, results in zip(out, found, strict=False):
        if array is not None:
            results = np.minimum(results, MOST_COUNTED) if array.dtype == INT8 else results
            copy(array, np.reshape(results, array.shape))


@by_strips
def run_summarise(
    out: Sequence[Any],
    x: np.ndarray,
    where: np.ndarray | None,
    selection: Selection,
    statistic: Statistic,
    recipe: Recipe,
) -> None:
    slices = reals(x, where, selection)
    outer, n, inner = slices.shape
    work = np.empty((outer * inner, n), slices.dtype)
    found = np.empty((2 + len(statistic.results), len(work)), FLOAT64)
    run(_SUMMARISE[statistic.name], _WORK * x.nbytes, found, slices, work, recipe, id(work))
    write_summary(out, found)


def run_map(loop: Any, out: np.ndarray, x: np.ndarray, function: Any, terms: Terms) -> None:
    if loop is map_entries and x.shape[2] == 1:
        loop, out, x = map_along_rows, out[..., 0], x[..., 0]
    run(with_step(loop, function), 2 * out.nbytes, out, x, *terms, layout="C")
