"""Every function, always returning tensors. Importing this registers `torch.ops.fastgrad`.

>>> fastgrad.torch.nanmedian([torch.tensor([1.0, 8.0]), torch.tensor([3.0, 4.0])], 0)
tensor([2., 6.])
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from fastgrad._ops.primitive import FUNCTIONS
from fastgrad._ops.slice_key import slice_key
from fastgrad.torch import _operators  # noqa: F401
from fastgrad.torch._frames import are_frames, on_frames
from fastgrad.torch._tensors import as_tensors, stacked


def _on_tensors(function: Callable[..., Any], arrays: tuple[str, ...]) -> Callable[..., Any]:
    parameters, first = list(inspect.signature(function).parameters), arrays[0].strip("*[]")
    variadic, nested = arrays[0].startswith("*"), arrays[0].startswith("[")
    reduces = "keepdims" in parameters or "labels" in parameters

    def each(values: Any) -> list[Any]:
        return as_tensors({f"{first}[{i}]": stacked(value) for i, value in enumerate(values)})

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if variadic:
            return function(*each(args), **kwargs)
        leading = dict(zip(parameters, args, strict=False))
        named = {**leading, **kwargs}
        others = {name: named[name] for name in arrays[1:] if named.get(name) is not None}
        if reduces and len(named) == len(args) + len(kwargs) and are_frames(named.get("x"), others):
            return on_frames(function, named, others, len(args))
        if first in named and nested:
            named[first] = each(named[first])
        elif first in named:
            given = {name: stacked(named[name]) for name in arrays if name in named}
            # The primitive converts the others, and knows which to cast.
            named.update({**given, first: as_tensors(given, only=first)[0]})
        positional = [*[named[name] for name in leading], *args[len(leading) :]]
        return function(*positional, **{name: named[name] for name in kwargs})

    call.__module__ = __name__
    return call


globals().update({f.__name__: _on_tensors(f, arrays) for f, arrays in FUNCTIONS.items()})
__all__ = ["slice_key"]
__all__ += sorted(function.__name__ for function in FUNCTIONS)
