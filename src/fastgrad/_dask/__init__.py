"""The `Library` of Dask arrays. Tasks run serially: Dask fills the cores."""

from collections.abc import Sequence
from typing import Any, NoReturn

import dask.array as da

from fastgrad._core.backend import ROWS
from fastgrad._dask.groups import select_groups
from fastgrad._dask.selection import select
from fastgrad._dask.summaries import summarise
from fastgrad._dask.take_along_axis import take_along_axis
from fastgrad._dask.weighted import select_weighted
from fastgrad._dask.windows import select_windows
from fastgrad._inputs.arguments import called_function
from fastgrad._ops.primitive import Call, Primitive


def _refuse() -> NoReturn:
    raise TypeError(
        f"{called_function()} does not take Dask arrays; "
        "expected one in memory, as .compute() gives"
    )


def asarrays(arguments: dict[str, Any]) -> NoReturn:
    _refuse()


def largest(integers: Any, name: str) -> None:
    return None


def apply(primitive: Primitive, arguments: Sequence[Any], out: Any = None) -> Any:
    if da.Array is not da.core.Array:
        raise TypeError(
            f"{called_function()} does not take the arrays of Dask's array.query-planning; set "
            "that to False before dask.array is imported, as DASK_ARRAY__QUERY_PLANNING=False does"
        )
    call = Call(**dict(zip(primitive.parameters, arguments, strict=True)))
    if primitive.name in ("select", "select_as"):
        return select(primitive, call)
    if primitive.name == "select_groups":
        return select_groups(primitive, call)
    if primitive.name == "select_weighted":
        return select_weighted(primitive, call)
    if primitive.name in ("nanmad", "trimmed_mean", "sigma_clipped_stats"):
        return summarise(primitive, call)
    if primitive.name == "select_windows":
        return select_windows(call)
    if primitive.name == "gather" and call.form != ROWS:
        return take_along_axis(call)
    _refuse()
