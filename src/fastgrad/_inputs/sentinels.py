"""The values of `nodata`, as each dtype holds them."""

import math
from typing import Any

import numpy as np

from fastgrad._core.dtypes import BOOL, INT64, is_time, kind, native
from fastgrad._core.records import Sentinels

_FEW = 16  # for so many, a pass for each is quicker than sorting


def _held_as_time(time: Any, dtype: np.dtype, name: str) -> np.ndarray | None:
    if time.dtype.kind != dtype.kind:
        expected = dtype.type.__name__ if is_time(dtype) else "real number"
        raise TypeError(f"{name} is {time!r}; expected one {expected}, to go with {dtype}")
    held = np.array(time).astype(dtype)
    return held if held.astype(time.dtype) == time else None


def held_as(nodata: Any, dtype: np.dtype, name: str = "nodata") -> np.ndarray | None:
    """Return the number `nodata` in native `dtype`, or None if no value can match it."""
    if isinstance(nodata, np.datetime64 | np.timedelta64):
        return _held_as_time(nodata, dtype, name)
    if nodata is None or nodata != nodata:
        return None
    if is_time(dtype):  # a number counts its ticks
        ticks = held_as(nodata, INT64)
        return None if ticks is None else ticks.view(dtype)
    if kind(dtype) != "f":
        low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        fits = low <= nodata <= high and nodata == int(nodata)
        return np.array(int(nodata), dtype) if fits else None
    try:
        with np.errstate(over="ignore"):
            held = np.array(float(nodata)).astype(dtype)
    except OverflowError:
        return None
    return None if math.isinf(held) and not math.isinf(nodata) else held


def matchable(sentinels: Sentinels, dtype: np.dtype) -> list[np.ndarray]:
    """Return those that a value of `dtype` can equal, in that dtype."""
    if kind(dtype) in "Vc":  # which is refused later, by name
        return []
    return [held for each in sentinels if (held := held_as(each, native(dtype))) is not None]


def bits_of(held: np.ndarray) -> int:
    return int(held.view(f"u{held.itemsize}"))


def nans_among(sentinels: Sentinels) -> Sentinels:
    return tuple([each for each in sentinels if each != each][:1])


def unequal(array: np.ndarray, sentinels: Sentinels) -> np.ndarray:
    """Mark where `array`, in its own dtype, is none of them."""
    array, held = np.asarray(array), matchable(sentinels, array.dtype)
    with np.errstate(invalid="ignore"):
        if len(held) > _FEW:
            return np.isin(array, np.stack(held), invert=True)
        kept = np.ones_like(array, bool)
        for each in held:
            kept &= array != each
    return kept
