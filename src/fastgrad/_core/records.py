"""The records of a call: what it reads, what it wants, and which statistic it asks for.

Each option is declared here once, as a field. Its annotation says how the option is checked, and
how a framework's operator spells it.
"""

import dataclasses
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from fastgrad._core.dtypes import ORDERED, Family

Shape: TypeAlias = tuple[int, ...]

Key: TypeAlias = tuple[Any, ...]

Sentinels: TypeAlias = tuple[Any, ...]  # Python numbers, or NumPy's times

# A back end's own array. Operations use only `shape`, `strides` (in bytes), `ndim`, `size`,
# `dtype`, `flags.c_contiguous`, `flags.writeable`, basic indexing, `transpose`, and a `reshape`
# that needs no copy: of a contiguous array, or one that adds and drops axes of length 1.
Array: TypeAlias = Any


# The methods of a quantile. Exported programs hold these numbers.
LINEAR, MIDPOINT, LOWER, HIGHER, NEAREST = range(5)

# What a trimmed mean keeps first, or last where q is negative. q is the share to drop from each
# end if it is under 1, and else the number.
CUT = 5

# Hyndman and Fan's other methods, whose ranks go by `count * q`. The first two pick.
INVERTED, CLOSEST, AVERAGED, INTERPOLATED, WEIBULL, HAZEN, MEDIAN, NORMAL = range(6, 14)


class Role(NamedTuple):
    """What an array is to a primitive."""

    differentiable: bool
    optional: bool = False
    cast_to: str | None = None  # the parameter whose dtype it takes
    label: str | None = None  # its name in the public function, if that differs
    inward: float = 0  # as for a `Result`


# The kinds of array.
Operand: TypeAlias = Annotated[Any, Role(True)]
Grad: TypeAlias = Annotated[Any, Role(True, label="out_grad")]
Value: TypeAlias = Annotated[Any, Role(True, cast_to="x")]
Fixed: TypeAlias = Annotated[Any, Role(False)]
GradOrNone: TypeAlias = Annotated[Any, Role(True, optional=True, label="out_grads")]
FixedValue: TypeAlias = Annotated[Any, Role(False, cast_to="x")]
ValueOrNone: TypeAlias = Annotated[Any, Role(True, optional=True, cast_to="x")]
FixedValueOrNone: TypeAlias = Annotated[Any, Role(False, optional=True, cast_to="x")]
FixedOrNone: TypeAlias = Annotated[Any, Role(False, optional=True)]

# The kinds of option, beside Python's own types and `Shape`.
Axes: TypeAlias = Annotated[Any, "axes"]  # None, an int, or a tuple in the caller's order
BasicIndex: TypeAlias = Annotated[Key, "key"]
Count: TypeAlias = Annotated[int, "count"]  # at least 1
Deterministic: TypeAlias = Annotated[bool, "deterministic"]
FloatName: TypeAlias = Annotated[str | None, "dtype"]
Length: TypeAlias = Annotated[int, "length"]  # of an axis, which a compiler may leave symbolic
Nodata: TypeAlias = Annotated[Any, "nodata"]  # None, a Python number, or a tuple of several
Quantiles: TypeAlias = Annotated[float | tuple[float, ...], "q"]  # a tuple adds an axis
ShapeOrNone: TypeAlias = Annotated[Any, "optional shape"]
Scalar: TypeAlias = Annotated[Any, "scalar"]  # a Python number, a time, or None


class Source(NamedTuple):
    """What a statistic reads: the values, and all that says which of them count."""

    x: Operand
    where: FixedOrNone = None
    nodata: Nodata = None
    skip_nan: bool = True
    weights: FixedOrNone = None
    labels: Fixed = None
    source: FixedOrNone = None  # the entry that each label is for, along the one reduced axis
    by: FixedOrNone = None  # each entry's coordinate, for windows
    gain: FixedOrNone = None  # No operator has these two: `Library.with_scaling` takes them.
    offset: FixedOrNone = None


class Request(NamedTuple):
    """What is wanted of a statistic."""

    axis: Axes = None
    keepdims: bool = False
    q: Quantiles = 0.5
    method: int = MIDPOINT
    num_groups: int = 0
    min_count: Count = 1
    fill_value: Scalar = None
    dtype: FloatName = None
    return_index: bool = False
    return_weight: bool = True  # beside the index. A median's is always a half, and is left out.
    return_bounds: bool = False
    return_count: bool = False


