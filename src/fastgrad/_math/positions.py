"""The steps that the loops of both back ends compile to find an element."""

from typing import Any

import numpy as np

BAD = -1


def position(index: int, length: int) -> int:
    """An index counts from the end if it is negative. Outside the axis it is `BAD`."""
    at = index + length if index < 0 else index
    return at if 0 <= at < length else BAD


def block_number(index: Any, batch: int, row: int, bounds: Any) -> int:
    """Return which block, in C order, one row of coordinates names; or `BAD`."""
    number = 0
    for k in range(index.shape[2]):
        at = position(index[batch, row, k], bounds[k])
        if at == BAD:
            return BAD
        number = number * bounds[k] + at
    return number


def window_offsets(axes: Any, i: int) -> tuple[int, int]:
    """Find where element `i` of a window lies in `x` and in the value.

    `axes` holds the length and the two steps of each axis, the last one first.
    """
    in_x = in_value = 0
    for axis in range(len(axes)):
        length, x_step, value_step = axes[axis][0], axes[axis][1], axes[axis][2]
        in_x += i % length * x_step
        in_value += i % length * value_step
        i //= length
    return in_x, in_value


REFLECT, MIRROR, NEAREST, WRAP, CONSTANT, SHRINK = range(6)
MODES = {
    "reflect": REFLECT,
    "mirror": MIRROR,
    "nearest": NEAREST,
    "wrap": WRAP,
    "constant": CONSTANT,
    "shrink": SHRINK,
}
OUTSIDE = -1


def source(i: int, n: int, mode: int) -> int:
    """Return the position on an axis of length `n` that stands for `i`, or `OUTSIDE`."""
    if 0 <= i < n:
        return i
    if mode >= CONSTANT:
        return OUTSIDE
    if mode == WRAP:
        return i % n
    if mode == NEAREST or n == 1:
        return 0 if i < 0 else n - 1
    period = 2 * n if mode == REFLECT else 2 * n - 2
    at = i % period
    return at if at < n else period - at - (1 if mode == REFLECT else 0)


def cell_source(axes: Any, mode: int, i: int, cell: int) -> int:
    """Find where in flat `x` one cell of the window of element `i` lies, or give `OUTSIDE`.

    `axes` holds the length of each axis, the window's, and how far before its element that starts.
    The last axis comes first.
    """
    flat, step = 0, 1
    for axis in range(len(axes)):
        length, size, before = axes[axis][0], axes[axis][1], axes[axis][2]
        at = source(i % length + cell % size - before, length, mode)
        if at == OUTSIDE:
            return OUTSIDE
        flat, step, i, cell = flat + at * step, step * length, i // length, cell // size
    return flat


def footprint_text(cells: np.ndarray) -> str:
    """Spell a bool footprint as `Windows` holds it."""
    return "" if cells.all() else "".join(["01"[cell] for cell in cells.ravel().tolist()])
