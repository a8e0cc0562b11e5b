"""The statistics of slices of Dask arrays. A task takes whole slices, unless they are too long."""

import functools
import math
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes

from fastgrad._core.dtypes import ORDERED, check_dtype
from fastgrad._core.records import (
    Axes,
    Quantiles,
    Recipe,
    Request,
    Result,
    Shape,
    Source,
    Spec,
    Statistic,
)
from fastgrad._dask.arrays import (
    MERGED_BYTES,
    as_dask,
    axis_names,
    check_sized,
    chunked_like,
    unsized_axes,
    with_whole_slices,
)
from fastgrad._dask.copies import recomputed
from fastgrad._inputs.arguments import as_axes
from fastgrad._inputs.options import cast_option
from fastgrad._inputs.origins import is_masked
from fastgrad._ops import medians
from fastgrad._ops.primitive import PRIMITIVES, OfStatistic
from fastgrad._ops.results import result_specs
from fastgrad._runtime.setup import load
from fastgrad._runtime.threads import serial

_WORTH_COUNTING = 2**14  # entries of one slice in a chunk; fewer need many passes of narrow digits
_FEW_QUANTILES = 5  # each is counted for on its own
_SMALL_BYTES = 2**24  # an array this small is not worth reading twice
_MOST_ROUNDS = 16  # in passes. Each is in the graph, and reads x, even once nothing is dropped.


_BESIDE = ("weights", "labels", "source")


def on_block(
    x: Any, where: Any, *others: Any, name: str, source: Source, records: tuple[Any, ...]
) -> tuple[Any, ...]:
    """Run a primitive on chunks. `others` take the places that `source` marks with True."""
    marked = dict(zip([field for field in _BESIDE if getattr(source, field)], others, strict=True))
    primitive: Any = PRIMITIVES[name]
    with serial():
        found = primitive(source._replace(x=x, where=where, **marked), *records)
    return found if isinstance(found, tuple) else (found,)


def task_for(primitive: OfStatistic, source: Source, *records: Any) -> Callable[..., Any]:
    """Return `on_block` for this call, with none of its arrays."""
    marks: Any = {field: getattr(source, field) is not None or None for field in _BESIDE}
    bare = source._replace(x=None, where=None, **marks)
    return functools.partial(on_block, name=primitive.name, source=bare, records=records)


def on_whole_slices(
    task: Callable[..., Any], x: da.Array, where: Any, axes: Shape, *other: Any
) -> da.Array:
    """Each block holds a task's results. `other` has more arrays, each with its axes' names."""
    every, kept = axis_names(x.ndim, axes)
    arrays = x, every, *((None, None) if where is None else (chunked_like(where, x), every)), *other
    meta = np.empty((0,) * len(kept), object)
    return da.blockwise(task, kept, *arrays, align_arrays=False, concatenate=True, meta=meta)


def checked_specs(statistic: Statistic, x: da.Array, request: Request) -> tuple[Any, ...]:
    """Describe the results of one slice, and refuse at once what every task would."""
    specs: Any = result_specs(statistic, (), x.dtype, request)
    cast_option(request.fill_value, specs[0].dtype, "fill_value")
    return specs


def _output_of(found: Any, nth: int, declared: np.dtype) -> np.ndarray:
    """Chunks need not have the dtype that their array declares. Widening loses nothing."""
    block = np.asanyarray(found[nth])
    return block.astype(np.promote_types(block.dtype, declared), copy=False)


def results_of(
    found: da.Array,
    statistic: Statistic,
    x: da.Array,
    request: Request,
    restored: Shape = (),
    groups: tuple[int, int] | None = None,
) -> tuple[Any, ...]:
    """Take the blocks of `found` apart, into an array for each result that is wanted.

    The reduced axes that are to be `restored` come back, with length 1. `groups` is the place of
    their axis among the kept ones, and its length.
    """
    kept, _ = axis_names(found.ndim, ())
    middle = [*kept[: groups[0]], "group", *kept[groups[0] :]] if groups else kept
    key = [None if a in restored else slice(None) for a in range(found.ndim + len(restored))]

    def array_of(nth: int, result: Result, spec: Spec) -> da.Array:
        first = dict(zip(["q"], spec.shape[: len(spec.shape) - len(result.tail)], strict=False))
        last = dict(zip(["end"], result.tail, strict=False))
        names = [*first, *middle, *last]
        added = first | last | ({"group": groups[1]} if groups else {})
        is_masked_too = result.dtype is None and is_masked(x._meta)
        meta = (np.ma.empty if is_masked_too else np.empty)((0,) * len(names), spec.dtype)
        options = {"nth": nth, "declared": spec.dtype, "new_axes": added, "meta": meta}
        array = da.blockwise(_output_of, names, found, kept, **options)
        return array[(*[slice(None)] * len(first), *key, ...)] if restored else array

    each = enumerate(zip(statistic.results, checked_specs(statistic, x, request), strict=True))
    return tuple(spec and array_of(nth, result, spec) for nth, (result, spec) in each)


