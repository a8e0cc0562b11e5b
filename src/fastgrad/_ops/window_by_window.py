"""Where no kernel slides over windows, they are gathered, and become slices."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastgrad._core import dtypes
from fastgrad._core.backend import BROADCAST, Backend, Selected, Selection, Spans
from fastgrad._core.records import (
    Array,
    Recipe,
)
from fastgrad._math.slices import Slices
from fastgrad._math.statistics import NANMAD
from fastgrad._ops.lookups import gathered, lookup_rule
from fastgrad._ops.robust import summarise_into

_BATCH = 2**21  # cells of windows that are gathered at a time


def take_columns(backend: Backend, rows: Array, index: np.ndarray) -> Array:
    """Return `rows[:, index]`, where `index` has one axis."""
    lookup = lookup_rule(rows.shape, (1, len(index)), BROADCAST, 1)
    return gathered(backend, rows, backend.from_host(index[None]), lookup)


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


def window_by_window(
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
            listed = backend.to_host(take_columns(backend, where, cells.ravel())).reshape(shape)
            kept = backend.from_host(np.where(is_real, listed, not selection.keep))
        places = [a if a is None else a[:, own, ...] for a in out]
        parts = Selected(*[a if a is None else backend.empty(a.shape, a.dtype) for a in places])
        windows = take_columns(backend, x, cells.ravel()).reshape(shape)
        flag, index = _of_slices(
            backend, parts, windows, kept, selection._replace(axes=(2,)), scale
        )
        any_empty |= flag
        if index is not None:
            index = index.reshape(rows, len(cells), -1)
            flat = index + cells[:, :1] + n * np.arange(rows, dtype=np.int64)[:, None, None]
            flat = np.where(index < 0, -1, flat).reshape(parts.index.shape)
            parts = parts._replace(index=backend.from_host(flat))
        for place, part in zip(places, parts, strict=True):
            if place is not None:
                backend.copy(place, part)
    return any_empty
