"""The grouped quantiles of Dask arrays. A task takes many groups, and never one each."""

import dask.array as da

from fastgrad import _host
from fastgrad._core.dtypes import INTEGERS, check_dtype
from fastgrad._core.origins import DASK, is_masked, origin, unwrap
from fastgrad._dask.arrays import MERGED_BYTES, as_dask, axis_names, check_sized, with_whole_slices
from fastgrad._dask.cohorts import find_cohorts, on_cohorts
from fastgrad._dask.selection import chunked_like, on_whole_slices, options_of, results_of
from fastgrad._ops import groups as in_memory
from fastgrad._ops.primitive import Call, Primitive
from fastgrad._ops.results import fitted
from fastgrad._ops.select import q_shape


def select_groups(primitive: Primitive, call: Call) -> tuple[da.Array | None, ...]:
    x, labels = as_dask(call.x, "x"), as_dask(call.labels, "labels")
    if is_masked(labels._meta):
        labels = labels.map_blocks(_host.as_labels, meta=_host.as_labels(labels._meta))
    axes = in_memory.grouped_axes(call.axis, x.ndim)
    check_sized(x, "x", axes)
    check_sized(labels, "labels", range(labels.ndim))
    if labels.size:
        check_dtype(labels.dtype, "labels", INTEGERS)
    in_memory.check_labels(labels.shape, x.shape, axes)
    specs = in_memory.group_specs((), x.dtype, call.q, call.method, call.dtype, call.locates)
    fitted(call.fill_value, specs[0].dtype, "fill_value")
    options, lead = options_of(call, primitive, axes), q_shape(call.q)
    if len(axes) == 1 and origin(unwrap(call.labels)) != DASK and not call.locates:
        known = _host.asarray(call.labels, "labels")
        if len(cohorts := find_cohorts(x, axes[0], known, call.num_groups)) > 1:
            found = on_cohorts(x, call.where, known, cohorts, options)
            return results_of(found, specs, x, (), lead=lead)
    x, (every, _) = with_whole_slices(x, axes, MERGED_BYTES), axis_names(x.ndim, axes)
    where = None if call.where is None else chunked_like(call.where, x)
    whole = labels.rechunk(-1), [every[axis] for axis in axes]
    found = on_whole_slices(primitive, x, where, options, whole)
    return results_of(found, specs, x, (), lead=lead, groups=(axes[0], call.num_groups))
