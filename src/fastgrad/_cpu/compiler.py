"""Compiling kernels on first use."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import overload, register_jitable

from fastgrad._cpu.cache import compile_cached
from fastgrad._cpu.ir.pointers import PointerType
from fastgrad._cpu.ir.structs import ConstantType, numba_type

Body = TypeVar("Body", bound=Callable[..., Any])
_OPTIONS = {"error_model": "numpy", "_nrt": False}


def inline(function: Body) -> Body:
    """A helper that becomes part of each kernel that calls it."""
    return register_jitable(forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def specialise(function: Body) -> Body:
    """As `inline`, but compiled for each constant argument, so that a loop over one unrolls."""
    options = {"forceinline": True, "no_cfunc_wrapper": True, **_OPTIONS}
    overload(function, options, strict=False, prefer_literal=True)(lambda *types: function)
    return function


class kernel:
    """A serial loop over machine words, which any thread can run without the GIL.

    `body.compile(x="f4", k=2)` returns the address of one variant: a string is the format of a
    pointer, and a number fixes a parameter, which must come last and is then not passed.
    """

    def __init__(self, body: Callable[..., int]) -> None:
        self.body = body
        self._variants: dict[tuple[Any, ...], Any] = {}

    def compile(self, **choices: str | int) -> int:
        key = tuple(choices.items())
        if key not in self._variants:
            parameters = inspect.signature(self.body).parameters.values()
            arguments = [_parameter_type(p.annotation, choices.get(p.name)) for p in parameters]
            built = compile_cached(numba.cfunc, self.body, numba.int64(*arguments), **_OPTIONS)
            self._variants.setdefault(key, built)
        return self._variants[key].address


def _parameter_type(annotation: Any, choice: str | int | None) -> Any:
    if choice is None:
        return numba_type(annotation)
    return PointerType(choice) if isinstance(choice, str) else ConstantType(int(choice))
