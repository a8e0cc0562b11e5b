"""The filters and moving statistics of Dask arrays: each task gets its chunk and a halo."""

import functools
import math
from typing import Any

import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize, overlap_internal

from fastgrad._core.dtypes import has_nan
from fastgrad._core.records import Request, Series, Shape, Source, Windows
from fastgrad._dask.arrays import as_dask, axis_names, check_sized, chunked_like
from fastgrad._dask.slices import checked_specs, results_of, task_for
from fastgrad._inputs import asarray
from fastgrad._inputs.arguments import as_axis
from fastgrad._inputs.origins import is_masked
from fastgrad._math.positions import WRAP
from fastgrad._ops.primitive import OfStatistic, backend_for
from fastgrad._ops.results import no_values, result_dtype
from fastgrad._ops.spans import find_spans, reach_by_count
from fastgrad._ops.windows import fit_windows


def _with_halos(array: da.Array, depths: dict[int, int], wraps: bool) -> da.Array:
    """The ends of an axis get none, unless it `wraps`: there a task applies the mode itself."""
    depths = {axis: depth for axis, depth in depths.items() if array.shape[axis] > 1}
    for axis, depth in depths.items() if wraps else ():
        lead = (slice(None),) * axis
        ends = array[(*lead, slice(-depth, None))], array[(*lead, slice(depth))]
        array = da.concatenate([ends[0], array, ends[1]], axis)
    if not depths:
        return array
    array = overlap_internal(array, {axis: depths.get(axis, 0) for axis in range(array.ndim)})
    inner = tuple(slice(1, -1) if wraps and a in depths else slice(None) for a in range(array.ndim))
    return array.blocks[inner]


def _filter(
    x: Any,
    where: Any,
    number: np.ndarray,
    *,
    chunks: tuple[Shape, ...],
    depths: dict[int, int],
    wraps: bool,
    task: Any,
    others: tuple[Any, ...],
) -> tuple[Any, ...]:
    request = task.keywords["records"][0]
    block = np.unravel_index(number.item(), tuple(map(len, chunks)))
    halos = [depths.get(a, 0) if wraps or nth else 0 for a, nth in enumerate(block)]
    own = tuple(
        slice(halo, halo + chunks[a][block[a]]) if a in depths else slice(None)
        for a, halo in enumerate(halos)
    )
    # A window in the halo may be empty only because it is cut short, so a mask must mark them.
    dtype = result_dtype(x.dtype, request)
    must_look = not is_masked(x) and request.fill_value is None and not has_nan(dtype)
    values, index, weight, *_ = task(np.ma.MaskedArray(x) if must_look else x, where, *others)
    values = np.asanyarray(values)[(*own, ...)]
    if must_look and np.ma.is_masked(values):
        raise no_values("window", dtype)
    values = (np.ma.getdata(values) if must_look else values).copy()
    if index is None:
        return (values,)
    index, flat = index[own], 0
    coordinates = np.unravel_index(np.maximum(index, 0), x.shape) if x.size and x.ndim else ()
    for at, sizes, nth, halo in zip(coordinates, chunks, block, halos, strict=False):
        flat = flat * sum(sizes) + (at + sum(sizes[:nth]) - halo) % sum(sizes)
    return values, np.where(index < 0, index, flat), weight[own].copy()


def filter_chunks(
    primitive: OfStatistic, source: Source, request: Request, windows: Windows
) -> tuple[Any, ...]:
    x = as_dask(source.x, "x")
    at_most = tuple(2**31 if math.isnan(n) else n for n in x.shape)
    fit_windows(at_most, x.dtype, *windows)  # so that a bad one is refused at once
    # An edge's reflection reaches as far inward as the window reaches outward.
    each = enumerate(zip(windows.size, windows.before, strict=True))
    reaches = {a: max(b, k - 1 - b) for a, (k, b) in each if k > 1}
    wraps = windows.mode == WRAP
    return _over_chunks(primitive, source._replace(x=x), reaches, wraps, request, windows)


def _in_memory(line: Any, name: str) -> Any:
    return line if line is None else asarray(as_dask(line, name).compute(), name)


def move_chunks(
    primitive: OfStatistic, source: Source, request: Request, series: Series, *more: Any
) -> Any:
    """A window by coordinate or by label may reach anywhere, so a task then takes whole lines."""
    x = as_dask(source.x, "x")
    axis = as_axis(series.along, x.ndim)
    check_sized(x, "x", (axis,))
    by, labels = _in_memory(source.by, "by"), _in_memory(source.labels, "labels")
    source, reach = source._replace(x=x, by=by, labels=labels), x.shape[axis]
    if by is None and labels is None:
        reach = max(reach_by_count(series, reach))
    else:  # so that bad ones are refused at once
        find_spans(backend_for(by), source, series, (reach,))
    return _over_chunks(
        primitive, source, {axis: reach} if reach else {}, False, request, series, *more
    )


def _over_chunks(
    primitive: OfStatistic, source: Source, reaches: dict[int, int], wraps: bool, *records: Any
) -> tuple[Any, ...]:
    x, request = source.x, records[0]
    checked_specs(primitive.statistic, x, request)
    check_sized(x, "x", range(x.ndim) if request.return_index else reaches)
    original = x.chunks
    long = {a: reach for a, reach in reaches.items() if reach < x.shape[a]}
    widened = {a: ensure_minimum_chunksize(reach, x.chunks[a]) for a, reach in long.items()}
    x = x.rechunk(dict.fromkeys(reaches, -1) | widened)
    depths = {a: reach for a, reach in reaches.items() if x.numblocks[a] > 1}
    arrays = [x, None if source.where is None else chunked_like(source.where, x)]
    haloed, where = (a if a is None else _with_halos(a, depths, wraps) for a in arrays)

    every, _ = axis_names(x.ndim, ())
    numbers = da.from_array(np.arange(math.prod(x.numblocks)).reshape(x.numblocks), chunks=1)
    task = task_for(primitive, source, *records)
    others = () if source.labels is None else (source.labels,)
    found = da.blockwise(
        functools.partial(
            _filter, chunks=x.chunks, depths=depths, wraps=wraps, task=task, others=others
        ),
        every,
        *(haloed, every, where, None if where is None else every, numbers, every),
        adjust_chunks=dict(zip(every, x.chunks, strict=True)),
        align_arrays=False,
        meta=np.empty((0,) * x.ndim, object),
    )
    results, chunks = (
        results_of(found, primitive.statistic, x, request),
        {a: original[a] for a in reaches},
    )
    return tuple(array if array is None else array.rechunk(chunks) for array in results)
