"""Weighted quantiles: the steps that the loops of both back ends compile.

The weights of a slice are first counted in whole units: the finest power of two in which they add
up to under 2**53. Every sum of them is then exact, and so the same in any order.
"""

import math
from typing import Any

import numpy as np

from fastgrad._math.order import times

WEIGHTLESS = -2  # in place of a position, as `SPOILED` is: the slice has no values
EXACT_SUMS = 2.0**53
SLIGHT = 2.0**-200  # for a weight of under one unit: it can be picked, but changes no whole sum
_EXPONENT, _LEAST_FLOAT = 0x7FF << 52, 5e-324


def survey(weights: Any) -> tuple[float, float, float, float]:
    """Return their total, the least above 0, the largest, and 1 if any is not whole."""
    total, least, most, fraction = 0.0, math.inf, 0.0, 0.0
    for j in range(len(weights)):
        weight = weights[j]
        if weight > 0:
            total, least, most = total + weight, min(least, weight), max(most, weight)
            fraction = 1.0 if fraction or weight % 1 else 0.0
    return total, least, most, fraction


def eased(q: float, least: float, most: float, fraction: float) -> float:
    """Weights such as 0.2, 0.3 and 0.5 are rounded, and must still reach a `q` of 0.5 with two.

    Whole weights and equal ones give exact shares, and need no help.
    """
    return q - times(times(q, 1 - q), 2.0**-43) if fraction > 0 and least < most else q


def finest_unit(total: float, n: int) -> float:
    """Return the unit, or half of it, whatever the order in which `n` weights gave this `total`."""
    at_least = np.float64(times(total, 1 - n * 2.0**-50))
    power_of_two = np.int64(at_least.view(np.int64) & _EXPONENT).view(np.float64)
    return power_of_two * 2.0**-52 if power_of_two > 0 else _LEAST_FLOAT


def count_in_units(weights: Any, unit: float) -> float:
    """Convert them in place, and return their new total."""
    total = 0.0
    for j in range(len(weights)):
        if weights[j] > 0:
            weights[j] = max(float(math.floor(weights[j] / unit)), SLIGHT)
            total += weights[j]
    return total


def first_reaching(sums: Any, before: float, total: float, q: float) -> int:
    """Find the first running sum that holds some weight, and at least the share `q` of all."""
    low, high = 0, len(sums) - 1
    while low < high:
        middle = (low + high) >> 1
        weight = before + sums[middle]
        if weight > 0 and weight / total >= q:
            high = middle
        else:
            low = middle + 1
    return low
