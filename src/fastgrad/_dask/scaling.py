"""`gain` and `offset` on Dask. Each chunk is scaled on its way to the statistic."""

from typing import Any

import dask.array as da
import numpy as np

from fastgrad._core.dtypes import ORDERED, check_dtype
from fastgrad._core.records import Axes, Source
from fastgrad._dask.arrays import as_dask, check_sized, chunked_like
from fastgrad._inputs import as_where
from fastgrad._inputs.arguments import as_axes
from fastgrad._inputs.options import as_nodata, as_sentinels
from fastgrad._inputs.origins import is_masked
from fastgrad._inputs.scaling import along_reduced, scale, scaled_dtype
from fastgrad._inputs.sentinels import nans_among, unequal


def _scale(x: Any, gain: np.ndarray, offset: np.ndarray) -> Any:
    found = scale(np.asarray(x), gain, offset)
    return np.ma.MaskedArray(found, x.mask) if is_masked(x) else found


def _kept(x: Any, where: Any, sentinels: Any) -> np.ndarray:
    return unequal(x, sentinels) & (True if where is None else as_where(where))


def scaled(source: Source, axis: Axes) -> Source:
    x, where, sentinels = as_dask(source.x, "x"), source.where, as_sentinels(source.nodata)
    dtype, terms = scaled_dtype(x.dtype), []
    check_sized(x, "x", as_axes(axis, x.ndim))
    for name, default in ("gain", 1), ("offset", 0):
        term = as_dask(default if getattr(source, name) is None else getattr(source, name), name)
        check_dtype(term.dtype, name, ORDERED)
        order, lengths = along_reduced(term.shape, name, x.shape, axis)
        term = term.astype(dtype).transpose(order).rechunk(-1).reshape(lengths)
        terms.append(term.rechunk({a: x.chunks[a] for a, n in enumerate(lengths) if n > 1}))
    if sentinels:
        where = None if where is None else chunked_like(where, x)
        meta = np.empty((0,) * x.ndim, bool)
        where = da.map_blocks(_kept, x, where, sentinels=sentinels, chunks=x.chunks, meta=meta)
    x = da.map_blocks(_scale, x, *terms, chunks=x.chunks, meta=x._meta.astype(dtype))
    nodata = as_nodata(nans_among(sentinels))
    return source._replace(x=x, where=where, nodata=nodata, gain=None, offset=None)
