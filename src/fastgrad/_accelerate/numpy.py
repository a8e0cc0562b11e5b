"""NumPy's six medians, quantiles and percentiles, and the median of masked arrays."""

from typing import Any

import numpy as np

import fastgrad
from fastgrad._accelerate.arrays import is_widened
from fastgrad._accelerate.gains import per_entry, size_of
from fastgrad._accelerate.seams import Code
from fastgrad.numpy import _answers
from fastgrad.numpy._answers import Left


def _require_numbers(a: Any) -> None:
    """Look before converting, which may read a file or compute a graph."""
    if getattr(getattr(a, "dtype", None), "kind", "f") not in "biuf":
        raise Left("no real numbers")


def _work_by_slices(a: Any, q: Any, axis: Any, *_: Any, **__: Any) -> float:
    """NumPy makes a Python call for each slice."""
    return size_of(a) * (24 if axis is not None and getattr(a, "ndim", 1) > 1 else 1.9)


def _seam_of(name: str) -> Code:
    original = _answers.original_of(name, lambda *args, **kwargs: seam.original(*args, **kwargs))

    def median(a: Any, axis: Any, out: Any, overwrite_input: Any, keepdims: Any) -> Any:
        _require_numbers(a)
        return _answers.median(original, a, axis, out, overwrite_input, keepdims)

    def quantile(
        a: Any,
        q: Any,
        axis: Any,
        out: Any,
        overwrite_input: Any,
        method: Any,
        keepdims: Any,
        *,
        weights: Any = None,
        interpolation: Any = None,
    ) -> Any:
        _require_numbers(a)
        if interpolation is not None:
            raise Left("a deprecated option")
        options = out, overwrite_input, method, keepdims
        return _answers.quantile(original, a, q, axis, *options, weights=weights)

    take: Any = median if name.endswith("median") else quantile
    work = _work_by_slices if original.skips_nan and take is quantile else per_entry(1.5, "a")
    seam = Code(f"numpy.{name}", "numpy", f"{name}.__wrapped__", take, work)
    return seam


def _masked_median(a: Any, axis: Any, out: Any, overwrite_input: Any, keepdims: Any) -> Any:
    if type(a) is not np.ma.MaskedArray or a.baseclass is not np.ndarray or a.hardmask:
        raise Left("not a plain masked array")
    if out is not None:
        raise Left("out")
    if a.dtype.kind not in "iuf" or a.dtype == np.float16 or not a.size or not a.ndim:
        raise Left("another dtype")
    if a.mask is np.ma.nomask and a.dtype.kind != "f":  # NumPy then passes on its fill value
        raise Left("integers with no mask")
    masked = fastgrad.median(a, axis, keepdims=keepdims, fill_value=0)
    found, is_empty = np.ma.getdata(masked), np.ma.getmaskarray(masked)
    if np.isnan(found).any():  # NumPy warns of some
        raise Left("NaNs")
    if found.size == 1:  # NumPy has another path for one line
        if keepdims or found.ndim or is_empty or is_widened(a):
            raise Left("one result")
        return found[()]
    return np.ma.MaskedArray(found, a.mask if a.mask is np.ma.nomask else is_empty)


SEAMS = [
    *map(_seam_of, ("median", "quantile", "percentile")),
    *map(_seam_of, ("nanmedian", "nanquantile", "nanpercentile")),
    Code("numpy.ma.median", "numpy.ma", "median", _masked_median, per_entry(1.9, "a")),
]
