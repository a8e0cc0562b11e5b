"""The filters and moving statistics of Dask arrays: each task gets its chunk and a halo."""

import functools
import math
from typing import Any

import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize, overlap_internal

from fastgrad._core.dtypes import has_nan
from fastgrad._core.records import Request, Shape, Source, Windows
from fastgrad._dask.arrays import as_dask, axis_names, check_sized, chunked_like
from fastgrad._dask.slices import checked_specs, results_of, task_for
from fastgrad._inputs.origins import is_masked
from fastgrad._math.positions import WRAP
from fastgrad._math.statistics import QUANTILE
from fastgrad._ops.primitive import OfStatistic
from fastgrad._ops.results import no_values, result_dtype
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
    task: Any,
) -> tuple[Any, ...]:
    request, windows = task.keywords["records"]
    block, wraps = np.unravel_index(number.item(), tuple(map(len, chunks))), windows.mode == WRAP
    halos = [depths.get(a, 0) if wraps or nth else 0 for a, nth in enumerate(block)]
    own = tuple(
        slice(halo, halo + chunks[a][block[a]]) if a in depths else slice(None)
        for a, halo in enumerate(halos)
    )
    # A window in the halo may be empty only because it is cut short, so a mask must mark them.
    dtype = result_dtype(x.dtype, request)
    must_look = not is_masked(x) and request.fill_value is None and not has_nan(dtype)
    values, index, weight, *_ = task(np.ma.MaskedArray(x) if must_look else x, where)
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
    checked_specs(QUANTILE, x, request)
    at_most = tuple(2**31 if math.isnan(n) else n for n in x.shape)
    fit_windows(at_most, x.dtype, *windows)  # so that a bad one is refused at once
    # An edge's reflection reaches as far inward as the window reaches outward.
    each = enumerate(zip(windows.size, windows.before, strict=True))
    reaches = {a: max(b, k - 1 - b) for a, (k, b) in each if k > 1}
    check_sized(x, "x", range(x.ndim) if request.return_index else reaches)
    original = x.chunks
    long = {a: reach for a, reach in reaches.items() if reach < x.shape[a]}
    widened = {a: ensure_minimum_chunksize(reach, x.chunks[a]) for a, reach in long.items()}
    x = x.rechunk(dict.fromkeys(reaches, -1) | widened)
    depths = {a: reach for a, reach in reaches.items() if x.numblocks[a] > 1}
    arrays = [x, None if source.where is None else chunked_like(source.where, x)]
    wraps = windows.mode == WRAP
    haloed, where = (a if a is None else _with_halos(a, depths, wraps) for a in arrays)

    every, _ = axis_names(x.ndim, ())
    numbers = da.from_array(np.arange(math.prod(x.numblocks)).reshape(x.numblocks), chunks=1)
    task = task_for(primitive, source, request, windows)
    found = da.blockwise(
        functools.partial(_filter, chunks=x.chunks, depths=depths, task=task),
        every,
        *(haloed, every, where, None if where is None else every, numbers, every),
        adjust_chunks=dict(zip(every, x.chunks, strict=True)),
        align_arrays=False,
        meta=np.empty((0,) * x.ndim, object),
    )
    results, chunks = results_of(found, QUANTILE, x, request), {a: original[a] for a in reaches}
    return tuple(array if array is None else array.rechunk(chunks) for array in results)
