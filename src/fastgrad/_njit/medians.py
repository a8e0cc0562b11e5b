"""The medians and quantiles of a whole array, by the steps of the plain loop."""

import math
from typing import Any

import numpy as np
from numba import types

from fastgrad._api.medians import median, nanmedian, nanquantile, quantile
from fastgrad._core.records import LINEAR, MIDPOINT
from fastgrad._cpu.slices import between
from fastgrad._math.order import ranks
from fastgrad._math.quickselect import pair_at
from fastgrad._njit.overloads import compiled, is_array_of, supports

_is_ordered = is_array_of(types.Boolean, types.Integer, types.Float)
_ORDERED = "for an array of bools, integers or floats, with no other option"


@compiled
def _of_whole(x: Any, values: Any, q: float, method: int, skip_nan: bool) -> float:
    """`values` is scratch, with room for `x`."""
    if not 0 <= q <= 1:
        raise ValueError("q is out of range; expected a number in [0, 1]")
    count = 0
    for value in x.flat:
        values[count] = value
        count += value == value
    if count == 0 or (count < x.size and not skip_nan):
        return math.nan
    lower, upper, weight = ranks(count, q, method)
    a, b = pair_at(values, count, lower, upper, np.int64(values.ctypes.data))
    return np.float64(a) if weight == 0 else between(np.float64(0), a, b, weight, method)


def _dtypes(x: Any) -> tuple[Any, Any]:
    """Return the dtypes of the scratch and of the result."""
    scratch = types.uint8 if x.dtype == types.boolean else x.dtype
    return scratch, np.float32 if x.dtype == types.float32 else np.float64


def _is_none(argument: Any) -> bool:
    return argument is None or argument == types.none


def _is_real(argument: Any) -> bool:
    return isinstance(argument, types.Integer | types.Float)


def _support(of_median: Any, of_quantile: Any, skip_nan: bool) -> None:
    @supports(of_median, f"(x) {_ORDERED}", x=_is_ordered, axis=_is_none)
    def _(x: Any, **_: Any) -> Any:
        scratch, result = _dtypes(x)
        return lambda x, axis=None: result(
            _of_whole(x, np.empty(x.size, scratch), 0.5, MIDPOINT, skip_nan)
        )

    @supports(
        of_quantile, f"(x, q) with one q, {_ORDERED}", x=_is_ordered, q=_is_real, axis=_is_none
    )
    def _(x: Any, **_: Any) -> Any:
        scratch, result = _dtypes(x)
        return lambda x, q, axis=None: result(
            _of_whole(x, np.empty(x.size, scratch), np.float64(q), LINEAR, skip_nan)
        )


_support(nanmedian, nanquantile, skip_nan=True)
_support(median, quantile, skip_nan=False)
