"""`gather_nd` and its gradient."""

from typing import Any

from fastgrad._inputs.arguments import as_flag, as_shape
from fastgrad._ops.gather import gather, gather_grad
from fastgrad._ops.lookup import rows
from fastgrad._ops.public import public


@public("x", "index")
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
    return gather(x, index, *rows(batch_dims))


@public("out_grad", "index")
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
    shape, deterministic = as_shape(x_shape, "x_shape"), as_flag(deterministic, "deterministic")
    return gather_grad(out_grad, index, *rows(batch_dims), shape, deterministic)
