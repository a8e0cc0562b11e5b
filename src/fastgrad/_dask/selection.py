"""The medians and quantiles of Dask arrays."""

import math
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes

from fastgrad._core.arguments import as_axes
from fastgrad._core.backend import Shape
from fastgrad._core.dtypes import BOOLS, check_dtype
from fastgrad._core.setup import load
from fastgrad._core.threads import serial
from fastgrad._dask.arrays import (
    as_dask,
    axis_names,
    check_sized,
    nominal_shape,
    paired,
    unsized_axes,
    with_whole_slices,
)
from fastgrad._ops import select as in_memory
from fastgrad._ops.missing import as_number, check_where
from fastgrad._ops.primitive import Call, Quantiles
from fastgrad._ops.results import fitted

_WORTH_COUNTING = 256  # entries of one slice in a chunk; fewer take less room than their counts
_FEW_QUANTILES = 16  # each is counted for on its own
_SMALL_BYTES = 2**24  # an array this small is not worth reading twice


def _select(x: Any, where: Any, options: dict[str, Any]) -> Any:
    with serial():
        return in_memory.select_as.compute(load("fastgrad._cpu.backend"), x, where, **options)


def _slices_fit(x: da.Array, axes: Shape, q: Quantiles) -> bool:
    length = math.prod(x.shape[axis] for axis in axes)
    chunk = [1 if axis in unsized_axes(x) else n for axis, n in enumerate(x.chunksize)]
    if 0 in x.shape or length <= math.prod(chunk) or x.nbytes <= _SMALL_BYTES:
        return True
    limit = parse_bytes(dask.config.get("array.chunk-size"))
    share = math.prod(chunk[axis] for axis in axes)
    costly = share < _WORTH_COUNTING or np.size(q) > _FEW_QUANTILES
    return costly and length * x.itemsize <= limit


def output_of(found: Any, nth: int, declared: np.dtype) -> np.ndarray:
    """Chunks need not have the dtype that their array declares. Widening loses nothing."""
    block = np.asanyarray(found[nth])
    return block.astype(np.promote_types(block.dtype, declared), copy=False)


def chunked_like(where: Any, x: da.Array) -> da.Array:
    where = as_dask(where, "where")
    check_dtype(where.dtype, "where", BOOLS)
    if where.ndim <= x.ndim:
        where = paired(where[(None,) * (x.ndim - where.ndim)], "where", x, range(x.ndim))
    check_where(nominal_shape(where), nominal_shape(x))
    return where.rechunk({axis: x.chunks[axis] for axis, n in enumerate(where.shape) if n > 1})


def select(call: Call) -> tuple[da.Array | None, ...]:
    x = as_dask(call.x, "x")
    axes = as_axes(call.axis, x.ndim)
    # Tasks get the options alone. They drop the reduced axes, which come back at the end.
    options = {
        "fill_value": None,
        "dtype": None,
        **vars(call),
        "axis": axes,
        "keepdims": False,
        "nodata": as_number(call.nodata, "nodata"),
    }
    del options["x"], options["where"]
    asked = in_memory.q_shape(call.q), call.method, call.weighted, call.locates
    specs = in_memory.result_specs((), x.dtype, (), False, *asked, options["dtype"])[:3]
    fitted(options["fill_value"], specs[0].dtype, "fill_value")
    check_sized(x, "x", axes)
    fits = _slices_fit(x, axes, call.q) or not load("fastgrad._cpu.choice").engine_compiles()
    if fits:
        x = with_whole_slices(x, axes)
    where = None if call.where is None else chunked_like(call.where, x)

    # Each block of `found` is what the primitive returns for one block of slices.
    every, kept = axis_names(x.ndim, axes)
    if fits:
        arrays = x, every, where, None if where is None else every
        meta = np.empty((0,) * len(kept), object)
        found = da.blockwise(
            _select, kept, *arrays, options=options, align_arrays=False, concatenate=True, meta=meta
        )
    else:
        found = load("fastgrad._dask.passes").select_in_passes(x, where, options)

    lead = {"q": len(call.q)} if isinstance(call.q, tuple) else {}

    def result(nth: int, dtype: np.dtype) -> da.Array:
        tail = {"end": 2} if nth == 1 else {}
        names, masked = [*lead, *kept, *tail], nth == 0 and isinstance(x._meta, np.ma.MaskedArray)
        meta = (np.ma.empty if masked else np.empty)((0,) * len(names), dtype)
        array = da.blockwise(
            output_of, names, found, kept, nth=nth, declared=dtype, new_axes=lead | tail, meta=meta
        )
        restored = [slice(None) if name in (*lead, *kept) else None for name in (*lead, *every)]
        return array[(*restored, ...)] if call.keepdims else array

    return tuple(spec and result(nth, spec.dtype) for nth, spec in enumerate(specs))
