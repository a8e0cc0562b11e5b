"""What the operations ask of a back end: the `_cpu` package, or a `_cuda.Backend`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastgrad._core.dtypes import has_nan
from fastgrad._core.records import (
    MIDPOINT,
    Array,
    Key,
    Recipe,
    Sentinels,
    Shape,
    Statistic,
    Windows,
)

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


class Updates(NamedTuple):
    """What a scatter writes, where, and how."""

    index: Array
    values: Array  # which broadcast to the shape of the lookup
    lookup: Lookup
    reduce: str | None
    deterministic: bool = False
    include_self: bool = True  # a back end is given only true


class Selection(NamedTuple):
    """A `Source` and a `Request`, less their arrays, in the form that kernels are planned for."""

    axes: tuple[int, ...]  # ascending
    q: tuple[float, ...] = (0.5,)
    method: int = MIDPOINT
    skip_nan: bool = True
    nodata: int | None = None  # the bits of the value to skip, unsigned and in native byte order
    keep: bool = True  # the value of `where` that keeps an entry: false for a masked array's mask
    dtype: np.dtype | None = None  # a float dtype for the results, if one was asked for
    min_count: int = 1  # for windows, whose kernels apply it themselves
    scaled: tuple[bool, bool] | None = None  # if `x` is, whether its gain and its offset vary


class Groups(NamedTuple):
    labels: Array  # integers, flat over the reduced axes and contiguous; negative to skip
    number: int
    source: Array = None  # for quantiles, the entry that each label is for, as `checked_rows` gives

    def too_large(self, label: int) -> IndexError:
        if label < self.number:
            return IndexError("labels was changed while it was being read")
        return IndexError(
            f"labels holds {label}, out of bounds for num_groups={self.number}; expected labels "
            f"under {self.number}"
        )


class Spans(NamedTuple):
    """The window of entry `i` of a line, from `starts[i]` to `stops[i]`. Neither ever falls."""

    starts: np.ndarray  # int64 on the host, for every back end
    stops: np.ndarray
    longest: int


class Edges(NamedTuple):
    """Term `e` takes row `source[e]`, times `weights[e]`, to its group. All are contiguous."""

    groups: Groups
    source: Array = None  # as `checked_rows` gives it. With None, term `e` takes row `e`.
    weights: Array = None  # (terms, heads), in the dtype of the rows


class Ties(NamedTuple):
    """What says which terms equal the minimum or the maximum of their group."""

    x: Array
    weights: Array | None
    results: Array
    turned: bool = False  # the edges run backwards, from rows of the results to those of x


def bad_weight() -> ValueError:
    return ValueError(
        "weights has a negative, NaN or infinite weight for an entry that is not skipped, or the "
        "sum of a slice's overflows; expected finite weights of 0 or more"
    )


SPOILED = -1  # the count of a slice that holds a NaN which nothing skips
MOST_COUNTED = 127  # a count in an int8 stops here


class Selected(NamedTuple):
    """Contiguous arrays for `select` to fill. One that is not wanted is None."""

    values: Array  # (q, slices); zero for an empty slice where the dtype has no NaN
    index: Array = None  # (q, slices, 2) int64
    weight: Array = None  # (q, slices) float64
    counts: Array = None  # (slices,) int8 or int64: how many values each has, or `SPOILED`

    @property
    def shows_gaps(self) -> bool:
        """Say whether a NaN or a count will tell of a slice with no values."""
        return self.counts is not None or has_nan(self.values.dtype)


class Terms(NamedTuple):
    """What a step of `map_entries` or `map_slices` knows of each slice. All are contiguous."""

    numbers: Array  # (any, slices) float64
    counts: Array  # (slices,) int64
    index: Array  # (any, slices, 2) int64
    recipe: Recipe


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
        """Return a 0-d array, only to be read."""

    def to_host(self, array: Array) -> np.ndarray:
        """Return it as NumPy's, only to be read."""

    def from_host(self, array: np.ndarray) -> Array:
        """Return a contiguous array as the back end's, only to be read."""

    def address(self, array: Array) -> int: ...

    def may_overlap(self, a: Array, b: Array) -> bool: ...

    def copy(self, out: Array, source: Array) -> None:
        """Broadcast `source` into `out`, converting byte order, or from one float to another."""

    def meshgrid(self, grid: Array, x: Array) -> None:
        """Broadcast `x` into a contiguous array that is one of as many grids as it has axes."""

    def set_value(self, out: Array, x: Array, key: Key, value: Array) -> None:
        """Copy `x` to contiguous `out`, and then `value` to `out[key]`. `key` has a `...`."""

    def set_value_grad(self, x_grad: Array, out_grad: Array, key: Key) -> Array:
        """Copy `out_grad` with zeros at `key`. Return `out_grad[key]`, or a copy of it."""

    def sum_axes(self, out: Array, source: Array) -> None:
        """Sum `source`, not empty, down to contiguous `out`, whose shape broadcasts to it."""

    def in_range(self, index: Array, bounds: Shape) -> bool:
        """Say whether all of `index`, not empty and of any byte order, is in `[-bound, bound)`."""

    def gather(self, out: Array, x: Array, index: Array, lookup: Lookup) -> bool:
        """Fill contiguous `out`; false on a bad index. `x` and `index` have any byte order."""

    def scatter(self, out: Array, initial: Array | None, updates: Updates) -> bool:
        """Copy `initial` to `out` unless it is None, and then scatter. Return false on a bad index.

        There is at least one value. Floats may be added into a wider `out`, as halves always are.
        The index has any byte order. With `UNWRITE`, the values are an output, of the full shape.
        """

    def checked_labels(self, groups: Groups) -> Array:
        """Return them as int64, with -1 to skip, or raise `Groups.too_large`. There are some."""

    def checked_rows(self, source: Array | None, rows: int, labels: Array = None) -> Array | None:
        """Return a contiguous index, not empty, as int64 from 0 on; or None if it is bad.

        No `source` stands for every row. Where checked `labels` skip a term, its row is -1.
        """

    def reduce_segments(
        self, out: Array, x: Array, edges: Edges, reduce: str, fill: np.ndarray
    ) -> None:
        """Reduce each group's terms in their order, or raise `Groups.too_large`.

        Here and in the next two, arrays of rows are contiguous and (rows, heads, width).
        """

    def add_tied(self, out: Array, x: Array | None, edges: Edges, ties: Ties, fill: int) -> None:
        """Add each group's terms, with 0 in place of what does not tie. No `x` stands for ones."""

    def weights_grad(
        self, out: Array, grad: Array, x: Array, turned: Edges, ties: Ties | None
    ) -> None:
        """Write each term's `segments.product`, or 0. The edges run from `grad` back to `x`."""

    def topk(self, values: Array, index: Array, x: Array, axis: int, largest: bool) -> None:
        """Fill both, which are contiguous. `x` has any byte order."""

    def scale(self, x: Array, gain: Array, offset: Array) -> Array:
        """Return `x * gain + offset`, contiguous. Those two broadcast to it, and have its dtype."""

    def mark_kept(self, x: Array, where: Array | None, keep: bool, nodata: Sentinels) -> Array:
        """Return bools in the shape of `x`: where it holds no `nodata`, and `where` is `keep`."""

    def select(self, out: Selected, x: Array, where: Array | None, selection: Selection) -> bool:
        """Take order statistics of `x`, not empty and of any byte order.

        `x` may be `Frames` or `Scaled`. `where` broadcasts to it. Where the dtype has no NaN,
        returns whether a slice was empty.
        """

    def select_groups(
        self, out: Selected, x: Array, where: Array | None, selection: Selection, groups: Groups
    ) -> bool:
        """Select from each group of each slice, as `select` does, or raise `Groups.too_large`.

        The results lie in the three axes of `sections.three_axes`, with the groups in the middle.
        """

    def select_weighted(
        self, out: Selected, x: Array, where: Array | None, selection: Selection, weights: Array
    ) -> bool:
        """Select by `INVERTED`, with weights that broadcast to `x`, or raise `bad_weight`."""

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
        """Select one q from the window of each element. Positions are flat in `x`."""

    def slide(
        self, out: Selected, x: Array, where: Array, spans: Spans, selection: Selection, scale: Any
    ) -> bool | None:
        """Select one q from each span of each row, or with a `scale` take its MAD.

        All arrays are contiguous. Returns None, having done nothing, if it has no kernel for this.
        """

    def select_windows_grad(
        self, x_grad: Array, out_grad: Array, index: Array, weight: Array
    ) -> bool:
        """Zero `x_grad`, then add each share in order; false on a bad position.

        All are contiguous. Half floats are added into a float32 `x_grad`.
        """

    def summarise(
        self,
        out: Sequence[Array | None],
        x: Array,
        where: Array | None,
        selection: Selection,
        statistic: Statistic,
        recipe: Recipe,
    ) -> None:
        """Fill each contiguous array with one of the numbers that the statistic's formula returns.

        An int8 stops at `MOST_COUNTED`, on the CPU alone. The work is done in `selection.dtype`:
        float64, or float32 where that holds every value.
        """

    def reals(self, x: Array, where: Array | None, selection: Selection) -> Array:
        """Return what `summarise` works on, with NaN for what is skipped. It is only to be read.

        It is contiguous, in the shape of `sections.three_axes`, as are `out` and `x` below.
        """

    def map_entries(self, out: Array, x: Array, step: Callable[..., Any], terms: Terms) -> None:
        """Write `step(value, j, i, terms)` for each entry `j` of slice `i`. `out` may be `x`."""

    def map_slices(self, out: Array, x: Array, step: Callable[..., Any], terms: Terms) -> None:
        """Call `step(out_slice, x_slice, i, terms)` for each slice `i`."""

    def fill_short(self, array: Array, counts: Array, least: int, fill: np.ndarray) -> None:
        """Write `fill` over the results of each slice with under `least` values and no NaN.

        `array` is contiguous and (any, slices, any), and `fill` has its dtype.
        """

    def mark_ties(self, out: Array, a: Array, b: Array) -> None:
        """Write `a == b`, with NaNs equal. All are contiguous, and `out` is int32 or int64."""

    def divide(self, out: Array, source: Array, counts: Array) -> None:
        """Divide floats in float64, a like run of them by each count.

        All are contiguous. `out` is `source`, unless it is narrower.
        """

    def keep_unreached(self, out: Array, x: Array, counts: Array) -> None:
        """Copy each run of `x` whose count is 0. The arrays are as for `divide`."""

    def keep_ties(self, grad: Array, ties: Array) -> None:
        """Zero the floats that `mark_ties` did not mark. Both are contiguous."""
