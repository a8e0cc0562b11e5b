"""`meshgrid` and its gradient."""

from collections.abc import Sequence
from typing import Any

from fastgrad._api import public
from fastgrad._api.hints import Several, gives_several
from fastgrad._core.records import Shape
from fastgrad._inputs.arguments import check_option
from fastgrad._ops import copies
from fastgrad._ops.primitive import library_for


@gives_several
@public("*xs")
def meshgrid(*xs: Any, indexing: str = "ij") -> Several:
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
    library = library_for(xs)
    lines = library.asarrays({f"xs[{i}]": x for i, x in enumerate(xs)})
    axes = _axes(len(lines), indexing)
    shape = tuple([_length(lines[i], i) for i in axes])
    for i, axis in enumerate(axes):
        lines[i] = library.apply(copies.meshgrid, (lines[i].reshape(_along(shape, axis)), shape))
    return tuple(lines)


@gives_several
@public("[out_grads]")
def meshgrid_grad(out_grads: Sequence[Any], indexing: str = "ij") -> Several:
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
    library = library_for(out_grads)
    used = [i for i, grad in enumerate(out_grads) if grad is not None]
    grads = library.asarrays({f"out_grads[{i}]": out_grads[i] for i in used})
    axes = _axes(len(out_grads), indexing)
    for i, grad in zip(used, grads, strict=True):
        shape, grid = tuple(grad.shape), tuple(grads[0].shape)
        if shape != grid or len(shape) != len(axes):
            expected = grid if shape != grid else f"{len(axes)} axes"
            raise ValueError(f"out_grads[{i}] has shape {shape}; expected {expected}")
        along = _along(shape, axes[i])
        out_grads[i] = library.apply(copies.meshgrid_grad, (grad, along)).reshape(along[:1])
    return tuple(out_grads)


def _axes(count: int, indexing: str) -> Sequence[int]:
    """Return the axis of each input. The same list gives the input of each axis."""
    check_option(indexing, "indexing", ("ij", "xy"))
    return (1, 0, *range(2, count)) if indexing == "xy" and count > 1 else range(count)


def _length(x: Any, i: int) -> int:
    if len(x.shape) > 1:
        raise ValueError(f"xs[{i}] has shape {tuple(x.shape)}; expected at most one axis")
    return x.shape[0] if x.shape else 1


def _along(grid: Shape, axis: int) -> Shape:
    """Return the shape in which an input broadcasts to the grid."""
    return (grid[axis],) + (1,) * (len(grid) - axis - 1)
