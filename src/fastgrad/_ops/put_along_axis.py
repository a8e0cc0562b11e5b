"""`put_along_axis` and its gradient."""

from typing import Any

from fastgrad._inputs.arguments import as_flag
from fastgrad._ops.lookup import along
from fastgrad._ops.public import public
from fastgrad._ops.scatter import scatters_for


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
) -> Any:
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
    scatter, _ = scatters_for(reduce, include_self)
    deterministic = as_flag(deterministic, "deterministic")
    return scatter(x, value, index, *along(axis), reduce, deterministic, out=out)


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
) -> tuple[Any, Any]:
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
    _, scatter_grad = scatters_for(reduce, include_self)
    return scatter_grad(out_grad, x, value, index, *along(axis), reduce)
