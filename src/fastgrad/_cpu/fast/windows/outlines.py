"""The cells of a footprint, and those of its edges."""

import math

import numpy as np

from fastgrad._core.records import Windows
from fastgrad._runtime.plans import planner


def _find_outline(window: Windows) -> list[np.ndarray]:
    footprint, found = window.cells, []
    for axis in (1, 2):
        zero = np.int8(0)
        changes = np.diff(footprint.astype(np.int8), axis=axis, prepend=zero, append=zero)
        found += [np.delete(changes, -1, axis) > 0, np.delete(changes, 0, axis) < 0]
    return [np.argwhere(chosen) for chosen in (footprint, *found)]


_remembered_outline = planner(_find_outline, remembered=4)


def outline_of(window: Windows) -> list[np.ndarray]:
    """List the coordinates of its cells, and then of each edge: top, bottom, left and right."""
    is_large = math.prod(window.size) > 2**16  # and so not worth its memory
    return (_find_outline if is_large else _remembered_outline)(window)
