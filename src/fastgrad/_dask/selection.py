"""The medians and quantiles of Dask arrays."""

import functools
import math
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes

from fastgrad._core.backend import Shape
from fastgrad._core.dtypes import BOOLS, check_dtype
from fastgrad._dask.arrays import (
    as_dask,
    axis_names,
    check_sized,
    nominal_shape,
    paired,
    unsized_axes,
    with_whole_slices,
)
from fastgrad._dask.copies import anew
from fastgrad._inputs.arguments import as_axes
from fastgrad._ops import select as in_memory
from fastgrad._ops.missing import check_where
from fastgrad._ops.primitive import PRIMITIVES, Call, Primitive, Quantiles
from fastgrad._ops.results import Specs, fitted
from fastgrad._runtime.setup import load
from fastgrad._runtime.threads import serial

_WORTH_COUNTING = 256  # entries of one slice in a chunk; fewer take less room than their counts
_FEW_QUANTILES = 16  # each is counted for on its own
_SMALL_BYTES = 2**24  # an array this small is not worth reading twice


def on_block(x: Any, where: Any, *other: Any, primitive: str, options: dict[str, Any]) -> Any:
    (compute,) = [each.compute for each in PRIMITIVES if each.name == primitive]
    with serial():
        found = compute(load("fastgrad._cpu.backend"), x, *other, where, **options)
    return found if isinstance(found, tuple) else (found,)


def on_whole_slices(
    primitive: Primitive,
    x: da.Array,
    where: da.Array | None,
    options: dict[str, Any],
    other: tuple[da.Array, list[str]] | tuple[()] = (),
) -> da.Array:
    """Each block holds the results of the primitive for one block of slices.

    `other` is an array that the primitive takes after `x`, and the names of its axes.
    """
    every, kept = axis_names(x.ndim, options["axis"])
    return da.blockwise(
        on_block,
        kept,
        *(x, every, where, None if where is None else every, *other),
        primitive=primitive.name,
        options=options,
        align_arrays=False,
        concatenate=True,
        meta=np.empty((0,) * len(kept), object),
    )


def options_of(call: Call, primitive: Primitive, axes: Shape) -> dict[str, Any]:
    """For tasks, which drop the reduced axes. Those that are to be kept come back at the end."""
    options = {name: value for name, value in vars(call).items() if name not in primitive.arrays}
    options["axis"] = axes
    return {**options, "keepdims": False} if "keepdims" in options else options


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


def output_of(found: Any, nth: int, declared: np.dtype) -> np.ndarray:
    """Chunks need not have the dtype that their array declares. Widening loses nothing."""
    block = np.asanyarray(found[nth])
    return block.astype(np.promote_types(block.dtype, declared), copy=False)


def unpacked(
    found: da.Array,
    nth: int,
    dtype: np.dtype,
    masked: bool,
    restored: Shape,
    lead: Shape = (),
    tail: Shape = (),
    groups: tuple[int, int] | None = None,
) -> da.Array:
    """One result, with any axes that it has before and after those of `found`.

    The reduced axes that are to be `restored` come back, with length 1. `groups` is the place of
    their axis among the kept ones, and its length.
    """
    kept, _ = axis_names(found.ndim, ())
    first, last = {"q": lead[0]} if lead else {}, {"end": tail[0]} if tail else {}
    names, added = [*first, *kept, *last], first | last
    if groups:
        names.insert(len(first) + groups[0], "group")
        added["group"] = groups[1]
    meta = (np.ma.empty if masked else np.empty)((0,) * len(names), dtype)
    array = da.blockwise(
        output_of, names, found, kept, nth=nth, declared=dtype, new_axes=added, meta=meta
    )
    key = [None if a in restored else slice(None) for a in range(found.ndim + len(restored))]
    return array[(*[slice(None)] * len(lead), *key, ...)] if restored else array


def chunked_like(where: Any, x: da.Array) -> da.Array:
    where = as_dask(where, "where")
    check_dtype(where.dtype, "where", BOOLS)
    if where.ndim <= x.ndim:
        where = paired(where[(None,) * (x.ndim - where.ndim)], "where", x, range(x.ndim))
    check_where(nominal_shape(where), nominal_shape(x))
    return where.rechunk({axis: x.chunks[axis] for axis, n in enumerate(where.shape) if n > 1})


def results_of(found: da.Array, specs: Specs, x: da.Array, restored: Shape, **axes: Any) -> Any:
    """The values, the positions and the weights."""
    masked = isinstance(x._meta, np.ma.MaskedArray)
    return tuple(
        spec
        and unpacked(
            found, nth, spec.dtype, masked and nth == 0, restored, tail=(2,) * (nth == 1), **axes
        )
        for nth, spec in enumerate(specs[:3])
    )


def select(primitive: Primitive, call: Call) -> tuple[da.Array | None, ...]:
    x = as_dask(call.x, "x")
    axes = as_axes(call.axis, x.ndim)
    options = {"fill_value": None, "dtype": None, **options_of(call, primitive, axes)}
    asked = in_memory.q_shape(call.q), call.method, call.weighted, call.locates
    specs = in_memory.result_specs((), x.dtype, (), False, *asked, options["dtype"])
    fitted(options["fill_value"], specs[0].dtype, "fill_value")
    check_sized(x, "x", axes)
    fits = slices_fit(x, axes, call.q) or not load("fastgrad._cpu.backend").engine_compiles()
    if fits:
        x = with_whole_slices(x, axes)
    where = None if call.where is None else chunked_like(call.where, x)
    if fits:
        found = on_whole_slices(in_memory.select_as, x, where, options)
    else:
        passes = load("fastgrad._dask.passes")
        found = passes.select_in_passes(functools.partial(anew, x, where), options)
    return results_of(found, specs, x, axes * call.keepdims, lead=asked[0])
