"""Which library an argument comes from. Libraries are recognised, never imported."""

import contextvars
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fastgrad._runtime.plans import StandIn
from fastgrad._runtime.threads import setting

PYTHON, HOST, CUDA = "a Python value", "a host array", "a CUDA array"
TORCH, DASK = "a PyTorch tensor", "a Dask array"
JAX, PADDLE = "a JAX array", "a Paddle tensor"  # only while they are adopted
STAND_IN = "a stand-in for an array"  # while a call is recorded
FRAMEWORKS = (TORCH, JAX, PADDLE)
_PYTHON_TYPES = (int, float, complex, str, list, tuple, range, slice, type(None), type(...))

_adopted: contextvars.ContextVar[tuple[Any, str]] = contextvars.ContextVar(
    "adopted", default=((), HOST)
)


def adopting(arrays: type, name: str) -> Callable[[Any], Any]:
    """Return a decorator under which these arrays have their own origin, and are not NumPy's."""
    return setting(_adopted, (arrays, name))


def is_instance(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_masked(value: Any) -> bool:
    return is_instance(value, "numpy.ma", "MaskedArray")


def is_labelled(value: Any) -> bool:
    return is_instance(value, "xarray", "DataArray") or is_instance(value, "xarray", "Variable")


def unwrap(value: Any) -> Any:
    return value.data if is_labelled(value) else value


def origin(value: Any) -> str:
    """Say where an unwrapped argument comes from, in the words of an error message."""
    if type(value) is np.ndarray:
        return HOST
    if isinstance(value, _PYTHON_TYPES):
        return PYTHON
    if is_instance(value, "torch", "Tensor"):
        return TORCH
    if isinstance(value, np.generic):
        return PYTHON
    if is_instance(value, "dask.array", "Array"):
        return DASK
    if isinstance(value, _adopted.get()[0]):
        return _adopted.get()[1]
    # Numba is slow to build the interface, and its simulator has none.
    if hasattr(value, "__cuda_ndarray__") or hasattr(value, "__cuda_array_interface__"):
        return CUDA
    return STAND_IN if type(value) is StandIn else HOST


def mixed(name: str, value: Any, main: str) -> TypeError:
    return TypeError(
        f"{name} is {origin(value)} ({type(value).__name__}) but the main argument is {main}; "
        "expected both to be of one kind"
    )


def main_argument(arguments: Iterable[Any]) -> Any:
    """Return the first array, unwrapped, or None where all are Python values."""
    for argument in arguments:
        if origin(array := unwrap(argument)) != PYTHON:
            return array
    return None
