"""The `Library` of Dask arrays. Tasks run serially: Dask fills the cores."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import dask.array as da

from fastgrad._core.backend import ROWS
from fastgrad._core.records import Request, Source
from fastgrad._dask.groups import reduce_groups
from fastgrad._dask.scaling import scaled
from fastgrad._dask.slices import reduce_slices
from fastgrad._dask.take_along_axis import take_along_axis
from fastgrad._dask.windows import filter_chunks, move_chunks
from fastgrad._inputs.arguments import called_function
from fastgrad._ops.gathers import gather
from fastgrad._ops.groups import select_groups
from fastgrad._ops.medians import select
from fastgrad._ops.primitive import Call, OfStatistic, Primitive
from fastgrad._ops.robust import FORWARD
from fastgrad._ops.series import move_mad, select_series
from fastgrad._ops.windows import select_windows

_STATISTICS: dict[Primitive, Callable[..., Any]] = {
    **dict.fromkeys([select, *FORWARD.values()], reduce_slices),
    select_groups: reduce_groups,
    select_windows: filter_chunks,
    **dict.fromkeys([select_series, move_mad], move_chunks),
}
stack = da.stack


def _refuse() -> NoReturn:
    raise TypeError(
        f"{called_function()} does not take Dask arrays; "
        "expected one in memory, as .compute() gives"
    )


def asarrays(arguments: dict[str, Any]) -> NoReturn:
    _refuse()


def largest(integers: Any, name: str) -> None:
    return None


def with_scaling(primitive: OfStatistic, source: Source, request: Request, *more: Any) -> Any:
    return primitive(scaled(source, request.axis), request, *more)


def apply(primitive: Primitive, arguments: Sequence[Any], out: Any = None) -> Any:
    if da.Array is not da.core.Array:
        raise TypeError(
            f"{called_function()} does not take the arrays of Dask's array.query-planning; set "
            "that to False before dask.array is imported, as DASK_ARRAY__QUERY_PLANNING=False does"
        )
    named = dict(zip(primitive.parameters, arguments, strict=True))
    if primitive is gather and named["form"] != ROWS:
        return take_along_axis(Call(**named))
    if isinstance(primitive, OfStatistic) and primitive in _STATISTICS:
        return _STATISTICS[primitive](primitive, *primitive.records_of(named))
    _refuse()
