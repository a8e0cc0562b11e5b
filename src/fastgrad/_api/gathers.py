"""`take_along_axis`, `gather_nd` and their gradients."""

from typing import Any

from fastgrad._api import public
from fastgrad._api.hints import One
from fastgrad._inputs.arguments import as_flag, as_shape
from fastgrad._ops.gathers import gather, gather_grad
from fastgrad._ops.lookups import along, rows


@public("x", "index")
def take_along_axis(x: Any, index: Any, axis: int | None = -1, *, broadcast: bool = True) -> One:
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
) -> One:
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


@public("x", "index")
def gather_nd(x: Any, index: Any, batch_dims: int = 0) -> One:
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
) -> One:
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
