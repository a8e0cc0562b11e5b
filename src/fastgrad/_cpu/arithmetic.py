"""The arithmetic of the plain loops that differs between floats and integers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from fastgrad._core.order import MIDPOINT, interpolate, midpoint, time_between, wide_midpoint
from fastgrad._cpu.loops import EXACT, helper

Formula = Callable[..., Any]


def _by_kind(**formulas: Formula) -> Formula:
    """The formula for NumPy's kind of the first argument, whether compiled or not."""

    def formula(*arguments: Any) -> Any:
        return formulas[arguments[0].dtype.kind](*arguments)

    @overload(formula, {"forceinline": True, **EXACT}, strict=False)
    def choose(*types: Any) -> Formula:
        return formulas[np.dtype(types[0].name).kind]

    return formula


def _halve_integer(grad: Any) -> Any:
    """Toward zero."""
    one = type(grad)(1)
    return type(grad)(grad + one if grad < 0 else grad) >> one


@helper
def _key(unsigned: Any) -> Any:
    return np.uint64(unsigned).view(np.int64) ^ np.int64(-(2**63))


halve = _by_kind(
    i=_halve_integer,
    u=_halve_integer,
    f=lambda grad: grad * 0.5,
    c=lambda grad: complex(grad.real * 0.5, grad.imag * 0.5),
)
_midpoint = _by_kind(
    i=lambda a, b: wide_midpoint(np.int64(a), np.int64(b), False),
    u=lambda a, b: wide_midpoint(_key(a), _key(b), True),
    f=lambda a, b: midpoint(np.float64(a), np.float64(b)),
)


def _as_float(like: Any, a: Any, b: Any, weight: float, method: int) -> float:
    value = (
        _midpoint(a, b) if method == MIDPOINT else interpolate(np.float64(a), np.float64(b), weight)
    )
    return value if value == value else math.nan  # whose sign would depend on the CPU


# What lies between two values, in the kind of `like`. As integers, only times interpolate.
between = _by_kind(
    f=_as_float,
    i=lambda like, a, b, weight, method: time_between(int(a), int(b), weight, method),
    u=lambda like, a, b, weight, method: a,
)
