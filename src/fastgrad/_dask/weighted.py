"""The weighted quantiles of Dask arrays. A task takes some whole slices."""

import dask.array as da

from fastgrad._core.dtypes import ORDERED, check_dtype
from fastgrad._dask.arrays import MERGED_BYTES, as_dask, axis_names, check_sized, with_whole_slices
from fastgrad._dask.selection import chunked_like, on_whole_slices, options_of, results_of
from fastgrad._inputs.arguments import as_axes
from fastgrad._ops import weighted as in_memory
from fastgrad._ops.primitive import Call, Primitive, Spec
from fastgrad._ops.results import fitted
from fastgrad._ops.select import q_shape


def select_weighted(primitive: Primitive, call: Call) -> tuple[da.Array | None, ...]:
    x, weights = as_dask(call.x, "x"), as_dask(call.weights, "weights")
    axes, is_full = as_axes(call.axis, x.ndim), weights.ndim == x.ndim
    check_sized(x, "x", range(x.ndim) if is_full else axes)
    check_sized(weights, "weights", range(weights.ndim))
    check_dtype(weights.dtype, "weights", ORDERED)
    order, _ = in_memory.lining_up(weights.shape, x.shape, call.axis)
    specs = in_memory.weighted_specs(Spec((), x.dtype), (), False, call.q, call.dtype, call.locates)
    fitted(call.fill_value, specs[0].dtype, "fill_value")
    x, (every, _) = with_whole_slices(x, axes, MERGED_BYTES), axis_names(x.ndim, axes)
    where = None if call.where is None else chunked_like(call.where, x)
    own = range(x.ndim) if is_full else axes
    weights = weights.transpose(order).rechunk(tuple(x.chunks[axis] for axis in own))
    beside = weights, [every[axis] for axis in own]
    found = on_whole_slices(primitive, x, where, options_of(call, primitive, axes), beside)
    return results_of(found, specs, x, axes * call.keepdims, lead=q_shape(call.q))
