"""The last step: turning the selected pairs of keys into results."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import MOST_COUNTED, Selection
from fastgrad._core.dtypes import NOT_A_TIME, has_nan, is_time, kind, number_format
from fastgrad._core.records import LINEAR, MIDPOINT
from fastgrad._cpu.fast import compiler
from fastgrad._cpu.fast.arrays import Outputs
from fastgrad._cpu.fast.vector import Floats, Pointer
from fastgrad._cpu.fast.vector.pointers import from_bits, integers, opaque
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._math.order import interpolates


class Results(NamedTuple):
    q: Floats
    quantiles: int
    method: int
    slices: int


@compiler.inline
def decode(like: Pointer, key: int) -> float:
    sign, negative = ~like.largest, -1 if like.floating and key < 0 else 0
    flip = 0 if like.floating | like.signed else sign
    return from_bits(like, compiler.bits_for(key, negative, sign, flip))


@compiler.inline
def _or_nan(value: float, count: int) -> float:
    """Opposite infinities give a NaN whose sign depends on the CPU."""
    return value if (count > 0) & (value == value) else math.nan


@compiler.inline
def _integer(like: Pointer, low: int, high: int, count: int, q: float, method: int) -> float:
    return decode(like, low) if count > 0 else from_bits(like, 0)


@compiler.inline
def _float(like: Pointer, low: int, high: int, count: int, q: float, method: int) -> float:
    return _or_nan(np.float64(decode(like, low)), count)


@compiler.inline
def _linear(like: Pointer, low: int, high: int, count: int, q: float, method: int) -> float:
    a, b = np.float64(decode(like, low)), np.float64(decode(like, high))
    position = (np.float64(count) - 1) * q
    return _or_nan(compiler.interpolate(a, b, position - np.floor(position)), count)


@compiler.inline
def _interpolated(like: Pointer, low: int, high: int, count: int, q: float, method: int) -> float:
    """This serves any method. `_linear` has no branch, and so runs on vectors."""
    a, b = np.float64(decode(like, low)), np.float64(decode(like, high))
    return _or_nan(compiler.interpolate(a, b, compiler.ranks(max(count, 1), q, method)[2]), count)


@compiler.inline
def _time(like: Pointer, low: int, high: int, count: int, q: float, method: int) -> float:
    if count < 1:
        return NOT_A_TIME
    return compiler.time_between(low, high, compiler.ranks(count, q, method)[2], method)


@compiler.inline
def _narrow_midpoint(
    like: Pointer, low: int, high: int, count: int, q: float, method: int
) -> float:
    return _or_nan((np.float64(decode(like, low)) + np.float64(decode(like, high))) * 0.5, count)


@compiler.inline
def _float64_midpoint(
    like: Pointer, low: int, high: int, count: int, q: float, method: int
) -> float:
    return _or_nan(compiler.midpoint(decode(like, low), decode(like, high)), count)


@compiler.inline
def _int64_midpoint(like: Pointer, low: int, high: int, count: int, q: float, method: int) -> float:
    return _or_nan(compiler.wide_midpoint(low, high, not like.signed), count)


@compiler.inline
def write_counts(out: Outputs, place: int, step: int, n: int, counts: Pointer) -> None:
    for i in range(n if out.counts.address else 0):
        if out.count_size == 8:
            integers(out.counts)[place + opaque(i) * step] = counts[i]
        else:
            out.counts[place + opaque(i) * step] = min(counts[i], MOST_COUNTED)


class Rule(NamedTuple):
    result: Callable[..., float]  # of a slice, from its pair of keys
    has_nan: bool = True


@compiler.kernel
def finish(
    job: Results,
    nth: int,
    place: int,
    step: int,
    n: int,
    lower: Pointer,
    upper: Pointer,
    counts: Pointer,
    out: Outputs,
    values: Pointer,
    like: Pointer,
    rule: compiler.Choice,
) -> int:
    """Write quantile `nth` of `n` slices, from `place` on. Returns 1 if one lacks its NaN.

    `values` is that of `out` in its own format. `like` is never read: its format is that of `x`.
    """
    q, method, first, any_empty = job.q[nth], job.method, nth * job.slices + place, False
    if step == 1:  # which becomes a vector loop
        for i in range(n):
            values[first + i] = rule.result(like, lower[i], upper[i], counts[i], q, method)
    for i in range(n if step != 1 else 0):
        place_of_i = first + opaque(i) * step
        values[place_of_i] = rule.result(like, lower[i], upper[i], counts[i], q, method)
    for i in range(n if out.weight.address else 0):
        _, _, out.weight[first + opaque(i) * step] = compiler.ranks(max(counts[i], 1), q, method)
    write_counts(out, place, step, n, counts)
    for i in range(0 if rule.has_nan else n):
        any_empty |= counts[i] == 0
    return 1 if any_empty else 0


class Finishing(NamedTuple):
    job: Results
    finish: Annotated[Any, finish]


@compiler.inline
def write_line(
    job: Finishing, nth: int, place: int, step: int, n: int, keys: Any, out: Outputs
) -> int:
    """`keys` holds the lower keys of `n` slices, their upper keys, and their counts."""
    (lower, upper, counts), values = keys, out.values
    return call(job.finish, job.job, nth, place, step, n, lower, upper, counts, out, values, values)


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
