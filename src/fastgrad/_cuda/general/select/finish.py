"""Turning a selected pair of keys into results.

A kernel ends its parameters with a `Wanted`, its `q`, the `Number`s of `x` and of the results, and
four arrays of bytes: the values, the positions, the weights, and the counts. It hands
them on as one tuple, `asked`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import MOST_COUNTED, Selected, Selection
from fastgrad._core.dtypes import NOT_A_TIME
from fastgrad._core.records import MIDPOINT
from fastgrad._cuda.general.formats import Number, float_from, number_of, store_float
from fastgrad._cuda.general.select.slicing import Rules, ordinal
from fastgrad._cuda.intrinsics import device, device_copy, store
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._math import order

MOST_Q = 16  # in one launch

ranks, _midpoint = device_copy(order.ranks), device_copy(order.midpoint)
_interpolate, _wide_midpoint = device_copy(order.interpolate), device_copy(order.wide_midpoint)
_time_between = device_copy(order.time_between)


class Wanted(NamedTuple):
    method: int
    first: int  # the place of this launch's first q among all
    quantiles: int
    return_index: int
    weighs: int
    count_size: int  # in bytes. With 0, one flag stands for every slice that lacks its NaN.


def by_value(q: tuple[float, ...]) -> tuple[float, ...]:
    """A kernel is compiled for each length of a tuple."""
    return q + (0.0,) * (MOST_Q - len(q))


def in_launches(
    queue: Queue, out: Selected, x: View, selection: Selection, launch: Callable[[Any], None]
) -> bool:
    """Call `launch(asked)` for every `MOST_Q` quantiles. Returns whether a slice lacks its NaN."""
    # Only a dtype with no NaN needs to know of empty slices, and so to wait for the stream.
    watches = not out.shows_gaps
    any_empty = queue.flag() if watches else out.counts
    results = [(array or out.values).flat("u1") for array in (*out[:3], any_empty)]
    numbers = (number_of(x.dtype), number_of(out.values.dtype))
    count_size = out.counts.dtype.itemsize if out.counts else 0
    wanted = [int(out.index is not None), int(out.weight is not None), count_size]
    for first in range(0, len(selection.q), MOST_Q):
        q = selection.q[first : first + MOST_Q]
        launch((Wanted(selection.method, first, len(q), *wanted), by_value(q), numbers, *results))
    return watches and queue.raised(any_empty)


@device
def _bits(rules: Rules, key: int) -> int:
    return -key | ~rules.largest if rules.infinity and key < 0 else key ^ rules.flip


@device
def value_of(rules: Rules, number: Number, key: int) -> float:
    if number.fraction_bits:
        return float_from(number, _bits(rules, key))
    return np.float64(key) if number.signed else np.float64(np.uint64(ordinal(rules, key)))


@device
def _between(
    rules: Rules, number: Number, method: int, low: int, high: int, weight: float
) -> float:
    a, b = value_of(rules, number, low), value_of(rules, number, high)
    if weight == 0:
        return a
    if a == -math.inf and b == math.inf:
        return math.nan
    if method != MIDPOINT:
        return _interpolate(a, b, weight)
    if number.size == 8 and not number.fraction_bits:
        return _wide_midpoint(low, high, not number.signed)
    return _midpoint(a, b)


@device
def finish(
    rules: Rules, asked: Any, slices: int, place: int, nth: int, count: int, pair: Any
) -> None:
    """`pair` holds the two keys of the slice at `place`, and then their positions."""
    request, q, (of_x, of_out), values, index, weights, any_empty = asked
    low, high, lower, upper = pair
    i = (request.first + nth) * slices + place
    weight = ranks(max(count, 1), q[nth], request.method)[2]
    if of_out.fraction_bits:
        value = _between(rules, of_x, request.method, low, high, weight) if count > 0 else math.nan
        store_float(values, i, of_out, value)
    elif rules.is_time:
        ticks = _time_between(low, high, weight, request.method) if count > 0 else NOT_A_TIME
        store(values, i, 8, ticks)
    else:
        store(values, i, of_out.size, _bits(rules, low) if count else 0)
        if not (count or request.count_size):
            any_empty[0] = 1
    if request.count_size:
        stored = count if request.count_size == 8 else min(count, MOST_COUNTED)
        store(any_empty, place, request.count_size, stored)
    if request.return_index:
        store(index, 2 * i, 8, lower if count > 0 else -1)
        store(index, 2 * i + 1, 8, upper if count > 0 else -1)
    if request.weighs:
        store(weights, i, 8, np.float64(weight).view(np.int64))
