"""Slices of floats on any back end, and the passes over them that gradients are made of."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fastgrad._core.backend import Backend, Selected, Selection, Terms
from fastgrad._core.dtypes import FLOAT64, INT64
from fastgrad._core.records import MIDPOINT, Array, Recipe


def within(value: float, j: int, i: int, terms: Any) -> float:
    """The first two numbers are the bounds. What is infinite or outside them becomes a NaN."""
    is_within = (value >= terms[0][0, i]) & (value <= terms[0][1, i])
    return value if is_within & (abs(value) < math.inf) else math.nan


def deviation(value: float, j: int, i: int, terms: Any) -> float:
    """The first number is the centre, which the dtype of the value holds exactly."""
    return abs(value - terms[0][0, i])


class Slices(NamedTuple):
    """`x` is as `Backend.reals` gives it."""

    backend: Backend
    x: Array
    given: tuple[bool, ...] = ()  # for a gradient, whether each result's was given

    @property
    def number(self) -> int:
        return self.x.shape[0] * self.x.shape[2]

    def terms(self, *arrays: Array | None, rows: int = 0, recipe: Recipe | None = None) -> Terms:
        """Start the numbers with these arrays, or 0 for None, and leave room for so many `rows`."""
        backend, slices = self.backend, self.number
        numbers = backend.empty((max(len(arrays), rows), slices), FLOAT64)
        for nth, array in enumerate(arrays):
            array, row = backend.constant(0, FLOAT64) if array is None else array, numbers[nth, ...]
            backend.copy(row.reshape(array.shape) if array.size == slices else row, array)
        counts, index = backend.empty((slices,), INT64), backend.empty((2, slices, 2), INT64)
        return Terms(numbers, counts, index, recipe or Recipe())

    def select(
        self,
        q: tuple[float, ...] = (0.5,),
        method: int = MIDPOINT,
        values: Array = None,
        index: Array = None,
        counts: Array = None,
    ) -> Array:
        """Return the `values`, which are new and in the dtype of `x` unless they are given."""
        if values is None:
            values = self.backend.empty((len(q), self.number), self.x.dtype)
        dtype = None if values.dtype == self.x.dtype else values.dtype
        selection = Selection((1,), q, method, dtype=dtype)
        self.backend.select(Selected(values, index, None, counts), self.x, None, selection)
        return values

    def mapped(self, step: Callable[..., float], terms: Terms, out: Array = None) -> "Slices":
        out = self.backend.empty(self.x.shape, self.x.dtype) if out is None else out
        self.backend.map_entries(out, self.x, step, terms)
        return self._replace(x=out)

    def within(self, lower: Array, upper: Array, out: Array = None) -> "Slices":
        return self.mapped(within, self.terms(lower, upper), out)

    def deviations(self, centre: Array, out: Array = None) -> "Slices":
        return self.mapped(deviation, self.terms(centre), out)
