"""Decorators that say how a kernel is to be compiled and cached."""

import functools
from collections.abc import Callable
from typing import Any

from fastgrad._cuda.tuning import MOST_THREADS


def variants(factory: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a function that makes a kernel. Its arguments tell the kernel's files on disk apart."""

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
