"""Lending the plain Python functions of `_math` to a compiler, which leaves them as they are."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any


def rebound(function: Any, decorate: Callable[[Any], Any], **replaced: Any) -> Any:
    """Decorate a copy of `function`, which calls such copies of the functions that it names."""

    @functools.cache
    def copy_of(original: Any) -> Any:
        names = {**original.__globals__, **replaced}
        for name in original.__code__.co_names:
            if name not in replaced and isinstance(names.get(name), FunctionType):
                names[name] = copy_of(names[name])
        return decorate(FunctionType(original.__code__, names))

    return copy_of(function)


def with_builtins(function: Any, **builtins: Any) -> Any:
    """Make a copy that calls these, under new names, since Numba refuses another `range`."""
    code = function.__code__
    names = tuple(f"own_{name}" if name in builtins else name for name in code.co_names)
    known = {**function.__globals__, **{f"own_{name}": own for name, own in builtins.items()}}
    return FunctionType(code.replace(co_names=names), known, closure=function.__closure__)
