"""Finding an element: the steps that the plain loops of both back ends compile."""

from typing import Any

BAD = -1


def position(index: int, length: int) -> int:
    """An index counts from the end if it is negative. Outside the axis it is `BAD`."""
    at = index + length if index < 0 else index
    return at if 0 <= at < length else BAD


def block_number(index: Any, batch: int, row: int, bounds: Any) -> int:
    """Which block, in C order, one row of coordinates names; or `BAD`."""
    number = 0
    for k in range(index.shape[2]):
        at = position(index[batch, row, k], bounds[k])
        if at == BAD:
            return BAD
        number = number * bounds[k] + at
    return number


def window_offsets(axes: Any, i: int) -> tuple[int, int]:
    """Where element `i` of a window lies in `x` and in the value.

    `axes` holds the length and the two steps of each axis, the last one first.
    """
    in_x = in_value = 0
    for axis in range(len(axes)):
        length, x_step, value_step = axes[axis][0], axes[axis][1], axes[axis][2]
        in_x += i % length * x_step
        in_value += i % length * value_step
        i //= length
    return in_x, in_value
