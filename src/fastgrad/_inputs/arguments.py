"""Checks of the arguments that are not arrays: flags, integers, shapes, axes and options."""

import operator
import sys
import warnings
from collections.abc import Collection
from types import FrameType
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from fastgrad._core.records import Shape


def _outermost_frame() -> tuple[FrameType, int]:
    """Find the package's last frame on the way up from a caller here, and how far up it is."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_back.f_globals.get("__name__", "").startswith("fastgrad."):
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(message: str) -> None:
    """Blame the first caller outside the package."""
    warnings.warn(message, stacklevel=_outermost_frame()[1] + 1)


def called_function() -> str:
    """Return the name of the public function that is running, for an error's message."""
    return _outermost_frame()[0].f_code.co_name


def as_flag(value: Any, name: str) -> bool:
    """Take a bool, a number, None, or an array of one number. Any other object would be true."""
    if type(value) is bool:
        return value
    single = getattr(value, "shape", None) in ((), (1,)) and not isinstance(value, (str, bytes))
    if value is None or isinstance(value, (int, float)) or single:
        return bool(value)
    raise TypeError(f"{name} is {value!r}; expected True or False")


def as_int(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    if not isinstance(value, (bool, np.bool_)):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{name} is {value!r}; expected an integer")


def as_ints(values: Any, name: str) -> tuple[int, ...]:
    """Take a sequence of integers, or a single one."""
    if not isinstance(values, (tuple, list, range)) and not getattr(values, "ndim", 0):
        return (as_int(values, name),)
    return tuple([n if type(n) is int else as_int(n, f"an entry of {name}") for n in values])


def as_shape(value: Any, name: str) -> Shape:
    shape = as_ints(value, name)
    if shape and min(shape) < 0:
        raise ValueError(f"{name} is {shape}; expected no negative length")
    return shape


def as_axis(value: Any, ndim: int, name: str = "axis") -> int:
    axis = value if type(value) is int else as_int(value, name)
    if not -ndim <= axis < ndim:
        raise AxisError(axis, ndim, None if name == "axis" else name)
    return axis % ndim


def listed_axes(value: Any, ndim: int) -> list[int]:
    """Return the axes to reduce, in the order in which they were given."""
    if value is None:
        return list(range(ndim))
    return [as_axis(axis, ndim) for axis in as_ints(value, "axis")]


def as_axes(value: Any, ndim: int) -> tuple[int, ...]:
    """Return the distinct axes to reduce, in ascending order."""
    if value is None:
        return tuple(range(ndim))
    if type(value) is int:
        return (as_axis(value, ndim),)
    axes = sorted(listed_axes(value, ndim))
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis is {value!r}; expected no repeated axis")
    return tuple(axes)


def check_option(value: Any, name: str, options: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in options:
        raise ValueError(f"{name} is {value!r}; expected one of {', '.join(map(repr, options))}")
