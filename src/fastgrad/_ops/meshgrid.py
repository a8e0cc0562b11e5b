"""`meshgrid` and its gradient."""

from collections.abc import Sequence
from typing import Any

from fastgrad._arguments import check_option
from fastgrad._backend import Shape
from fastgrad._dispatch import adaptable, backend_for
from fastgrad._dtypes import MOVABLE, check_dtype
from fastgrad._ops.arrays import as_grad, sum_to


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
    backend = backend_for(*xs)
    arrays = [backend.asarray(x, f"xs[{i}]") for i, x in enumerate(xs)]
    shape, alongs = grid_layouts([x.shape for x in arrays], indexing)
    grids = []
    for i, x in enumerate(arrays):
        grid = backend.empty(shape, check_dtype(x.dtype, f"xs[{i}]", MOVABLE))
        backend.copy(grid, x.reshape(alongs[i]))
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
    backend = backend_for(*out_grads)
    grads = [
        g if g is None else as_grad(backend, g, f"out_grads[{i}]") for i, g in enumerate(out_grads)
    ]
    alongs = grad_layouts([g if g is None else g.shape for g in grads], indexing)
    sums = [g if g is None else sum_to(backend, g, alongs[i]) for i, g in enumerate(grads)]
    return tuple([s if s is None else backend.export(s.reshape((s.size,))) for s in sums])


def _axes(count: int, indexing: str) -> Sequence[int]:
    """The axis that each input runs along, which is also the input that runs along each axis."""
    check_option(indexing, "indexing", ("ij", "xy"))
    return (1, 0, *range(2, count)) if indexing == "xy" and count > 1 else range(count)


def _along(shape: Shape, axes: Sequence[int]) -> list[Shape]:
    return [(shape[axis],) + (1,) * (len(shape) - axis - 1) for axis in axes]


def grid_layouts(shapes: list[Shape], indexing: str) -> tuple[Shape, list[Shape]]:
    """The grid's shape, and the one in which each input broadcasts to it."""
    for i, shape in enumerate(shapes):
        if len(shape) > 1:
            raise ValueError(f"xs[{i}] has shape {shape}; expected at most one axis")
    axes = _axes(len(shapes), indexing)
    grid = tuple([shapes[axis][0] if shapes[axis] else 1 for axis in axes])
    return grid, _along(grid, axes)


def grad_layouts(shapes: list[Shape | None], indexing: str) -> list[Shape]:
    """The shape that each gradient is summed to."""
    grid = None
    for i, shape in enumerate(shapes):
        grid = shape if grid is None else grid
        if shape is not None and (shape != grid or len(shape) != len(shapes)):
            expected = grid if shape != grid else f"{len(shapes)} axes"
            raise ValueError(f"out_grads[{i}] has shape {shape}; expected {expected}")
    return _along(grid or (0,) * len(shapes), _axes(len(shapes), indexing))
