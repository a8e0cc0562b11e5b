"""The door of every statistic: containers are opened here, and their unit is put back."""

from typing import Any

import numpy as np

from fastgrad import _host
from fastgrad._core.arguments import as_flag
from fastgrad._core.order import interpolates
from fastgrad._core.origins import HOST, TORCH, is_labelled, origin
from fastgrad._host.containers import Reader
from fastgrad._ops.missing import match_dimensions
from fastgrad._ops.primitive import Quantiles
from fastgrad._ops.select import select


def statistic(
    x: Any,
    q: Quantiles,
    axis: Any,
    keepdims: Any,
    method: int,
    return_index: Any,
    where: Any,
    nodata: Any,
    *,
    skip_nan: bool,
    weighted: bool,
) -> Any:
    locates, keepdims = as_flag(return_index, "return_index"), as_flag(keepdims, "keepdims")
    array, unit = x, None
    if type(x) is not np.ndarray and origin(x) != TORCH:
        # A result between two integers is rounded to a float in any case.
        array, unit = Reader("x", exact=not interpolates(method)).unpack(x)
    if where is not None and type(where) is not np.ndarray:
        if is_labelled(where):
            where = match_dimensions(where, x, tuple(array.shape))
        if origin(where) == HOST:
            where = _host.as_where(where)
    found = select(array, where, q, axis, keepdims, method, skip_nan, nodata, weighted, locates)
    values = unit.attach(found[0]) if unit is not None and unit.on_results else found[0]
    return (values, *found[1 : 2 + weighted]) if locates else values
