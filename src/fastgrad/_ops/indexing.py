"""Gathering and scattering a back end's arrays, whatever their layouts and however empty."""

import math

from fastgrad._core.backend import Array, Backend, Lookup
from fastgrad._core.dtypes import FLOAT32, INT32, INT64, MOVABLE, check_dtype, is_half
from fastgrad._core.reducers import REDUCERS
from fastgrad._ops.arrays import reshape
from fastgrad._ops.lookup import check_index, index_error
from fastgrad._ops.sparse import reached_blocks, reaches_few


def gathered(backend: Backend, x: Array, index: Array, lookup: Lookup) -> Array:
    out = backend.empty(lookup.shape, check_dtype(x.dtype, "x", MOVABLE))
    if out.size == 0 or x.size == 0:
        check_index(backend, index, lookup)
        return out
    if x.shape != lookup.x_shape:
        if not x.flags.c_contiguous and reaches_few(x, lookup):
            check_index(backend, index, lookup)
            out[...] = x.flat[index.astype(INT64)]
            return out
        x = reshape(backend, x, lookup.x_shape)
    if not backend.gather(out, x, index, lookup):
        raise index_error(backend, index, lookup)
    return out


def count_terms(backend: Backend, index: Array, lookup: Lookup, include_self: bool) -> Array:
    """How many terms each element's mean has. Those of a trailing block share one count."""
    shape, x_shape, x_axes = list(lookup.shape), list(lookup.x_shape), list(lookup.x_axes)
    for back in range(-1, -1 - min(len(shape), len(x_shape)), -1):
        is_whole = x_axes[back] == len(x_shape) + back and lookup.index_axes[back] is None
        if not is_whole:
            break
        shape[back], x_shape[back] = 1, 1
    blocks = lookup._replace(shape=tuple(shape), x_shape=tuple(x_shape))
    one = backend.constant(1, INT32 if math.prod(shape) < 2**31 - 1 else INT64)
    return scattered(backend, one, index, one, blocks, "add", include_self)


def scatter_into(
    backend: Backend,
    out: Array,
    initial: Array | None,
    index: Array,
    values: Array,
    lookup: Lookup,
    reduce: str | None,
    deterministic: bool,
    include_self: bool = True,
) -> None:
    if out.size == 0 or 0 in lookup.shape:
        check_index(backend, index, lookup)
        if initial is not None:
            backend.copy(out, initial)
        return
    if reduce and not include_self:  # a term may meet itself in a minimum or a maximum
        start = values if REDUCERS[reduce].compares else backend.constant(0, values.dtype)
        scatter_into(backend, out, initial, index, start, lookup, None, False)
        initial = None
    averages, adds = reduce == "mean", reduce in ("add", "mean")
    dtype = FLOAT32 if adds and is_half(values.dtype) else values.dtype
    fits = out.flags.c_contiguous or (out.shape == lookup.x_shape and not averages)
    needs_copy = (
        dtype != out.dtype or not fits or (averages and backend.address(out) % dtype.itemsize)
    )
    if (needs_copy or averages) and initial is None and reaches_few(out, lookup):
        view, key, index, lookup = reached_blocks(out, index, lookup)
        view[key] = scattered(backend, view[key], index, values, lookup, reduce, include_self)
        return
    work = backend.empty(out.shape, dtype) if needs_copy else out
    initial = out if needs_copy and initial is None else initial
    if initial is not None and initial.ndim:
        initial = reshape(backend, initial, lookup.x_shape)
    target, how = reshape(backend, work, lookup.x_shape), "add" if adds else reduce
    if not backend.scatter(target, initial, index, values, lookup, how, deterministic):
        raise index_error(backend, index, lookup)
    if averages:
        sums = work
        work = sums if dtype == values.dtype else backend.empty(out.shape, values.dtype)
        backend.divide(work, sums, count_terms(backend, index, lookup, include_self))
    if work is not out:
        backend.copy(out, work)


def scattered(
    backend: Backend,
    x: Array,
    index: Array,
    values: Array,
    lookup: Lookup,
    reduce: str | None,
    include_self: bool = True,
) -> Array:
    out = backend.empty(lookup.x_shape, values.dtype)
    scatter_into(backend, out, x, index, values, lookup, reduce, False, include_self)
    return out
