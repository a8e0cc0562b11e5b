"""Gathering and scattering a back end's arrays, whatever their layouts and however empty."""

import math
from typing import Any

import numpy as np

from fastgrad._core.backend import Array, Backend, Lookup
from fastgrad._core.dtypes import FLOAT32, FLOAT64, INT32, INT64, MOVABLE, check_dtype, is_half
from fastgrad._ops.arrays import contiguous, reshape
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
    """How many terms each element has. Those of a trailing block share one count."""
    shape, x_shape = list(lookup.shape), list(lookup.x_shape)
    for back in range(-1, -1 - min(len(shape), len(x_shape)), -1):
        if lookup.x_axes[back] != len(x_shape) + back or lookup.index_axes[back] is not None:
            break
        shape[back] = x_shape[back] = 1
    blocks = lookup._replace(shape=tuple(shape), x_shape=tuple(x_shape))
    tally = INT32 if math.prod(shape) < 2**31 - 1 else INT64
    own, one = backend.constant(int(include_self), tally), backend.constant(1, tally)
    return scattered(backend, own, index, one, blocks, "add")


def _sum_dtype(dtype: np.dtype) -> np.dtype:
    return FLOAT32 if is_half(dtype) else dtype


def _scatter_some(
    backend: Backend, out: Array, index: Array, values: Array, lookup: Lookup, *how: Any
) -> None:
    """In place, where a pass over all of `out` would cost more than the scatter."""
    view, key, index, lookup = reached_blocks(out, index, lookup)
    view[key] = scattered(backend, view[key], index, values, lookup, *how)


def _add_and_count(
    backend: Backend,
    out: Array,
    initial: Array | None,
    index: Array,
    values: Array,
    lookup: Lookup,
    reduce: str,
    deterministic: bool,
    include_self: bool,
) -> None:
    """A mean, or a sum that leaves `x` out."""
    if initial is None and reaches_few(out, lookup):
        _scatter_some(backend, out, index, values, lookup, reduce, include_self)
        return
    x, dtype = out if initial is None else initial, values.dtype
    is_dense = out.flags.c_contiguous and backend.address(out) % dtype.itemsize == 0
    is_free = initial is not None and is_dense and out.dtype == dtype
    result = out if is_free else backend.empty(out.shape, dtype)
    wide = FLOAT64 if reduce == "mean" else _sum_dtype(dtype)
    sums = result if wide == dtype else backend.empty(out.shape, wide)
    start = x if include_self else backend.constant(0, sums.dtype)
    scatter_into(backend, sums, start, index, values, lookup, "add", deterministic)
    counts = count_terms(backend, index, lookup, include_self)
    if reduce == "mean":
        backend.divide(result, sums, counts)
    elif sums is not result:
        backend.copy(result, sums)
    if not include_self:
        backend.keep_unreached(result, contiguous(backend, x), counts)
    if result is not out:
        backend.copy(out, result)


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
    if reduce == "mean" or (reduce == "add" and not include_self):
        how = reduce, deterministic, include_self
        _add_and_count(backend, out, initial, index, values, lookup, *how)
        return
    if not include_self:  # any one term can start a minimum or a maximum
        scatter_into(backend, out, initial, index, values, lookup, None, False)
        initial = None
    dtype, work = values.dtype, out
    if reduce == "add":  # the terms of a mean go into float64
        dtype = FLOAT64 if out.dtype == FLOAT64 else _sum_dtype(dtype)
    if dtype != out.dtype or not (out.shape == lookup.x_shape or out.flags.c_contiguous):
        if initial is None and reaches_few(out, lookup):
            _scatter_some(backend, out, index, values, lookup, reduce)
            return
        work = backend.empty(out.shape, dtype)
        initial = out if initial is None else initial
    if initial is not None and initial.ndim:
        initial = reshape(backend, initial, lookup.x_shape)
    target = reshape(backend, work, lookup.x_shape)
    if not backend.scatter(target, initial, index, values, lookup, reduce, deterministic):
        raise index_error(backend, index, lookup)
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
