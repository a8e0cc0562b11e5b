"""NumPy's six medians, quantiles and percentiles, so that changing an import is enough.

>>> from fastgrad.numpy import nanpercentile
>>> nanpercentile(a=[[1.0, np.nan, 3.0]], q=[0, 50], axis=1)
array([[1.],
       [2.]])

NumPy stays the judge of its own interface. It is asked for the dtype of each kind of call, and it
gets every call that the kernels do not take, which includes every call that is an error.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from fastgrad._api.statistic import run
from fastgrad._core.records import CLOSEST, LINEAR, LOWER, MIDPOINT, Quantiles, Source
from fastgrad._inputs.arguments import as_axes
from fastgrad._inputs.options import as_float_name, as_request
from fastgrad._inputs.origins import is_instance
from fastgrad._inputs.units import Unit, split_unit
from fastgrad._math.order import METHODS, interpolates
from fastgrad._ops.medians import select
from fastgrad._runtime.plans import remembered

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_NOT_GIVEN = vars(np)["_NoValue"]
_TIES_TO_ODD = np.lib.NumpyVersion(np.__version__) < "2.1.0"  # in its "closest_observation"
_FEW = 2**13  # entries, on which a call is mostly overhead
_MOST_WARNINGS = 1000  # NumPy gives one for each slice of NaNs, which can take longer than the call


class _LeftToNumPy(Exception):
    """A call that may be no error, but that only NumPy can answer."""


class _Original(NamedTuple):
    function: Callable[..., Any]
    skips_nan: bool
    in_percent: bool


def _plain(value: Any) -> np.ndarray:
    """Subclasses and duck arrays have their own ways with NumPy's functions."""
    if type(value) is not np.ndarray:
        if not hasattr(value, "__array_function__"):
            value = np.asanyarray(value)
        if type(value) not in (np.ndarray, np.memmap):
            raise _LeftToNumPy
        value = np.asarray(value)
    if value.dtype.kind not in "biuf" or not value.size:
        raise _LeftToNumPy
    return value


def _without_unit(a: Any, out: Any) -> tuple[np.ndarray, Unit | None]:
    """astropy passes quantities to a `cenfunc`."""
    if type(a).__name__ == "Quantity" and is_instance(a, "astropy.units", "Quantity"):
        if out is not None or a.dtype.kind != "f":
            raise _LeftToNumPy
        a, unit = split_unit(a)
        return _plain(a), unit
    return _plain(a), None


def _count_empty(a: np.ndarray, axis: Any, is_nan: np.ndarray, weighted: bool) -> int:
    """Count the slices that are all NaN. NumPy has warnings and errors for the other NaNs."""
    axes, suspects, count = as_axes(axis, a.ndim), a, 1
    if len(axes) < a.ndim:
        slices = np.moveaxis(a, axes, range(-len(axes), 0))
        kept = slices.shape[: a.ndim - len(axes)]
        places = np.flatnonzero(is_nan.reshape(-1, *kept).any(0))
        places = places if weighted else places[:_MOST_WARNINGS]
        suspects, count = slices[np.unravel_index(places, kept)], len(places)
    if np.count_nonzero(np.isnan(suspects)) < suspects.size:
        raise _LeftToNumPy
    return count


def _run(
    a: Any, q: Any, axis: Any, keepdims: Any, method: int, dtype: Any, skip_nan: bool, weights: Any
) -> Any:
    request = as_request(axis=axis, keepdims=keepdims, q=q, method=method, dtype=dtype)
    return run(select, Source(a, skip_nan=skip_nan, weights=weights), request)


_remembered = remembered(_run, _run, 0, "a", is_nested=False)


def _select(
    original: _Original,
    a: np.ndarray,
    q: Quantiles,
    axis: Any,
    keepdims: Any,
    method: int,
    dtype: np.dtype | None,
    weights: np.ndarray | None = None,
) -> Any:
    if not a.ndim:  # NumPy has rules of its own for these
        raise _LeftToNumPy
    keepdims = keepdims is not _NOT_GIVEN and keepdims
    name = as_float_name(dtype, "dtype")  # a call with a dtype object is not remembered
    found = _remembered(a, q, axis, keepdims, method, name, original.skips_nan, weights)
    if original.skips_nan or weights is not None:
        is_nan = found != found
        if is_nan.any() if is_nan.ndim else is_nan:
            if not original.skips_nan:
                raise _LeftToNumPy
            for _ in range(min(_count_empty(a, axis, is_nan, weights is not None), _MOST_WARNINGS)):
                warnings.warn("All-NaN slice encountered", RuntimeWarning, stacklevel=4)
    return found


