"""`take_along_axis` and its gradient."""

from typing import Any

from fastgrad._inputs.arguments import as_flag, as_shape
from fastgrad._ops.gather import gather, gather_grad
from fastgrad._ops.lookup import along
from fastgrad._ops.public import public


@public("x", "index")
def take_along_axis(x: Any, index: Any, axis: int | None = -1, *, broadcast: bool = True) -> Any:
    """Pick elements of `x` by their positions along one axis.

    Parameters
    ----------
    x : array_like
        The array to read.
    index : array_like of int
        Positions along `axis`, with as many axes as `x`. Negative ones count from the end.
    axis : int or None
        The axis that `index` chooses along. None flattens `x`.
    broadcast : bool
        If true, `x` and `index` broadcast against each other off `axis`, as in NumPy. If false,
        the result has the shape of `index`, which may be smaller than `x`, as in `torch.gather`.

    Returns
    -------
    array
        The picked elements, bit for bit.

    Examples
    --------
    >>> fastgrad.take_along_axis([[10, 20, 30], [40, 50, 60]], [[2, 0], [-1, 1]], axis=1)
    array([[30, 10],
           [60, 50]])
    """
    form, option = along(axis, broadcast)
    return gather(x, index, form, option)


@public("out_grad", "index")
def take_along_axis_grad(
    out_grad: Any,
    index: Any,
    x_shape: Any,
    axis: int | None = -1,
    *,
    broadcast: bool = True,
    deterministic: bool = False,
) -> Any:
    """Add each element of `out_grad` to the place that `take_along_axis` read it from.

    Parameters
    ----------
    out_grad : array_like
        The gradient of the result of `take_along_axis`.
    index, axis, broadcast
        As given to `take_along_axis`.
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
    >>> fastgrad.take_along_axis_grad([1.0, 2.0, 4.0], [2, 0, 2], (3,))
    array([2., 0., 5.])
    """
    shape, deterministic = as_shape(x_shape, "x_shape"), as_flag(deterministic, "deterministic")
    return gather_grad(out_grad, index, *along(axis, broadcast), shape, deterministic)
