"""`set_value` and its gradient."""

import sys
from typing import Any

import numpy as np

from fastgrad._core.backend import Backend, Key, Shape
from fastgrad._core.dtypes import MOVABLE, check_dtype
from fastgrad._core.shapes import assigned_shape
from fastgrad._inputs.arguments import as_int, as_shape
from fastgrad._ops.arrays import apart_from, as_grad, as_out, as_value, is_same_view, sum_to
from fastgrad._ops.primitive import (
    BasicIndex,
    Call,
    Grad,
    Namespace,
    Operand,
    Primitive,
    Spec,
    Value,
    batch_shape,
)
from fastgrad._ops.public import public


@public("x", "value")
def set_value(x: Any, key: Any, value: Any, *, out: Any = None) -> Any:
    """Return `x` with ``x[key] = value``.

    Parameters
    ----------
    x : array_like
        The array to start from.
    key : int, slice, None, Ellipsis or a tuple of them
        A NumPy basic index, such as ``np.s_[1:, ::-2]``.
    value : array_like
        Cast and broadcast as NumPy's assignment does. It may overlap `out`.
    out : array, optional
        Where to write the result. ``out=x`` works in place, and touches only the window.

    Returns
    -------
    array
        A new array, or `out`.

    Examples
    --------
    >>> fastgrad.set_value(np.zeros(5), np.s_[::2], [1, 2, 3])
    array([1., 0., 2., 0., 3.])
    """
    return assign(x, value, _as_key(key), out=out)


@public("out_grad")
def set_value_grad(out_grad: Any, key: Any, value_shape: Any) -> tuple[Any, Any]:
    """Split the gradient of `set_value` between `x` and `value`.

    Parameters
    ----------
    out_grad : array_like
        The gradient of the result of `set_value`.
    key
        As given to `set_value`.
    value_shape : tuple of int
        The shape of its `value`: ``()`` for a scalar.

    Returns
    -------
    x_grad : array
        `out_grad` with the window zeroed.
    value_grad : array
        The window, summed over the axes along which `value` was broadcast.

    Examples
    --------
    >>> fastgrad.set_value_grad([1.0, 2.0, 3.0], np.s_[1:], (1,))
    (array([1., 0., 0.]), array([5.]))
    """
    return assign_grad(out_grad, as_shape(value_shape, "value_shape"), _as_key(key))


def _as_key(key: Any) -> Key:
    """A basic index with a `...` in it, so that it gives a view even of one element."""
    entries = list(key) if isinstance(key, tuple) else [key]
    for i, entry in enumerate(entries):
        if type(entry) is slice:
            for field in (entry.start, entry.stop, entry.step):
                if field is not None and type(field) is not int:
                    as_int(field, "a bound or step of a slice in key")
        elif entry is not None and entry is not ...:
            if isinstance(entry, bool) or not isinstance(entry, (int, np.integer)):
                raise TypeError(f"key holds {entry!r}; expected only ints, slices, None and ...")
            entries[i] = int(entry)
            if abs(entries[i]) > sys.maxsize:
                raise IndexError(f"key holds {entry}, which is out of bounds for any axis")
    return tuple(entries) if ... in entries else (*entries, ...)


@Primitive
def assign(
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
def assign_grad(
    backend: Backend, grad: Grad, shape: Shape, key: BasicIndex
) -> tuple[Operand, Operand]:
    grad = as_grad(backend, grad, "out_grad")
    trimmed = assigned_shape(shape, grad[key].shape, "value_shape")
    x_grad = backend.empty(grad.shape, grad.dtype)
    value_grad = sum_to(backend, backend.set_value_grad(x_grad, grad, key), trimmed)
    return backend.export(x_grad), backend.export(value_grad.reshape(shape))


assign.waits = assign_grad.waits = False


@assign.rule("results")
def _(call: Call) -> Spec:
    return call.x


@assign_grad.rule("results")
def _(call: Call) -> tuple[Spec, Spec]:
    return call.grad, Spec(call.shape, call.grad.dtype)


@assign.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> tuple[Any, Any]:
    if "value" not in call.needs:
        return assign(grad, 0, call.key), None
    return assign_grad(grad, call.value.shape, call.key)


@assign_grad.rule("gradient")
def _(xp: Namespace, call: Call, x_grad: Any, value_grad: Any) -> Any:
    return assign(x_grad, value_grad, call.key)


def _batched_window(x: Any, key: Key) -> tuple[Key, int]:
    """The key for a batch of `x`, and how many axes the window of each has."""
    added = sum(entry is None for entry in key)
    dropped = sum(
        entry is not None and entry is not ... and type(entry) is not slice for entry in key
    )
    return (slice(None), *key), len(x.shape) - 1 + added - dropped


@assign.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    key, rank = _batched_window(call.x, call.key)
    return assign(call.x, call.value.reshape(batch_shape(call.value.shape, rank)), key)


@assign_grad.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    key, rank = _batched_window(call.grad, call.key)
    return assign_grad(call.grad, batch_shape((call.grad.shape[0], *call.shape), rank), key)
