"""The primitives behind the gradients of `put_along_axis` and `scatter_nd`."""

import math
from typing import Any

from fastgrad._core.backend import UNWRITE, Array, Backend, Lookup
from fastgrad._core.dtypes import FLOATS, INT32, INT64, SUMMABLE, check_dtype, native
from fastgrad._core.shapes import assigned_shape
from fastgrad._math.positions import REDUCERS
from fastgrad._ops.arrays import as_grad, as_index, check_shape, clone, contiguous, sum_to
from fastgrad._ops.indexing import count_terms, gathered, scatter_into, scattered
from fastgrad._ops.lookup import lookup_for
from fastgrad._ops.primitive import Fixed, FixedValue, Grad, Operand, Primitive


def _unwrite(backend: Backend, grad: Array, index: Array, lookup: Lookup) -> tuple[Array, Array]:
    """The gradients of plain writes, for `x` and for each value."""
    value_grad = backend.empty(lookup.shape, grad.dtype)
    return scattered(backend, grad, index, value_grad, lookup, UNWRITE), value_grad


def _spread(
    backend: Backend, grad: Array, index: Array, lookup: Lookup, averages: bool, include_self: bool
) -> tuple[Array, Array]:
    """The gradients of sums or means."""
    shares = clone(backend, grad)
    if not shares.size or (include_self and not averages):
        return shares, gathered(backend, grad, index, lookup)
    counts = count_terms(backend, index, lookup, include_self)
    if averages:
        backend.divide(shares, shares, counts)
    value_grad = gathered(backend, shares, index, lookup)
    if not include_self:
        backend.copy(shares, backend.constant(0, shares.dtype))
        backend.keep_unreached(shares, contiguous(backend, grad), counts)
    return shares, value_grad


def _share(
    backend: Backend,
    grad: Array,
    x: Array,
    index: Array,
    values: Array,
    lookup: Lookup,
    reduce: str,
    include_self: bool,
) -> tuple[Array, Array]:
    """The gradients of minima or maxima, split evenly among the terms that tie for each."""
    shares = clone(backend, grad).reshape(lookup.x_shape)
    if 0 in lookup.shape or x.size == 0:
        return shares, gathered(backend, shares, index, lookup)
    if values.shape != lookup.shape or not values.flags.c_contiguous:
        values = clone(backend, values, lookup.shape)
    result = scattered(backend, x, index, values, lookup, reduce, include_self)
    tally = INT32 if values.size < 2**31 - 1 else INT64
    x_ties, value_ties = backend.empty(result.shape, tally), backend.empty(values.shape, tally)
    backend.mark_ties(x_ties, contiguous(backend, x), result)
    if not include_self:
        scatter_into(backend, x_ties, None, index, backend.constant(0, tally), lookup, None, False)
    backend.mark_ties(value_ties, values, gathered(backend, result, index, lookup))
    backend.divide(shares, shares, scattered(backend, x_ties, index, value_ties, lookup, "add"))
    value_grad = gathered(backend, shares, index, lookup)
    backend.keep_ties(shares, x_ties)
    backend.keep_ties(value_grad, value_ties)
    return shares, value_grad


@Primitive
def scatter_grad(
    backend: Backend,
    grad: Grad,
    x: Fixed,
    value: FixedValue,
    index: Fixed,
    form: str,
    option: int | None,
    reduce: str | None,
) -> tuple[Operand, Operand]:
    return _split(backend, grad, x, value, index, (form, option), reduce, True)


@Primitive
def scatter_without_self_grad(
    backend: Backend,
    grad: Grad,
    x: Fixed,
    value: FixedValue,
    index: Fixed,
    form: str,
    option: int | None,
    reduce: str | None,
) -> tuple[Operand, Operand]:
    return _split(backend, grad, x, value, index, (form, option), reduce, False)


def _split(
    backend: Backend,
    grad: Any,
    x: Any,
    value: Any,
    index: Any,
    picking: tuple[str, int | None],
    reduce: str | None,
    include_self: bool,
) -> tuple[Any, Any]:
    x, index = backend.asarray(x, "x"), as_index(backend, index)
    lookup, compares = lookup_for(x.shape, index.shape, *picking), REDUCERS[reduce].compares
    check_dtype(x.dtype, "x", REDUCERS[reduce].dtypes)
    grad = as_grad(backend, grad, "out_grad", SUMMABLE if reduce in (None, "add") else FLOATS)
    check_shape(grad, "out_grad", x.shape)
    values = backend.asarray(value, "value", native(x.dtype) if compares else None)
    trimmed = assigned_shape(values.shape, lookup.shape, "value")

    if reduce is None:
        x_grad, value_grad = _unwrite(backend, grad, index, lookup)
    elif compares:
        terms = values.reshape(trimmed)
        x_grad, value_grad = _share(backend, grad, x, index, terms, lookup, reduce, include_self)
    else:
        x_grad, value_grad = _spread(backend, grad, index, lookup, reduce == "mean", include_self)
    if math.prod(trimmed) != value_grad.size:
        value_grad = sum_to(backend, value_grad, trimmed)
    return backend.export(x_grad.reshape(x.shape)), backend.export(value_grad.reshape(values.shape))
