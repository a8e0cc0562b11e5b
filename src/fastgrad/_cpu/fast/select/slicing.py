"""Where the elements of each slice lie."""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import is_time, kind, real_dtype
from fastgrad._core.records import Shape
from fastgrad._core.sections import slice_axes, three_axes
from fastgrad._core.shapes import Dim, broadcast_strides
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import FRAME_STRIDE
from fastgrad._cpu.fast.walk import Walk, last_axis, walk
from fastgrad._inputs.scaling import Scaled
from fastgrad._math.keys import Code, code_for

Layout = tuple[Shape, Shape, np.dtype, Shape | None]  # of x, and the strides of where


def layout_of(x: Any, where: np.ndarray | None) -> Layout:
    x = x.raw if type(x) is Scaled else x
    mask = None if where is None else broadcast_strides(where.shape, where.strides, x.ndim)
    return x.shape, x.strides, x.dtype, mask


class SliceAxis(NamedTuple):
    length: int
    x: int = 0
    where: int = 0
    results: int = 0  # in elements


class Slices(NamedTuple):
    kept: Walk  # over the slices, in x, where and the results
    within: Walk  # over one slice, in x and where
    between: SliceAxis  # the last axis of each
    along: SliceAxis
    itemsize: int
    masked: bool
    framed: bool  # `x` and `where` are tables, with the address of each position of a slice


class Slicing(NamedTuple):
    """A `Selection`, and the arrays that it is made from. Planners read this; kernels, `slices`."""

    selection: Selection
    slices: Slices
    results: list[Dim]  # the kept axes in the results alone, where runs can be longer
    dtype: np.dtype
    return_index: bool
    real: np.dtype | None  # the float that every value becomes, for a robust statistic
    raw: Any = None  # the `Slicing` of `x` itself, if this one is of what scaling makes of it

    @property
    def keyed(self) -> np.dtype:
        """Return the dtype whose keys are selected from."""
        return self.dtype if self.real is None else self.real

    @property
    def code(self) -> Code:
        return code_for(self.dtype, self.selection.nodata)

    @property
    def length(self) -> int:
        return self.slices.within.size

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.slices.kept.size

    @property
    def quantiles(self) -> int:
        return len(self.selection.q)

    @property
    def across(self) -> bool:
        """Say whether neighbouring slices lie closer together than the elements of one."""
        return 0 < abs(self.slices.between.x) < abs(self.slices.along.x)

    @property
    def are_apart(self) -> bool:
        """Say whether reading one slice at a time wastes little."""
        return not self.across or self.count * self.dtype.itemsize <= tuning.ALONE_ROW_BYTES

    @property
    def filler_can_tie(self) -> bool:
        """Say whether a skipped entry can get the key of one that is not."""
        skips = self.slices.masked or self.selection.nodata is not None or is_time(self.dtype)
        return skips and kind(self.dtype) != "f"

    @property
    def work(self) -> int:
        return self.count * self.length * self.dtype.itemsize * tuning.SELECT_WORK


def slicing_of(
    shape: Shape,
    strides: Shape,
    dtype: np.dtype,
    where_strides: Shape | None,
    selection: Selection,
    return_index: bool,
    real: np.dtype | None = None,
) -> Slicing:
    mask_strides = where_strides or (0,) * len(shape)
    in_order = return_index or any(selection.scaled or ())
    kept, within = slice_axes(shape, strides, mask_strides, selection.axes, in_order)
    if not in_order and len(within) > 1 and within[-1][0] < 8 and within[-2][0] > 64:
        within.append(within.pop(-2))  # for longer runs
    between, along = SliceAxis(*last_axis(kept)), SliceAxis(*last_axis(within))
    masked, framed = where_strides is not None, along.x == FRAME_STRIDE
    slices = Slices(walk(kept), walk(within), between, along, dtype.itemsize, masked, framed)
    results: list[Dim] = [(dim[0], dim[3]) for dim in kept]
    raw = Slicing(selection, slices, results, dtype, return_index, real)
    if selection.scaled is None:
        return raw
    floats, masked = real_dtype(dtype), masked or selection.nodata is not None
    slices = slices._replace(itemsize=floats.itemsize, masked=masked)
    return Slicing(
        selection._replace(nodata=None), slices, results, floats, return_index, real, raw
    )


FEW_COLUMNS = 8


class Steps(NamedTuple):
    """Along each of the three axes."""

    layer: int = 0
    along: int = 0
    column: int = 0


class Sheets(NamedTuple):
    """The columns are the axes after the reduced ones, or else, where those are few, before."""

    x_shape: Shape
    axes: Shape

    def _turned(self, three: Shape) -> Shape:
        _, (outer, _, inner) = three_axes(self.x_shape, self.axes)
        return three[::-1] if inner < min(outer, FEW_COLUMNS) else three

    def of(self, array: np.ndarray) -> np.ndarray:
        """View an array that broadcasts to `x`. It is copied only if its axes cannot be merged."""
        order, shape = three_axes(self.x_shape, self.axes)
        merged = np.broadcast_to(array, self.x_shape).transpose(order).reshape(shape)
        return merged.transpose(self._turned((0, 1, 2)))

    def result_steps(self, length: int) -> Steps:
        """Return the steps in elements, where `length` results take the place of each slice."""
        inner = three_axes(self.x_shape, self.axes)[1][2]
        return Steps(*self._turned((length * inner, inner, 1)))
