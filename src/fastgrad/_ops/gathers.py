"""The primitives behind `take_along_axis`, `gather_nd` and their gradients."""

from typing import Any

from fastgrad._core.backend import Backend, Updates
from fastgrad._core.records import Deterministic, Fixed, Grad, Operand, Shape, Spec
from fastgrad._ops.arrays import as_grad, as_index, check_shape
from fastgrad._ops.lookups import batched_lookup, gathered, lookup_for, lookup_rule, scatter_into
from fastgrad._ops.primitive import Call, Namespace, Primitive


@Primitive
def gather(backend: Backend, x: Operand, index: Fixed, form: str, option: int | None) -> Operand:
    x, index = backend.asarray(x, "x"), as_index(backend, index)
    lookup = lookup_for(x.shape, index.shape, form, option)
    return backend.export(gathered(backend, x, index, lookup))


@Primitive
def gather_grad(
    backend: Backend,
    grad: Grad,
    index: Fixed,
    form: str,
    option: int | None,
    shape: Shape,
    deterministic: Deterministic,
) -> Operand:
    index = as_index(backend, index)
    lookup = lookup_for(shape, index.shape, form, option)
    grad = as_grad(backend, grad, "out_grad")
    check_shape(grad, "out_grad", lookup.shape)
    x_grad, zero = backend.empty(shape, grad.dtype), backend.constant(0, grad.dtype)
    scatter_into(backend, x_grad, zero, Updates(index, grad, lookup, "add", deterministic))
    return backend.export(x_grad)


@gather.rule("results")
def _(call: Call) -> Spec:
    lookup = lookup_rule(call.x.shape, call.index.shape, call.form, call.option)
    return Spec(lookup.shape, call.x.dtype)


@gather.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return gather_grad(grad, call.index, call.form, call.option, call.x.shape, False)


@gather_grad.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return gather(grad, call.index, call.form, call.option)


@gather.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    shape, option, _ = batched_lookup(call, call.x.shape)
    return gather(call.x.reshape(shape), call.index, call.form, option)


@gather_grad.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    shape, option, _ = batched_lookup(call, (call.grad.shape[0], *call.shape))
    return gather_grad(call.grad, call.index, call.form, option, shape, call.deterministic)
