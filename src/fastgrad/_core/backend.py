"""What the operations ask of a back end: the `_cpu` package, or a `_cuda.Backend`."""

from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from fastgrad._core.dtypes import has_nan

Shape: TypeAlias = tuple[int, ...]
Key: TypeAlias = tuple[Any, ...]
Sentinels: TypeAlias = tuple[Any, ...]  # Python numbers, or NumPy's times

# A back end's own array. Operations use only `shape`, `strides` (in bytes), `ndim`, `size`,
# `dtype`, `flags.c_contiguous`, `flags.writeable`, basic indexing, `transpose`, and a `reshape`
# that needs no copy: of a contiguous array, or one that adds and drops axes of length 1.
Array: TypeAlias = Any

# How an index picks: along an axis, broadcasting against x or not, or by rows of coordinates.
BROADCAST, EXACT, ROWS = "broadcast", "exact", "rows"

# A `reduce` that is the gradient of plain writes: each place that is written moves to the value
# that is written there last, and leaves a zero. Other values become zero.
UNWRITE = "unwrite"


class Lookup(NamedTuple):
    """How an index pairs elements of `x` with the values that are gathered or scattered."""

    shape: Shape  # of the values
    x_shape: Shape  # flat for `axis=None`
    picked: tuple[int, ...]  # the axes of x that the index chooses along
    x_axes: tuple[int | None, ...]  # per axis of the values, the axis of x that moves with it
    index_axes: tuple[int | None, ...]  # likewise; several coordinates lie along the last axis
    by_rows: bool = False  # as in `gather_nd`; or else each element of the index is a position

    @property
    def bounds(self) -> Shape:
        return tuple(self.x_shape[axis] for axis in self.picked)


class Selection(NamedTuple):
    """Which order statistics to take from each slice."""

    axes: tuple[int, ...]  # ascending
    q: tuple[float, ...]
    method: int  # a constant of `_core.order`
    skip_nan: bool
    nodata: int | None  # the bits of the value to skip, unsigned and in native byte order
    keep: bool  # the value of `where` that keeps an entry: false for the mask of a masked array
    dtype: np.dtype | None = None  # a float dtype for the results, if one was asked for


class Windows(NamedTuple):
    """The window of each element, in place of a slice. Both shapes have an entry for each axis."""

    size: Shape
    before: Shape  # how far before its element a window starts
    footprint: str  # "1" or "0" for each cell in C order; empty where all belong
    mode: int  # a constant of `_core.windows`
    cval: int  # its bits, as those of `nodata`
    min_count: int

    @property
    def cells(self) -> np.ndarray:
        if not self.footprint:
            return np.ones(self.size, bool)
        return (np.frombuffer(self.footprint.encode(), np.uint8) == ord("1")).reshape(self.size)


class Groups(NamedTuple):
    labels: Array  # integers, flat over the reduced axes and contiguous; negative to skip
    number: int

    def too_large(self, label: int) -> IndexError:
        if label < self.number:
            return IndexError("labels was changed while it was being read")
        return IndexError(
            f"labels holds {label}, out of bounds for num_groups={self.number}; expected labels "
            f"under {self.number}"
        )


def bad_weight() -> ValueError:
    return ValueError(
        "weights has a negative, NaN or infinite weight for an entry that is not skipped, or the "
        "sum of a slice's overflows; expected finite weights of 0 or more"
    )


class Selected(NamedTuple):
    """Contiguous arrays for `select` to fill; one that is not wanted is None."""

    values: Array  # (q, slices); zero for an empty slice where the dtype has no NaN
    pairs: Array | None  # (q, slices, 2) int64
    weight: Array | None  # (q, slices) float64
    empty: Array | None  # (slices,) bool: no entry remained, not even a NaN

    @property
    def shows_gaps(self) -> bool:
        """Whether a NaN, a mask or a `fill_value` will tell of a slice with no values."""
        return self.empty is not None or has_nan(self.values.dtype)


