"""The function behind flox's four medians and quantiles. It gets the groups side by side."""

import sys
from typing import Any

import numpy as np

import fastgrad
from fastgrad._accelerate.arrays import ends, require_plain
from fastgrad._accelerate.gains import per_entry
from fastgrad._accelerate.seams import Code
from fastgrad.numpy._answers import Left, plain


def _quantile(
    array: Any,
    inv_idx: Any,
    *,
    q: Any,
    axis: Any,
    skipna: Any,
    group_idx: Any,
    dtype: Any,
    out: Any,
) -> Any:
    x, shares = require_plain(array), plain(q)
    if x.dtype.kind == "b" or np.dtype(dtype).kind != "f" or shares.dtype != float:
        raise Left("another dtype")
    if axis not in (-1, x.ndim - 1):
        raise Left("other options")
    sizes = np.diff(inv_idx, append=x.shape[-1])
    labels = np.arange(len(sizes)).repeat(sizes)
    # flox sorts complex numbers, so its values have the dtype of their parts.
    parts = (1j * np.empty(0, x.dtype)).real.dtype
    low, high, count = ends(fastgrad.group_nanquantile, x, shares.tolist(), labels, -1, dtype=parts)
    if not count.all() and np.isinf(x).any():  # it reads an empty group's neighbours, and warns
        raise Left("infinities")

    # It counts ranks from the start of the line, and so may round one to that of either value.
    own, before = np.multiply.outer(shares, count - 1), count.cumsum(-1) - count
    rank, lower = own + before, np.floor(own) + before
    below = np.floor(rank)
    low, high = np.where(below > lower, high, low), np.where(rank > lower, high, low)
    with np.errstate(all="raise"):
        lerp = sys.modules["flox.aggregate_flox"]._lerp
        found = lerp(low, high, t=rank - below, dtype=dtype, out=out)
    if not skipna:
        found[..., count < sizes] = np.nan
    return found


SEAMS = [
    Code("flox.quantile", "flox", "aggregate_flox.quantile_", _quantile, per_entry(1, "array"))
]
