"""What a kernel can be given: ints, floats, `Words`, and tuples whose items are all alike.

Numba's own launch takes a millisecond to type and unpack a few arrays and tuples of strides.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.records import Shape
from fastgrad._core.shapes import contiguous_strides


class Words(NamedTuple):
    """Device memory, which a kernel sees as a contiguous array."""

    pointer: int
    shape: Shape
    dtype: np.dtype
    owner: Any


def _form(value: Any) -> Any:
    """Return a number's class. For a tuple, return its class, its length and its items' form."""
    return (type(value), len(value), _form(value[0])) if isinstance(value, tuple) else type(value)


def flatten(arguments: Sequence[Any]) -> tuple[tuple[Any, ...], list[Any]]:
    """Return each argument's form, which decides its type, and the numbers that Numba passes."""
    forms: list[Any] = []
    numbers: list[Any] = []
    for argument in arguments:
        if type(argument) is Words:
            pointer, shape, dtype, _ = argument
            strides = contiguous_strides(shape, dtype.itemsize)
            forms.append((Words, len(shape), dtype))
            numbers += (0, 0, math.prod(shape), dtype.itemsize, pointer, *shape, *strides)
        elif isinstance(argument, tuple):
            forms.append(_form(argument))
            numbers += chain(*argument) if isinstance(argument[0], tuple) else argument
        else:
            forms.append(type(argument))
            numbers.append(argument)
    return tuple(forms), numbers
