"""What the libraries' files have in common: plain arrays, and the ends of a quantile."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastgrad._core.dtypes import is_wide_integer
from fastgrad.numpy._answers import Left, plain


def require_plain(value: Any) -> np.ndarray:
    if not isinstance(value, np.ndarray):
        raise Left("not a plain array")
    return plain(value)


def exceeds_floats(x: np.ndarray) -> bool:
    """Say whether it has integers that a library which works in float64 may round."""
    return is_wide_integer(x.dtype) and max(int(x.max()), -int(x.min())) > 2**53


def is_widened(x: np.ndarray) -> bool:
    """NumPy 1 makes a float64 of a float32 scalar that it divides, so dtypes depend on the data."""
    return x.dtype.char == "f" and type(np.float32(1) / 1.0) is np.float64


def ends(quantile: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, Any, Any]:
    """Return the values that each quantile lies between, and how many values it is one of.

    Each library rounds in its own way between the two, and its file follows it step by step.
    """
    low, count = quantile(*args, method="lower", return_count=True, **options)
    return low, quantile(*args, method="higher", **options), count
