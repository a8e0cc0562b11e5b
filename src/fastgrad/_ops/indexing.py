"""Gathering and scattering a back end's arrays, whatever their layouts and however empty."""

from fastgrad._core.backend import Array, Backend, Lookup
from fastgrad._core.dtypes import FLOAT32, INT64, MOVABLE, check_dtype, is_half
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


def scatter_into(
    backend: Backend,
    out: Array,
    initial: Array | None,
    index: Array,
    values: Array,
    lookup: Lookup,
    reduce: str | None,
    deterministic: bool,
) -> None:
    if out.size == 0 or 0 in lookup.shape:
        check_index(backend, index, lookup)
        if initial is not None:
            backend.copy(out, initial)
        return
    dtype = FLOAT32 if reduce == "add" and is_half(values.dtype) else values.dtype
    work = out
    if dtype != out.dtype or not (out.shape == lookup.x_shape or out.flags.c_contiguous):
        if initial is None and reaches_few(out, lookup):
            view, key, index, lookup = reached_blocks(out, index, lookup)
            view[key] = scattered(backend, view[key], index, values, lookup, reduce)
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
    backend: Backend, x: Array, index: Array, values: Array, lookup: Lookup, reduce: str | None
) -> Array:
    out = backend.empty(lookup.x_shape, values.dtype)
    scatter_into(backend, out, x, index, values, lookup, reduce, False)
    return out
