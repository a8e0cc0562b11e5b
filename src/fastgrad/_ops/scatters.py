"""The primitives behind `put_along_axis` and `scatter_nd`, and behind their gradients."""

import math
from typing import Any

from fastgrad._core.backend import UNWRITE, Backend, Lookup, Updates
from fastgrad._core.dtypes import FLOATS, INT32, INT64, SUMMABLE, check_dtype, native
from fastgrad._core.records import (
    Array,
    Deterministic,
    Fixed,
    FixedValue,
    Grad,
    Operand,
    Spec,
    Value,
)
from fastgrad._core.shapes import assigned_shape
from fastgrad._math.reducers import REDUCERS
from fastgrad._ops import lookups
from fastgrad._ops.arrays import (
    apart_from,
    as_grad,
    as_index,
    as_out,
    as_value,
    check_shape,
    clone,
    contiguous,
    is_same_view,
    sum_to,
)
from fastgrad._ops.primitive import Call, Namespace, Primitive, batch_shape


@Primitive
def scatter(
    backend: Backend,
    x: Operand,
    value: Value,
    index: Fixed,
    form: str,
    option: int | None,
    reduce: str | None,
    deterministic: Deterministic,
    include_self: bool = True,
    *,
    out: Any = None,
) -> Operand:
    x, index = backend.asarray(x, "x"), as_index(backend, index)
    lookup = lookups.lookup_for(x.shape, index.shape, form, option)
    how = reduce, deterministic, include_self
    dtype = check_dtype(x.dtype, "x", REDUCERS[reduce].dtypes)
    values = as_value(backend, value, dtype, lookup.shape)
    if out is None:
        result = backend.empty(x.shape, dtype)
        lookups.scatter_into(backend, result, x, Updates(index, values, lookup, *how))
        return backend.export(result)
    target = as_out(backend, out, x)
    lookups.check_index(backend, index, lookup)
    initial = None if is_same_view(backend, x, target) else apart_from(backend, x, target)
    index, values = apart_from(backend, index, target), apart_from(backend, values, target)
    lookups.scatter_into(backend, target, initial, Updates(index, values, lookup, *how))
    return out


def _unwrite(backend: Backend, grad: Array, index: Array, lookup: Lookup) -> tuple[Array, Array]:
    """The gradients of plain writes, for `x` and for each value."""
    value_grad = backend.empty(lookup.shape, grad.dtype)
    return lookups.scattered(backend, grad, Updates(index, value_grad, lookup, UNWRITE)), value_grad


def _spread(
    backend: Backend, grad: Array, index: Array, lookup: Lookup, averages: bool, include_self: bool
) -> tuple[Array, Array]:
    """The gradients of sums or means."""
    shares = clone(backend, grad)
    if not shares.size or (include_self and not averages):
        return shares, lookups.gathered(backend, grad, index, lookup)
    counts = lookups.count_terms(backend, index, lookup, include_self)
    if averages:
        backend.divide(shares, shares, counts)
    value_grad = lookups.gathered(backend, shares, index, lookup)
    if not include_self:
        backend.copy(shares, backend.constant(0, shares.dtype))
        backend.keep_unreached(shares, contiguous(backend, grad), counts)
    return shares, value_grad


