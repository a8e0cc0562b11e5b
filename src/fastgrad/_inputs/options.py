"""Checking the options of a statistic. A number may have come as any library's array."""

import numbers
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgrad import _inputs
from fastgrad._core.dtypes import FLOAT64, ORDERED, blank_of, check_dtype, has_nan, is_time, kind
from fastgrad._core.records import Axes, Count, FloatName, Quantiles, Request, Scalar, Sentinels
from fastgrad._inputs.arguments import as_flag, as_int, as_ints
from fastgrad._inputs.origins import CUDA, FRAMEWORKS, is_instance, origin
from fastgrad._inputs.sentinels import held_as


def _needs_gradient(option: Any) -> bool:
    if is_instance(option, "torch", "Tensor"):
        dual = sys.modules["torch.autograd.forward_ad"].unpack_dual(option)
        return option.requires_grad or dual.tangent is not None
    return is_instance(option, "paddle", "Tensor") and not option.stop_gradient


def on_host(option: Any, name: str) -> Any:
    """Convert it for Python or NumPy. No gradient reaches an option, so none may want one."""
    if isinstance(option, (list, tuple)):
        return [
            each if type(each) in (int, float, bool) else on_host(each, name) for each in option
        ]
    if _needs_gradient(option):
        raise TypeError(f"{name} requires grad; expected a constant, as an option has no gradient")
    if is_instance(option, "jax.core", "Tracer"):
        raise TypeError(
            f"{name} is traced by JAX, but must be known when the call is made; pass Python "
            "numbers, as jax.jit does with its static_argnames"
        )
    if origin(option) in (*FRAMEWORKS, CUDA) and hasattr(option, "tolist"):
        return option.tolist()
    return option.copy_to_host() if hasattr(option, "__cuda_ndarray__") else option


def as_number(number: Any, name: str) -> Any:
    """Read an option as a Python number, a time or None. Files hold a number as an array of one."""
    if number is None or type(number) in (int, float):
        return number
    if isinstance(number, numbers.Real) and not isinstance(number, np.generic):
        return number
    array = _inputs.asarray(on_host(number, name), name)
    if array.size == 1 and is_time(array.dtype):
        return array.ravel()[0]
    if array.size != 1 or (kind(array.dtype) not in ORDERED.kinds and array.dtype.kind != "f"):
        raise TypeError(f"{name} is {number!r}; expected one real number")
    return array.item() if array.dtype.kind in "biu" else float(array.item())


_FLOATS = ("float16", "bfloat16", "float32", "float64")


def as_float_name(dtype: Any, option: str) -> str | None:
    """Read the option `dtype` as a name that any library can hold."""
    if dtype is None or (isinstance(dtype, str) and dtype in _FLOATS):
        return dtype
    try:
        is_foreign = is_instance(dtype, "torch", "dtype") or is_instance(dtype, "paddle", "dtype")
        name = str(dtype).split(".")[-1] if is_foreign else np.dtype(dtype).name
    except (TypeError, ValueError):
        name = None
    if name not in _FLOATS:
        raise TypeError(f"{option} is {dtype!r}; expected a float dtype of 16, 32 or 64 bits")
    return name


def as_q(q: Any, name: str = "q") -> float | tuple[float, ...]:
    """Python floats pass without NumPy, which `torch.compile` could not trace."""
    q = q if type(q) is float else on_host(q, name)
    several = isinstance(q, (list, tuple))
    if not all(type(value) in (int, float) for value in (q if several else [q])):
        array = _inputs.asarray(q, name)
        check_dtype(array.dtype, name, ORDERED)
        if array.ndim > 1:
            raise ValueError(f"q has shape {array.shape}; expected a number or a 1-D sequence")
        q, several = array.astype(FLOAT64).tolist(), array.ndim == 1
    for value in q if several else [q]:
        if not 0 <= value <= 1:
            raise ValueError(f"q holds {value}; expected a number in [0, 1]")
    return tuple([float(value) for value in q]) if several else float(q)


def as_sentinels(nodata: Any, name: str = "nodata") -> Sentinels:
    if nodata is None or type(nodata) in (int, float):
        return () if nodata is None else (nodata,)
    nodata = on_host(nodata, name)
    if not (isinstance(nodata, (list, tuple, range, set)) or getattr(nodata, "ndim", 0) == 1):
        return (as_number(nodata, name),)
    return tuple([as_number(each, name) for each in nodata if each is not None])


def as_nodata(sentinels: Sentinels) -> Any:
    """Spell them as a primitive takes them: None, one number, or a tuple of several."""
    return sentinels if len(sentinels) > 1 else sentinels[0] if sentinels else None


def as_axis_option(axis: Any, name: str) -> Any:
    if axis is None or type(axis) is int:
        return axis
    is_single = not isinstance(axis, (tuple, list, range)) and not getattr(axis, "ndim", 0)
    return as_int(axis, name) if is_single else as_ints(axis, name)


def as_count(count: Any, name: str) -> int:
    if (least := as_int(count, name)) < 1:
        raise ValueError(f"{name} is {least}; expected at least 1")
    return least


_CHECKS: dict[Any, Callable[[Any, str], Any]] = {
    bool: as_flag,
    int: as_int,
    Axes: as_axis_option,
    Count: as_count,
    FloatName: as_float_name,
    Quantiles: as_q,
    Scalar: as_number,
}
_CHECK_OF = {name: _CHECKS[kind] for name, kind in Request.__annotations__.items()}


def as_request(**options: Any) -> Request:
    """Check each option as its field's annotation says."""
    return Request(**{name: _CHECK_OF[name](value, name) for name, value in options.items()})


def cast_option(number: Any, dtype: np.dtype, name: str) -> np.ndarray | None:
    """Cast an option's number to `dtype`. A float rounds, but must not overflow."""
    if number is None:
        return None
    held = held_as(number, dtype, name)
    if number != number and has_nan(dtype):
        held = np.array(blank_of(dtype), dtype)
    if held is None:
        raise ValueError(f"{name} is {number!r}; expected a number that {dtype} can hold")
    return held
