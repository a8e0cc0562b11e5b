"""Which library an argument comes from. Libraries are recognised, never imported."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

PYTHON, HOST, CUDA, TORCH, DASK = (
    "a Python value",
    "a host array",
    "a CUDA array",
    "a PyTorch tensor",
    "a Dask array",
)
_PYTHON_TYPES = (int, float, complex, str, list, tuple, range, slice, type(None), type(...))


def is_instance(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_masked(value: Any) -> bool:
    return is_instance(value, "numpy.ma", "MaskedArray")


def is_labelled(value: Any) -> bool:
    return is_instance(value, "xarray", "DataArray") or is_instance(value, "xarray", "Variable")


def unwrap(value: Any) -> Any:
    return value.data if is_labelled(value) else value


def origin(value: Any) -> str:
    """Where an unwrapped argument comes from, in the words of an error message."""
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
    # Numba is slow to build the interface, and its simulator has none.
    if hasattr(value, "__cuda_ndarray__") or hasattr(value, "__cuda_array_interface__"):
        return CUDA
    return HOST


def mixed(name: str, value: Any, main: str) -> TypeError:
    return TypeError(
        f"{name} is {origin(value)} ({type(value).__name__}) but the main argument is {main}; "
        "expected both to be of one kind"
    )


def main_argument(arguments: Iterable[Any]) -> Any:
    """The first array, unwrapped, or None where all are Python values."""
    for argument in arguments:
        if origin(array := unwrap(argument)) != PYTHON:
            return array
    return None
