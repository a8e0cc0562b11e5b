"""The grouped quantiles of Dask arrays. A task takes many groups, and never one each.

Groups along one axis that share no chunk with the others, as the months of a series do, are a
cohort. Each cohort is joined on its own, so that no task waits for the whole axis.
"""

import functools
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from fastgrad import _inputs
from fastgrad._core.dtypes import INTEGERS, check_dtype
from fastgrad._core.records import Request, Source
from fastgrad._dask import arrays
from fastgrad._dask.slices import checked_specs, on_whole_slices, results_of, task_for
from fastgrad._inputs.origins import DASK, is_masked, origin, unwrap
from fastgrad._math.statistics import QUANTILE
from fastgrad._ops import groups as in_memory
from fastgrad._ops.primitive import OfStatistic


class Cohort(NamedTuple):
    groups: range
    chunks: list[int]  # those along the axis that hold its entries


def _split(labels: np.ndarray, x: da.Array, axis: int) -> list[np.ndarray]:
    return np.split(labels, np.cumsum(x.chunks[axis][:-1], dtype=np.int64))


def find_cohorts(x: da.Array, axis: int, labels: np.ndarray, num_groups: int) -> list[Cohort]:
    """Small ones are put together. There are none if that is not known, or a label is bad."""
    if arrays.unsized_axes(x) or not x.size or labels.max() >= num_groups:
        return []
    present = {nth: part[part >= 0] for nth, part in enumerate(_split(labels, x, axis))}
    spans = sorted((int(p.min()), int(p.max()), nth) for nth, p in present.items() if p.size)
    enough, cohorts = arrays.MERGED_BYTES / 2 / arrays.chunk_bytes(x), []
    first, highest, chunks = 0, -1, list[int]()
    for low, high, nth in spans:
        if low > highest and len(chunks) >= enough:
            cohorts.append(Cohort(range(first, low), sorted(chunks)))
            first, chunks = low, []
        highest = max(highest, high)
        chunks.append(nth)
    return [*cohorts, Cohort(range(first, num_groups), sorted(chunks))]


def _on_cohort(x: Any, where: Any, labels: Any, count: Any, task: Any) -> Any:
    (request,) = task.keywords["records"]
    return task(x, where, labels, records=(request._replace(num_groups=count.item()),))


def on_cohorts(
    x: da.Array, where: Any, labels: np.ndarray, cohorts: list[Cohort], axis: int, task: Any
) -> da.Array:
    """Each block holds the results of one cohort, whose groups take the place of the axis."""
    every, _ = arrays.axis_names(x.ndim, ())
    parts = _split(np.maximum(labels.astype(np.int64), -1), x, axis)  # which then cannot wrap
    own = [
        np.concatenate([parts[nth] for nth in chunks]) - groups.start for groups, chunks in cohorts
    ]
    lengths, counts = tuple(map(len, own)), tuple(len(groups) for groups, _ in cohorts)
    in_order = (*[slice(None)] * axis, [nth for _, chunks in cohorts for nth in chunks])
    if where is not None:
        where = arrays.chunked_like(where, x)
        where = where.blocks[in_order] if where.shape[axis] > 1 else where
    x = arrays.joined(x.blocks[in_order], {axis: lengths}, arrays.MERGED_BYTES)
    return da.blockwise(
        functools.partial(_on_cohort, task=task),
        every,
        *(x, every),
        *((None, None) if where is None else (arrays.chunked_like(where, x), every)),
        *(da.from_array(np.concatenate(own), (lengths,)), [every[axis]]),
        *(da.from_array(np.array(counts), 1), [every[axis]]),
        adjust_chunks={every[axis]: counts},
        align_arrays=False,
        meta=np.empty((0,) * x.ndim, object),
    )


def reduce_groups(primitive: OfStatistic, source: Source, request: Request) -> tuple[Any, ...]:
    x, labels = arrays.as_dask(source.x, "x"), arrays.as_dask(source.labels, "labels")
    if is_masked(labels._meta):
        labels = labels.map_blocks(_inputs.as_labels, meta=_inputs.as_labels(labels._meta))
    axes = in_memory.grouped_axes(request.axis, x.ndim)
    arrays.check_sized(x, "x", axes)
    arrays.check_sized(labels, "labels", range(labels.ndim))
    if labels.size:
        check_dtype(labels.dtype, "labels", INTEGERS)
    picks = None if source.source is None else arrays.as_dask(source.source, "source")
    in_memory.check_labels(labels.shape, x.shape, axes, picks)
    checked_specs(QUANTILE, x, request)
    task = task_for(primitive, source, request._replace(axis=axes))
    is_known = picks is None and origin(unwrap(source.labels)) != DASK
    if len(axes) == 1 and is_known and not request.return_index:
        known = _inputs.asarray(source.labels, "labels")
        if len(cohorts := find_cohorts(x, axes[0], known, request.num_groups)) > 1:
            found = on_cohorts(x, source.where, known, cohorts, axes[0], task)
            return results_of(found, QUANTILE, x, request)
    x, (every, _) = (
        arrays.with_whole_slices(x, axes, arrays.MERGED_BYTES),
        arrays.axis_names(x.ndim, axes),
    )
    whole = [labels.rechunk(-1), [every[axis] for axis in axes]]
    if picks is not None:
        whole = [whole[0], ["term"], picks.rechunk(-1), ["term"]]
    found = on_whole_slices(task, x, source.where, axes, *whole)
    return results_of(found, QUANTILE, x, request, groups=(axes[0], request.num_groups))
