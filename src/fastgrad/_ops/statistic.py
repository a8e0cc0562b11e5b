"""The door of every statistic: containers are opened here, and their unit is put back."""

from typing import Any

import numpy as np

from fastgrad import _host
from fastgrad._core.arguments import as_flag
from fastgrad._core.order import interpolates
from fastgrad._core.origins import CUDA, FRAMEWORKS, HOST, is_labelled, origin
from fastgrad._host.containers import Reader
from fastgrad._host.units import Unit
from fastgrad._ops.missing import as_number, match_dimensions
from fastgrad._ops.primitive import Quantiles
from fastgrad._ops.results import as_float_name
from fastgrad._ops.select import select, select_as
from fastgrad._ops.weighted import select_weighted


def on_host(option: Any) -> Any:
    """An option that may have come as a tensor or a CUDA array, as Python or NumPy holds it."""
    if origin(option) in (*FRAMEWORKS, CUDA) and hasattr(option, "tolist"):
        return option.tolist()
    return option.copy_to_host() if hasattr(option, "__cuda_ndarray__") else option


def opened(
    x: Any, where: Any, method: int, dtype: Any, axis: Any = None
) -> tuple[Any, Any, Unit | None]:
    """`x` and `where` as arrays, and the unit of `x`. To reduce `axis`, `x` may stay `Frames`."""
    array, unit = x, None
    if type(x) is not np.ndarray and origin(x) not in FRAMEWORKS:
        # An integer that is to become a float is rounded in any case.
        reader = Reader("x", exact=not interpolates(method) and dtype is None)
        array, unit = reader.unpack(x) if axis is None else reader.unpack_to_reduce(x, axis)
    if where is not None and type(where) is not np.ndarray:
        if is_labelled(where):
            where = match_dimensions(where, x, tuple(array.shape))
        if origin(where) == HOST:
            where = _host.as_where(where)
    return array, where, unit


def with_unit(values: Any, unit: Unit | None) -> Any:
    return unit.attach(values) if unit is not None and unit.on_results else values


def statistic(
    x: Any,
    q: Quantiles,
    axis: Any,
    keepdims: Any,
    method: int,
    return_index: Any,
    where: Any,
    nodata: Any,
    fill_value: Any,
    dtype: Any,
    *,
    skip_nan: bool,
    weighted: bool,
    weights: Any = None,
) -> Any:
    locates, keepdims = as_flag(return_index, "return_index"), as_flag(keepdims, "keepdims")
    unit = None
    if type(x) is not np.ndarray or where is not None:
        x, where, unit = opened(x, where, method, dtype, axis)
    arguments = x, where, q, axis, keepdims, method, skip_nan, nodata, weighted, locates
    if fill_value is None and dtype is None and weights is None:
        found = select(*arguments)
    else:
        results = as_number(fill_value, "fill_value"), as_float_name(dtype)
        if weights is None:
            found = select_as(*arguments, *results)
        else:
            asked = q, axis, keepdims, skip_nan, nodata
            found = select_weighted(x, weights, where, *asked, *results, locates)
    values = found[0] if unit is None else with_unit(found[0], unit)
    return (values, *found[1 : 2 + weighted]) if locates else values