class Recipe(NamedTuple):
    """The options that the formula of a robust statistic reads."""

    scale: float = 1.0
    trim: float = 0.0  # the q of a `CUT`, for the low end
    sigma_lower: float = 0.0
    sigma_upper: float = 0.0
    maxiters: int = 0  # with no round at all, the results are of every finite entry
    by_mean: bool = False  # the centre is not the median
    by_mad: bool = False  # the spread is not the std
    trim_high: float = 0.0  # An operator takes 0 to mean the same as `trim`.


class Windows(NamedTuple):
    """The window of each element, in place of a slice. Both shapes have an entry for each axis."""

    size: Shape
    before: Shape  # how far before its element a window starts
    footprint: str  # "1" or "0" for each cell in C order; empty where all belong
    mode: int  # a value of `positions.MODES`
    cval: Scalar  # a back end is given its bits, as it is those of `nodata`

    @property
    def cells(self) -> np.ndarray:
        if not self.footprint:
            return np.ones(self.size, bool)
        return (np.frombuffer(self.footprint.encode(), np.uint8) == ord("1")).reshape(self.size)


class Series(NamedTuple):
    """Windows along one axis, by count or by a source's `by`, within each of its `labels`."""

    along: int
    window: Scalar  # in the terms of `by`, if there is one
    center: bool
    closed: str
    timed: bool  # `by` holds the ticks of times, so its least integer is NaT
    batch: int = 0  # how many leading axes of `x` are also those of `by` and `labels`


# What a result means, which decides the unit and the attributes that it gets.
LOCATION = "location"  # on the scale of the values, and moved by an offset as they are
SPREAD = "spread"  # a difference of values, which an offset does not move
PLAIN = "plain"  # a count, a position or a share


class Result(NamedTuple):
    """One of the arrays that a statistic returns."""

    name: str
    meaning: str
    dtype: np.dtype | None = None  # None is the dtype of the values, which alone have a gradient
    flags: tuple[str, ...] = ()  # up to two fields of a `Request`, which together ask for it
    blank: float | None = None  # for a slice with no values, if that is not NaN
    tail: Shape = ()  # its axes after those of the slices
    inward: float = 0  # for a bound, the infinity that lies on its inside
    is_scalar: bool = True  # in NumPy, where it has no axes
    is_count: bool = False  # of each slice's values, however few. It has no axis for `q`.

    def is_wanted(self, request: Request) -> bool:
        flags = self.flags
        return not flags or (getattr(request, flags[0]) and getattr(request, flags[-1]))


# What a formula may need, beside medians and the total of a tally.
DEVIATIONS, RANKS, SQUARES = "deviations", "ranks", "squares"


@dataclasses.dataclass(frozen=True, eq=False)
class Statistic:
    """One row of the table in `_math/statistics.py`. Only a robust statistic has a `formula`."""

    name: str
    results: tuple[Result, ...]
    dtypes: Family = ORDERED
    options: tuple[str, ...] = ()  # the fields of a `Recipe` that it takes
    later: str = ""  # the options that its operators have gained since they were released
    formula: Any = None
    needs: tuple[str, ...] = (DEVIATIONS, RANKS, SQUARES)  # naming fewer only saves time
    gradient: Any = None
    held: tuple[str, ...] = ()  # the results that its gradient takes, in place of the options
    hessian: Any = None  # unless it is linear wherever it is smooth
    of_wide_integers: Any = None  # in place of the formula, if floats would round its centre


class Spec(NamedTuple):
    """An array without its data."""

    shape: Shape
    dtype: np.dtype


def tuple_like(model: Any, arrays: Iterable[Any]) -> Any:
    """Put the arrays in a tuple of the same kind as `model`, so that a named tuple stays one."""
    return getattr(type(model), "_make", tuple)(arrays)


def replaced(record: Any, **changes: Any) -> Any:
    """Do what `record._replace` does, which the Dynamo of an older PyTorch cannot trace."""
    return type(record)(**{**dict(zip(record._fields, record, strict=True)), **changes})
