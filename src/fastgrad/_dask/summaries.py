"""The robust statistics of Dask arrays."""

import dask.array as da
import numpy as np

from fastgrad._core.backend import Shape
from fastgrad._dask.arrays import as_dask, check_sized, with_whole_slices
from fastgrad._dask.selection import (
    chunked_like,
    fits_a_worker,
    on_whole_slices,
    options_of,
    slices_fit,
    unpacked,
)
from fastgrad._inputs.arguments import as_axes
from fastgrad._ops.primitive import Call, Primitive
from fastgrad._ops.summaries import in_order, summary_specs
from fastgrad._runtime.setup import load

_MOST_ROUNDS = 16  # in passes. Each is in the graph, and reads x, even once nothing is dropped.


def _are_joined(x: da.Array, axes: Shape, rounds: int) -> bool:
    if slices_fit(x, axes, 0.5) or rounds > _MOST_ROUNDS or (rounds and fits_a_worker(x, axes)):
        return True
    return not load("fastgrad._cpu.backend").engine_compiles()


def summarise(primitive: Primitive, call: Call) -> da.Array | list[da.Array | None]:
    x = as_dask(call.x, "x")
    axes = as_axes(call.axis, x.ndim)
    options = options_of(call, primitive, axes)
    specs = in_order(summary_specs((), x.dtype, primitive.name, options.get("bounded", False)))
    check_sized(x, "x", axes)
    if joined := _are_joined(x, axes, options.get("maxiters", 0)):
        x = with_whole_slices(x, axes)
    where = None if call.where is None else chunked_like(call.where, x)
    if joined:
        found = on_whole_slices(primitive, x, where, options)
    else:
        found = load("fastgrad._dask.samples").summarise_in_passes(
            primitive.name, x, where, options
        )
    masked = isinstance(x._meta, np.ma.MaskedArray)
    results = [
        spec and unpacked(found, nth, spec.dtype, masked and nth < 3, axes * call.keepdims)
        for nth, spec in enumerate(specs)
    ]
    return results if len(primitive.returns) > 1 else results[0]
