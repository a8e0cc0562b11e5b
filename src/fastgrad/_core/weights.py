"""Weighted quantiles: the step that the loops of both back ends compile."""

from typing import Any

WEIGHTLESS, SPOILT = -1, -2  # in place of a position: the slice has no values, or holds a NaN


def first_reaching(sums: Any, before: float, total: float, q: float) -> int:
    """The first of some running sums that holds some weight, and at least the share `q` of all."""
    low, high = 0, len(sums) - 1
    while low < high:
        middle = (low + high) >> 1
        weight = before + sums[middle]
        if weight > 0 and weight / total >= q:
            high = middle
        else:
            low = middle + 1
    return low
