"""`take_along_axis` on Dask arrays. Each task sees all of `axis` in `x`."""

import dask.array as da
import numpy as np

from fastgrad._core.backend import BROADCAST
from fastgrad._core.dtypes import INTEGERS, MOVABLE, check_dtype
from fastgrad._dask import arrays
from fastgrad._inputs import asarray
from fastgrad._inputs.arguments import as_axis
from fastgrad._ops.gathers import gather
from fastgrad._ops.lookups import lookup_for
from fastgrad._ops.primitive import Call
from fastgrad._runtime.threads import serial


def _take(x: np.ndarray, index: np.ndarray, axis: int) -> np.ndarray:
    with serial():
        return gather(x, index, BROADCAST, axis)


def take_along_axis(call: Call) -> da.Array:
    x, index, axis = arrays.as_dask(call.x, "x"), arrays.as_dask(call.index, "index"), call.option
    dtype = check_dtype(asarray(x._meta, "x").dtype, "x", MOVABLE)
    if index.size:
        check_dtype(asarray(index._meta, "index").dtype, "index", INTEGERS)
    if axis is None:
        arrays.check_sized(x, "x", range(x.ndim))
        x, axis = x.reshape(-1), 0
    axis = as_axis(axis, x.ndim)
    arrays.check_sized(x, "x", [axis])
    if index.ndim == x.ndim:
        index = arrays.paired(index, "index", x, [a for a in range(x.ndim) if a != axis])
    lookup = lookup_for(arrays.nominal_shape(x), arrays.nominal_shape(index), call.form, axis)
    whole = [axis, *arrays.unsized_axes(x)]
    window = [slice(None if a in whole else n) for a, n in enumerate(lookup.shape)]
    x = arrays.with_whole_slices(x[tuple(window)], (axis,))
    # The axis that is picked along has a name of its own in x, and so does not reach the result.
    axes = list(range(x.ndim))
    x_axes = [-1 if a == axis else a for a in axes]
    meta = np.empty((0,) * x.ndim, dtype)
    return da.blockwise(_take, axes, x, x_axes, index, axes, axis=axis, concatenate=True, meta=meta)
