"""The last step: turning the selected pairs of keys into results."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import NOT_A_TIME, has_nan, is_time, kind, number_format
from fastgrad._cpu.fast.compiler import (
    Choice,
    inline,
    interpolate,
    kernel,
    midpoint,
    ranks,
    time_between,
    wide_midpoint,
)
from fastgrad._cpu.fast.vector.pointers import Bytes, Floats, Pointer, from_bits, opaque
from fastgrad._math.order import LINEAR, MIDPOINT, interpolates


class Results(NamedTuple):
    q: Floats
    quantiles: int
    method: int
    slices: int


@inline
def _decode(like: Pointer, key: int) -> float:
    sign = ~like.largest
    if like.floating:
        return from_bits(like, -key | sign if key < 0 else key)
    return from_bits(like, key if like.signed else key ^ sign)


@inline
def _or_nan(value: float, count: int) -> float:
    """Opposite infinities give a NaN whose sign depends on the CPU."""
    return value if (count > 0) & (value == value) else math.nan


@inline
def _integer(like: Pointer, low: int, high: int, count: int, q: float, method: int) -> float:
    return _decode(like, low) if count > 0 else from_bits(like, 0)


@inline
def _float(like: Pointer, low: int, high: int, count: int, q: float, method: int) -> float:
    return _or_nan(np.float64(_decode(like, low)), count)


@inline
def _linear(like: Pointer, low: int, high: int, count: int, q: float, method: int) -> float:
    a, b = np.float64(_decode(like, low)), np.float64(_decode(like, high))
    position = (np.float64(count) - 1) * q
    return _or_nan(interpolate(a, b, position - np.floor(position)), count)


@inline
def _interpolated(like: Pointer, low: int, high: int, count: int, q: float, method: int) -> float:
    """For any method. `_linear` has no branch, and so runs on vectors."""
    a, b = np.float64(_decode(like, low)), np.float64(_decode(like, high))
    return _or_nan(interpolate(a, b, ranks(max(count, 1), q, method)[2]), count)


@inline
def _time(like: Pointer, low: int, high: int, count: int, q: float, method: int) -> float:
    if count < 1:
        return NOT_A_TIME
    return time_between(low, high, ranks(count, q, method)[2], method)


@inline
def _narrow_midpoint(
    like: Pointer, low: int, high: int, count: int, q: float, method: int
) -> float:
    return _or_nan((np.float64(_decode(like, low)) + np.float64(_decode(like, high))) * 0.5, count)


@inline
def _float64_midpoint(
    like: Pointer, low: int, high: int, count: int, q: float, method: int
) -> float:
    return _or_nan(midpoint(_decode(like, low), _decode(like, high)), count)


@inline
def _int64_midpoint(like: Pointer, low: int, high: int, count: int, q: float, method: int) -> float:
    return _or_nan(wide_midpoint(low, high, not like.signed), count)


class Rule(NamedTuple):
    result: Callable[..., float]  # of a slice, from its pair of keys
    has_nan: bool = True


@kernel
def finish(
    job: Results,
    nth: int,
    place: int,
    step: int,
    n: int,
    lower: Pointer,
    upper: Pointer,
    counts: Pointer,
    values: Pointer,
    weight: Floats,
    empty: Bytes,
    like: Pointer,
    rule: Choice,
) -> int:
    """Write quantile `nth` of `n` slices, from `place` on. Returns 1 if one lacks its NaN.

    `like` is never read: its format is that of `x`.
    """
    q, method, first, lacking = job.q[nth], job.method, nth * job.slices + place, False
    if step == 1:  # which becomes a vector loop
        for i in range(n):
            values[first + i] = rule.result(like, lower[i], upper[i], counts[i], q, method)
    for i in range(n if step != 1 else 0):
        values[first + opaque(i) * step] = rule.result(
            like, lower[i], upper[i], counts[i], q, method
        )
    for i in range(n if weight.address else 0):
        _, _, weight[first + opaque(i) * step] = ranks(max(counts[i], 1), q, method)
    for i in range(n if empty.address else 0):
        empty[place + opaque(i) * step] = 1 if counts[i] == 0 else 0
    for i in range(0 if rule.has_nan else n):
        lacking |= counts[i] == 0
    return 1 if lacking else 0


class Finishing(NamedTuple):
    job: Results
    finish: Annotated[Any, finish]


def _rule(method: int, dtype: np.dtype, gives_floats: bool) -> Rule:
    if is_time(dtype):
        return Rule(_time)
    if not interpolates(method):
        return Rule(_float) if gives_floats else Rule(_integer, has_nan=False)
    if method != MIDPOINT:
        return Rule(_linear if method == LINEAR else _interpolated)
    if dtype.itemsize < 8:
        return Rule(_narrow_midpoint)
    return Rule(_float64_midpoint if kind(dtype) == "f" else _int64_midpoint)


def finishing(selection: Selection, dtype: np.dtype, slices: int, key_format: str) -> Finishing:
    q, method, like = selection.q, selection.method, number_format(dtype)
    rule = _rule(method, dtype, kind(dtype) == "f" or selection.dtype is not None)
    values = "f8" if rule.has_nan and not has_nan(dtype) else like
    if selection.dtype is not None:
        values = number_format(selection.dtype)
    keys = dict.fromkeys(("lower", "upper", "counts"), key_format)
    body = finish.compile(**keys, values=values, like=like, rule=rule)
    return Finishing(Results(np.array(q), len(q), method, slices), body)
