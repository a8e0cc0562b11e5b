"""Compiling kernels before they are needed, by making the calls that would need them."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastgrad._api import (
    filters,
    gathers,
    groups,
    medians,
    meshgrid,
    moving,
    robust,
    scatters,
    set_value,
)
from fastgrad._api.segments import segment_reduce, segment_reduce_grad
from fastgrad._api.topk import topk
from fastgrad._core.dtypes import FLOATS, MOVABLE, ORDERED, RANKED, SUMMABLE, kind, native
from fastgrad._inputs.arguments import check_option
from fastgrad._runtime import limits
from fastgrad._runtime.setup import load
from fastgrad._runtime.threads import serial


def warmup(
    dtypes: Iterable[DTypeLike] = ("float32", "float64"), families: Iterable[str] | None = None
) -> None:
    """Compile the CPU kernels that ordinary calls on these dtypes need, and cache them on disk.

    Rarer calls still compile on first use, such as those with `where`, `nodata` or `dtype`, with an
    index that is not int64, or with a strided array.

    Parameters
    ----------
    dtypes : iterable of dtype
        For all families, each takes about a minute, or some seconds if it is in the cache.
    families : iterable of str, optional
        Any of "medians", "groups", "windows", "robust", "gathers", "scatters", "segments", "topk",
        "meshgrid" and "set_value". Each has its gradients, and "medians" has the quantiles. The
        default is all.

    Examples
    --------
    >>> fastgrad.warmup(["float32"], ["meshgrid", "set_value"])
    """
    given: Any = [dtypes] if isinstance(dtypes, str | type | np.dtype) else dtypes
    names = [families] if isinstance(families, str) else _FAMILIES if families is None else families
    for name in (names := list(names)):
        check_option(name, "families", _FAMILIES)
    for dtype in list(map(np.dtype, given)):
        for takes, run in map(_FAMILIES.__getitem__, names):
            if kind(dtype) in takes.kinds:
                _on_every_path(run, dtype)


def _on_every_path(run: Callable[[np.ndarray], None], dtype: np.dtype) -> None:
    """Small arrays, short slices, and long ones on one thread and on all take different paths."""
    for _ in range(limits.HABIT + 1):
        run(np.zeros((8, 8), dtype))
    large = np.zeros((2**13 // dtype.itemsize, 2**10), dtype)
    ledger = load("fastgrad._runtime.pool").ledger
    for x in np.zeros((64, 2**11), dtype), np.zeros((2**11, 64), dtype), large:
        for threads in serial(), contextlib.nullcontext():
            with threads, ledger.suspended():
                run(x)


def _is_in(family: Any, x: np.ndarray) -> bool:
    return kind(x.dtype) in family.kinds


def _medians(x: np.ndarray) -> None:
    medians.nanmedian(np.zeros((400, 192), x.dtype), 1)  # slices of middling length
    for axis in (0, 1, None):
        for function in (medians.median, medians.nanmedian):
            function(x, axis)
            median, index = function(x, axis, return_index=True)
        for q in (0.1, [0.1, 0.5, 0.9], np.linspace(0, 1, 17)):
            medians.quantile(x, q, axis)
            medians.nanquantile(x, q, axis)
            found = medians.nanquantile(x, q, axis, return_index=True)
        weights = np.ones(x.shape)
        medians.nanquantile(x, [0.1, 0.5, 0.9], axis, method="inverted_cdf", weights=weights)
        if _is_in(SUMMABLE, median):
            medians.nanmedian_grad(median, index, x.shape, axis)
            medians.nanquantile_grad(found[0], found[1], found[2], x.shape, axis)


def _groups(x: np.ndarray) -> None:
    for array, axis in (x, 0), (x, 1), (x.ravel(), 0):
        for count in (1, 4, array.shape[axis] // 8):
            labels = np.arange(array.shape[axis], dtype=np.int64) % count
            groups.group_nanmedian(array, labels, axis)
            groups.group_nanquantile(array, 0.1, labels, axis)
            found = groups.group_nanmedian(array, labels, axis, return_index=True)
        if _is_in(FLOATS, found[0]):
            groups.group_nanquantile_grad(found[0], found[1], found[2], array.shape, axis)


def _windows(x: np.ndarray) -> None:
    for size in (1, 3, 5, 7, 15):
        filters.median_filter(x, size)
    filters.median_filter(x, footprint=np.hypot(*np.indices((15, 15)) - 7) <= 7)
    for window in (2, 5, 301):
        moving.move_median(x, window)
        moving.move_quantile(x, 0.1, window, axis=0)
    moving.move_median(x, 5, return_index=True)
    moving.move_median(x, 301, return_index=True)
    places = np.arange(x.shape[-1])
    moving.move_median(x, 9, by=places, labels=places % 3)
    for window in (5, 301) if _is_in(ORDERED, x) else ():
        moving.move_mad(x, window)
    found = filters.median_filter(x, 3, return_index=True)
    if _is_in(FLOATS, x):
        filters.quantile_filter_grad(found[0], found[1], found[2])


def _robust(x: np.ndarray) -> None:
    for axis in (0, 1, None):
        mad, mean = robust.nanmad(x, axis), robust.trimmed_mean(x, 0.1, axis)
        clipped: Any = robust.sigma_clipped_stats(x, axis, return_bounds=True)
        if _is_in(FLOATS, x):
            robust.nanmad_grad(mad, x, axis)
            robust.trimmed_mean_grad(mean, x, 0.1, axis)
            for grads in clipped[:3], (clipped.mean, None, None):
                robust.sigma_clipped_stats_grad(grads, x, clipped.lower, clipped.upper, axis)


def _indices(x: np.ndarray) -> list[np.ndarray]:
    """Return rows of coordinates: of blocks and of points, that are crowded and that are spread."""
    spread = np.arange(len(x), dtype=np.int64)[:, None]
    return [0 * spread, spread, np.zeros((x.size, 2), np.int64)]


def _gathers(x: np.ndarray) -> None:
    index, adds = np.zeros(x.shape, np.int64), _is_in(SUMMABLE, x)
    for axis in (0, 1):
        taken = gathers.take_along_axis(x, index, axis)
        if adds:
            gathers.take_along_axis_grad(taken, index, x.shape, axis)
    for rows in _indices(x):
        taken = gathers.gather_nd(x, rows)
        for depth in (len(x), 2 * len(x)) * adds:  # a larger result has its own path
            gathers.gather_nd_grad(taken, rows, (depth, x.shape[1]))


def _scatters(x: np.ndarray) -> None:
    x, index = x.view(native(x.dtype)), np.zeros(x.shape, np.int64)
    takes = {None: MOVABLE, "add": SUMMABLE, "min": ORDERED, "max": ORDERED, "mean": FLOATS}
    for reduce in [name for name, family in takes.items() if _is_in(family, x)]:
        has_grad = _is_in(SUMMABLE if reduce in (None, "add") else FLOATS, x)
        for axis in (0, 1):
            scatters.put_along_axis(x, index, x, axis, reduce=reduce)
            if has_grad:
                scatters.put_along_axis_grad(x, x, index, x, axis, reduce=reduce)
        for rows in _indices(x):
            value = x if len(rows) == len(x) else x.ravel()
            scatters.scatter_nd(x, rows, value, reduce=reduce)
            if has_grad:
                scatters.scatter_nd_grad(x, x, rows, value, reduce=reduce)


def _segments(x: np.ndarray) -> None:
    labels = np.arange(len(x), dtype=np.int64) % 7
    takes = {"add": SUMMABLE, "min": ORDERED, "max": ORDERED, "mean": FLOATS}
    for reduce in [name for name, family in takes.items() if _is_in(family, x)]:
        segment_reduce(x.ravel(), np.arange(x.size, dtype=np.int64) % 7, reduce)
        for weights in [None, x[:, 0]][: 1 + _is_in(FLOATS, x)]:
            out = segment_reduce(x, labels, reduce, source=labels, weights=weights)
            if _is_in(FLOATS, x):
                segment_reduce_grad(out, x, labels, reduce, source=labels, weights=weights)


def _topk(x: np.ndarray) -> None:
    for array, axis in (x, 0), (x, 1), (x.ravel(), 0):
        for k in (1, array.shape[axis] // 8):
            topk(array, k, axis)


def _meshgrid(x: np.ndarray) -> None:
    grids = meshgrid.meshgrid(x[:, 0].copy(), x[0])
    if _is_in(SUMMABLE, x):
        meshgrid.meshgrid_grad(grids)


def _set_value(x: np.ndarray) -> None:
    for key in np.s_[1:, :], np.s_[:, 1:], np.s_[:, ::2]:
        for value in x[key], x[key][0], x[0, 0, ...]:
            set_value.set_value(x, key, value)
            if _is_in(SUMMABLE, x):
                set_value.set_value_grad(x, key, value.shape)


# Each with the dtypes that it takes.
_FAMILIES = {
    "medians": (RANKED, _medians),
    "groups": (RANKED, _groups),
    "windows": (RANKED, _windows),
    "robust": (ORDERED, _robust),
    "gathers": (MOVABLE, _gathers),
    "scatters": (MOVABLE, _scatters),
    "segments": (MOVABLE, _segments),
    "topk": (ORDERED, _topk),
    "meshgrid": (MOVABLE, _meshgrid),
    "set_value": (MOVABLE, _set_value),
}
