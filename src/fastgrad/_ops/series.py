"""The primitives behind `move_mad`, and the moving statistics by coordinate and by label.

Each line of `x` becomes a contiguous row, with the entries of each label side by side. The engine
slides along the rows. Elsewhere the windows are gathered, and are then slices like any other.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core import dtypes
from fastgrad._core.backend import BROADCAST, Backend, Selected, Selection, Spans, Updates
from fastgrad._core.records import (
    Array,
    FixedOrNone,
    Recipe,
    Request,
    Series,
    Shape,
    Source,
    Statistic,
)
from fastgrad._inputs.arguments import as_axis
from fastgrad._inputs.sources import read_source
from fastgrad._math.slices import Slices
from fastgrad._math.statistics import MOVING_MAD, NANMAD, QUANTILE
from fastgrad._ops import results
from fastgrad._ops.arrays import clone, contiguous
from fastgrad._ops.lookups import gathered, lookup_rule
from fastgrad._ops.primitive import Call, Namespace, OfStatistic
from fastgrad._ops.robust import summarise_into
from fastgrad._ops.spans import find_spans
from fastgrad._ops.windows import declare_windows, in_own_array

_BATCH = 2**21  # cells of windows that are gathered at a time


def _take(backend: Backend, rows: Array, index: np.ndarray) -> Array:
    """Return `rows[:, index]`, where `index` has one axis."""
    lookup = lookup_rule(rows.shape, (1, len(index)), BROADCAST, 1)
    return gathered(backend, rows, backend.from_host(index[None]), lookup)


class Rows(NamedTuple):
    """How the lines of an array of this `shape` become rows."""

    shape: Shape
    axes: Shape  # that a row runs along
    order: Any

    @property
    def length(self) -> int:
        return math.prod(self.shape[a] for a in self.axes)

    @property
    def are_in_place(self) -> bool:
        return self.order is None and math.prod(self.shape[self.axes[0] :]) == self.length

    def _turned(self, array: Array) -> Array:
        others = [a for a in range(len(self.shape)) if a not in self.axes]
        return array.transpose((*others, *self.axes, *range(len(self.shape), array.ndim)))

    def of(self, backend: Backend, array: Array) -> Array:
        """`array` broadcasts to the shape."""
        array = array if array.shape == self.shape else clone(backend, array, self.shape)
        rows = contiguous(backend, self._turned(array)).reshape(
            (array.size // self.length, self.length)
        )
        return rows if self.order is None else _take(backend, rows, self.order)

    def put(self, backend: Backend, out: Array, rows: Array) -> None:
        """Undo `of`. Both have any more axes after those."""
        turned = self._turned(out)
        if self.order is None:
            backend.copy(turned, rows.reshape(turned.shape))
            return
        n, tail = len(self.order), math.prod(out.shape[len(self.shape) :])
        shape = (out.size // (n * tail), n, tail)
        is_direct = turned.flags.c_contiguous
        placed = turned.reshape(shape) if is_direct else backend.empty(shape, out.dtype)
        order, lookup = self.order.reshape(1, n, 1), lookup_rule(shape, (1, n, 1), BROADCAST, 1)
        backend.scatter(
            placed, None, Updates(backend.from_host(order), rows.reshape(shape), lookup, None)
        )
        if not is_direct:
            backend.copy(turned, placed.reshape(turned.shape))


def _batches(spans: Spans, rows: int) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield some entries of a row, the cells of their windows, and which are not padding."""
    lengths, first = np.maximum(spans.stops - spans.starts, 1), 0
    while first < len(lengths):
        widths = np.maximum.accumulate(
            lengths[first : first + 1 + _BATCH // (rows * lengths[first])]
        )
        count = max(1, int((rows * widths * np.arange(1, len(widths) + 1) <= _BATCH).sum()))
        own, first = slice(first, first + count), first + count
        cells = spans.starts[own, None] + np.arange(widths[count - 1])
        yield own, np.minimum(cells, len(lengths) - 1), cells < spans.stops[own, None]


def _mad_shares(backend: Backend, x: Array, where: Array, selection: Selection) -> tuple[Any, Any]:
    """Return each slice's pair of positions for the MAD, that for the centre, and their shares."""
    slices = Slices(backend, backend.reals(x, where, selection))
    pairs = backend.empty((2, slices.number, 2), dtypes.INT64)
    centre = slices.select(index=pairs[1:, ...])
    slices.deviations(centre).select(index=pairs[:1, ...])
    index = np.concatenate(backend.to_host(pairs), axis=1)
    ends = np.take_along_axis(backend.to_host(slices.x)[..., 0], index[:, :2], 1)
    middle = backend.to_host(centre).reshape(-1, 1)
    halves = 0.5 * (ends > middle) - 0.5 * (ends < middle)
    shares = np.concatenate([halves, -0.5 * halves.sum(1, keepdims=True).repeat(2, 1)], axis=1)
    is_defined = index[:, :1] >= 0
    return np.where(is_defined, index, -1), np.where(is_defined, shares, 0.0)


def _of_slices(
    backend: Backend, out: Selected, x: Array, where: Array, selection: Selection, scale: Any
) -> tuple[bool, Any]:
    """Fill all but the positions, which are returned, if wanted, with a row for each slice."""
    if scale is None:
        any_empty = backend.select(out, x, where, selection)
        return any_empty, out.index if out.index is None else backend.to_host(out.index)
    selection = selection._replace(dtype=dtypes.real_dtype(x.dtype))
    summarise_into(
        backend, (out.counts, None, out.values), x, where, selection, NANMAD, Recipe(scale)
    )
    if out.index is None:
        return False, None
    index, shares = _mad_shares(backend, x, where, selection)
    backend.copy(out.weight, backend.from_host((shares / scale).reshape(out.weight.shape)))
    return False, np.stack([np.full_like(index, -1), index], -1)


def _window_by_window(
    backend: Backend,
    out: Selected,
    x: Array,
    where: Array,
    spans: Spans,
    selection: Selection,
    scale: Any,
) -> bool:
    """Do what `Backend.slide` does, by the kernels for slices."""
    (rows, n), any_empty = x.shape, False
    for own, cells, is_real in _batches(spans, rows):
        shape = (rows, *cells.shape)
        if where is None:
            kept = backend.from_host(is_real == selection.keep)
        else:
            listed = backend.to_host(_take(backend, where, cells.ravel())).reshape(shape)
            kept = backend.from_host(np.where(is_real, listed, not selection.keep))
        places = [a if a is None else a[:, own, ...] for a in out]
        parts = Selected(*[a if a is None else backend.empty(a.shape, a.dtype) for a in places])
        windows = _take(backend, x, cells.ravel()).reshape(shape)
        flag, index = _of_slices(
            backend, parts, windows, kept, selection._replace(axes=(2,)), scale
        )
        any_empty |= flag
        if index is not None:
            index = index.reshape(rows, len(cells), -1)
            flat = index + cells[:, :1] + n * np.arange(rows)[:, None, None]
            flat = np.where(index < 0, -1, flat).reshape(parts.index.shape)
            parts = parts._replace(index=backend.from_host(flat))
        for place, part in zip(places, parts, strict=True):
            if place is not None:
                backend.copy(place, part)
    return any_empty


def _move(
    backend: Backend,
    statistic: Statistic,
    source: Source,
    request: Request,
    series: Series,
    scale: Any,
) -> Any:
    x, where, selection, masked = read_source(backend, source, request)
    out = results.allocate(backend, statistic, x.shape, x.dtype, request, masked)
    axes = *range(series.batch), as_axis(series.along, x.ndim)
    spans, order = find_spans(backend, source, series, tuple(x.shape[a] for a in axes))
    if not x.size:
        return results.deliver(backend, out, False, "window")
    rows = Rows(x.shape, axes, order)
    lines, kept = rows.of(backend, x), None if where is None else rows.of(backend, where)

    def in_rows(array: Array) -> Array:
        shape = (*lines.shape, *array.shape[x.ndim :])
        return array.reshape(shape) if rows.are_in_place else backend.empty(shape, array.dtype)

    found = Selected(*[a if a is None else in_rows(a) for a in out.selected])
    any_empty = backend.slide(found, lines, kept, spans, selection, scale)
    if any_empty is None:
        any_empty = _window_by_window(backend, found, lines, kept, spans, selection, scale)
    if not rows.are_in_place:
        if found.index is not None:
            host = backend.to_host(
                rows.of(backend, backend.from_host(np.arange(x.size).reshape(x.shape)))
            )
            found = found._replace(
                index=backend.from_host(np.append(host, -1)[backend.to_host(found.index)])
            )
        for array, part in zip(out.selected, found, strict=True):
            if array is not None:
                rows.put(backend, array, part)
    return results.deliver(backend, out, any_empty, "window")


def _select_series(backend: Backend, source: Source, request: Request, series: Series) -> Any:
    return _move(backend, QUANTILE, source, request, series, None)


def _move_mad(
    backend: Backend, source: Source, request: Request, series: Series, recipe: Recipe
) -> Any:
    return _move(backend, MOVING_MAD, source, request, series, recipe.scale)


def _declare(function: Any, statistic: Statistic, options: str, **kinds: Any) -> OfStatistic:
    takes = f"x where by labels {' '.join(Series._fields)} min_count nodata {options} return_index"
    primitive = OfStatistic(function, statistic, takes, labels=FixedOrNone, **kinds)
    declare_windows(primitive)

    @primitive.rule("batched")
    def _(xp: Namespace, call: Call) -> Any:
        along, has_lines = (
            as_axis(call.along, len(call.x.shape) - 1),
            call.by is not None or call.labels is not None,
        )
        changes = {
            "where": results.batched_where(call),
            "along": 1 + along,
            "batch": call.batch + int(has_lines),
        }
        return in_own_array(xp, call, primitive.again(call, **changes))

    return primitive


select_series = _declare(_select_series, QUANTILE, "q method fill_value dtype", q=float)
move_mad = _declare(_move_mad, MOVING_MAD, "scale")
