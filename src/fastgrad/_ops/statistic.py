"""The door of every statistic: containers are opened here, and their unit is put back."""

from typing import Any

import numpy as np

from fastgrad import _inputs
from fastgrad._inputs.arguments import as_flag
from fastgrad._inputs.containers import Reader
from fastgrad._inputs.frames import Frames
from fastgrad._inputs.names import by_position
from fastgrad._inputs.options import as_number
from fastgrad._inputs.origins import FRAMEWORKS, HOST, is_labelled, origin
from fastgrad._inputs.sentinels import nans_among
from fastgrad._inputs.units import Unit
from fastgrad._math.meanings import COUNT, MEANINGS, SPREAD
from fastgrad._math.order import interpolates
from fastgrad._ops.missing import Compared, as_nodata, as_sentinels, folded
from fastgrad._ops.primitive import Quantiles
from fastgrad._ops.results import as_float_name
from fastgrad._ops.select import select, select_as
from fastgrad._ops.weighted import select_weighted


def opened(
    x: Any, where: Any, nodata: Any, method: int, dtype: Any, axis: Any = None
) -> tuple[Any, Any, Any, Unit | None]:
    """`x`, `where` and `nodata` as a primitive takes them, and the unit of `x`.

    To reduce `axis`, `x` may stay `Frames`.
    """
    unit, compared = None, nodata if type(nodata) is Compared else None
    sentinels = () if compared else as_sentinels(nodata)
    if type(x) is not np.ndarray and origin(x) not in FRAMEWORKS:
        # An integer that is to become a float is rounded in any case.
        reader = Reader("x", exact=not interpolates(method) and dtype is None, nodata=sentinels)
        x, unit, kept = reader.unpack(x) if axis is None else reader.unpack_to_reduce(x, axis)
        if kept is not None:
            compared = Compared(kept, sentinels)
        elif type(x) is Frames and x.nodata:
            sentinels = nans_among(sentinels)
    if where is not None and type(where) is not np.ndarray:
        if is_labelled(where):
            where = by_position(where, tuple(x.shape))
        if origin(where) == HOST:
            where = _inputs.as_where(where)
    where, nodata = folded(where, compared) if compared else (where, as_nodata(sentinels))
    return x, where, nodata, unit


def with_units(name: str, found: Any, unit: Unit | None) -> Any:
    """The results of the statistic `name`, of which any but the first may be None."""
    if unit is None or not unit.on_results:
        return found
    return [
        array
        if array is None or meaning == COUNT
        else (unit.of_differences() if meaning == SPREAD else unit).attach(array)
        for array, meaning in zip(found, MEANINGS[name], strict=True)
    ]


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
    if type(x) is not np.ndarray or where is not None or nodata is not None:
        x, where, nodata, unit = opened(x, where, nodata, method, dtype, axis)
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
    found = found if unit is None else with_units("nanquantile", found, unit)
    return tuple(found[: 2 + weighted]) if locates else found[0]
