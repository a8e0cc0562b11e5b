# mypy: disable-error-code=overload-overlap

from collections.abc import Callable, Hashable, Iterable, Sequence
from types import EllipsisType
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, TypedDict, TypeVar, overload

from typing_extensions import Unpack
from xarray import DataArray, Dataset

from fastgrad._api.hints import ClippedStats, ClippedStatsAndBounds, Yes

_P = ParamSpec("_P")
_X = TypeVar("_X", bound=DataArray | Dataset)
_Dim: TypeAlias = Hashable | Iterable[Hashable] | EllipsisType | None

class _Skips(TypedDict, total=False):
    where: Any
    nodata: float | Sequence[float] | None

class _Reduces(_Skips, total=False):
    keepdims: bool
    min_count: int
    gain: Any
    offset: Any

class _Picks(_Skips, total=False):
    fill_value: float | None
    dtype: Any
    return_index: bool

class _Counts(_Picks, total=False):
    min_count: int
    return_count: bool

class _Groups(_Counts, total=False):
    source: Any
    window: int | None

class _GroupMedian(_Groups, total=False):
    mode: str

class _GroupQuantile(_Groups, total=False):
    method: str

class _Median(_Counts, _Reduces, total=False):
    mode: str

class _Quantile(_Counts, _Reduces, total=False):
    method: str
    weights: Any

class _Filter(_Picks, total=False):
    mode: str
    cval: float
    origin: Any
    dim: _Dim
    method: str
    min_count: int

class _Series(_Skips, total=False):
    center: bool
    by: Any
    closed: str
    labels: Any

class _Move(_Picks, _Series, total=False): ...

class _MoveMad(_Series, total=False):
    scale: float | str

class _MoveQuantile(_Move, total=False):
    method: str

class _Robust(_Reduces, total=False):
    dtype: Any

class _Mad(_Robust, total=False):
    scale: float | str

class _Clip(_Robust, total=False):
    sigma: float
    sigma_lower: float | None
    sigma_upper: float | None
    maxiters: int | None
    cenfunc: str
    stdfunc: str
    weights: Any

class _Picking(Protocol[_P]):
    @overload
    def __call__(self, x: _X, *args: Any, return_index: Yes, **options: Any) -> tuple[_X, ...]: ...
    @overload
    def __call__(self, x: _X, *args: Any, return_count: Yes, **options: Any) -> tuple[_X, ...]: ...
    @overload
    def __call__(self, x: _X, *args: _P.args, **options: _P.kwargs) -> _X: ...

def _picking(function: Callable[Concatenate[Any, _P], Any]) -> _Picking[_P]: ...
@_picking
def nanmedian(x: Any, dim: _Dim = None, **options: Unpack[_Median]) -> Any: ...
@_picking
def median(x: Any, dim: _Dim = None, **options: Unpack[_Median]) -> Any: ...
@_picking
def nanquantile(x: Any, q: Any, dim: _Dim = None, **options: Unpack[_Quantile]) -> Any: ...
@_picking
def quantile(x: Any, q: Any, dim: _Dim = None, **options: Unpack[_Quantile]) -> Any: ...
@_picking
def group_nanmedian(
    x: Any, labels: Any, dim: _Dim = None, **options: Unpack[_GroupMedian]
) -> Any: ...
@_picking
def group_nanquantile(
    x: Any, q: Any, labels: Any, dim: _Dim = None, **options: Unpack[_GroupQuantile]
) -> Any: ...
@_picking
def median_filter(
    x: Any, size: Any = None, footprint: Any = None, **options: Unpack[_Filter]
) -> Any: ...
@_picking
def quantile_filter(
    x: Any, q: Any, size: Any = None, footprint: Any = None, **options: Unpack[_Filter]
) -> Any: ...
@_picking
def move_median(
    x: Any, window: Any, min_count: int | None = None, dim: _Dim = None, **options: Unpack[_Move]
) -> Any: ...
@_picking
def move_quantile(
    x: Any,
    q: Any,
    window: Any,
    min_count: int | None = None,
    dim: _Dim = None,
    **options: Unpack[_MoveQuantile],
) -> Any: ...
def move_mad(
    x: _X, window: Any, min_count: int | None = None, dim: _Dim = None, **options: Unpack[_MoveMad]
) -> _X: ...
def nanmad(x: _X, dim: _Dim = None, **options: Unpack[_Mad]) -> _X: ...
def trimmed_mean(x: _X, trim: Any, dim: _Dim = None, **options: Unpack[_Robust]) -> _X: ...
@overload
def sigma_clipped_stats(
    x: _X, dim: _Dim = None, *, return_bounds: Yes, **options: Unpack[_Clip]
) -> ClippedStatsAndBounds[_X]: ...
@overload
def sigma_clipped_stats(
    x: _X, dim: _Dim = None, *, return_bounds: bool = False, **options: Unpack[_Clip]
) -> ClippedStats[_X]: ...
