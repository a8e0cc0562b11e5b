"""`meshgrid` and its gradient."""

from collections.abc import Sequence
from typing import Any

from fastgrad._arguments import check_option
from fastgrad._backend import Shape
from fastgrad._dispatch import adaptable, backend_for
from fastgrad._dtypes import MOVABLE, check_dtype
from fastgrad._ops.arrays import as_grad, check_shape, sum_to


@adaptable("*xs")
def meshgrid(*xs: Any, indexing: str = "ij") -> tuple[Any, ...]:
    """Repeat each input over the grid that all of them span.

    Parameters
    ----------
    *xs : array_like
        Coordinates, each 1-D or a scalar.
    indexing : {"ij", "xy"}
        With "ij", input `i` runs along axis `i`. "xy", NumPy's default, swaps the first two axes.

    Returns
    -------
    tuple of array
        One dense array for each input, of its dtype.

    Examples
    --------
    >>> rows, columns = fastgrad.meshgrid([1, 2], [0.5, 1.5, 2.5])
    >>> rows
    array([[1, 1, 1],
           [2, 2, 2]])
    """
    axes = grid_axes(len(xs), indexing)
    backend = backend_for(*xs)
    arrays = [backend.asarray(x, f"xs[{i}]") for i, x in enumerate(xs)]
    shape = tuple([arrays[axis].size for axis in axes])
    grids = []
    for i, x in enumerate(arrays):
        if x.ndim > 1:
            raise ValueError(f"xs[{i}] has shape {x.shape}; expected at most one axis")
        grid = backend.empty(shape, check_dtype(x.dtype, f"xs[{i}]", MOVABLE))
        backend.copy(grid, x.reshape(_along(shape, axes[i])))
        grids.append(backend.export(grid))
    return tuple(grids)


@adaptable("[out_grads]")
def meshgrid_grad(out_grads: Sequence[Any], indexing: str = "ij") -> tuple[Any, ...]:
    """Sum the gradient of each grid over every axis but its own.

    Parameters
    ----------
    out_grads : sequence of array_like or None
        The gradient of each result of `meshgrid`, or None for one that was not used.
    indexing : {"ij", "xy"}
        As given to `meshgrid`.

    Returns
    -------
    tuple of array or None
        The 1-D gradient of each input. Floats are added in float64 and rounded once.

    Examples
    --------
    >>> fastgrad.meshgrid_grad([np.ones((2, 3)), None])
    (array([3., 3.]), None)
    """
    try:
        out_grads = list(out_grads)
    except TypeError:
        raise TypeError(f"out_grads is {out_grads!r}; expected a sequence of arrays") from None
    axes = grid_axes(len(out_grads), indexing)
    backend = backend_for(*out_grads)
    shape = None
    x_grads: list[Any] = [None] * len(axes)
    for i, out_grad in enumerate(out_grads):
        if out_grad is None:
            continue
        name = f"out_grads[{i}]"
        grad = as_grad(backend, out_grad, name)
        if grad.ndim != len(axes):
            raise ValueError(f"{name} has shape {grad.shape}; expected {len(axes)} axes")
        shape = shape or grad.shape
        check_shape(grad, name, shape)
        x_grad = sum_to(backend, grad, _along(shape, axes[i]))
        x_grads[i] = backend.export(x_grad.reshape((x_grad.size,)))
    return tuple(x_grads)


def grid_axes(count: int, indexing: str) -> Sequence[int]:
    """The axis that each input runs along, which is also the input that runs along each axis."""
    check_option(indexing, "indexing", ("ij", "xy"))
    return (1, 0, *range(2, count)) if indexing == "xy" and count > 1 else range(count)


def _along(shape: Shape, axis: int) -> Shape:
    return (shape[axis],) + (1,) * (len(shape) - axis - 1)
