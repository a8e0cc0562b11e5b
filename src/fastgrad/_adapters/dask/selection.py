"""The medians and quantiles of Dask arrays."""

import math
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes

from fastgrad._adapters.dask.arrays import (
    axis_names,
    check_sized,
    follow,
    nominal_shape,
    paired,
    unsized_axes,
    with_whole_slices,
)
from fastgrad._adapters.dask.passes import select_in_passes
from fastgrad._arguments import as_axes
from fastgrad._backend import Shape
from fastgrad._dtypes import BOOLS, FLOAT64, INT64, check_dtype
from fastgrad._ops import selection
from fastgrad._ops.missing import as_nodata, check_where
from fastgrad._ops.selection import Question
from fastgrad._threads import serial

_WORTH_COUNTING = 256  # entries of one slice in a chunk; fewer take less room than their counts
_FEW_QUANTILES = 16  # each is counted for on its own
_SMALL_BYTES = 2**24  # an array this small is not worth reading twice


def _select(x: Any, where: Any, question: Question, axes: Shape, nodata: Any) -> Any:
    with serial():
        return selection.order_statistics(x, question, axes, False, where, nodata)


def _slices_fit(x: da.Array, axes: Shape, question: Question) -> bool:
    length = math.prod(x.shape[axis] for axis in axes)
    chunk = [1 if axis in unsized_axes(x) else n for axis, n in enumerate(x.chunksize)]
    if 0 in x.shape or length <= math.prod(chunk) or x.nbytes <= _SMALL_BYTES:
        return True
    limit = parse_bytes(dask.config.get("array.chunk-size"))
    share = math.prod(chunk[axis] for axis in axes)
    costly = share < _WORTH_COUNTING or np.size(question.q) > _FEW_QUANTILES
    return costly and length * x.itemsize <= limit


def _output(found: Any, nth: int | None, declared: np.dtype) -> np.ndarray:
    """Chunks need not have the dtype that their array declares. Widening loses nothing."""
    block = np.asanyarray(found if nth is None else found[nth])
    return block.astype(np.promote_types(block.dtype, declared), copy=False)


def _chunked_like(where: Any, x: da.Array) -> da.Array:
    where = follow(where, "where")
    check_dtype(where.dtype, "where", BOOLS)
    if where.ndim <= x.ndim:
        where = paired(where[(None,) * (x.ndim - where.ndim)], "where", x, range(x.ndim))
    check_where(nominal_shape(where), nominal_shape(x))
    return where.rechunk({axis: x.chunks[axis] for axis, n in enumerate(where.shape) if n > 1})


def order_statistics(
    x: Any, question: Question, axis: Any, keepdims: bool, where: Any, nodata: Any
) -> Any:
    x, nodata = follow(x, "x"), as_nodata(nodata)
    axes, dtype = as_axes(axis, x.ndim), selection.result_dtype(x.dtype, question.method)
    check_sized(x, "x", axes)
    fits = _slices_fit(x, axes, question)
    if fits:
        x = with_whole_slices(x, axes)
    if where is not None:
        where = _chunked_like(where, x)

    # Each block of `found` is what the function returns for one block of slices.
    every, kept = axis_names(x.ndim, axes)
    if fits:
        arrays = x, every, where, None if where is None else every
        options = {"question": question, "axes": axes, "nodata": nodata}
        meta = np.empty((0,) * len(kept), object)
        found = da.blockwise(
            _select, kept, *arrays, **options, align_arrays=False, concatenate=True, meta=meta
        )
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
            _output, names, found, kept, nth=pick, declared=kind, new_axes=lead | tail, meta=meta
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
