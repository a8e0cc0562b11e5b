"""What the plain loops of the medians share: their arithmetic, and seeing any array as slices."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload

from fastgrad._core.backend import MOST_COUNTED, Selected, Selection
from fastgrad._core.dtypes import BOOL, FLOAT64, INT64, NOT_A_TIME, blank_of, is_half, native
from fastgrad._core.records import MIDPOINT, Shape
from fastgrad._cpu.elementwise import as_numbers, copy, numbers
from fastgrad._cpu.loops import EXACT, helper
from fastgrad._math.order import interpolate, midpoint, time_between, wide_midpoint

Formula = Callable[..., Any]


def _by_kind(**formulas: Formula) -> Formula:
    """Choose the formula by NumPy's kind of the first argument, whether compiled or not."""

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


_TRUE = np.ones(1, BOOL)


@functools.lru_cache(256)
def rows_of(shape: Shape, axes: Shape) -> tuple[Shape, Shape, np.ndarray]:
    """Return the order that puts `axes` last, the shape (slices, n), and a mask that keeps all."""
    order = (*[axis for axis in range(len(shape)) if axis not in axes], *axes)
    length = math.prod(shape[axis] for axis in axes)
    rows = math.prod(shape) // length, length
    return order, rows, np.ndarray(rows, BOOL, _TRUE, 0, (0, 0))


@functools.lru_cache(4)
def as_floats(q: tuple[float, ...]) -> np.ndarray:
    return np.array(q, FLOAT64)


def kept_entries(x: np.ndarray, where: np.ndarray | None, selection: Selection) -> np.ndarray:
    kept = np.ones(x.shape, BOOL)
    if where is not None:
        kept &= numbers(where) == selection.keep
    if selection.nodata is not None:
        nodata = np.array(selection.nodata, f"u{x.itemsize}").view(native(x.dtype))
        with np.errstate(invalid="ignore"):
            kept &= numbers(x) != numbers(nodata)
    return kept


def without_nat(
    ticks: np.ndarray, kept: np.ndarray, skip_nan: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return what the loops are to keep, since they take NaT for a value, and spoiled slices."""
    is_nat = kept & (ticks == NOT_A_TIME)
    spoiled = is_nat.any(-1) & (not skip_nan)
    return kept & ~is_nat & ~spoiled[..., None], spoiled


def blank_for(out: Selected) -> float:
    return float(blank_of(out.values.dtype))


def as_rows(array: np.ndarray, axes: Shape) -> np.ndarray:
    order, rows, _ = rows_of(array.shape, axes)
    return array if axes == (1,) and array.ndim == 2 else array.transpose(order).reshape(rows)


def entries(
    x: np.ndarray, where: np.ndarray | None, selection: Selection
) -> tuple[np.ndarray, np.ndarray]:
    """Return `x` as numbers in (slices, n), and which of them are kept."""
    if where is not None or selection.nodata is not None:
        kept = as_rows(kept_entries(x, where, selection), selection.axes)
    else:
        kept = rows_of(x.shape, selection.axes)[2]
    return as_rows(numbers(x), selection.axes), kept


_NO_INDEX, _NO_WEIGHTS = np.empty((0, 0, 2), INT64), np.empty((0, 0), FLOAT64)
_NO_COUNTS = np.empty(0, INT64)


def for_loop(out: Selected, selection: Selection, shape: Shape) -> Selected:
    """Return arrays for a loop to fill. What is not wanted has no elements."""
    values, index, weight, counts = out
    if selection.dtype is None and not is_half(values.dtype):
        values = as_numbers(values).reshape(shape)
    else:
        values = np.empty(shape, FLOAT64)
    counts = _NO_COUNTS if counts is None else np.empty(shape[1], INT64)
    if index is None:
        return Selected(values, _NO_INDEX, _NO_WEIGHTS, counts)
    weight = np.empty(shape, FLOAT64) if weight is None else weight.reshape(shape)
    return Selected(values, index.reshape((*shape, 2)), weight, counts)


def write_back(out: Selected, found: Selected) -> None:
    """Round the values of `for_loop` into `out` if they are a copy, and narrow the counts."""
    if found.values.base is None:
        copy(out.values, found.values.reshape(out.values.shape))
    if out.counts is not None:
        is_exact = out.counts.itemsize == 8
        out.counts.flat = found.counts if is_exact else np.minimum(found.counts, MOST_COUNTED)