def _share(backend: Backend, grad: Array, x: Array, updates: Updates) -> tuple[Array, Array]:
    """Return the gradients of minima or maxima, split evenly among the terms that tie for each."""
    index, values, lookup, _, _, include_self = updates
    shares = clone(backend, grad).reshape(lookup.x_shape)
    if 0 in lookup.shape or x.size == 0:
        return shares, lookups.gathered(backend, shares, index, lookup)
    if values.shape != lookup.shape or not values.flags.c_contiguous:
        values = clone(backend, values, lookup.shape)
    result = lookups.scattered(backend, x, updates._replace(values=values))
    tally = INT32 if values.size < 2**31 - 1 else INT64
    x_ties, value_ties = backend.empty(result.shape, tally), backend.empty(values.shape, tally)
    backend.mark_ties(x_ties, contiguous(backend, x), result)
    if not include_self:
        zeros = Updates(index, backend.constant(0, tally), lookup, None)
        lookups.scatter_into(backend, x_ties, None, zeros)
    backend.mark_ties(value_ties, values, lookups.gathered(backend, result, index, lookup))
    ties = lookups.scattered(backend, x_ties, Updates(index, value_ties, lookup, "add"))
    backend.divide(shares, shares, ties)
    value_grad = lookups.gathered(backend, shares, index, lookup)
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
    include_self: bool = True,
) -> tuple[Operand, Operand]:
    x, index = backend.asarray(x, "x"), as_index(backend, index)
    lookup, compares = (
        lookups.lookup_for(x.shape, index.shape, form, option),
        REDUCERS[reduce].compares,
    )
    check_dtype(x.dtype, "x", REDUCERS[reduce].dtypes)
    grad = as_grad(backend, grad, "out_grad", SUMMABLE if reduce in (None, "add") else FLOATS)
    check_shape(grad, "out_grad", x.shape)
    values = backend.asarray(value, "value", native(x.dtype) if compares else None)
    trimmed = assigned_shape(values.shape, lookup.shape, "value")

    if reduce is None:
        x_grad, value_grad = _unwrite(backend, grad, index, lookup)
    elif compares:
        updates = Updates(index, values.reshape(trimmed), lookup, reduce, False, include_self)
        x_grad, value_grad = _share(backend, grad, x, updates)
    else:
        x_grad, value_grad = _spread(backend, grad, index, lookup, reduce == "mean", include_self)
    if math.prod(trimmed) != value_grad.size:
        value_grad = sum_to(backend, value_grad, trimmed)
    return backend.export(x_grad.reshape(x.shape)), backend.export(value_grad.reshape(values.shape))


@scatter_grad.rule("results")
def _(call: Call) -> tuple[Spec, Spec]:
    return Spec(call.x.shape, call.grad.dtype), Spec(call.value.shape, call.grad.dtype)


@scatter.rule("keeps")
@scatter_grad.rule("keeps")
def _(call: Call) -> list[str]:
    return ["x", "value", "index"] if REDUCERS[call.reduce].compares else ["index"]


@scatter.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> tuple[Any, Any]:
    return scatter_grad.again(call, grad=grad)


@scatter.rule("tangent")
@scatter_grad.rule("gradient")
def _(xp: Namespace, call: Call, of_x: Any, of_value: Any) -> Any:
    """Near given values, a minimum or a maximum is a sum of the terms that tie for it."""
    if not REDUCERS[call.reduce].compares:
        return scatter.again(call, x=of_x, value=of_value, deterministic=False)
    shape = lookups.lookup_rule(
        tuple(call.x.shape), tuple(call.index.shape), call.form, call.option
    ).shape
    trimmed = call.value.shape[max(len(call.value.shape) - len(shape), 0) :]
    terms = xp.broadcast_to(call.value.reshape(trimmed), shape)
    x_share, value_share = scatter_grad.again(call, grad=xp.ones(of_x.shape, of_x), value=terms)
    of_x = xp.where(x_share > 0, of_x, 0) * x_share
    of_value = xp.where(value_share > 0, of_value.reshape(trimmed), 0) * value_share
    return scatter(of_x, of_value, call.index, call.form, call.option, "add", False, True)


def _batched_arguments(call: Call) -> dict[str, Any]:
    shape, option, rank = lookups.batched_lookup(call, call.x.shape)
    value = call.value.reshape(batch_shape(call.value.shape, rank))
    return {"x": call.x.reshape(shape), "value": value, "option": option}


@scatter.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    return scatter.again(call, **_batched_arguments(call))


@scatter_grad.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    batched, is_like_x = _batched_arguments(call), call.grad.shape == call.x.shape
    grad = call.grad.reshape(batched["x"].shape) if is_like_x else call.grad
    return scatter_grad.again(call, grad=grad, **batched)
