"""Compiling one variant of a CPU kernel, or loading it from disk."""

import functools
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from fastgrad._core.cache import through_files
from fastgrad._core.setup import undisturbed


class CannotCompile(Exception):
    """This Numba cannot build a kernel."""


def _compile(decorator: Any, function: Any, signature: Any, **options: Any) -> Any:
    def build(renamed: Any, files: Any) -> Any:
        return decorator(signature, cache=files is not None, **options)(renamed)

    cpu = cpu_target.target_context.codegen().magic_tuple()
    return through_files(build, function, ((signature, options), cpu), FunctionCache)


def compile_cached(decorator: Any, function: Any, signature: Any, **options: Any) -> Any:
    step = functools.partial(_compile, decorator, function, signature, **options)
    try:
        # A caller that is itself being compiled holds the lock that another thread would wait for.
        return step() if global_compiler_lock.is_locked() else undisturbed(step)
    except Exception as error:
        raise CannotCompile(f"{function.__name__}: {type(error).__name__}: {error}") from error
