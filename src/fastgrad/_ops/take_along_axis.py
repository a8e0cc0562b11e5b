"""`take_along_axis` and its gradient."""

import functools
import math
from typing import Any

from fastgrad._arguments import as_axis, as_flag, as_int, as_shape
from fastgrad._backend import Lookup, Shape
from fastgrad._dispatch import adaptable, backend_for
from fastgrad._ops.arrays import as_index
from fastgrad._ops.indexing import gather, gather_grad


@adaptable("x", "index")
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
    backend = backend_for(x, index)
    x, index = backend.asarray(x, "x"), as_index(backend, index)
    lookup = along_axis(x.shape, index.shape, axis, broadcast)
    return backend.export(gather(backend, x, index, lookup))


@adaptable("out_grad", "index")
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
    backend = backend_for(out_grad, index)
    index, shape = as_index(backend, index), as_shape(x_shape, "x_shape")
    lookup = along_axis(shape, index.shape, axis, broadcast)
    return backend.export(gather_grad(backend, out_grad, index, lookup, shape, deterministic))


def along_axis(x_shape: Shape, index_shape: Shape, axis: Any, broadcast: bool = True) -> Lookup:
    axis = axis if axis is None else as_int(axis, "axis")
    return _remembered(x_shape, index_shape, axis, as_flag(broadcast, "broadcast"))


def axis_rule(x_shape: Shape, index_shape: Shape, axis: int | None, broadcast: bool) -> Lookup:
    if axis is None:
        x_shape, axis = (math.prod(x_shape),), 0
    axis = as_axis(axis, len(x_shape))
    if len(index_shape) != len(x_shape):
        raise ValueError(f"index has shape {index_shape}; expected as many axes as x, {x_shape}")
    shape = list(index_shape)
    for a, (n, m) in enumerate(zip(x_shape, index_shape, strict=True)):
        if a == axis:
            continue
        if broadcast and m == 1:
            shape[a] = n
        elif n not in (1, m) if broadcast else m > n:
            rule = "broadcasts with" if broadcast else "is no larger than"
            raise ValueError(
                f"index has shape {index_shape}; expected one that {rule} x's, {x_shape}, "
                f"off axis {axis}"
            )
    x_axes = tuple(None if a == axis or n == 1 else a for a, n in enumerate(x_shape))
    index_axes = tuple(None if m == 1 else a for a, m in enumerate(index_shape))
    return Lookup(tuple(shape), x_shape, (axis,), x_axes, index_axes)


_remembered = functools.lru_cache(256)(axis_rule)
