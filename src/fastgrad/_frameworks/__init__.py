"""What the libraries' modules share. This file makes their versions of the public functions."""

from collections.abc import Callable
from typing import Any

import fastgrad

Function = Callable[..., Any]


def adapter(module: str, adapt: Callable[[Function], Function]) -> Any:
    """Return what makes a module's version of a public function, where pickle will find it."""

    def adapted(public: Any) -> Function:
        function = adapt(public.__wrapped__)
        function.__module__ = module
        return function

    return adapted


def names_in(namespace: dict[str, Any]) -> list[str]:
    """Return the `__all__` of a framework's module."""
    return [name for name in fastgrad.__all__ if name in namespace]
