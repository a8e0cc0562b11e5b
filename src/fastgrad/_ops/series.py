"""The primitives behind `move_mad`, and the moving statistics by coordinate and by label.

Each line of `x` becomes a contiguous row, with the entries of each label side by side. The engine
slides along the rows. Elsewhere they are taken `window_by_window`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import BROADCAST, Backend, Selected, Spans, Updates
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
from fastgrad._math.statistics import MOVING_MAD, QUANTILE
from fastgrad._ops import results
from fastgrad._ops.arrays import clone, contiguous
from fastgrad._ops.lookups import lookup_rule
from fastgrad._ops.primitive import Call, Namespace, OfStatistic, backend_for
from fastgrad._ops.spans import find_spans
from fastgrad._ops.window_by_window import take_columns, window_by_window
from fastgrad._ops.windows import declare_windows, in_own_array
from fastgrad._runtime import limits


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
        rows = contiguous(backend, self._turned(array))
        rows = rows.reshape((array.size // self.length, self.length))
        return rows if self.order is None else take_columns(backend, rows, self.order)

    def positions(self, backend: Backend, index: Array) -> Array:
        """Turn positions that are flat in the rows into ones in the array. -1 stays as it is."""
        flat = np.arange(math.prod(self.shape), dtype=np.int64)
        numbers = backend.from_host(flat.reshape(self.shape))
        table = np.append(backend.to_host(self.of(backend, numbers)), -1)
        return backend.from_host(table[backend.to_host(index)])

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
        updates = Updates(backend.from_host(order), rows.reshape(shape), lookup, None)
        backend.scatter(placed, None, updates)
        if not is_direct:
            backend.copy(turned, placed.reshape(turned.shape))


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
        any_empty = window_by_window(backend, found, lines, kept, spans, selection, scale)
    if not rows.are_in_place:
        if found.index is not None:
            found = found._replace(index=rows.positions(backend, found.index))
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


def select_spans(x: np.ndarray, spans: Spans, request: Request) -> Any:
    """Take a quantile of the windows that a caller has listed for a line on the host.

    Give None where, without the engine, they would be too many to take one by one.
    """
    backend = backend_for(x)
    x, _, selection, _ = read_source(backend, Source(x), request)
    out = results.allocate(backend, QUANTILE, x.shape, x.dtype, request, False)
    found = Selected(*[a if a is None else a[None] for a in out.selected])
    arguments = found, contiguous(backend, x)[None], None, spans, selection, None
    if (any_empty := backend.slide(*arguments)) is None:
        if x.size * spans.longest > limits.TRIAL_CALL:
            return None
        any_empty = window_by_window(backend, *arguments)
    return results.deliver(backend, out, any_empty, "window")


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
