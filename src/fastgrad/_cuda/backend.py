"""The `Backend` of CUDA arrays: the kernels, as methods of the queue that they run on.

The plain kernels take small calls on contiguous arrays of float32 or float64, and `general` takes
the rest.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastgrad._core.backend import UNWRITE, Groups, Lookup, Selected, Selection, Terms, Updates
from fastgrad._core.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from fastgrad._core.records import LOWER, Key, Recipe, Sentinels, Shape, Statistic, Windows
from fastgrad._core.sections import (
    Sections,
    around,
    grid_sections,
    lookup_sections,
    window_axes,
    window_steps,
)
from fastgrad._cuda import robust, tuning
from fastgrad._cuda.gather_nd import gather_nd, gather_nd_grad
from fastgrad._cuda.general import copy as copies
from fastgrad._cuda.general import gather as gathers
from fastgrad._cuda.general import segments
from fastgrad._cuda.general.elementwise import (
    divide,
    fill_short,
    keep_ties,
    keep_unreached,
    mark_ties,
    scale,
)
from fastgrad._cuda.general.groups import bucketed, read_groups, select_groups, select_sourced
from fastgrad._cuda.general.reals import LongSlices, reals
from fastgrad._cuda.general.scatter import scatter
from fastgrad._cuda.general.select import select
from fastgrad._cuda.general.select.finish import MOST_Q, by_value
from fastgrad._cuda.general.select.grad import select_grad
from fastgrad._cuda.general.sum import sum_axes
from fastgrad._cuda.general.top import top
from fastgrad._cuda.general.weighted import select_weighted
from fastgrad._cuda.general.windows import select_windows, select_windows_grad
from fastgrad._cuda.group_nanmedian import group_nanmedian
from fastgrad._cuda.libraries import library_of
from fastgrad._cuda.meshgrid import meshgrid, meshgrid_grad
from fastgrad._cuda.nanmedian import nanmedian, nanmedian_grad, nanquantile_grad
from fastgrad._cuda.quantile_filter import quantile_filter, quantile_filter_grad
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.runtime.arguments import Words
from fastgrad._cuda.set_value import set_value, set_value_grad
from fastgrad._cuda.take_along_axis import take_along_axis, take_along_axis_grad
from fastgrad._cuda.topk import topk
from fastgrad._cuda.views import View
from fastgrad._inputs.sentinels import bits_of, matchable
from fastgrad._math.reducers import REDUCERS

_MOST_COORDINATES = 4


def _are_plain(*arrays: View, dtypes: tuple[np.dtype, ...] = (FLOAT32, FLOAT64)) -> bool:
    small = all(a.dtype in dtypes and 0 < a.size <= tuning.PLAIN_ELEMENTS for a in arrays)
    return small and all(a.layout.dense and a.layout.aligned for a in arrays)


def _plain_sections(x: View, index: View, values: View, lookup: Lookup) -> Sections | None:
    sections = lookup_sections(lookup)
    if sections is None or len(lookup.picked) > _MOST_COORDINATES:
        return None
    whole = (index.size, values.size) == (math.prod(sections.picks), math.prod(sections.values))
    are_plain = whole and _are_plain(x, values) and _are_plain(index, dtypes=(INT64,))
    return sections if are_plain else None


def _bounds(lookup: Lookup) -> tuple[Shape, ...]:
    """Pad them for the kernels that go by rows, which are compiled for each length of a tuple."""
    return ((*lookup.bounds, *[0] * _MOST_COORDINATES)[:_MOST_COORDINATES],) * lookup.by_rows


def _slices(x: View, axes: Shape) -> Shape | None:
    """Return the shape (slices, n) of `x`, if the reduced axes are its last."""
    n = math.prod(x.shape[axis] for axis in axes)
    return (x.size // n, n) if axes == tuple(range(x.ndim - len(axes), x.ndim)) else None


def _is_plain(out: Selected, x: View, where: View | None, selection: Selection) -> bool:
    options = where, selection.nodata, selection.dtype, out.counts
    return all(option is None for option in options) and _are_plain(x, out.values)


def _whole(*arrays: View) -> list[Words]:
    return [array.shaped(array.shape) for array in arrays]


def _as_floats(recipe: Recipe) -> Recipe:
    """The items of a kernel's tuple must all be alike."""
    return Recipe._make(map(float, recipe))


