"""What editors and type checkers know of the public functions.

The classes here say what a function returns for NumPy's arrays, for tensors and Dask arrays, with
each flag, and in each framework's module. `P` stands for its parameters after the first, and `A`
for the arrays that it gives.
"""

# mypy: disable-error-code="overload-overlap, misc, no-overload-impl"
import collections
from collections.abc import Callable, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    Literal,
    NamedTuple,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    overload,
)

import numpy as np
from numpy.typing import NDArray

One: TypeAlias = NDArray[Any]
Several: TypeAlias = tuple[One, ...]


class _Tensor(Protocol):
    def untyped_storage(self) -> Any: ...


class _Lazy(Protocol):
    def rechunk(self, *args: Any, **kwargs: Any) -> Any: ...


P = ParamSpec("P")
A = TypeVar("A")
Own = TypeVar("Own", bound="_Tensor | _Lazy | np.ma.MaskedArray[Any, Any]")  # which gives its like
# No function is a None, but jedi, which knows no ParamSpec, takes the overloads with this.
Same = TypeVar("Same", bound=None)
Like: TypeAlias = Own | Sequence[Own]
Yes: TypeAlias = Literal[True]

if TYPE_CHECKING:

    class ClippedStats(NamedTuple, Generic[A]):
        mean: A
        median: A
        std: A

    class ClippedStatsAndBounds(NamedTuple, Generic[A]):
        mean: A
        median: A
        std: A
        count: A  # type: ignore[assignment]
        lower: A
        upper: A

    class TopK(NamedTuple, Generic[A]):
        values: A
        index: A  # type: ignore[assignment]

else:  # Python 3.10 has no generic named tuples
    TopK = collections.namedtuple("TopK", "values index")
    ClippedStats = collections.namedtuple("ClippedStats", "mean median std")
    ClippedStatsAndBounds = collections.namedtuple(
        "ClippedStatsAndBounds", "mean median std count lower upper"
    )


# fmt: off
class GivesOne(Generic[P, A]):
    @overload
    def __call__(self, x: Like[Own], /, *a: Any, return_index: Yes, **k: Any) -> tuple[Own, ...]: ...
    @overload
    def __call__(self, x: Like[Own], /, *a: Any, return_count: Yes, **k: Any) -> tuple[Own, ...]: ...
    @overload
    def __call__(self, x: Like[Own], /, *args: P.args, **options: P.kwargs) -> Own: ...
    @overload
    def __call__(self, *args: Any, return_index: Yes, **options: Any) -> tuple[A, ...]: ...
    @overload
    def __call__(self, *args: Any, return_count: Yes, **options: Any) -> tuple[A, ...]: ...
    @overload
    def __call__(self, x: Any, /, *args: P.args, **options: P.kwargs) -> A: ...
    @overload
    def __call__(self, **all_by_name: Any) -> A: ...


class GivesSeveral(Generic[P, A]):
    @overload
    def __call__(self, x: Like[Own], /, *args: P.args, **options: P.kwargs) -> tuple[Own, ...]: ...
    @overload
    def __call__(self, x: Any, /, *args: P.args, **options: P.kwargs) -> tuple[A, ...]: ...
    @overload
    def __call__(self, **all_by_name: Any) -> tuple[A, ...]: ...


class GivesStats(Generic[P, A]):
    @overload
    def __call__(self, x: Like[Own], *a: Any, return_bounds: Yes, **k: Any) -> ClippedStatsAndBounds[Own]: ...
    @overload
    def __call__(self, x: Like[Own], *args: P.args, **options: P.kwargs) -> ClippedStats[Own]: ...
    @overload
    def __call__(self, x: Any, *a: Any, return_bounds: Yes, **k: Any) -> ClippedStatsAndBounds[A]: ...
    @overload
    def __call__(self, x: Any, *args: P.args, **options: P.kwargs) -> ClippedStats[A]: ...


class GivesTop(Generic[P, A]):
    @overload
    def __call__(self, x: Like[Own], *args: P.args, **options: P.kwargs) -> TopK[Own]: ...
    @overload
    def __call__(self, x: Any, *args: P.args, **options: P.kwargs) -> TopK[A]: ...


class Publisher(Protocol):
    """What `public` returns."""

    @overload
    def __call__(self, f: Callable[Concatenate[Any, P], Any], /) -> GivesOne[P, One]: ...
    @overload
    def __call__(self, f: Same, /) -> Same: ...


class Adapter(Protocol[A]):
    """What makes a framework's version of a public function."""

    @overload
    def __call__(self, f: GivesOne[P, One], /) -> GivesOne[P, A]: ...
    @overload
    def __call__(self, f: GivesSeveral[P, One], /) -> GivesSeveral[P, A]: ...
    @overload
    def __call__(self, f: GivesStats[P, One], /) -> GivesStats[P, A]: ...
    @overload
    def __call__(self, f: GivesTop[P, One], /) -> GivesTop[P, A]: ...
    @overload
    def __call__(self, f: Same, /) -> Same: ...


@overload
def gives_several(f: GivesOne[P, One]) -> GivesSeveral[P, One]: ...
@overload
def gives_several(f: Same) -> Same: ...
def gives_several(f: Any) -> Any:
    return f


@overload
def gives_stats(f: GivesOne[P, One]) -> GivesStats[P, One]: ...
@overload
def gives_stats(f: Same) -> Same: ...
def gives_stats(f: Any) -> Any:
    return f


@overload
def gives_top(f: GivesOne[P, One]) -> GivesTop[P, One]: ...
@overload
def gives_top(f: Same) -> Same: ...
def gives_top(f: Any) -> Any:
    return f
# fmt: on
