"""Compiling kernels before they are needed."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import fastgrad
from fastgrad._dtypes import ORDERED, SUMMABLE, kind, native
from fastgrad._setup import load
from fastgrad._threads import serial


def warmup(dtypes: Iterable[DTypeLike] = ("float32", "float64")) -> None:
    """Compile the CPU kernels that most calls on these dtypes need, and cache them on disk.

    Anything else, such as `where=` or an index that is not int64, compiles on first use.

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
        # Small arrays, large ones on one thread and large ones on all take different paths.
        small, large = (np.zeros(s, dtype) for s in ((8, 8), (2**13 // dtype.itemsize, 2**10)))
        _run_all(small)
        with serial():
            _run_all(large)
        with load("fastgrad._cpu.pool").ledger.suspended():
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
    fastgrad.meshgrid(x[:, 0], x[0])
    fastgrad.set_value(x, 0, x[0])
    fastgrad.take_along_axis(x, index)
    for coordinates in rows:
        fastgrad.gather_nd(x, coordinates)


def _add(grad: np.ndarray) -> None:
    index, rows = _indices(grad)
    fastgrad.meshgrid_grad([grad, grad])
    fastgrad.set_value_grad(grad, ..., ())
    fastgrad.take_along_axis_grad(grad, index, grad.shape)
    for coordinates in rows:
        fastgrad.gather_nd_grad(fastgrad.gather_nd(grad, coordinates), coordinates, grad.shape)
    height, width = grad.shape
    for depth in (height, 2 * height):  # a spread index, and a larger result, have their own paths
        fastgrad.gather_nd_grad(grad, np.arange(height)[:, None], (depth, width))


def _select(x: np.ndarray) -> None:
    for axis in (0, 1, None):
        fastgrad.nanmedian(x, axis)
        fastgrad.nanquantile(x, 0.1, axis)
        median, index = fastgrad.nanmedian(x, axis, return_index=True)
    fastgrad.nanmedian_grad(median, index, x.shape)
