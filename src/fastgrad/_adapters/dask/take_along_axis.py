"""`take_along_axis` on Dask arrays. Each task sees all of `axis` in `x`."""

from typing import Any

import dask.array as da
import numpy as np

import fastgrad
from fastgrad._adapters.dask.arrays import follow, with_whole_slices
from fastgrad._dtypes import INTEGERS, MOVABLE, check_dtype
from fastgrad._host import asarray
from fastgrad._ops.take_along_axis import along_axis
from fastgrad._threads import serial


def _take(x: np.ndarray, index: np.ndarray, axis: int) -> np.ndarray:
    with serial():
        return fastgrad.take_along_axis(x, index, axis)


def take_along_axis(x: Any, index: Any, axis: Any = -1, *, broadcast: bool = True) -> da.Array:
    x, index = follow(x, "x"), follow(index, "index")
    dtype = check_dtype(asarray(x._meta, "x").dtype, "x", MOVABLE)
    if index.size:
        check_dtype(asarray(index._meta, "index").dtype, "index", INTEGERS)
    lookup = along_axis(x.shape, index.shape, axis, broadcast)
    (axis,) = lookup.picked
    window = [slice(None if a == axis else n) for a, n in enumerate(lookup.shape)]
    x = with_whole_slices(x.reshape(lookup.x_shape)[tuple(window)], (axis,))
    # The axis that is picked along has a name of its own in x, and so does not reach the result.
    axes = list(range(x.ndim))
    x_axes = [-1 if a == axis else a for a in axes]
    meta = np.empty((0,) * x.ndim, dtype)
    return da.blockwise(_take, axes, x, x_axes, index, axes, axis=axis, concatenate=True, meta=meta)
