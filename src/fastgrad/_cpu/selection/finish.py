"""Turning the selected pairs of keys into results."""

import math
from typing import NamedTuple

import numpy as np

from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.ir.pointers import Floats, Pointer, from_bits
from fastgrad._cpu.ir.structs import Function
from fastgrad._cpu.selection.slices import Problem
from fastgrad._dtypes import kind, number_format
from fastgrad._order import (
    LINEAR,
    LOWER,
    MIDPOINT,
    interpolate,
    midpoint,
    ranks,
    times,
    wide_midpoint,
)

for _formula in (times, ranks, midpoint, wide_midpoint, interpolate):
    inline(_formula)


class Request(NamedTuple):
    q: Floats
    quantiles: int
    method: int
    slices: int
    finish: Function


@inline
def _decode(like: Pointer, key: int) -> float:
    sign = ~like.largest
    if like.floating:
        return from_bits(like, -key | sign if key < 0 else key)
    return from_bits(like, key if like.signed else key ^ sign)


@inline
def _put(out: Pointer, like: Pointer, low: int, high: int, count: int, q: float, rule: int) -> None:
    a, b = _decode(like, low), _decode(like, high)
    if rule == LOWER and not like.floating:
        out[0] = a if count > 0 else from_bits(like, 0)
        return
    if rule == LOWER:
        value: float = np.float64(a)
    elif rule == LINEAR:
        position = (np.float64(count) - 1) * q
        value = interpolate(np.float64(a), np.float64(b), position - np.floor(position))
    elif like.itemsize < 8:
        value = (np.float64(a) + np.float64(b)) * 0.5
    elif like.floating:
        value = midpoint(np.float64(a), np.float64(b))
    else:
        value = wide_midpoint(low, high, not like.signed)
    # Opposite infinities give a NaN whose sign depends on the CPU.
    out[0] = value if (count > 0) & (value == value) else math.nan


@kernel
def finish(
    request: Request,
    nth: int,
    place: int,
    step: int,
    n: int,
    lower: Pointer,
    upper: Pointer,
    counts: Pointer,
    values: Pointer,
    weight: Floats,
    empty: Pointer,
    like: Pointer,
    rule: int,
) -> int:
    """Write quantile `nth` of `n` slices, from `place` on. Returns 1 if one lacks its NaN."""
    q, first = request.q[nth], nth * request.slices + place
    out, size = values + first * values.itemsize, values.itemsize
    if step == 1:
        for i in range(n):
            _put(out + i * size, like, lower[i], upper[i], counts[i], q, rule)
    else:
        for i in range(n):
            _put(out + i * step * size, like, lower[i], upper[i], counts[i], q, rule)
    if weight.address:
        for i in range(n):
            weight[first + i * step] = ranks(max(counts[i], 1), q, request.method)[2]
    if empty.address:
        for i in range(n):
            empty[place + i * step] = 1 if counts[i] == 0 else 0
    any_empty = False
    if rule == LOWER and not like.floating:
        for i in range(n):
            any_empty |= counts[i] == 0
    return 1 if any_empty else 0


def request_of(problem: Problem, key_format: str) -> Request:
    q, method = problem.selection.q, problem.selection.method
    rule = method if method in (LINEAR, MIDPOINT) else LOWER
    like = number_format(problem.dtype)
    values = like if rule == LOWER or kind(problem.dtype) == "f" else "f8"
    keys = dict.fromkeys(("lower", "upper", "counts"), key_format)
    body = finish.compile(**keys, values=values, like=like, rule=rule)
    return Request(np.array(q), len(q), method, problem.kept.size, body)
