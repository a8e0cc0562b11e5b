"""`scatter_nd` and its gradient."""

from typing import Any

from fastgrad._inputs.arguments import as_flag
from fastgrad._ops.lookup import rows
from fastgrad._ops.public import public
from fastgrad._ops.scatter import scatters_for


@public("x", "index", "value")
def scatter_nd(
    x: Any,
    index: Any,
    value: Any,
    batch_dims: int = 0,
    *,
    reduce: str | None = None,
    include_self: bool = True,
    out: Any = None,
    deterministic: bool = False,
) -> Any:
    """Return `x` with `value` written to the blocks that `gather_nd` would read.

    Parameters
    ----------
    x, index, batch_dims
        As for `gather_nd`.
    value : array_like
        Cast to the dtype of `x`, and broadcast to the shape that `gather_nd` would return.
    reduce, include_self, out, deterministic
        As for `put_along_axis`.

    Returns
    -------
    array
        A new array, or `out`.

    Examples
    --------
    >>> fastgrad.scatter_nd([[1, 5], [1, 5]], [[1], [1]], [[2, 2], [3, 0]], reduce="max")
    array([[1, 5],
           [3, 5]])
    """
    scatter, _ = scatters_for(reduce, include_self)
    deterministic = as_flag(deterministic, "deterministic")
    return scatter(x, value, index, *rows(batch_dims), reduce, deterministic, out=out)


@public("out_grad", "x", "index", "value")
def scatter_nd_grad(
    out_grad: Any,
    x: Any,
    index: Any,
    value: Any,
    batch_dims: int = 0,
    *,
    reduce: str | None = None,
    include_self: bool = True,
) -> tuple[Any, Any]:
    """Split the gradient of `scatter_nd` between `x` and `value`.

    What was overwritten gets zero. Tied minima or maxima share evenly.

    Parameters
    ----------
    out_grad : array_like
        The gradient of the result of `scatter_nd`.
    x, index, value, batch_dims, reduce, include_self
        As given to `scatter_nd`.

    Returns
    -------
    x_grad, value_grad : array
        With the shapes of `x` and `value`.

    Examples
    --------
    >>> fastgrad.scatter_nd_grad([1.0, 1.0], [5.0, 5.0], [[0], [1]], [5.0, 9.0], reduce="max")
    (array([0.5, 0. ]), array([0.5, 1. ]))
    """
    _, scatter_grad = scatters_for(reduce, include_self)
    return scatter_grad(out_grad, x, value, index, *rows(batch_dims), reduce)
