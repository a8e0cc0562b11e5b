"""`gather_nd` and its gradient."""

import functools
from typing import Any

from fastgrad._arguments import as_int, as_shape
from fastgrad._backend import Lookup, Shape
from fastgrad._dispatch import adaptable, backend_for
from fastgrad._ops.arrays import as_index
from fastgrad._ops.indexing import gather, gather_grad


@adaptable("x", "index")
def gather_nd(x: Any, index: Any, batch_dims: int = 0) -> Any:
    """Pick one block of `x` for each row of `index`.

    Parameters
    ----------
    x : array_like
        The array to read.
    index : array_like of int
        Rows of `k` coordinates along its last axis. Negative ones count from the end.
    batch_dims : int
        How many leading axes `x` and `index` share. Coordinates apply to the axes after those.

    Returns
    -------
    array
        Of shape ``index.shape[:-1] + x.shape[batch_dims + k:]``.

    Examples
    --------
    >>> fastgrad.gather_nd([[1, 2], [3, 4]], [[1, 0], [0, 1]])
    array([3, 2])
    >>> fastgrad.gather_nd([[1, 2], [3, 4]], [[1]])
    array([[3, 4]])
    """
    backend = backend_for(x, index)
    x, index = backend.asarray(x, "x"), as_index(backend, index)
    return backend.export(gather(backend, x, index, by_rows(x.shape, index.shape, batch_dims)))


@adaptable("out_grad", "index")
def gather_nd_grad(
    out_grad: Any, index: Any, x_shape: Any, batch_dims: int = 0, *, deterministic: bool = False
) -> Any:
    """Add each block of `out_grad` to the place that `gather_nd` read it from.

    Parameters
    ----------
    out_grad : array_like
        The gradient of the result of `gather_nd`.
    index, batch_dims
        As given to `gather_nd`.
    x_shape : tuple of int
        The shape of its `x`.
    deterministic : bool
        On CUDA, add in the CPU's order rather than with atomics.

    Returns
    -------
    array
        The gradient of `x`, with the bits of `np.add.at`.

    Examples
    --------
    >>> fastgrad.gather_nd_grad([[1.0, 2.0], [3.0, 4.0]], [[1], [1]], (2, 2))
    array([[0., 0.],
           [4., 6.]])
    """
    backend = backend_for(out_grad, index)
    index, shape = as_index(backend, index), as_shape(x_shape, "x_shape")
    lookup = by_rows(shape, index.shape, batch_dims)
    return backend.export(gather_grad(backend, out_grad, index, lookup, shape, deterministic))


def by_rows(x_shape: Shape, index_shape: Shape, batch_dims: Any) -> Lookup:
    return _remembered(x_shape, index_shape, as_int(batch_dims, "batch_dims"))


def row_rule(x_shape: Shape, index_shape: Shape, batch: int) -> Lookup:
    if not index_shape:
        raise ValueError("index has shape (); expected at least one axis, of coordinates")
    rows, end = index_shape[:-1], batch + index_shape[-1]
    if not 0 <= batch <= len(rows):
        raise ValueError(
            f"batch_dims is {batch}; expected 0 to {len(rows)} for an index of shape {index_shape}"
        )
    if end > len(x_shape):
        raise ValueError(
            f"index has rows of {index_shape[-1]} coordinates after {batch} batch_dims; "
            f"expected no more in all than x, of shape {x_shape}, has axes"
        )
    if rows[:batch] != x_shape[:batch]:
        raise ValueError(
            f"index has shape {index_shape}; expected its first {batch} batch_dims to agree "
            f"with x's, {x_shape}"
        )
    block = range(end, len(x_shape))
    x_axes = (*range(batch), *[None] * (len(rows) - batch), *block)
    index_axes = (*range(len(rows)), *[None] * len(block))
    return Lookup(rows + x_shape[end:], x_shape, tuple(range(batch, end)), x_axes, index_axes)


_remembered = functools.lru_cache(256)(row_rule)
