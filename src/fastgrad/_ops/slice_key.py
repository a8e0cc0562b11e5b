"""`slice_key`: Paddle's description of a window, as a NumPy index."""

from collections.abc import Sequence
from typing import Any

from numpy.exceptions import AxisError

from fastgrad._inputs.arguments import as_axis, as_ints, as_shape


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
