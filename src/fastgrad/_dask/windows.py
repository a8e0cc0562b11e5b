"""The filters and moving statistics of Dask arrays: each task gets its chunk and a halo."""

import math
from typing import Any

import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize, overlap_internal

from fastgrad._core.backend import Shape
from fastgrad._core.dtypes import has_nan
from fastgrad._dask.arrays import as_dask, axis_names, check_sized
from fastgrad._dask.selection import chunked_like, output_of
from fastgrad._inputs.origins import is_masked
from fastgrad._math.positions import WRAP
from fastgrad._ops import windows as in_memory
from fastgrad._ops.primitive import Call
from fastgrad._ops.results import fitted
from fastgrad._runtime.setup import load
from fastgrad._runtime.threads import serial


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
    options: dict[str, Any],
) -> tuple[Any, ...]:
    block, wraps = np.unravel_index(number.item(), tuple(map(len, chunks))), options["mode"] == WRAP
    halos = [depths.get(a, 0) if wraps or nth else 0 for a, nth in enumerate(block)]
    own = tuple(
        slice(halo, halo + chunks[a][block[a]]) if a in depths else slice(None)
        for a, halo in enumerate(halos)
    )
    # A window in the halo may be empty only because it is cut short, so a mask must mark them.
    dtype = in_memory.window_specs((), x.dtype, options["method"], options["dtype"], False)[0].dtype
    must_look = not is_masked(x) and options["fill_value"] is None and not has_nan(dtype)
    with serial():
        values, index, weight = in_memory.select_windows.compute(
            load("fastgrad._cpu.backend"),
            np.ma.MaskedArray(x) if must_look else x,
            where,
            **options,
        )
    values = np.asanyarray(values)[(*own, ...)]
    if must_look and np.ma.is_masked(values):
        raise in_memory.empty_window(dtype)
    values = (np.ma.getdata(values) if must_look else values).copy()
    if index is None:
        return (values,)
    index, flat = index[own], 0
    coordinates = np.unravel_index(np.maximum(index, 0), x.shape) if x.size and x.ndim else ()
    for at, sizes, nth, halo in zip(coordinates, chunks, block, halos, strict=False):
        flat = flat * sum(sizes) + (at + sum(sizes[:nth]) - halo) % sum(sizes)
    return values, np.where(index < 0, index, flat), weight[own].copy()


def select_windows(call: Call) -> tuple[da.Array | None, ...]:
    x, options = as_dask(call.x, "x"), dict(vars(call))
    del options["x"], options["where"]
    specs = in_memory.window_specs((), x.dtype, call.method, call.dtype, call.locates)[:3]
    fitted(call.fill_value, specs[0].dtype, "fill_value")
    window = call.size, call.before, call.footprint, call.mode, call.cval, call.min_count
    at_most = tuple(2**31 if math.isnan(n) else n for n in x.shape)
    in_memory.windows_for(at_most, x.dtype, *window)  # so that a bad one is refused at once
    # An edge's reflection reaches as far inward as the window reaches outward.
    reaches = {
        a: max(b, k - 1 - b)
        for a, (k, b) in enumerate(zip(call.size, call.before, strict=True))
        if k > 1
    }
    check_sized(x, "x", range(x.ndim) if call.locates else reaches)
    original = x.chunks
    x = x.rechunk(
        {
            a: ensure_minimum_chunksize(reach, x.chunks[a]) if reach < x.shape[a] else -1
            for a, reach in reaches.items()
        }
    )
    depths = {a: reach for a, reach in reaches.items() if x.numblocks[a] > 1}
    arrays = [x, None if call.where is None else chunked_like(call.where, x)]
    haloed, where = (a if a is None else _with_halos(a, depths, call.mode == WRAP) for a in arrays)

    every, _ = axis_names(x.ndim, ())
    numbers = da.from_array(np.arange(math.prod(x.numblocks)).reshape(x.numblocks), chunks=1)
    found = da.blockwise(
        _filter,
        every,
        *(haloed, every, where, None if where is None else every, numbers, every),
        adjust_chunks=dict(zip(every, x.chunks, strict=True)),
        align_arrays=False,
        meta=np.empty((0,) * x.ndim, object),
        chunks=x.chunks,
        depths=depths,
        options=options,
    )

    def result(nth: int, dtype: np.dtype) -> da.Array:
        tail = {"end": 2} if nth == 1 else {}
        masked = nth == 0 and is_masked(x._meta)
        meta = (np.ma.empty if masked else np.empty)((0,) * (x.ndim + len(tail)), dtype)
        array = da.blockwise(
            output_of,
            [*every, *tail],
            found,
            every,
            nth=nth,
            declared=dtype,
            new_axes=tail,
            meta=meta,
        )
        return array.rechunk({a: original[a] for a in reaches})

    return tuple(spec and result(nth, spec.dtype) for nth, spec in enumerate(specs))
