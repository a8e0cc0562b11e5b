"""Gathering, scattering and their gradients, given the `Lookup` that an operation works out."""

import math
from typing import Any

from fastgrad._arguments import as_flag, check_option
from fastgrad._backend import UNWRITE, Array, Backend, Lookup, Shape
from fastgrad._dtypes import (
    FLOAT32,
    FLOATS,
    INT32,
    INT64,
    MOVABLE,
    ORDERED,
    SUMMABLE,
    check_dtype,
    is_half,
    native,
)
from fastgrad._ops.arrays import (
    apart_from,
    as_grad,
    as_out,
    as_value,
    check_shape,
    clone,
    contiguous,
    is_same_view,
    reshape,
    sum_to,
)
from fastgrad._ops.sparse import reached_blocks, reaches_few
from fastgrad._shapes import assigned_shape

REDUCTIONS = {None: MOVABLE, "add": SUMMABLE, "min": ORDERED, "max": ORDERED}


def _index_error(backend: Backend, index: Array, lookup: Lookup) -> IndexError:
    columns = backend.to_host(index).reshape(-1, len(lookup.picked)).T
    for column, axis, n in zip(columns, lookup.picked, lookup.bounds, strict=True):
        for extreme in (int(column.max()), int(column.min())):
            if not -n <= extreme < n:
                return IndexError(
                    f"index {extreme} is out of bounds for axis {axis} with size {n}; "
                    f"expected one in [{-n}, {n})"
                )
    return IndexError("index was changed while it was being read")


def _check_index(backend: Backend, index: Array, lookup: Lookup) -> None:
    if index.size and not backend.in_range(index, lookup.bounds):
        raise _index_error(backend, index, lookup)


def gather(backend: Backend, x: Array, index: Array, lookup: Lookup) -> Array:
    out = backend.empty(lookup.shape, check_dtype(x.dtype, "x", MOVABLE))
    if out.size == 0 or x.size == 0:
        _check_index(backend, index, lookup)
    elif x.shape != lookup.x_shape and not x.flags.c_contiguous and reaches_few(x, lookup):
        _check_index(backend, index, lookup)
        out[...] = x.flat[index.astype(INT64)]
    elif not backend.gather(out, reshape(backend, x, lookup.x_shape), index, lookup):
        raise _index_error(backend, index, lookup)
    return out


