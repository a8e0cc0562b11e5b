"""The `by` of a moving statistic, and the length of its window in the same terms."""

import datetime
import math
from fractions import Fraction
from typing import Any

import numpy as np

from fastgrad._core.dtypes import INT64, is_time, native
from fastgrad._inputs import asarray
from fastgrad._inputs.arguments import as_int
from fastgrad._inputs.containers import Reader
from fastgrad._inputs.options import as_number
from fastgrad._inputs.origins import CUDA, DASK, FRAMEWORKS, origin

# Whether a window has its left end, and its right end.
CLOSED = {
    "right": (False, True),
    "left": (True, False),
    "both": (True, True),
    "neither": (False, False),
}
_SECONDS = {"W": 604800, "D": 86400, "h": 3600, "m": 60, "s": 1} | {
    unit: Fraction(1, 1000**n) for n, unit in enumerate(["ms", "us", "ns", "ps", "fs", "as"], 1)
}


def is_length_of_time(window: Any) -> bool:
    return isinstance(window, (np.timedelta64, datetime.timedelta))


def _tick(dtype: np.dtype, name: str) -> Any:
    unit, count = np.datetime_data(dtype)
    if unit not in _SECONDS:
        raise TypeError(f"{name} has dtype {dtype}; expected a unit of fixed length, weeks at most")
    return count * _SECONDS[unit]


def _of_times(by: np.ndarray, window: Any) -> tuple[np.ndarray, Any]:
    if not is_length_of_time(window):
        raise TypeError(f"window is {window!r}; expected a timedelta, since by holds times")
    if by.dtype.kind == "M" and np.datetime_data(by.dtype)[0] in ("Y", "M"):
        by = by.astype("M8[D]")
    if isinstance(window, np.timedelta64) or hasattr(window, "to_timedelta64"):  # as pandas' has
        window = window if isinstance(window, np.timedelta64) else window.to_timedelta64()
        seconds = int(window.astype(INT64)) * _tick(window.dtype, "window")
    else:
        seconds = window // datetime.timedelta(microseconds=1) * _SECONDS["us"]
    if seconds <= 0:
        raise ValueError(f"window is {window!r}; expected a positive length")
    ticks = Fraction(seconds) / _tick(by.dtype, "by")
    # All lengths between two whole numbers have the same windows.
    length = int(ticks) if ticks.denominator == 1 else math.floor(ticks) + 0.5
    return by.astype(native(by.dtype), copy=False).view(INT64), length


def in_ticks(by: Any, window: Any) -> tuple[Any, Any, bool]:
    """Return both as plain numbers, and whether they were times."""
    if by is None:
        if is_length_of_time(window):
            raise TypeError(f"window is {window!r}; expected a count, since by is not given")
        if (count := as_int(window, "window")) < 1:
            raise ValueError(f"window is {count}; expected at least 1")
        return None, count, False
    timed = False
    if origin(by) not in (*FRAMEWORKS, CUDA):
        array, unit, _ = Reader("by").unpack(by)
        array = np.asarray(array) if origin(array) == DASK else array
        if isinstance(array, np.ndarray) and array.dtype.kind in "OSU":
            raise TypeError(
                f"by has dtype {array.dtype}; expected numbers, datetime64 or timedelta64"
            )
        timed = isinstance(array, np.ndarray) and is_time(array.dtype)
        by = array if unit is None or timed else asarray(by, "by")  # which refuses the unit
    if timed:
        by, window = _of_times(asarray(by, "by"), window)
    elif is_length_of_time(window) or isinstance(window, str) or window is None:
        raise TypeError(f"window is {window!r}; expected a number, since by holds numbers")
    elif not (window := as_number(window, "window")) > 0:
        raise ValueError(f"window is {window!r}; expected a positive length")
    return by, float(min(window, 2**1023)) if window >= 2**63 else window, timed
