"""Choosing between a plain loop and the tuned engine.

The engine takes longer to compile, and leans on Numba's internals. So the loops take small calls,
and every call where it cannot be had.
"""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

import numba

from fastgrad._core.arguments import warn
from fastgrad._core.setup import load
from fastgrad._cpu import limits
from fastgrad._cpu.cache import CannotCompile

_usable = not numba.config.DISABLE_JIT
_elements_so_far: Counter[str] = Counter()  # that each kernel's plain loop has taken on trial


def _is_worth_compiling(name: str, elements: int) -> bool:
    """A first try is not. A program that keeps calling is, once it has lost some milliseconds."""
    if elements > limits.TRIAL_CALL or _elements_so_far[name] >= limits.TRIAL_TOTAL:
        return True
    _elements_so_far[name] += elements
    return False


@functools.cache
def _tuned(name: str) -> Callable[..., Any]:
    try:
        return getattr(load("fastgrad._cpu.fast.backend"), name)
    except Exception as error:
        raise CannotCompile(f"{type(error).__name__}: {error}") from error


def _give_up(error: CannotCompile) -> None:
    global _usable
    warns, _usable = _usable, False
    if warns:
        warn(
            f"fastgrad's tuned kernels do not compile with Numba {numba.__version__}, so its plain "
            f"loops take over: the same results, more slowly. The cause: {error}"
        )


def engine_compiles() -> bool:
    """For a caller that has no plain loop to fall back on."""
    if _usable:
        try:
            _tuned("compile_digits")()
        except CannotCompile as error:
            _give_up(error)
    return _usable


def plain_or_fast(
    name: str, plain: Callable[..., Any], size: Callable[..., int], by_size_alone: bool = False
) -> Callable[..., Any]:
    """The engine compiles before it changes any input, so `plain` can take over at any point."""

    def run(*arguments: Any) -> Any:
        elements = size(*arguments)
        if elements <= (limits.PLAIN_SUM if by_size_alone else limits.PLAIN_CALL):
            return plain(*arguments)
        if _usable and (by_size_alone or _is_worth_compiling(name, elements)):
            try:
                return _tuned(name)(*arguments)
            except CannotCompile as error:
                _give_up(error)
        return plain(*arguments)

    return run
