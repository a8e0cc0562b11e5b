"""The answers that NumPy would give, from fastgrad's kernels.

NumPy stays the judge of its own interface. It is asked for the dtype of each kind of call, and it
gets every call that the kernels do not take, which includes every call that is an error.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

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

_NOT_GIVEN = vars(np)["_NoValue"]
_TIES_TO_ODD = np.lib.NumpyVersion(np.__version__) < "2.1.0"  # in its "closest_observation"
_MOST_WARNINGS = 1000  # NumPy gives one for each slice of NaNs, which can take longer than the call


class Left(Exception):
    """A call that may be no error, but that its own library must answer. The message says why."""


class Original(NamedTuple):
    function: Callable[..., Any]
    skips_nan: bool
    in_percent: bool


def original_of(name: str, function: Callable[..., Any]) -> Original:
    return Original(function, name.startswith("nan"), name.endswith("percentile"))


def plain(value: Any) -> np.ndarray:
    """Subclasses and duck arrays have their own ways with NumPy's functions."""
    if type(value) is not np.ndarray:
        if not hasattr(value, "__array_function__"):
            value = np.asanyarray(value)
        if type(value) not in (np.ndarray, np.memmap):
            raise Left("not a plain array")
        value = np.asarray(value)
    if value.dtype.kind not in "biuf" or not value.size:
        raise Left("no real numbers")
    return value


def _without_unit(a: Any, out: Any) -> tuple[np.ndarray, Unit | None]:
    """astropy passes quantities to a `cenfunc`."""
    if type(a).__name__ == "Quantity" and is_instance(a, "astropy.units", "Quantity"):
        if out is not None or a.dtype.kind != "f":
            raise Left("not a plain array")
        a, unit = split_unit(a)
        return plain(a), unit
    return plain(a), None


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
        raise Left("opposite infinities, or no weight")
    return count


def _run(
    a: Any, q: Any, axis: Any, keepdims: Any, method: int, dtype: Any, skip_nan: bool, weights: Any
) -> Any:
    request = as_request(axis=axis, keepdims=keepdims, q=q, method=method, dtype=dtype)
    return run(select, Source(a, skip_nan=skip_nan, weights=weights), request)


_remembered = remembered(_run, _run, 0, "a", is_nested=False)


def _select(
    original: Original,
    a: np.ndarray,
    q: Quantiles,
    axis: Any,
    keepdims: Any,
    method: int,
    dtype: np.dtype | None,
    weights: np.ndarray | None = None,
) -> Any:
    if not a.ndim:  # NumPy has rules of its own for these
        raise Left("no axes")
    keepdims = keepdims is not _NOT_GIVEN and keepdims
    name = as_float_name(dtype, "dtype")  # a call with a dtype object is not remembered
    found = _remembered(a, q, axis, keepdims, method, name, original.skips_nan, weights)
    if original.skips_nan or weights is not None:
        is_nan = found != found
        if is_nan.any() if is_nan.ndim else is_nan:
            if not original.skips_nan:
                raise Left("NaNs with weights")
            for _ in range(min(_count_empty(a, axis, is_nan, weights is not None), _MOST_WARNINGS)):
                warnings.warn("All-NaN slice encountered", RuntimeWarning, stacklevel=4)
    return found


def _float_of(out: Any) -> np.dtype:
    if type(out) is not np.ndarray or out.dtype.kind != "f":
        raise Left("another kind of out")
    return out.dtype


def _delivered(found: Any, out: Any, unit: Unit | None) -> Any:
    if out is None:
        return found if unit is None else unit.attach(found)
    if type(out) is not np.ndarray or out.shape != found.shape:
        raise Left("another kind of out")
    np.copyto(out, found, "equiv")
    return out


def median(
    original: Original,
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
    original: Original, of_a: np.dtype, is_whole: bool, of_q: Any, method: str, weighted: bool
) -> Any:
    """Make a tiny call of this kind. `of_q` is a Python type, or a dtype and a rank."""
    a = np.ones((2,) if is_whole else (2, 2), of_a)
    q = of_q(0) if isinstance(of_q, type) else np.zeros((1,) * of_q[1], of_q[0])
    weights = {"weights": np.ones(a.shape)} if weighted else {}
    return original.function(a, q, -1, method=method, **weights)


def quantile(
    original: Original,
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
    (a, unit), given = _without_unit(a, out), plain(q)
    of_q: Any = type(q) if type(q) in (int, float) else (given.dtype, given.ndim)
    is_whole = len(as_axes(axis, a.ndim)) == a.ndim
    example = _numpys_example(original, a.dtype, is_whole, of_q, method, weights is not None)
    shares = given / 100 if original.in_percent else given
    code = METHODS[method]
    dtype = example.dtype
    if shares.dtype.kind != "f":  # they ask for the ends, and NumPy then keeps integers
        code = LOWER if interpolates(code) else code
    elif shares.itemsize < 8 and code != LINEAR:  # a method with steps shows a rank's rounding
        raise Left("a narrow q")
    if code == CLOSEST and _TIES_TO_ODD:
        raise Left("another rule for ties")
    if weights is not None and not (weights := plain(weights)).min() >= 0:
        raise Left("negative weights")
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
