"""`set_value` and its gradient."""

import sys
from typing import Any

import numpy as np

from fastgrad._arguments import as_int, as_shape
from fastgrad._backend import Key
from fastgrad._dispatch import adaptable, backend_for
from fastgrad._dtypes import MOVABLE, check_dtype
from fastgrad._ops.arrays import apart_from, as_grad, as_out, as_value, is_same_view, sum_to
from fastgrad._shapes import assigned_shape


@adaptable("x", "key", "value")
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
    backend = backend_for(x, value)
    x, key = backend.asarray(x, "x"), as_key(key)
    dtype = check_dtype(x.dtype, "x", MOVABLE)
    value = as_value(backend, value, dtype, x[key].shape)
    if out is None:
        result = backend.empty(x.shape, dtype)
        backend.overlay(result, x, key, value)
        return backend.export(result)
    target = as_out(backend, out, x)
    value = apart_from(backend, value, target)
    if not is_same_view(backend, x, target):
        backend.copy(target, apart_from(backend, x, target))
    backend.copy(target[key], value)
    return out


@adaptable("out_grad")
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
    backend = backend_for(out_grad)
    grad, key = as_grad(backend, out_grad, "out_grad"), as_key(key)
    shape, window = as_shape(value_shape, "value_shape"), grad[key]
    value_grad = sum_to(backend, window, assigned_shape(shape, window.shape, "value_shape"))
    x_grad = backend.empty(grad.shape, grad.dtype)
    backend.overlay(x_grad, grad, key, backend.constant(0, grad.dtype))
    return backend.export(x_grad), backend.export(value_grad.reshape(shape))


def as_key(key: Any) -> Key:
    """A basic index with a `...` in it, so that it gives a view even of one element."""
    entries = list(key) if isinstance(key, tuple) else [key]
    for i, entry in enumerate(entries):
        if type(entry) is slice:
            for field in (entry.start, entry.stop, entry.step):
                if field is not None and type(field) is not int:
                    as_int(field, "a bound or step of a slice in key")
        elif entry is not None and entry is not ...:
            if isinstance(entry, bool) or not isinstance(entry, int | np.integer):
                raise TypeError(f"key holds {entry!r}; expected only ints, slices, None and ...")
            entries[i] = int(entry)
            if abs(entries[i]) > sys.maxsize:
                raise IndexError(f"key holds {entry}, which is out of bounds for any axis")
    return tuple(entries) if ... in entries else (*entries, ...)