class Backend(Queue):
    add_tied = segments.add_tied
    checked_labels = segments.checked_labels
    checked_rows = segments.checked_rows
    copy = copies.copy
    divide = divide
    fill_short = fill_short
    in_range = gathers.in_range
    keep_ties = keep_ties
    keep_unreached = keep_unreached
    mark_ties = mark_ties
    reals = reals
    reduce_segments = segments.reduce_segments
    scale = scale
    select_weighted = select_weighted
    weights_grad = segments.weights_grad

    def meshgrid(self, grid: View, x: View) -> None:
        if (sections := grid_sections(grid.shape, x.shape)) and _are_plain(grid, x):
            self.run(meshgrid, grid.size, grid.shaped(sections), x)
        else:
            self.copy(grid, x)

    def sum_axes(self, out: View, source: View) -> None:
        if (sections := grid_sections(source.shape, out.shape)) and _are_plain(out, source):
            self.run(meshgrid_grad, out.size, out, source.shaped(sections))
        else:
            sum_axes(self, out, source)

    def _over_window(self, kernel: Any, out: View, x: View, key: Key, value: View) -> None:
        window, size = out[key], out.dtype.itemsize
        count, axes = window_steps(window.shape, window.strides, size, value.shape)
        self.copy(out, x)
        self.run(kernel, count, out, value, (window.pointer - out.pointer) // size, axes)

    def set_value(self, out: View, x: View, key: Key, value: View) -> None:
        if _are_plain(out, value):
            self._over_window(set_value, out, x, key, value)
        else:
            copies.set_value(self, out, x, key, value)

    def set_value_grad(self, x_grad: View, out_grad: View, key: Key) -> View:
        if not (_are_plain(x_grad) and x_grad[key].size):
            return copies.set_value_grad(self, x_grad, out_grad, key)
        value_grad = self.empty(x_grad[key].shape, x_grad.dtype)
        self._over_window(set_value_grad, x_grad, out_grad, key, value_grad)
        return value_grad

    def gather(self, out: View, x: View, index: View, lookup: Lookup) -> bool:
        if not (sections := _plain_sections(x, index, out, lookup)):
            return gathers.gather(self, out, x, index, lookup)
        kernel, bad = gather_nd if lookup.by_rows else take_along_axis, self.flag()
        arrays = out.shaped(sections.values), x.shaped(sections.x), index.shaped(sections.picks)
        self.run(kernel, out.size, *arrays, *_bounds(lookup), bad)
        return not self.raised(bad)

    def scatter(self, out: View, initial: View | None, updates: Updates) -> bool:
        index, values, lookup, reduce = updates[:4]
        if reduce == UNWRITE or not (sections := _plain_sections(out, index, values, lookup)):
            return scatter(self, out, initial, updates)
        if initial is not None:
            self.copy(out, initial)
        kernel, bad = gather_nd_grad if lookup.by_rows else take_along_axis_grad, self.flag()
        shapes = sections.x, sections.values, sections.picks
        arrays = map(View.shaped, (out, values, index), shapes)
        lines = sections.values[0] * sections.values[2]
        self.run(kernel, lines, *arrays, *_bounds(lookup), REDUCERS[reduce].code, bad)
        return not self.raised(bad)

    def topk(self, values: View, index: View, x: View, axis: int, largest: bool) -> None:
        if not _are_plain(x):
            top(self, values, index, x, axis, largest)
            return
        arrays = [array.shaped(around(array.shape, axis, axis + 1)) for array in (values, index, x)]
        self.run(topk, x.size // x.shape[axis], *arrays, int(largest))

    def _positions(self, out: Selected, shape: Shape) -> tuple[Words, Words]:
        """Return them and their weights. A plain kernel writes both, wanted or not."""
        pairs = (out.index or self.empty((*shape, 2), INT64)).shaped((*shape, 2))
        return pairs, (out.weight or self.empty(shape, FLOAT64)).shaped(shape)

    def select(self, out: Selected, x: View, where: View | None, selection: Selection) -> bool:
        plain = _is_plain(out, x, where, selection) and len(selection.q) <= MOST_Q
        if not (plain and (rows := _slices(x, selection.axes))):
            return select(self, out, x, where, selection)
        shape = len(selection.q), rows[0]
        pairs, weights = self._positions(out, shape)
        kept, work = self.filled(rows, BOOL, 1), self.empty(rows, x.dtype)
        slices = [array.shaped(rows) for array in (x, kept, work)]
        request = by_value(selection.q), selection.method, int(selection.skip_nan)
        self.run(nanmedian, rows[0], out.values.shaped(shape), *slices, pairs, weights, *request)
        return False

    def mark_kept(self, x: View, where: View | None, keep: bool, nodata: Sentinels) -> View:
        """A slice of one entry has the count 0 if that entry is skipped. Any other byte is true."""
        values = self.empty(x.shape, x.dtype)
        for held in matchable(nodata, x.dtype):
            kept = self.empty(x.shape, BOOL)
            selection = Selection((), (0.0,), LOWER, False, bits_of(held), keep)
            select(self, Selected(values, counts=kept), x, where, selection)
            where, keep = kept, True
        return kept

    def select_groups(
        self, out: Selected, x: View, where: View | None, selection: Selection, groups: Groups
    ) -> bool:
        if groups.source is not None:
            return select_sourced(self, out, x, where, selection, groups)
        plain = _is_plain(out, x, where, selection) and len(selection.q) <= MOST_Q
        if not (plain and (rows := _slices(x, selection.axes))):
            return select_groups(self, out, x, where, selection, groups)
        shape = len(selection.q), rows[0] * groups.number
        order = bucketed(self, *read_groups(self, groups), groups.number)
        scratch = self.empty(rows, x.dtype), self.filled(rows, BOOL, 1), self.empty(rows, x.dtype)
        arrays = out.values.shaped(shape), *[array.shaped(rows) for array in (x, *scratch)], *order
        request = by_value(selection.q), selection.method
        self.run(group_nanmedian, shape[1], *arrays, *self._positions(out, shape), *request)
        return False

    def select_grad(
        self, x_grad: View, out_grad: View, index: View, weight: View | None, axes: Shape
    ) -> bool:
        rows, floats = _slices(x_grad, axes), [x_grad, out_grad, *filter(None, [weight])]
        if not (rows and _are_plain(*floats) and _are_plain(index, dtypes=(INT64,))):
            return select_grad(self, x_grad, out_grad, index, weight, axes)
        shape, bad = (out_grad.size // rows[0], rows[0]), self.flag()
        if weight is None:
            pairs = index.shaped((rows[0], 2))
            self.run(nanmedian_grad, rows[0], x_grad.shaped(rows), out_grad, pairs, bad)
        else:
            terms = out_grad.shaped(shape), index.shaped((*shape, 2)), weight.shaped(shape)
            self.run(nanquantile_grad, rows[0], x_grad.shaped(rows), *terms, bad)
        return not self.raised(bad)

    def select_windows(
        self, out: Selected, x: View, where: View | None, windows: Windows, selection: Selection
    ) -> bool:
        n, cells = x.size, math.prod(windows.size)
        plain = _is_plain(out, x, where, selection) and cells <= tuning.PLAIN_ELEMENTS
        if windows.footprint or not plain:
            return select_windows(self, out, x, where, windows, selection)
        cval = float(np.array(windows.cval, f"u{x.dtype.itemsize}").view(x.dtype))
        axes = window_axes(x.shape, windows.size, windows.before)
        scratch = [self.empty((n, cells), d).shaped((n, cells)) for d in (x.dtype, BOOL, x.dtype)]
        found = self._positions(out, (n,))
        request = windows.mode, selection.q[0], selection.method, selection.min_count
        self.run(quantile_filter, n, out.values, x, cval, axes, *scratch, *found, *request)
        return False

    def slide(self, *arguments: Any, **named: Any) -> None:
        """The windows are gathered, and go to the kernels for slices."""

    def select_windows_grad(self, x_grad: View, out_grad: View, index: View, weight: View) -> bool:
        is_plain = _are_plain(x_grad, out_grad, weight) and _are_plain(index, dtypes=(INT64,))
        if not is_plain or x_grad.size != out_grad.size:
            return select_windows_grad(self, x_grad, out_grad, index, weight)
        n, bad = x_grad.size, self.flag()
        self.run(quantile_filter_grad, n, x_grad, out_grad, index.shaped((n, 2)), weight, bad)
        return not self.raised(bad)

    def summarise(
        self,
        out: Sequence[View | None],
        x: View,
        where: View | None,
        selection: Selection,
        statistic: Statistic,
        recipe: Recipe,
    ) -> None:
        x = self.reals(x, where, selection)
        n, slices = x.shape[1], x.shape[0] * x.shape[2]
        if n > tuning.PLAIN_ELEMENTS:
            found = self.from_host(np.array(LongSlices(self, x).summarise(statistic, recipe)))
        else:
            found = self.empty((2 + len(statistic.results), slices), FLOAT64)
            arrays = _whole(found, x, self.empty((slices, n), x.dtype))
            self.run(robust.summariser(statistic.name), slices, *arrays, _as_floats(recipe))
        for nth, array in enumerate(out):
            if array is not None:
                self.copy(array, found[nth, ...].reshape(array.shape))

    def map_entries(self, out: View, x: View, step: Any, terms: Terms) -> None:
        kernel = robust.entry_mapper(step.__module__, step.__name__)
        self.run(kernel, x.size, *_whole(out, x, *terms[:3]), _as_floats(terms.recipe))

    def map_slices(self, out: View, x: View, step: Any, terms: Terms) -> None:
        kernel = robust.slice_mapper(step.__module__, step.__name__)
        self.run(kernel, terms.counts.size, *_whole(out, x, *terms[:3]), _as_floats(terms.recipe))


def backend_for(main: Any) -> Backend:
    return Backend(library_of(main))
