"""numbagg's `nanquantile`, which its `nanmedian` calls."""

from typing import Any

import numpy as np

import fastgrad
from fastgrad._accelerate.arrays import ends, require_plain
from fastgrad._accelerate.gains import per_entry
from fastgrad._accelerate.seams import Code
from fastgrad.numpy._answers import Left, plain


def _nanquantile(self: Any, a: Any, quantiles: Any, axis: Any, **options: Any) -> Any:
    x, q = require_plain(a), plain(quantiles).astype(float, casting="safe")
    if options or self.__name__ != "nanquantile" or not x.ndim or not np.size(axis):
        raise Left("other options")
    low, high, count = ends(fastgrad.nanquantile, x, q.tolist(), axis)
    # It works in float64, and makes a NaN of infinities without a word.
    with np.errstate(over="raise", under="raise", invalid="ignore"):
        rank = np.multiply.outer(q, count - 1)
        found = np.subtract(high, low, dtype=float)
        found *= rank - np.floor(rank)
        found += low
    return np.asarray(found)


SEAMS = [
    Code(
        "numbagg.nanquantile",
        "numbagg",
        "decorators.ndquantile.__call__",
        _nanquantile,
        per_entry(1, "a", 1),
    )
]
