"""Compiling kernels before they are needed."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastgrad._api.gathers import gather_nd, gather_nd_grad, take_along_axis, take_along_axis_grad
from fastgrad._api.medians import nanmedian, nanmedian_grad, nanquantile
from fastgrad._api.meshgrid import meshgrid, meshgrid_grad
from fastgrad._api.set_value import set_value, set_value_grad
from fastgrad._core.dtypes import ORDERED, SUMMABLE, kind, native
from fastgrad._runtime.setup import load
from fastgrad._runtime.threads import serial


def warmup(dtypes: Iterable[DTypeLike] = ("float32", "float64")) -> None:
    """Compile the CPU kernels that most calls on these dtypes need, and cache them on disk.

    Those are the medians, the quantiles, the gathers, `meshgrid` and `set_value`. Anything else,
    such as a filter, `where=` or an index that is not int64, compiles on first use.

    Parameters
    ----------
    dtypes : iterable of dtype
        Each takes some seconds if it is not in the cache yet.

    Examples
    --------
    >>> fastgrad.warmup(["float32"])
    """
    given: Any = [dtypes] if isinstance(dtypes, str | type | np.dtype) else dtypes
    for dtype in map(np.dtype, given):
        # Small arrays, short slices, and long ones on one thread and on all take different paths.
        for shape in (8, 8), (64, 2**11), (2**11, 64):
            _run_all(np.zeros(shape, dtype))
        large = np.zeros((2**13 // dtype.itemsize, 2**10), dtype)
        with serial():
            _run_all(large)
        with load("fastgrad._runtime.pool").ledger.suspended():
            _run_all(large)


def _run_all(x: np.ndarray) -> None:
    _move(x)
    if kind(x.dtype) in SUMMABLE.kinds:
        _add(x.view(native(x.dtype)))
    if kind(x.dtype) in ORDERED.kinds:
        _select(x)


def _indices(x: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    index = np.zeros(x.shape, np.int64)
    return index, [index[:, :1], index[:, :2]]


def _move(x: np.ndarray) -> None:
    index, rows = _indices(x)
    meshgrid(x[:, 0], x[0])
    set_value(x, 0, x[0])
    take_along_axis(x, index)
    for coordinates in rows:
        gather_nd(x, coordinates)


def _add(grad: np.ndarray) -> None:
    index, rows = _indices(grad)
    meshgrid_grad([grad, grad])
    set_value_grad(grad, ..., ())
    take_along_axis_grad(grad, index, grad.shape)
    for coordinates in rows:
        gather_nd_grad(gather_nd(grad, coordinates), coordinates, grad.shape)
    height, width = grad.shape
    for depth in (height, 2 * height):  # a spread index, and a larger result, have their own paths
        gather_nd_grad(grad, np.arange(height)[:, None], (depth, width))


def _select(x: np.ndarray) -> None:
    for axis in (0, 1, None):
        nanmedian(x, axis)
        nanquantile(x, 0.1, axis)
        median, index = nanmedian(x, axis, return_index=True)
    nanmedian_grad(median, index, x.shape)
