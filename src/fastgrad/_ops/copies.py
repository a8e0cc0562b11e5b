"""The primitives behind `meshgrid` and `set_value`, and behind their gradients."""

from typing import Any

from fastgrad._core.backend import Backend
from fastgrad._core.dtypes import MOVABLE, check_dtype
from fastgrad._core.records import BasicIndex, Grad, Key, Operand, Shape, Spec, Value
from fastgrad._core.shapes import assigned_shape
from fastgrad._ops.arrays import apart_from, as_grad, as_out, as_value, is_same_view, sum_to
from fastgrad._ops.primitive import Call, Namespace, Primitive, batch_shape


@Primitive
def meshgrid(backend: Backend, x: Operand, shape: Shape) -> Operand:
    """Broadcast `x` into a new array."""
    x = backend.asarray(x, "xs")
    grid = backend.empty(shape, check_dtype(x.dtype, "an array of xs", MOVABLE))
    backend.meshgrid(grid, x)
    return backend.export(grid)


@Primitive
def meshgrid_grad(backend: Backend, grad: Grad, shape: Shape) -> Operand:
    """Sum `grad` down to a shape that broadcasts to its own."""
    return backend.export(sum_to(backend, as_grad(backend, grad, "an array of out_grads"), shape))


meshgrid.waits = meshgrid_grad.waits = False


@meshgrid.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return meshgrid_grad(grad, call.x.shape)


@meshgrid_grad.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return meshgrid(grad, call.grad.shape)


@meshgrid.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    x = call.x.reshape(batch_shape(call.x.shape, len(call.shape)))
    return meshgrid(x, (x.shape[0], *call.shape))


@meshgrid_grad.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    size, *grid = call.grad.shape
    return meshgrid_grad(call.grad, batch_shape((size, *call.shape), len(grid)))


@Primitive
def set_value(
    backend: Backend, x: Operand, value: Value, key: BasicIndex, *, out: Any = None
) -> Operand:
    x = backend.asarray(x, "x")
    dtype = check_dtype(x.dtype, "x", MOVABLE)
    value = as_value(backend, value, dtype, x[key].shape)
    if out is None:
        result = backend.empty(x.shape, dtype)
        backend.set_value(result, x, key, value)
        return backend.export(result)
    target = as_out(backend, out, x)
    value = apart_from(backend, value, target)
    if not is_same_view(backend, x, target):
        backend.copy(target, apart_from(backend, x, target))
    backend.copy(target[key], value)
    return out


@Primitive
def set_value_grad(
    backend: Backend, grad: Grad, shape: Shape, key: BasicIndex
) -> tuple[Operand, Operand]:
    grad = as_grad(backend, grad, "out_grad")
    trimmed = assigned_shape(shape, grad[key].shape, "value_shape")
    x_grad = backend.empty(grad.shape, grad.dtype)
    value_grad = sum_to(backend, backend.set_value_grad(x_grad, grad, key), trimmed)
    return backend.export(x_grad), backend.export(value_grad.reshape(shape))


set_value.waits = set_value_grad.waits = False


@set_value_grad.rule("results")
def _(call: Call) -> tuple[Spec, Spec]:
    return call.grad, Spec(call.shape, call.grad.dtype)


@set_value.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> tuple[Any, Any]:
    if "value" not in call.needs:
        return set_value(grad, 0, call.key), None
    return set_value_grad(grad, call.value.shape, call.key)


@set_value_grad.rule("gradient")
def _(xp: Namespace, call: Call, x_grad: Any, value_grad: Any) -> Any:
    return set_value(x_grad, value_grad, call.key)


def _batched_window(x: Any, key: Key) -> tuple[Key, int]:
    """Return the key for a batch of `x`, and how many axes the window of each has."""
    added = sum(entry is None for entry in key)
    dropped = sum(type(entry) not in (type(None), type(...), slice) for entry in key)
    return (slice(None), *key), len(x.shape) - 1 + added - dropped


@set_value.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    key, rank = _batched_window(call.x, call.key)
    return set_value(call.x, call.value.reshape(batch_shape(call.value.shape, rank)), key)


@set_value_grad.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    key, rank = _batched_window(call.grad, call.key)
    return set_value_grad(call.grad, batch_shape((call.grad.shape[0], *call.shape), rank), key)
