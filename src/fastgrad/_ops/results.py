"""What every statistic does with its results: their dtype, and the places that have no value."""

import functools
from typing import Any, TypeAlias

import numpy as np

from fastgrad._core.backend import Array, Backend, Selected
from fastgrad._core.dtypes import FLOAT64, blank_of, has_nan, is_time
from fastgrad._inputs.origins import is_instance
from fastgrad._inputs.sentinels import held_as
from fastgrad._math.order import interpolates
from fastgrad._ops.primitive import Spec

Specs: TypeAlias = tuple[Spec, Spec | None, Spec | None, Spec]  # those of `Selected`
_FLOATS = ("float16", "bfloat16", "float32", "float64")


def as_float_name(dtype: Any) -> str | None:
    """The option `dtype`, as a name that any library can hold."""
    if dtype is None or (isinstance(dtype, str) and dtype in _FLOATS):
        return dtype
    try:
        is_foreign = is_instance(dtype, "torch", "dtype") or is_instance(dtype, "paddle", "dtype")
        name = str(dtype).split(".")[-1] if is_foreign else np.dtype(dtype).name
    except (TypeError, ValueError):
        name = None
    if name not in _FLOATS:
        raise TypeError(f"dtype is {dtype!r}; expected a float dtype of 16, 32 or 64 bits")
    return name


@functools.cache
def float_named(name: str) -> np.dtype:
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(as_float_name(name))


def result_dtype(of_x: np.dtype, method: int, asked: str | None) -> np.dtype:
    if asked is None:
        return FLOAT64 if interpolates(method) and not has_nan(of_x) else of_x
    if is_time(of_x):
        raise TypeError(f"dtype is {asked!r}; expected None, since x of {of_x} keeps its dtype")
    return float_named(asked)


def fitted(number: Any, dtype: np.dtype, name: str) -> np.ndarray | None:
    """An option's number in `dtype`. A float rounds, but must not overflow."""
    if number is None:
        return None
    held = held_as(number, dtype, name)
    if number != number and has_nan(dtype):
        held = np.array(blank_of(dtype), dtype)
    if held is None:
        raise ValueError(f"{name} is {number!r}; expected a number that {dtype} can hold")
    return held


def allocate(backend: Backend, specs: Specs, marks_empty: bool) -> Selected:
    values, pairs, weight, empty = specs
    return Selected(
        backend.empty(values.shape, values.dtype),
        pairs and backend.empty(*pairs),
        weight and backend.empty(*weight),
        backend.empty(*empty) if marks_empty else None,
    )


def fill_blank(backend: Backend, out: Selected) -> None:
    """The results where `x` has no entries at all."""
    for array, blank in zip(out, (blank_of(out.values.dtype), -1, 0, 1), strict=True):
        if array is not None:
            backend.copy(array, backend.constant(blank, array.dtype))


def no_values(part: str, dtype: np.dtype, option: str) -> ValueError:
    return ValueError(
        f"x has a {part} with no values, and the result's dtype {dtype} has no NaN; "
        f"expected a value in every {part}, an x of floats, a fill_value, or {option}"
    )


def as_result(backend: Backend, array: Array, mask: np.ndarray | None) -> Any:
    """The caller's kind of array; or for NumPy, a scalar where it has no axes."""
    result = backend.export(array)
    if mask is not None:
        result = np.ma.MaskedArray(result, np.broadcast_to(mask, result.shape).copy())
    return result[()] if not array.ndim and isinstance(result, np.ndarray) else result


def deliver(backend: Backend, out: Selected, masked: bool, fill: np.ndarray | None = None) -> Any:
    """The values, the positions and the weights, as the caller's kind of array."""
    if fill is not None and out.values.size:
        backend.fill_empty(out.values, out.empty, fill)
    values = as_result(backend, out.values, out.empty if masked else None)
    pairs = None if out.pairs is None else backend.export(out.pairs)
    return values, pairs, None if out.weight is None else backend.export(out.weight)
