"""Which calls gain. The unit of work is a few nanoseconds of the library's time."""

from collections.abc import Callable
from typing import Any

import numpy as np

LEAST_WORK = 2**17  # below it fastgrad would spend as long on planning, or try its plain loops
TOO_SMALL = "too small to gain"


def size_of(value: Any) -> int:
    """Count the entries of an array, or guess those of a list, without converting either."""
    if type(value) is np.ndarray:
        return value.size
    size = 1
    for _ in range(3):
        if type(value) not in (list, tuple) or not value:
            break
        size, value = size * len(value), value[0]
    own = getattr(value, "size", 1)
    return size * own if type(own) is int else size


def per_entry(work: float, name: str, place: int = 0) -> Callable[..., float]:
    """For a function whose array is the argument at this `place`, or of this `name`."""
    return lambda *args, **kwargs: work * size_of(args[place] if args else kwargs.get(name))
