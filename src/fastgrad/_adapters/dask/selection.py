"""The medians and quantiles of Dask arrays."""

import math
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes

from fastgrad._adapters.dask.arrays import axis_names, follow, with_whole_slices
from fastgrad._adapters.dask.passes import select_in_passes
from fastgrad._arguments import as_axes
from fastgrad._backend import Shape
from fastgrad._dtypes import BOOLS, FLOAT64, INT64, check_dtype
from fastgrad._ops import selection
from fastgrad._ops.selection import Question
from fastgrad._threads import serial

_WORTH_COUNTING = 256  # entries of one slice in a chunk; fewer take less room than their counts


def _select(x: Any, where: Any, question: Question, axes: Shape, nodata: Any) -> Any:
    with serial():
        return selection.order_statistics(x, question, axes, False, where, nodata)


def _slices_fit(x: da.Array, axes: Shape) -> bool:
    length = math.prod(x.shape[axis] for axis in axes)
    if not x.size or length <= math.prod(x.chunksize):
        return True
    limit = parse_bytes(dask.config.get("array.chunk-size"))
    share = math.prod(x.chunksize[axis] for axis in axes)
    return share < _WORTH_COUNTING and length * x.itemsize <= limit


def _output(found: Any, nth: int | None) -> np.ndarray:
    return np.asanyarray(found if nth is None else found[nth])


def order_statistics(
    x: Any, question: Question, axis: Any, keepdims: bool, where: Any, nodata: Any
) -> Any:
    x, nodata = follow(x, "x"), selection.as_nodata(nodata)
    axes, dtype = as_axes(axis, x.ndim), selection.result_dtype(x.dtype, question.method)
    fits = _slices_fit(x, axes)
    if fits:
        x = with_whole_slices(x, axes)
    if where is not None:
        where = follow(where, "where")
        check_dtype(where.dtype, "where", BOOLS)
        selection.check_where(where.shape, x.shape)
        where = where[(None,) * (x.ndim - where.ndim)]
        where = where.rechunk(
            [c if n != 1 else 1 for c, n in zip(x.chunks, where.shape, strict=True)]
        )

    # Each block of `found` is what the function returns for one block of slices.
    every, kept = axis_names(x.ndim, axes)
    if fits:
        arrays = x, every, where, None if where is None else every
        options = {"question": question, "axes": axes, "nodata": nodata}
        meta = np.empty((0,) * len(kept), object)
        found = da.blockwise(_select, kept, *arrays, **options, concatenate=True, meta=meta)
    else:
        found = select_in_passes(x, where, question, axes, nodata)

    lead = {"q": len(question.q)} if isinstance(question.q, tuple) else {}
    masked = isinstance(x._meta, np.ma.MaskedArray)
    results = []
    for nth, (kind, tail) in enumerate(
        [(dtype, {}), (INT64, {"end": 2}), (FLOAT64, {})][: question.outputs]
    ):
        names = [*lead, *kept, *tail]
        meta = (np.ma.empty if masked and nth == 0 else np.empty)((0,) * len(names), kind)
        pick = nth if question.outputs > 1 else None
        result = da.blockwise(
            _output, names, found, kept, nth=pick, new_axes=lead | tail, meta=meta
        )
        if keepdims:
            result = result[
                (
                    *[slice(None)] * len(lead),
                    *[slice(None) if name in kept else None for name in every],
                    ...,
                )
            ]
        results.append(result)
    return tuple(results) if question.outputs > 1 else results[0]
