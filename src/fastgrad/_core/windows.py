"""Finding the cells of a window: the steps that every back end compiles."""

from typing import Any

import numpy as np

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
    """The position on an axis of length `n` that stands for `i`, or `OUTSIDE`."""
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
    """Where in flat `x` one cell of the window of element `i` lies, or `OUTSIDE`.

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


def spelt(cells: np.ndarray) -> str:
    """A bool footprint, as `Windows` holds it."""
    return "" if cells.all() else "".join(["01"[cell] for cell in cells.ravel().tolist()])
