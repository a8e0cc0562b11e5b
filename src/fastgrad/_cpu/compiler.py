"""Compiling kernels on first use, and keeping them on disk."""

import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
from numba.core.registry import cpu_target
from numba.extending import overload, register_jitable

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


@functools.cache
def _build_id() -> bytes:
    """Numba's own check sees only the file that holds a kernel, and not those of its helpers."""
    package = Path(__file__).parent
    sources = [*sorted(package.rglob("*.py")), *sorted(package.parent.glob("*.py"))]
    target = numba.__version__, cpu_target.target_context.codegen().magic_tuple()
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources)) + repr(target).encode()).digest()


def compile_cached(decorator: Any, function: Any, signature: Any, **options: Any) -> Any:
    """Compile under a name of its own, which gives each variant its own files in the cache.

    Variants that share an index file can swap their code when two processes write it at once.
    """
    variant = hashlib.sha256(_build_id() + repr(signature).encode()).hexdigest()[:16]
    renamed = FunctionType(function.__code__, function.__globals__, function.__name__)
    renamed.__qualname__ = f"{function.__name__}_{variant}"
    try:
        return decorator(signature, cache=True, **options)(renamed)
    except (RuntimeError, OSError):  # no folder is writable, or the disk is full
        return decorator(signature, **options)(renamed)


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
