"""The primitives behind `put_along_axis` and `scatter_nd`, and the rules of their gradients."""

from typing import Any

from fastgrad._core.backend import Backend
from fastgrad._core.dtypes import check_dtype
from fastgrad._inputs.arguments import as_flag, check_option
from fastgrad._math.positions import REDUCERS
from fastgrad._ops.arrays import apart_from, as_index, as_out, as_value, is_same_view
from fastgrad._ops.indexing import scatter_into
from fastgrad._ops.lookup import batched_lookup, check_index, lookup_for, lookup_rule
from fastgrad._ops.primitive import (
    Call,
    Deterministic,
    Fixed,
    Namespace,
    Operand,
    Primitive,
    Spec,
    Value,
    batch_shape,
)
from fastgrad._ops.scatter_grad import scatter_grad, scatter_without_self_grad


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
    *,
    out: Any = None,
) -> Operand:
    return _scatter(backend, x, value, index, (form, option), reduce, deterministic, out, True)


@Primitive
def scatter_without_self(
    backend: Backend,
    x: Operand,
    value: Value,
    index: Fixed,
    form: str,
    option: int | None,
    reduce: str | None,
    deterministic: Deterministic,
    *,
    out: Any = None,
) -> Operand:
    """`scatter` with `include_self=False`, which its released parameters have no room for."""
    return _scatter(backend, x, value, index, (form, option), reduce, deterministic, out, False)


def _scatter(
    backend: Backend,
    x: Any,
    value: Any,
    index: Any,
    picking: tuple[str, int | None],
    reduce: str | None,
    deterministic: bool,
    out: Any,
    include_self: bool,
) -> Any:
    x, index = backend.asarray(x, "x"), as_index(backend, index)
    lookup, how = lookup_for(x.shape, index.shape, *picking), (reduce, deterministic, include_self)
    dtype = check_dtype(x.dtype, "x", REDUCERS[reduce].dtypes)
    values = as_value(backend, value, dtype, lookup.shape)
    if out is None:
        result = backend.empty(x.shape, dtype)
        scatter_into(backend, result, x, index, values, lookup, *how)
        return backend.export(result)
    target = as_out(backend, out, x)
    check_index(backend, index, lookup)
    initial = None if is_same_view(backend, x, target) else apart_from(backend, x, target)
    index, values = apart_from(backend, index, target), apart_from(backend, values, target)
    scatter_into(backend, target, initial, index, values, lookup, *how)
    return out


def _batched_arguments(call: Call) -> tuple[Any, ...]:
    shape, option, rank = batched_lookup(call, call.x.shape)
    value = call.value.reshape(batch_shape(call.value.shape, rank))
    return call.x.reshape(shape), value, call.index, call.form, option, call.reduce


def _declare(forward: Primitive, backward: Primitive) -> None:
    @forward.rule("results")
    def _(call: Call) -> Spec:
        return call.x

    @backward.rule("results")
    def _(call: Call) -> tuple[Spec, Spec]:
        return Spec(call.x.shape, call.grad.dtype), Spec(call.value.shape, call.grad.dtype)

    @forward.rule("keeps")
    @backward.rule("keeps")
    def _(call: Call) -> list[str]:
        return ["x", "value", "index"] if REDUCERS[call.reduce].compares else ["index"]

    @forward.rule("gradient")
    def _(xp: Namespace, call: Call, grad: Any) -> tuple[Any, Any]:
        return backward(grad, call.x, call.value, call.index, call.form, call.option, call.reduce)

    @forward.rule("tangent")
    @backward.rule("gradient")
    def _(xp: Namespace, call: Call, of_x: Any, of_value: Any) -> Any:
        """Near given values, a minimum or a maximum is a sum of the terms that tie for it."""
        how = call.index, call.form, call.option
        if not REDUCERS[call.reduce].compares:
            return forward(of_x, of_value, *how, call.reduce, False)
        shape = lookup_rule(tuple(call.x.shape), tuple(call.index.shape), *how[1:]).shape
        trimmed = call.value.shape[max(len(call.value.shape) - len(shape), 0) :]
        terms = xp.broadcast_to(call.value.reshape(trimmed), shape)
        x_share, value_share = backward(xp.ones_like(of_x), call.x, terms, *how, call.reduce)
        of_x = xp.where(x_share > 0, of_x, 0) * x_share
        of_value = xp.where(value_share > 0, of_value.reshape(trimmed), 0) * value_share
        return scatter(of_x, of_value, *how, "add", False)

    @forward.rule("batched")
    def _(xp: Namespace, call: Call) -> Any:
        return forward(*_batched_arguments(call), call.deterministic)

    @backward.rule("batched")
    def _(xp: Namespace, call: Call) -> Any:
        x, *others = _batched_arguments(call)
        grad = call.grad.reshape(x.shape) if call.grad.shape == call.x.shape else call.grad
        return backward(grad, x, *others)


_declare(scatter, scatter_grad)
_declare(scatter_without_self, scatter_without_self_grad)


def scatters_for(reduce: Any, include_self: Any) -> tuple[Primitive, Primitive]:
    """The primitive for these options, which it checks, and that of its gradient."""
    check_option(reduce, "reduce", REDUCERS)
    if as_flag(include_self, "include_self") or reduce is None:
        return scatter, scatter_grad
    return scatter_without_self, scatter_without_self_grad
