"""`put_along_axis`, `scatter_nd` and their gradients."""

from typing import Any

from fastgrad._api import public
from fastgrad._api.hints import One, Several, gives_several
from fastgrad._inputs.arguments import as_flag, check_option
from fastgrad._math.reducers import REDUCERS
from fastgrad._ops.lookups import along, rows
from fastgrad._ops.scatters import scatter, scatter_grad


@public("x", "index", "value")
def put_along_axis(
    x: Any,
    index: Any,
    value: Any,
    axis: int | None = -1,
    *,
    reduce: str | None = None,
    include_self: bool = True,
    out: Any = None,
    deterministic: bool = False,
) -> One:
    """Return `x` with `value` written to the places that `take_along_axis` would read.

    Parameters
    ----------
    x, index, axis
        As for `take_along_axis`.
    value : array_like
        Cast to the dtype of `x`, and broadcast to the shape that `take_along_axis` would return.
    reduce : {None, "add", "mean", "min", "max"}
        How the values for one place combine with each other and with `x`. With None, the last
        one in C order wins. "mean" takes floats.
    include_self : bool
        Whether an element of `x` that some value reaches is itself a term of the reduction.
    out : array, optional
        Where to write the result. ``out=x`` works in place.
    deterministic : bool
        On CUDA, add in the CPU's order rather than with atomics.

    Returns
    -------
    array
        A new array, or `out`.

    Examples
    --------
    >>> fastgrad.put_along_axis([1, 1, 1], [0, 2, 2], [10, 20, 30], reduce="add")
    array([11,  1, 51])
    """
    include_self = _includes_self(reduce, include_self)
    deterministic = as_flag(deterministic, "deterministic")
    return scatter(x, value, index, *along(axis), reduce, deterministic, include_self, out=out)


@gives_several
@public("out_grad", "x", "index", "value")
def put_along_axis_grad(
    out_grad: Any,
    x: Any,
    index: Any,
    value: Any,
    axis: int | None = -1,
    *,
    reduce: str | None = None,
    include_self: bool = True,
) -> Several:
    """Split the gradient of `put_along_axis` between `x` and `value`.

    What was overwritten gets zero. Tied minima or maxima share evenly.

    Parameters
    ----------
    out_grad : array_like
        The gradient of the result of `put_along_axis`.
    x, index, value, axis, reduce, include_self
        As given to `put_along_axis`.

    Returns
    -------
    x_grad, value_grad : array
        With the shapes of `x` and `value`.

    Examples
    --------
    >>> fastgrad.put_along_axis_grad([1.0, 2.0, 3.0], [0.0, 0.0, 0.0], [2, 2], [7.0, 8.0])
    (array([1., 2., 0.]), array([0., 3.]))
    """
    include_self = _includes_self(reduce, include_self)
    return scatter_grad(out_grad, x, value, index, *along(axis), reduce, include_self)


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
) -> One:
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
    include_self = _includes_self(reduce, include_self)
    deterministic = as_flag(deterministic, "deterministic")
    return scatter(x, value, index, *rows(batch_dims), reduce, deterministic, include_self, out=out)


@gives_several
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
) -> Several:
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
    include_self = _includes_self(reduce, include_self)
    return scatter_grad(out_grad, x, value, index, *rows(batch_dims), reduce, include_self)


def _includes_self(reduce: Any, include_self: Any) -> bool:
    """Check both options. To a plain write, `include_self` makes no difference."""
    check_option(reduce, "reduce", REDUCERS)
    return as_flag(include_self, "include_self") or reduce is None
