"""The grouped quantiles of Dask arrays. A task takes every group of some whole slices."""

import dask.array as da

from fastgrad._core.dtypes import INTEGERS, check_dtype
from fastgrad._dask.arrays import as_dask, axis_names, check_sized, with_whole_slices
from fastgrad._dask.selection import chunked_like, on_whole_slices, options_of, results_of
from fastgrad._ops import groups as in_memory
from fastgrad._ops.primitive import Call, Primitive
from fastgrad._ops.results import fitted
from fastgrad._ops.select import q_shape


def select_groups(primitive: Primitive, call: Call) -> tuple[da.Array | None, ...]:
    x, labels = as_dask(call.x, "x"), as_dask(call.labels, "labels")
    axes = in_memory.grouped_axes(call.axis, x.ndim)
    check_sized(x, "x", axes)
    check_sized(labels, "labels", range(labels.ndim))
    if labels.size:
        check_dtype(labels.dtype, "labels", INTEGERS)
    in_memory.check_labels(labels.shape, x.shape, axes)
    specs = in_memory.group_specs((), x.dtype, call.q, call.method, call.dtype, call.locates)
    fitted(call.fill_value, specs[0].dtype, "fill_value")
    x, (every, _) = with_whole_slices(x, axes), axis_names(x.ndim, axes)
    where = None if call.where is None else chunked_like(call.where, x)
    whole = labels.rechunk(-1), [every[axis] for axis in axes]
    found = on_whole_slices(primitive, x, where, options_of(call, primitive, axes), whole)
    return results_of(found, specs, x, (), lead=q_shape(call.q), groups=(axes[0], call.num_groups))
