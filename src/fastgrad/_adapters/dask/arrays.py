"""Arguments as Dask arrays, and chunks that hold whole slices."""

import math
from typing import Any

import dask.array as da

from fastgrad import _host
from fastgrad._backend import Shape
from fastgrad._dispatch import DASK, HOST, PYTHON, mixed, origin, unwrap


def follow(value: Any, name: str) -> da.Array:
    value = unwrap(value)
    if origin(value) in (PYTHON, HOST):
        return da.from_array(_host.asarray(value, name), chunks=-1, name=False)
    if origin(value) != DASK:
        raise mixed(name, value, DASK)
    if origin(value._meta) != HOST:
        raise TypeError(f"{name} has chunks of {type(value._meta).__name__}; expected NumPy's")
    if math.isnan(value.size):
        raise ValueError(f"{name} has chunks of unknown size; call its compute_chunk_sizes() first")
    return value


def axis_names(ndim: int, reduced: Shape) -> tuple[list[str], list[str]]:
    """For `blockwise`: names for all axes, and for those that are kept."""
    every = [f"axis{axis}" for axis in range(ndim)]
    return every, [name for axis, name in enumerate(every) if axis not in reduced]


def with_whole_slices(x: da.Array, axes: Shape) -> da.Array:
    """Join the chunks along `axes`, and split them along the others to keep about their size."""
    if all(x.numblocks[axis] == 1 for axis in axes):
        return x
    chunks: list[Any] = [(n,) if a in axes else x.chunks[a] for a, n in enumerate(x.shape)]
    growth = math.prod(x.shape[axis] / max(x.chunksize[axis], 1) for axis in axes)
    for axis in range(x.ndim):
        if axis not in axes and growth > 1:
            longest = max(1, math.ceil(x.chunksize[axis] / growth))
            growth *= longest / max(x.chunksize[axis], 1)
            cuts = [min(longest, n - at) for n in chunks[axis] for at in range(0, n, longest)]
            chunks[axis] = tuple(cuts) or (0,)
    return x.rechunk(tuple(chunks))
