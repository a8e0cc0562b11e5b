"""Which adapter or back end an argument belongs to. Frameworks are recognised, never imported."""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np

from fastgrad._backend import Backend
from fastgrad._setup import load

Function = TypeVar("Function", bound=Callable[..., Any])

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
    if isinstance(value, _PYTHON_TYPES):
        return PYTHON
    if is_instance(value, "torch", "Tensor"):
        return TORCH
    if isinstance(value, np.generic):
        return PYTHON
    if is_instance(value, "dask.array", "Array"):
        return DASK
    # The simulator's arrays have only the second attribute.
    if hasattr(value, "__cuda_array_interface__") or hasattr(value, "__cuda_ndarray__"):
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


def backend_for(*arrays: Any) -> Backend:
    if (arrays and type(arrays[0]) is np.ndarray) or origin(main := main_argument(arrays)) != CUDA:
        return load("fastgrad._cpu")
    return load("fastgrad._cuda").backend_for(main)


def _adapted(name: str, main: Any) -> Callable[..., Any] | None:
    source = origin(main)
    if source == TORCH:
        if not sys.modules["torch"].compiler.is_compiling():  # which traces only plain imports
            load("fastgrad._adapters.torch")
        from fastgrad._adapters import torch

        return getattr(torch, name)
    if source == DASK:
        dask = load("fastgrad._adapters.dask")
        if name not in dask.__all__:
            raise TypeError(
                f"{name} does not take Dask arrays; expected one in memory, as .compute() gives"
            )
        return getattr(dask, name)
    return None


def adaptable(*arrays: str) -> Callable[[Function], Function]:
    """Hand a call on tensors or Dask arrays to the adapter's function of the same name.

    `arrays` names the leading parameters that hold arrays. `"*name"` stands for any number of
    positional arrays, and `"[name]"` for one sequence of them.
    """
    variadic, nested = arrays[0].startswith("*"), arrays[0].startswith("[")
    names = [name.strip("*[]") for name in arrays]

    def decorate(function: Function) -> Function:
        name = function.__name__

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if args and type(args[0]) is np.ndarray:
                return function(*args, **kwargs)
            given = args if variadic else [*args[: len(names)], *[kwargs.get(n) for n in names]]
            if nested and isinstance(sequence := args[0] if args else given[0], list | tuple):
                given = sequence
            return (_adapted(name, main_argument(given)) or function)(*args, **kwargs)

        return cast(Function, call)

    return decorate
