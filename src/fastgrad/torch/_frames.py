"""Reducing a sequence of tensors as arrays, which need not be stacked, where PyTorch won't mind."""

import functools
import inspect
from typing import Any

import torch
from torch import Tensor

from fastgrad._api import FUNCTIONS, SEQUENCES, holds_tensors, is_eager_tensor
from fastgrad._core.records import tuple_like
from fastgrad._frameworks import Function
from fastgrad._inputs.origins import HOST, PYTHON, origin, unwrap
from fastgrad._runtime.threads import limited_to
from fastgrad.torch._habits import call_on_tensors
from fastgrad.torch._operators import is_watched
from fastgrad.torch._tensors import DTYPES, TENSORS, to_array, to_tensor


def _is_on_host(value: Any) -> bool:
    return origin(unwrap(value)) in (HOST, PYTHON) and not holds_tensors(value)


def _are_frames(x: Any, others: dict[str, Any]) -> bool:
    """`others` are the call's other arrays."""
    if torch.compiler.is_compiling():
        return False
    tensors = [*x, *others.values()]
    return (
        all(isinstance(t, Tensor) and t.is_cpu and t.layout == torch.strided for t in tensors)
        and len({(tensor.shape, tensor.dtype) for tensor in x}) == 1
        and x[0].dtype in (*DTYPES, torch.bfloat16)
        and not is_watched(tensors)
    )


def _on_frames(
    function: Function, named: dict[str, Any], others: dict[str, Any], positional: int
) -> Any:
    arrays = {name: to_array(tensor) for name, tensor in others.items()}
    items = list({**named, **arrays, "x": [*map(to_array, named["x"])]}.items())
    with limited_to(torch.get_num_threads()):
        found = function(*dict(items[:positional]).values(), **dict(items[positional:]))
    if not isinstance(found, tuple):
        return to_tensor(found)
    return tuple_like(found, map(to_tensor, found))


def on_tensors(function: Function) -> Function:
    """Wrap a public function, so that it takes such frames, and makes a tensor of anything else."""
    parameters = list(inspect.signature(function).parameters)
    stacking = TENSORS.converting(function)
    takes_frames = "keepdims" in parameters or "labels" in parameters
    _, *names = FUNCTIONS[function].arrays

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if args and is_eager_tensor(args[0]):
            return call_on_tensors(stacking, args, kwargs)
        named = {**dict(zip(parameters, args, strict=False)), **kwargs}
        if (
            takes_frames
            and isinstance(named.get("x"), SEQUENCES)
            and len(named) == len(args) + len(kwargs)
        ):
            # Frames take a host array as it is.
            others = {name: named[name] for name in names if not _is_on_host(named.get(name))}
            if _are_frames(named["x"], others):
                return _on_frames(function, named, others, len(args))
        return stacking(*args, **kwargs)

    return call
