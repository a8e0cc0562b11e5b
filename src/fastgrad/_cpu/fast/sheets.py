"""Any array as (layers, n, columns), with slices along the middle axis."""

from typing import NamedTuple

import numpy as np

from fastgrad._core.backend import Shape
from fastgrad._core.sections import sandwich

FEW_COLUMNS = 8


class Steps(NamedTuple):
    """Along each of the three axes."""

    layer: int = 0
    along: int = 0
    column: int = 0


class Sheets(NamedTuple):
    """The columns are the axes after the reduced ones, or else, where those are few, before."""

    x_shape: Shape
    axes: Shape

    def _turned(self, three: Shape) -> Shape:
        _, (outer, _, inner) = sandwich(self.x_shape, self.axes)
        return three[::-1] if inner < min(outer, FEW_COLUMNS) else three

    def of(self, array: np.ndarray) -> np.ndarray:
        """For an array that broadcasts to `x`. It is copied only if its axes cannot be merged."""
        order, shape = sandwich(self.x_shape, self.axes)
        merged = np.broadcast_to(array, self.x_shape).transpose(order).reshape(shape)
        return merged.transpose(self._turned((0, 1, 2)))

    def result_steps(self, length: int) -> Steps:
        """In elements, where `length` results take the place of each slice."""
        inner = sandwich(self.x_shape, self.axes)[1][2]
        return Steps(*self._turned((length * inner, inner, 1)))