class Recipe(NamedTuple):
    """The options of a robust statistic. A kernel takes them most easily if all are floats."""

    scale: float = 1.0
    trim: float = 0.0  # the q of a `CUT`
    sigma_lower: float = 0.0
    sigma_upper: float = 0.0
    maxiters: float = 0.0  # with no round at all, the results are of every finite entry
    by_mean: float = 0.0  # flags: the centre is not the median,
    by_mad: float = 0.0  # and the spread is not the std


class Summary(NamedTuple):
    """Contiguous arrays for `summarise` to fill, an element for each slice. Any may be None."""

    count: Array = None  # int64
    value: Array = None  # the MAD or the mean. This and the next two have one float dtype.
    median: Array = None
    std: Array = None
    lower: Array = None  # float64
    upper: Array = None
    empty: Array = None  # bool: the count is 0


class Backend(Protocol):
    """Arrays and kernels of one kind of device.

    Inputs have any strides. They are in native byte order unless a method says otherwise, and
    never overlap an output. Only the first four kernels are given an empty output.
    """

    def asarray(self, value: Any, name: str, dtype: np.dtype | None = None) -> Array:
        """Adopt the argument `name`, cast to `dtype` as assignment would, or raise TypeError."""

    def export(self, array: Array) -> Any:
        """Turn an array from `empty`, perhaps reshaped, into the caller's kind of array."""

    def empty(self, shape: Shape, dtype: np.dtype) -> Array: ...

    def constant(self, value: float, dtype: np.dtype) -> Array:
        """A 0-d array, only to be read."""

    def to_host(self, array: Array) -> np.ndarray:
        """Only to word an error message."""

    def address(self, array: Array) -> int: ...

    def may_overlap(self, a: Array, b: Array) -> bool: ...

    def copy(self, out: Array, source: Array) -> None:
        """Broadcast `source` into `out`, converting byte order, or from one float to another."""

    def meshgrid(self, grid: Array, x: Array) -> None:
        """As `copy`, into a contiguous array that is one of as many grids as it has axes."""

    def set_value(self, out: Array, x: Array, key: Key, value: Array) -> None:
        """`copy(out, x)`, then `copy(out[key], value)`. `out` is contiguous, `key` has a `...`."""

    def set_value_grad(self, x_grad: Array, out_grad: Array, key: Key) -> Array:
        """`set_value(x_grad, out_grad, key, 0)`. Returns `out_grad[key]`, or a copy of it."""

    def sum_axes(self, out: Array, source: Array) -> None:
        """Sum `source`, not empty, down to contiguous `out`, whose shape broadcasts to it."""

    def in_range(self, index: Array, bounds: Shape) -> bool:
        """Whether all of `index`, not empty and of any byte order, lies in `[-bound, bound)`."""

    def gather(self, out: Array, x: Array, index: Array, lookup: Lookup) -> bool:
        """Fill contiguous `out`; false on a bad index. `x` and `index` have any byte order."""

    def scatter(
        self,
        out: Array,
        initial: Array | None,
        index: Array,
        values: Array,
        lookup: Lookup,
        reduce: str | None,
        deterministic: bool,
    ) -> bool:
        """`copy(out, initial)` unless that is None, then scatter; false on a bad index.

        `values` broadcasts to `lookup.shape`, which is not empty. Floats may be added into a wider
        `out`, as halves always are. `index` has any byte order. With `UNWRITE`, `values` is an
        output of that very shape.
        """

    def mark_skipped(self, x: Array, where: Array | None, keep: bool, nodata: Sentinels) -> Array:
        """Bools in the shape of `x`: where it holds any `nodata`, or `where` is not `keep`."""

    def select(self, out: Selected, x: Array, where: Array | None, selection: Selection) -> bool:
        """Take order statistics of `x`, not empty and of any byte order.

        `x` may be `Frames`. `where` broadcasts to it. Where the dtype has no NaN, returns whether
        a slice was empty.
        """

    def select_groups(
        self, out: Selected, x: Array, where: Array | None, selection: Selection, groups: Groups
    ) -> bool:
        """As `select`, with a result for each group of each slice. Raises `Groups.too_large`.

        The results lie in the three axes of `sections.sandwich`, with the groups in the middle.
        """

    def select_weighted(
        self, out: Selected, x: Array, where: Array | None, selection: Selection, weights: Array
    ) -> bool:
        """As `select`, for `INVERTED`. `weights` broadcasts to `x`. Raises `bad_weight`."""

    def select_grad(
        self, x_grad: Array, out_grad: Array, index: Array, weight: Array | None, axes: Shape
    ) -> bool:
        """Zero `x_grad`, then share `out_grad` between each pair; false on a bad position.

        All are contiguous and shaped as in `Selected`; `index` has any integer dtype. With no
        `weight` there is one q, and the median's rule applies. With one, terms are added in order
        of q, and half floats may be added into a float32 `x_grad`.
        """

    def select_windows(
        self, out: Selected, x: Array, where: Array | None, windows: Windows, selection: Selection
    ) -> bool:
        """As `select`, with one q, and a result for each element. Positions are flat in `x`."""

    def select_windows_grad(
        self, x_grad: Array, out_grad: Array, index: Array, weight: Array
    ) -> bool:
        """Zero `x_grad`, then add each share in order; false on a bad position.

        All are contiguous. Half floats are added into a float32 `x_grad`.
        """

    def summarise(
        self,
        out: Summary,
        x: Array,
        where: Array | None,
        selection: Selection,
        statistic: str,
        recipe: Recipe,
    ) -> None:
        """A statistic of `_core.robust`, of `x` and `where` as `select` takes them.

        It is worked in `selection.dtype`: float64, or float32 where that holds every value.
        """

    def reals(self, x: Array, where: Array | None, selection: Selection) -> Array:
        """What `summarise` works on, with NaN for what is skipped. Only to be read.

        It is contiguous, in the three axes of `sections.sandwich`, as are `x` and `x_grad` below.
        Their other arrays are contiguous too, and hold float64 or int64 for each slice.
        """

    def keep_within(self, out: Array, x: Array, lower: Array, upper: Array) -> None:
        """Copy `x`, with NaN for what is infinite or lies outside the bounds."""

    def deviations(self, out: Array, x: Array, centre: Array) -> None:
        """`abs(x - centre)`, with `centre` in the dtype of `x`."""

    def nanmad_grad(
        self,
        x_grad: Array,
        x: Array,
        grad: Array,
        scale: float,
        centre: Array,
        middle: Array,
        pairs: Array,
    ) -> None:
        """Add to zeros. `centre` has the dtype of `x`, and lies at `middle`; the MAD at `pairs`."""

    def trimmed_mean_grad(
        self, x_grad: Array, x: Array, grad: Array, count: Array, cuts: Array, pairs: Array
    ) -> None:
        """`cuts` and `pairs` are what `select` finds for the two `CUT`s."""

    def sigma_clipped_stats_grad(
        self, x: Array, grads: Array, count: Array, moments: Array, pairs: Array
    ) -> None:
        """Turn `x`, of survivors alone, into its gradient. `moments` holds their mean and std."""

    def fill_empty(self, values: Array, empty: Array, fill: np.ndarray) -> None:
        """Write `fill`, of their dtype, over the results of each empty slice of a `Selected`."""

    def mark_ties(self, out: Array, a: Array, b: Array) -> None:
        """`out = a == b`, where NaNs are equal. All are contiguous; `out` is int32 or int64."""

    def divide(self, out: Array, source: Array, counts: Array) -> None:
        """Divide floats in float64, a like run of them by each count.

        All are contiguous. `out` is `source`, unless it is narrower.
        """

    def keep_unreached(self, out: Array, x: Array, counts: Array) -> None:
        """Copy each run of `x` whose count is 0. The arrays are as for `divide`."""

    def keep_ties(self, grad: Array, ties: Array) -> None:
        """Zero the floats that `mark_ties` did not mark. Both are contiguous."""