def _scatter_into(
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
        _check_index(backend, index, lookup)
        if initial is not None:
            backend.copy(out, initial)
        return
    dtype = FLOAT32 if reduce == "add" and is_half(values.dtype) else values.dtype
    work = out
    if dtype != out.dtype or not (out.shape == lookup.x_shape or out.flags.c_contiguous):
        if initial is None and reaches_few(out, lookup):
            view, key, index, lookup = reached_blocks(out, index, lookup)
            view[key] = _scattered(backend, view[key], index, values, lookup, reduce)
            return
        work = backend.empty(out.shape, dtype)
        initial = out if initial is None else initial
    if initial is not None and initial.ndim:
        initial = reshape(backend, initial, lookup.x_shape)
    target = reshape(backend, work, lookup.x_shape)
    if not backend.scatter(target, initial, index, values, lookup, reduce, deterministic):
        raise _index_error(backend, index, lookup)
    if work is not out:
        backend.copy(out, work)


def _scattered(
    backend: Backend, x: Array, index: Array, values: Array, lookup: Lookup, reduce: str | None
) -> Array:
    out = backend.empty(lookup.x_shape, values.dtype)
    _scatter_into(backend, out, x, index, values, lookup, reduce, False)
    return out


def gather_grad(
    backend: Backend, out_grad: Any, index: Array, lookup: Lookup, shape: Shape, deterministic: bool
) -> Array:
    deterministic = as_flag(deterministic, "deterministic")
    grad = as_grad(backend, out_grad, "out_grad")
    check_shape(grad, "out_grad", lookup.shape)
    x_grad = backend.empty(shape, grad.dtype)
    zero = backend.constant(0, grad.dtype)
    _scatter_into(backend, x_grad, zero, index, grad, lookup, "add", deterministic)
    return x_grad


def scatter(
    backend: Backend,
    x: Array,
    index: Array,
    value: Any,
    lookup: Lookup,
    reduce: str | None,
    out: Any,
    deterministic: bool,
) -> Any:
    check_option(reduce, "reduce", REDUCTIONS)
    deterministic = as_flag(deterministic, "deterministic")
    dtype = check_dtype(x.dtype, "x", REDUCTIONS[reduce])
    values = as_value(backend, value, dtype, lookup.shape)
    if out is None:
        result = backend.empty(x.shape, dtype)
        _scatter_into(backend, result, x, index, values, lookup, reduce, deterministic)
        return backend.export(result)
    target = as_out(backend, out, x)
    _check_index(backend, index, lookup)
    initial = None if is_same_view(backend, x, target) else apart_from(backend, x, target)
    index, values = apart_from(backend, index, target), apart_from(backend, values, target)
    _scatter_into(backend, target, initial, index, values, lookup, reduce, deterministic)
    return out


def _unwrite(backend: Backend, grad: Array, index: Array, lookup: Lookup) -> tuple[Array, Array]:
    """The gradients of plain writes, for `x` and for each value."""
    value_grad = backend.empty(lookup.shape, grad.dtype)
    return _scattered(backend, grad, index, value_grad, lookup, UNWRITE), value_grad


def _share(
    backend: Backend,
    grad: Array,
    x: Array,
    index: Array,
    values: Array,
    lookup: Lookup,
    reduce: str,
) -> tuple[Array, Array]:
    """The gradients of minima or maxima, split evenly among the terms that tie for each."""
    shares = clone(backend, grad).reshape(lookup.x_shape)
    if 0 in lookup.shape or x.size == 0:
        return shares, gather(backend, shares, index, lookup)
    if values.shape != lookup.shape or not values.flags.c_contiguous:
        values = clone(backend, values, lookup.shape)
    result = _scattered(backend, x, index, values, lookup, reduce)
    tally = INT32 if values.size < 2**31 - 1 else INT64
    x_ties, value_ties = backend.empty(result.shape, tally), backend.empty(values.shape, tally)
    backend.mark_ties(x_ties, contiguous(backend, x), result)
    backend.mark_ties(value_ties, values, gather(backend, result, index, lookup))
    backend.divide(shares, _scattered(backend, x_ties, index, value_ties, lookup, "add"))
    value_grad = gather(backend, shares, index, lookup)
    backend.keep_ties(shares, x_ties)
    backend.keep_ties(value_grad, value_ties)
    return shares, value_grad


def scatter_grad(
    backend: Backend,
    out_grad: Any,
    x: Array,
    index: Array,
    value: Any,
    lookup: Lookup,
    reduce: str | None,
) -> tuple[Any, Any]:
    check_option(reduce, "reduce", REDUCTIONS)
    check_dtype(x.dtype, "x", REDUCTIONS[reduce])
    shares = reduce in ("min", "max")
    grad = as_grad(backend, out_grad, "out_grad", FLOATS if shares else SUMMABLE)
    check_shape(grad, "out_grad", x.shape)
    values = backend.asarray(value, "value", native(x.dtype) if shares else None)
    trimmed = assigned_shape(values.shape, lookup.shape, "value")

    if reduce is None:
        x_grad, value_grad = _unwrite(backend, grad, index, lookup)
    elif reduce == "add":
        x_grad, value_grad = clone(backend, grad), gather(backend, grad, index, lookup)
    else:
        terms = values.reshape(trimmed)
        x_grad, value_grad = _share(backend, grad, x, index, terms, lookup, reduce)
    if math.prod(trimmed) != value_grad.size:
        value_grad = sum_to(backend, value_grad, trimmed)
    return backend.export(x_grad.reshape(x.shape)), backend.export(value_grad.reshape(values.shape))