def fits_a_worker(x: da.Array, axes: Shape) -> bool:
    length = math.prod(x.shape[axis] for axis in axes)
    return length * x.itemsize <= parse_bytes(dask.config.get("array.chunk-size"))


def slices_fit(x: da.Array, axes: Shape, q: Quantiles) -> bool:
    length = math.prod(x.shape[axis] for axis in axes)
    chunk = [1 if axis in unsized_axes(x) else n for axis, n in enumerate(x.chunksize)]
    if 0 in x.shape or length <= math.prod(chunk) or x.nbytes <= _SMALL_BYTES:
        return True
    share = math.prod(chunk[axis] for axis in axes)
    costly = share < _WORTH_COUNTING or np.size(q) > _FEW_QUANTILES
    return costly and fits_a_worker(x, axes)


def _need_passes(x: da.Array, axes: Shape, q: Quantiles, rounds: int) -> bool:
    if slices_fit(x, axes, q) or rounds > _MOST_ROUNDS or (rounds and fits_a_worker(x, axes)):
        return False
    return load("fastgrad._cpu.backend").engine_compiles()


def _with_weights(task: Any, x: da.Array, source: Source, axis: Axes) -> da.Array:
    weights, axes = as_dask(source.weights, "weights"), as_axes(axis, x.ndim)
    own = range(x.ndim) if weights.ndim == x.ndim else axes
    check_sized(x, "x", own)
    check_sized(weights, "weights", range(weights.ndim))
    check_dtype(weights.dtype, "weights", ORDERED)
    order, _ = medians.weights_layout(weights.shape, x.shape, axis)
    x, (every, _) = with_whole_slices(x, axes, MERGED_BYTES), axis_names(x.ndim, axes)
    weights = weights.transpose(order).rechunk(tuple(x.chunks[a] for a in own))
    return on_whole_slices(task, x, source.where, axes, weights, [every[a] for a in own])


def reduce_slices(primitive: OfStatistic, source: Source, request: Request, *recipe: Recipe) -> Any:
    """Tasks drop the reduced axes. Those that are to be kept come back at the end."""
    x, statistic = as_dask(source.x, "x"), primitive.statistic
    axes = as_axes(request.axis, x.ndim)
    checked_specs(statistic, x, request)
    check_sized(x, "x", axes)
    own = request._replace(axis=axes, keepdims=False)
    task = task_for(primitive, source, own, *recipe)
    recounts = False
    if source.weights is not None:
        found = _with_weights(task, x, source, request.axis)
    elif not _need_passes(x, axes, request.q, recipe[0].maxiters if recipe else 0):
        found = on_whole_slices(task, with_whole_slices(x, axes), source.where, axes)
    else:
        where = None if source.where is None else chunked_like(source.where, x)
        bare = source._replace(x=None, where=None)
        if recipe:
            samples = load("fastgrad._dask.samples")
            found = samples.summarise(statistic, x, where, bare, own, *recipe)
        else:
            arrays_after = functools.partial(recomputed, x, where)
            found = load("fastgrad._dask.passes").select_in_passes(arrays_after, bare, own)
            recounts = request.return_count and (request.q == () or not source.skip_nan)
    results = results_of(found, statistic, x, request, axes * request.keepdims)
    if recounts:  # the passes do not count a slice that a NaN spoils
        count = Request(axes, request.keepdims, return_count=True)
        results = *results[:-1], reduce_slices(primitive, source._replace(skip_nan=True), count)[-1]
    return results if len(results) > 1 else results[0]