def _float_of(out: Any) -> np.dtype:
    if type(out) is not np.ndarray or out.dtype.kind != "f":
        raise _LeftToNumPy
    return out.dtype


def _delivered(found: Any, out: Any, unit: Unit | None) -> Any:
    if out is None:
        return found if unit is None else unit.attach(found)
    if type(out) is not np.ndarray or out.shape != found.shape:
        raise _LeftToNumPy
    np.copyto(out, found, "equiv")
    return out


def _median(
    original: _Original,
    /,
    a: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    keepdims: Any = False,
) -> Any:
    a, unit = _without_unit(a, out)
    dtype = None if out is None else _float_of(out)
    return _delivered(_select(original, a, 0.5, axis, keepdims, MIDPOINT, dtype), out, unit)


@functools.cache
def _numpys_example(
    original: _Original, of_a: np.dtype, is_whole: bool, of_q: Any, method: str, weighted: bool
) -> Any:
    """Make a tiny call of this kind. `of_q` is a Python type, or a dtype and a rank."""
    a = np.ones((2,) if is_whole else (2, 2), of_a)
    q = of_q(0) if isinstance(of_q, type) else np.zeros((1,) * of_q[1], of_q[0])
    weights = {"weights": np.ones(a.shape)} if weighted else {}
    return original.function(a, q, -1, method=method, **weights)


def _quantile(
    original: _Original,
    /,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: Any = False,
    *,
    weights: Any = None,
) -> Any:
    (a, unit), given = _without_unit(a, out), _plain(q)
    of_q: Any = type(q) if type(q) in (int, float) else (given.dtype, given.ndim)
    is_whole = len(as_axes(axis, a.ndim)) == a.ndim
    example = _numpys_example(original, a.dtype, is_whole, of_q, method, weights is not None)
    shares = given / 100 if original.in_percent else given
    code = METHODS[method]
    dtype = example.dtype
    if shares.dtype.kind != "f":  # they ask for the ends, and NumPy then keeps integers
        code = LOWER if interpolates(code) else code
    elif shares.itemsize < 8 and code != LINEAR:  # a method with steps shows a rank's rounding
        raise _LeftToNumPy
    if code == CLOSEST and _TIES_TO_ODD:
        raise _LeftToNumPy
    if weights is not None and not (weights := _plain(weights)).min() >= 0:
        raise _LeftToNumPy
    if out is not None and interpolates(code):
        dtype = _float_of(out)

    asked = dtype if interpolates(code) and dtype != a.dtype else None
    found = _select(original, a, shares.tolist(), axis, keepdims, code, asked, weights)
    # A NaN has the dtype of `a`, and NumPy gives all slices the dtype of the first.
    copies_nan = out is None and (original.skips_nan or (is_whole and not shares.ndim))
    if copies_nan and dtype.itemsize > a.itemsize and np.isnan(found.flat[0]):
        dtype = a.dtype
    if type(example) is np.ndarray:  # which, with weights, it is even if it has no axes
        found = np.asarray(found)
    return _delivered(found if found.dtype == dtype else found.astype(dtype), out, unit)


def _is_trivial(a: Any) -> bool:
    """On a short line of bools, or of NaNs and nothing else, NumPy is exact and quicker."""
    if type(a) is not np.ndarray or a.ndim != 1 or not 0 < len(a) <= _FEW:
        return False
    first = a.item(0)
    return type(first) is bool or (first != first and not np.count_nonzero(a == a))


def _in_place_of(numpys: _Function, with_kernels: Callable[..., Any]) -> _Function:
    name = numpys.__name__
    original = _Original(numpys, name.startswith("nan"), name.endswith("percentile"))

    @functools.wraps(original.function)
    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            if not (args and _is_trivial(args[0])):
                return with_kernels(original, *args, **kwargs)
        except (_LeftToNumPy, TypeError, ValueError):
            pass
        return original.function(*args, **kwargs)

    function.__module__ = __name__
    function.__doc__ = f"Do what `numpy.{name}` does, on fastgrad's kernels wherever they can."
    return cast(_Function, function)


median = _in_place_of(np.median, _median)
nanmedian = _in_place_of(np.nanmedian, _median)
quantile = _in_place_of(np.quantile, _quantile)
nanquantile = _in_place_of(np.nanquantile, _quantile)
percentile = _in_place_of(np.percentile, _quantile)
nanpercentile = _in_place_of(np.nanpercentile, _quantile)
