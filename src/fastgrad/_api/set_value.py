"""`set_value`, its gradient, and `slice_key`, which turns Paddle's windows into keys."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from fastgrad._api import public
from fastgrad._api.hints import One, Several, gives_several
from fastgrad._core.records import Key
from fastgrad._inputs.arguments import as_axis, as_int, as_ints, as_shape
from fastgrad._ops import copies


@public("x", "value")
def set_value(x: Any, key: Any, value: Any, *, out: Any = None) -> One:
    """Return `x` with ``x[key] = value``.

    Parameters
    ----------
    x : array_like
        The array to start from.
    key : int, slice, None, Ellipsis or a tuple of them
        A NumPy basic index, such as ``np.s_[1:, ::-2]``.
    value : array_like
        Cast and broadcast as NumPy's assignment does. It may overlap `out`.
    out : array, optional
        Where to write the result. ``out=x`` works in place, and touches only the window.

    Returns
    -------
    array
        A new array, or `out`.

    Examples
    --------
    >>> fastgrad.set_value(np.zeros(5), np.s_[::2], [1, 2, 3])
    array([1., 0., 2., 0., 3.])
    """
    return copies.set_value(x, value, _as_key(key), out=out)


@gives_several
@public("out_grad")
def set_value_grad(out_grad: Any, key: Any, value_shape: Any) -> Several:
    """Split the gradient of `set_value` between `x` and `value`.

    Parameters
    ----------
    out_grad : array_like
        The gradient of the result of `set_value`.
    key
        As given to `set_value`.
    value_shape : tuple of int
        The shape of its `value`: ``()`` for a scalar.

    Returns
    -------
    x_grad : array
        `out_grad` with the window zeroed.
    value_grad : array
        The window, summed over the axes along which `value` was broadcast.

    Examples
    --------
    >>> fastgrad.set_value_grad([1.0, 2.0, 3.0], np.s_[1:], (1,))
    (array([1., 0., 0.]), array([5.]))
    """
    return copies.set_value_grad(out_grad, as_shape(value_shape, "value_shape"), _as_key(key))


def _as_key(key: Any) -> Key:
    """Return a basic index with a `...` in it, which gives a view even of one element."""
    entries = list(key) if isinstance(key, tuple) else [key]
    for i, entry in enumerate(entries):
        if type(entry) is slice:
            for field in (entry.start, entry.stop, entry.step):
                if field is not None and type(field) is not int:
                    as_int(field, "a bound or step of a slice in key")
        elif entry is not None and entry is not ...:
            if isinstance(entry, bool) or not isinstance(entry, (int, np.integer)):
                raise TypeError(f"key holds {entry!r}; expected only ints, slices, None and ...")
            entries[i] = int(entry)
            if abs(entries[i]) > sys.maxsize:
                raise IndexError(f"key holds {entry}, which is out of bounds for any axis")
    return tuple(entries) if ... in entries else (*entries, ...)


def slice_key(
    shape: Sequence[int],
    axes: Sequence[int],
    starts: Sequence[int],
    ends: Sequence[int],
    steps: Sequence[int] | None = None,
    decrease_axes: Sequence[int] = (),
    none_axes: Sequence[int] = (),
) -> tuple[Any, ...]:
    """Turn the six lists of Paddle's `set_value` kernel into a key for `set_value`.

    Parameters
    ----------
    shape : tuple of int
        The shape of `x`.
    axes, starts, ends, steps : sequence of int
        Axis ``axes[i]`` gets ``slice(starts[i], ends[i], steps[i])``. Steps default to 1.
    decrease_axes : sequence of int
        Axes that select exactly one element, and are dropped.
    none_axes : sequence of int
        Axes of `x` to put a new axis before. From ``len(shape)`` up, it goes at the end.

    Returns
    -------
    tuple
        A NumPy basic index.

    Examples
    --------
    >>> fastgrad.slice_key((4, 5), axes=[0, 1], starts=[2, 0], ends=[3, 4], decrease_axes=[0])
    (2, slice(0, 4, 1))
    """
    shape = as_shape(shape, "shape")
    ndim = len(shape)
    axes = [as_axis(axis, ndim, "axes") for axis in as_ints(axes, "axes")]
    starts, ends = as_ints(starts, "starts"), as_ints(ends, "ends")
    steps = (1,) * len(axes) if steps is None else as_ints(steps, "steps")
    lengths = [len(axes), len(starts), len(ends), len(steps)]
    if len(set(lengths)) > 1:
        raise ValueError(
            f"axes, starts, ends and steps have lengths {lengths}; expected one length"
        )
    if len(set(axes)) < len(axes):
        raise ValueError(f"axes is {axes}; expected no repeated axis")
    if 0 in steps:
        raise ValueError(f"steps is {list(steps)}; expected no zero")

    key: list[Any] = [slice(None)] * ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        key[axis] = slice(start, end, step)
    for axis in {
        as_axis(a, ndim, "decrease_axes") for a in as_ints(decrease_axes, "decrease_axes")
    }:
        chosen = range(shape[axis])[key[axis]]
        if len(chosen) != 1:
            raise ValueError(
                f"decrease_axes holds axis {axis}, which selects {len(chosen)} elements; expected 1"
            )
        key[axis] = chosen[0]
    places = [a + ndim if a < 0 else min(a, ndim) for a in as_ints(none_axes, "none_axes")]
    for place in sorted(places, reverse=True):
        if place < 0:
            raise AxisError(place - ndim, ndim, "none_axes")
        key.insert(place, None)
    return tuple(key)
