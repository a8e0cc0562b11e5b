"""The weighted mean of what clipping keeps, and its gradient: steps for `map_slices`.

The first two rows of the numbers are the bounds. The third is the mean or its gradient, and the
rest are the weights. One thread adds a slice in order, so its bits are the same on every device.
"""

import math
from typing import Any

import numpy as np

from fastgrad._math.order import times
from fastgrad._math.slices import within
from fastgrad._math.sums import clamped, scale_for

MEAN, WEIGHTS = 2, 3


def _added(total: float, lost: float, term: float) -> tuple[float, float]:
    """Add, and keep count of what the rounding loses."""
    more = total + term
    taken = more - total
    return more, lost + ((total - (more - taken)) + (term - taken))


def _total_weight(x: Any, i: int, terms: Any) -> float:
    """The count says afterwards whether a weight is bad."""
    (numbers, counts, _, _), total, lost, whole = terms, 0.0, 0.0, 0.0
    for j in range(len(x)):
        value, weight = np.float64(x[j]), numbers[WEIGHTS + j, i]
        whole += 0.0 if value != value else weight if weight >= 0 else math.nan
        is_kept = within(value, j, i, terms) == value
        total, lost = _added(total, lost, weight if is_kept else 0.0)
    counts[i] = 0 if whole < math.inf else 1
    return total + lost


def weighted_mean(unused: Any, x: Any, i: int, terms: Any) -> None:
    """A power of two scales the weights, so that nothing overflows."""
    numbers, weight = terms[0], _total_weight(x, i, terms)
    scale, total, lost, least, most = scale_for(0.0, weight), 0.0, 0.0, math.inf, -math.inf
    for j in range(len(x)):
        value = np.float64(x[j])
        if within(value, j, i, terms) == value:
            total, lost = _added(total, lost, times(times(numbers[WEIGHTS + j, i], scale), value))
            least, most = min(least, value), max(most, value)
    mean = clamped((total + lost) / times(weight, scale), least, most) if weight > 0 else math.nan
    numbers[MEAN, i] = mean


def add_weighted_shares(x_grad: Any, x: Any, i: int, terms: Any) -> None:
    numbers, weight = terms[0], _total_weight(x, i, terms)
    for j in range(len(x)):
        value = np.float64(x[j])
        if within(value, j, i, terms) == value:
            x_grad[j] += times(numbers[MEAN, i], numbers[WEIGHTS + j, i] / weight)
