"""Lending the plain Python functions of `_core` to a compiler, which leaves them as they are."""

from collections.abc import Callable
from types import FunctionType
from typing import Any


def rebound(function: Any, decorate: Callable[[Any], Any], **replaced: Any) -> Any:
    """Decorate a copy of `function`, which calls such copies of the functions that it names."""
    names = {**function.__globals__, **replaced}
    for name in function.__code__.co_names:
        if name not in replaced and isinstance(names.get(name), FunctionType):
            names[name] = rebound(names[name], decorate, **replaced)
    return decorate(FunctionType(function.__code__, names))
