"""Options that are numbers, although they may have come as any library's array."""

import numbers
import sys
from typing import Any

import numpy as np

from fastgrad import _inputs
from fastgrad._core.dtypes import ORDERED, is_time, kind
from fastgrad._inputs.origins import CUDA, FRAMEWORKS, is_instance, origin


def _needs_gradient(option: Any) -> bool:
    if is_instance(option, "torch", "Tensor"):
        dual = sys.modules["torch.autograd.forward_ad"].unpack_dual(option)
        return option.requires_grad or dual.tangent is not None
    return is_instance(option, "paddle", "Tensor") and not option.stop_gradient


def on_host(option: Any, name: str) -> Any:
    """As Python or NumPy holds it. No gradient reaches an option, so none may want one."""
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
    """An option as a Python number, a time or None. Files hold a number as an array of one."""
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
