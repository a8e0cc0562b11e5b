"""The terms of `segment_reduce`: the steps that the plain loops of both back ends compile.

Arrays of rows are seen as (rows, heads, width), and weights as (terms, heads). Weights that are not
given have no terms. Half floats come as float32, with a `Precision` that says how they round.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import is_half
from fastgrad._math.order import times

PARTS = 4  # the partial sums of a product of two rows, which take the columns by turns


class Precision(NamedTuple):
    spacing: float = 0.0  # between its numbers from 1 to 2; or 0 for a dtype that rounds itself
    least_normal: float = 0.0
    largest: float = 0.0


@functools.cache
def precision_of(dtype: np.dtype) -> Precision:
    if not is_half(dtype):
        return Precision()
    spacing, exponent = (2.0**-7, 127) if dtype.name == "bfloat16" else (2.0**-10, 15)
    return Precision(spacing, 2.0 ** (1 - exponent), (2 - spacing) * 2.0**exponent)


def rounded(value: float, half: Precision) -> float:
    """Adding a number whose last bit is worth the half float's makes the processor round."""
    power = np.int64(np.float64(value).view(np.int64) & 0x7FF << 52).view(np.float64)
    large = times(min(max(power, half.least_normal), half.largest), half.spacing * 2.0**52)
    size = abs(value) + large - large
    return math.copysign(math.inf if size > half.largest else size, value)


def weighed(like: Any, value: Any, weights: Any, term: int, head: int, half: Precision) -> Any:
    """Only floats have weights, but `.real` lets complex numbers compile."""
    if len(weights) == 0:
        return like.dtype.type(value)
    product = like.dtype.type(times(np.float64(value.real), np.float64(weights[term, head].real)))
    return like.dtype.type(rounded(np.float64(product.real), half)) if half.spacing else product


def is_tied(ties: Any, row: int, group: int, term: int, head: int, k: int, half: Precision) -> bool:
    """Say whether a term equals its group's result. `ties` is `x`, the weights and the results."""
    x, weights, results = ties
    value, result = weighed(x, x[row, head, k], weights, term, head, half), results[group, head, k]
    return value == result or (value != value and result != result)


def partial_product(
    grad: Any, x: Any, ties: Any, place: tuple[int, int, int, int], part: int, half: Precision
) -> float:
    (row, group, term, head), total = place, 0.0
    for k in range(part, x.shape[2], PARTS):
        is_paid = len(ties[0]) == 0 or is_tied(ties, row, group, term, head, k, half)
        share = np.float64(grad[group, head, k]) if is_paid else 0.0
        total += times(share, np.float64(x[row, head, k]))
    return total


def product(grad: Any, x: Any, ties: Any, place: tuple[int, int, int, int], half: Precision) -> Any:
    """Multiply a group's gradient by a row of `x`, and add in the order in which a vector folds."""
    a = partial_product(grad, x, ties, place, 0, half)
    b = partial_product(grad, x, ties, place, 1, half)
    c = partial_product(grad, x, ties, place, 2, half)
    d = partial_product(grad, x, ties, place, 3, half)
    return (a + c) + (b + d)
