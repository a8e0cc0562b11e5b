"""Giving Numba its own version of a public function, for the calls that it supports."""

import inspect
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.errors import TypingError
from numba.extending import overload, register_jitable

from fastgrad._cpu.loops import EXACT

Check = Callable[[Any], bool]

compiled = register_jitable(**EXACT)


def is_integer(argument: Any) -> bool:
    return isinstance(argument, types.Integer | int)


def is_array_of(*kinds: type) -> Check:
    return lambda argument: isinstance(argument, types.Array) and isinstance(argument.dtype, kinds)


def supports(function: Any, usage: str, **checks: Check) -> Callable[[Any], Any]:
    """Decorate what returns the implementation, given the Numba types of the checked arguments."""

    def register(choose: Callable[..., Any]) -> Any:
        @overload(function, EXACT, strict=False)
        def typed(*args: Any, **kwargs: Any) -> Any:
            given = inspect.signature(function).bind(*args, **kwargs).arguments
            given = {name: t for name, t in given.items() if not isinstance(t, types.Omitted)}
            if not all(name in checks and checks[name](given[name]) for name in given):
                raise TypingError(f"in compiled code, fastgrad supports {function.__name__}{usage}")
            return choose(**given)

        return choose

    return register
