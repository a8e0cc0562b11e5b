"""NumPy's six medians, quantiles and percentiles, so that changing an import is enough.

>>> from fastgrad.numpy import nanpercentile
>>> nanpercentile(a=[[1.0, np.nan, 3.0]], q=[0, 50], axis=1)
array([[1.],
       [2.]])
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from fastgrad.numpy import _answers

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_FEW = 2**13  # entries, on which a call is mostly overhead


def _is_trivial(a: Any) -> bool:
    """On a short line of bools, or of NaNs and nothing else, NumPy is exact and quicker."""
    if type(a) is not np.ndarray or a.ndim != 1 or not 0 < len(a) <= _FEW:
        return False
    first = a.item(0)
    return type(first) is bool or (first != first and not np.count_nonzero(a == a))


def _in_place_of(numpys: _Function, with_kernels: Callable[..., Any]) -> _Function:
    name = numpys.__name__
    original = _answers.original_of(name, numpys)

    @functools.wraps(original.function)
    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            if not (args and _is_trivial(args[0])):
                return with_kernels(original, *args, **kwargs)
        except (_answers.Left, TypeError, ValueError):
            pass
        return original.function(*args, **kwargs)

    function.__module__ = __name__
    function.__doc__ = f"Do what `numpy.{name}` does, on fastgrad's kernels wherever they can."
    return cast(_Function, function)


median = _in_place_of(np.median, _answers.median)
nanmedian = _in_place_of(np.nanmedian, _answers.median)
quantile = _in_place_of(np.quantile, _answers.quantile)
nanquantile = _in_place_of(np.nanquantile, _answers.quantile)
percentile = _in_place_of(np.percentile, _answers.quantile)
nanpercentile = _in_place_of(np.nanpercentile, _answers.quantile)
