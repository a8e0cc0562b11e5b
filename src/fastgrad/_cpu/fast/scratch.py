"""Laying out a thread's scratch, once, for both its planner and its kernel."""

import itertools
from typing import Any, TypeVar

from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES
from fastgrad._cpu.memory import LINE

Areas = TypeVar("Areas", bound=tuple[Any, ...])


def odd_lines(size: int) -> int:
    """Round up to an odd number of cache lines: rows that far apart do not evict each other."""
    return ((size + VECTOR_BYTES) // LINE + 1 | 1) * LINE


def lay_out(sizes: Areas) -> tuple[Areas, int]:
    """From a NamedTuple of each area's bytes to one of where each starts, and the bytes in all.

    Every area starts on a cache line, and has at least a vector's room to spare.
    """
    *starts, total = itertools.accumulate(map(odd_lines, sizes), initial=0)
    return type(sizes)(*starts), total  # type: ignore[arg-type]
