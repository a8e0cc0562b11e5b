"""Steps on arrays that several operations share, written once for every back end."""

from typing import Any

import numpy as np

from fastgrad._core.backend import Backend
from fastgrad._core.dtypes import INT64, INTEGERS, SUMMABLE, Family, check_dtype, native
from fastgrad._core.records import Array, Shape
from fastgrad._core.shapes import assigned_shape, overlaps_itself
from fastgrad._inputs.origins import PYTHON, origin


def clone(backend: Backend, array: Array, shape: Shape | None = None) -> Array:
    """Make a contiguous copy in native byte order, broadcast to `shape`."""
    out = backend.empty(array.shape if shape is None else shape, native(array.dtype))
    backend.copy(out, array)
    return out


def contiguous(backend: Backend, array: Array) -> Array:
    return array if array.flags.c_contiguous and array.dtype.isnative else clone(backend, array)


def cast(backend: Backend, array: Array, dtype: np.dtype) -> Array:
    """Make it contiguous, in its own dtype or as another float."""
    if array.dtype == dtype:
        return contiguous(backend, array)
    backend.copy(out := backend.empty(array.shape, dtype), array)
    return out


def reshape(backend: Backend, array: Array, shape: Shape) -> Array:
    if array.shape == shape:
        return array
    return (array if array.flags.c_contiguous else clone(backend, array)).reshape(shape)


def as_grad(backend: Backend, value: Any, name: str, family: Family = SUMMABLE) -> Array:
    grad = backend.asarray(value, name)
    check_dtype(grad.dtype, name, family)
    return grad if grad.dtype.isnative else clone(backend, grad)


def as_index(backend: Backend, value: Any, name: str = "index") -> Array:
    index = backend.asarray(value, name)
    if index.size == 0:
        return backend.empty(index.shape, INT64)
    if index.dtype is not INT64:
        check_dtype(index.dtype, name, INTEGERS)
    return index


def as_rows(backend: Backend, source: Array, rows: int) -> Array:
    """Check the index `source`, and count its negative entries from the end."""
    found = backend.checked_rows(contiguous(backend, source), rows) if source.size else source
    if found is None:
        given = backend.to_host(source)
        bad = int(given.max()) if given.max() >= rows else int(given.min())
        raise IndexError(
            f"source holds {bad}, out of bounds for an axis of size {rows}; "
            f"expected an index in [{-rows}, {rows})"
        )
    return found


def as_value(backend: Backend, value: Any, dtype: np.dtype, target: Shape) -> Array:
    """Cast `value`, and make it ready to be broadcast to `target`."""
    array = backend.asarray(value, "value", dtype)
    shape = assigned_shape(array.shape, target, "value")
    return array if shape == array.shape else array.reshape(shape)


def as_out(backend: Backend, out: Any, x: Array) -> Array:
    array = backend.asarray(out, "out")
    # Reading a list, or a table of pandas, makes a copy, and writes to that would be lost.
    if origin(out) == PYTHON or (
        array.size and backend.address(array) != backend.address(backend.asarray(out, "out"))
    ):
        raise TypeError(f"out is a {type(out).__name__}; expected an array to write into")
    if native(array.dtype) != native(x.dtype):
        raise TypeError(f"out has dtype {array.dtype}; expected x's, {x.dtype}")
    if array.shape != x.shape:
        raise ValueError(f"out has shape {array.shape}; expected x's, {x.shape}")
    if not array.flags.writeable:
        raise ValueError("out is read-only; expected a writable array")
    if not array.flags.c_contiguous:
        check_distinct(array.shape, array.strides, array.dtype.itemsize)
    return array


def check_distinct(shape: Shape, strides: Shape, itemsize: int) -> None:
    if overlaps_itself(shape, strides, itemsize):
        raise ValueError(f"out has strides {strides}; expected elements that do not overlap")


def is_same_view(backend: Backend, a: Array, b: Array) -> bool:
    return (backend.address(a), a.strides, a.dtype) == (backend.address(b), b.strides, b.dtype)


def apart_from(backend: Backend, array: Array, out: Array) -> Array:
    """Return `array`, or a copy of it if writing `out` could change it."""
    return clone(backend, array) if backend.may_overlap(array, out) else array


def check_shape(array: Array, name: str, shape: Shape) -> None:
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; expected {shape}")


def sum_to(backend: Backend, grad: Array, shape: Shape) -> Array:
    """Return the gradient of broadcasting an array of `shape` to the shape of `grad`."""
    out = backend.empty(shape, grad.dtype)
    if grad.size == 0:
        backend.copy(out, backend.constant(0, grad.dtype))
    elif grad.size == out.size:
        backend.copy(out.reshape(grad.shape), grad)
    else:
        backend.sum_axes(out, grad)
    return out
