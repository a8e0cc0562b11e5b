"""Decorators for what a call works out from layouts alone, and for the kernels that it runs."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from fastgrad._cuda.tuning import MOST_THREADS

Function = TypeVar("Function", bound=Callable[..., Any])

_planners: list[Any] = []


def planner(function: Function) -> Function:
    _planners.append(functools.lru_cache(256)(function))
    return _planners[-1]


def forget_plans() -> None:
    """For whoever changes `tuning`."""
    for remembered in _planners:
        remembered.cache_clear()


def variants(factory: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that makes a kernel. Its arguments tell the kernel's files on disk apart."""

    @functools.cache
    def make(*choices: Any) -> Any:
        kernel = factory(*choices)
        kernel.variant = (factory.__name__, *choices)
        return kernel

    return make


def three_blocks_fit(kernel: Any) -> Any:
    """Have the assembler save registers, for a kernel that mostly waits for memory."""
    kernel.options = {"launch_bounds": (MOST_THREADS, 3)}
    return kernel
