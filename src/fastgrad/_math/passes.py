"""The robust statistics of long slices, in passes over all of them, with NumPy for the formulas."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fastgrad._core.dtypes import FLOAT64, INT64
from fastgrad._core.records import CUT, MIDPOINT, Recipe, Statistic
from fastgrad._math import sums
from fastgrad._math.numbers import Number
from fastgrad._runtime.rebinding import rebound

Bounds: TypeAlias = tuple[Number, Number] | None

_ON_ARRAYS = {
    "choose": np.where,
    "root": np.sqrt,
    "whole_part": np.floor,
    "bits_of": lambda number: np.asarray(number, FLOAT64).view(INT64),
    "with_bits": lambda word: np.asarray(word, INT64).view(FLOAT64),
    "as_float": lambda word: np.asarray(word, FLOAT64),
    "one_if": lambda flag: np.asarray(flag, INT64),
    "some": np.any,
}
_BLOCK = 2**12  # so that NumPy's temporaries stay in cache
_STEPS = ("for_each", "ends", "median_of_all", "median_deviation", "cuts", "tally")


@functools.cache
def on_arrays(formula: Callable[..., Any]) -> Callable[..., Any]:
    return rebound(formula, lambda function: function, **_ON_ARRAYS)


def _bounds(lower: Number, upper: Number) -> Bounds:
    """A statistic that keeps everything passes plain infinities."""
    return None if type(lower) is float else (lower, upper)


class Passes(ABC):
    """A sample of many slices. Its numbers are arrays, with an element for each."""

    def for_each(self, number: float) -> Number:
        return np.float64(number)

    @abstractmethod
    def select(self, q: tuple[float, ...], method: int, bounds: Bounds, centre: Any = None) -> Any:
        """Select each q from the entries within the bounds, or from their deviations."""

    @abstractmethod
    def tally(self, lower: Number, upper: Number, pivot: Number, scale: Number) -> sums.Tally: ...

    def ends(self, lower: Number, upper: Number) -> Any:
        return self.select((0.0, 0.5, 1.0), MIDPOINT, _bounds(lower, upper))

    @abstractmethod
    def median_of_all(self) -> tuple[Number, Number]: ...

    def median_deviation(self, lower: Number, upper: Number, centre: Number) -> Number:
        return self.select((0.5,), MIDPOINT, _bounds(lower, upper), centre)[0]

    def cuts(self, low: float, high: float) -> Any:
        return self.select((low, -high), CUT, None)

    def summarise(self, statistic: Statistic, recipe: Recipe, **replaced: Any) -> Any:
        """Run a copy of the formula that asks this class, and does its arithmetic in NumPy."""
        steps = {name: getattr(type(self), name) for name in _STEPS}
        formula = rebound(statistic.formula, lambda f: f, **{**_ON_ARRAYS, **steps, **replaced})
        with np.errstate(all="ignore"):
            return formula(self, recipe)


def tally_from(words: np.ndarray, length: int) -> sums.Tally:
    """Make the tally from the `Words` of each slice, which lie along a last axis."""
    return on_arrays(sums.tally_of)(np.moveaxis(words, -1, 0), sums.unit_for(length))


def words_of(values: np.ndarray, counts: np.ndarray, length: int, *terms: Number) -> np.ndarray:
    """Tally entries of a slice of `length`, each `counts` times. `terms` are those of `tally`."""
    with_entry, words = on_arrays(sums.with_entry), np.zeros(sums.WORDS, INT64)
    unit = sums.unit_for(length)
    for start in range(0, len(values), _BLOCK):
        block = slice(start, start + _BLOCK)
        each = with_entry((0,) * sums.WORDS, values[block].astype(FLOAT64), *terms, unit)
        words += [word @ counts[block] for word in each]
    return words
