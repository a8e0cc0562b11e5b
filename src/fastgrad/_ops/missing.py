"""The two ways to say which entries a statistic skips: `nodata` and `where`."""

import math
import numbers
import re
from collections import Counter
from typing import Any

import numpy as np

from fastgrad import _host
from fastgrad._core.arguments import warn
from fastgrad._core.backend import Shape
from fastgrad._core.dtypes import BOOL, INT64, ORDERED, is_time, kind
from fastgrad._core.origins import FRAMEWORKS, is_labelled, origin
from fastgrad._core.shapes import broadcasts_to


def as_number(number: Any, name: str) -> Any:
    """An option as a Python number, a time or None. Files hold `nodata` as an array of one."""
    if number is None or type(number) in (int, float):
        return number
    if isinstance(number, numbers.Real) and not isinstance(number, np.generic):
        return number
    array = _host.asarray(number.tolist() if origin(number) in FRAMEWORKS else number, name)
    if array.size == 1 and is_time(array.dtype):
        return array.ravel()[0]
    if array.size != 1 or (kind(array.dtype) not in ORDERED.kinds and array.dtype.kind != "f"):
        raise TypeError(f"{name} is {number!r}; expected one real number")
    return array.item() if array.dtype.kind in "biu" else float(array.item())


def _held_as_time(time: Any, dtype: np.dtype, name: str) -> np.ndarray | None:
    if time.dtype.kind != dtype.kind:
        expected = dtype.type.__name__ if is_time(dtype) else "real number"
        raise TypeError(f"{name} is {time!r}; expected one {expected}, to go with {dtype}")
    held = np.array(time).astype(dtype)
    return held if held.astype(time.dtype) == time else None


def held_as(nodata: Any, dtype: np.dtype, name: str = "nodata") -> np.ndarray | None:
    """The number `nodata` in native `dtype`, or None if no value can match it."""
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


def nodata_bits(nodata: Any, dtype: np.dtype) -> int | None:
    held = held_as(nodata, dtype)
    return None if held is None else int(held.view(f"u{dtype.itemsize}"))


def check_where(shape: Shape, x_shape: Shape) -> None:
    if not broadcasts_to(shape, x_shape):
        raise ValueError(f"where has shape {shape}; expected one that broadcasts to {x_shape}")


def _has_names(dims: tuple[Any, ...]) -> bool:
    """xarray calls axes that were given no name dim_0, dim_1 and so on."""
    return not all(re.fullmatch(r"dim_\d+", str(dim)) for dim in dims)


def _is_ambiguous(shape: Shape, x_shape: Shape) -> bool:
    """Whether these lengths could be matched to the axes of `x` in more than one way."""
    wanted, offered = Counter(n for n in shape if n != 1), Counter(x_shape)
    return math.prod(math.perm(offered[n], count) for n, count in wanted.items()) > 1


def match_dimensions(where: Any, x: Any, x_shape: Shape) -> Any:
    """The data of an xarray `where`: by name if `x` has names too, and else by position."""
    if is_labelled(x) and set(where.dims) <= set(x.dims):
        ordered = where.transpose(*[dim for dim in x.dims if dim in where.dims]).data
        return ordered[(*[slice(None) if dim in where.dims else None for dim in x.dims], ...)]
    if is_labelled(x) and _has_names(x.dims) and _has_names(where.dims):
        raise ValueError(f"where has dimensions {where.dims}; expected only those of x, {x.dims}")
    if broadcasts_to(where.shape, x_shape) and _is_ambiguous(where.shape, x_shape):
        warn(
            f"where has dimensions {where.dims}, but x has no names. They go with the last axes of "
            f"its shape {x_shape} by position, although they would fit in another way too. "
            "Check their order, and then pass where.data"
        )
    return where.data
