"""From a `Series` to the window of each entry, with the entries of each label side by side."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from fastgrad._core import dtypes
from fastgrad._core.backend import Backend, Spans
from fastgrad._core.records import Series, Shape, Source
from fastgrad._inputs.coordinates import CLOSED
from fastgrad._runtime.setup import load


def _line(
    backend: Backend, value: Any, name: str, family: dtypes.Family, shape: Shape
) -> np.ndarray:
    array = backend.asarray(value, name)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; expected {shape}, the axis's length")
    if not array.size:
        return np.empty(0, dtypes.INT64)
    dtype = dtypes.native(dtypes.check_dtype(array.dtype, name, family))
    # A copy, since the kernels trust that what has been checked stays so.
    return np.array(backend.to_host(array), dtype, order="C").reshape(-1)


def _comparable(by: np.ndarray) -> np.ndarray:
    if by.dtype == np.uint64:
        return (by ^ np.uint64(2**63)).view(dtypes.INT64)
    return by.astype(dtypes.FLOAT64 if dtypes.kind(by.dtype) == "f" else dtypes.INT64, copy=False)


def _check_rising(by: np.ndarray, firsts: np.ndarray, order: Any, timed: bool) -> None:
    by = by[: firsts[-1]]
    if by.size and ((least := by.min()) != least or (timed and least == dtypes.NOT_A_TIME)):
        raise ValueError(f"by holds a {'NaT' if timed else 'NaN'}; expected a value for each entry")
    falls = np.append(False, by[1:] < by[:-1])
    falls[firsts[firsts < len(by)]] = False
    if falls.any():
        at, within = (
            (falls.argmax(), "") if order is None else (order[falls.argmax()], " within each label")
        )
        raise ValueError(f"by falls at position {at}; expected it to be sorted{within}")


def reach_by_count(series: Series, n: int) -> tuple[int, int]:
    """Count the entries of a window before its own, and after it."""
    before = series.window // 2 if series.center else series.window - 1
    return min(before, n), min(series.window - 1 - before, n)


def _by_count(firsts: np.ndarray, series: Series, n: int) -> tuple[np.ndarray, np.ndarray]:
    before, after = reach_by_count(series, n)
    starts = np.arange(-before, n - before, dtype=dtypes.INT64)
    stops = starts + (before + after + 1)
    if len(firsts) == 2 and firsts[1] == n:
        starts[:before], stops[n - after :] = 0, n
        return starts, stops
    sizes = np.diff(firsts, append=n)
    np.maximum(starts, firsts.repeat(sizes), out=starts)
    np.minimum(stops, np.append(firsts[1:], firsts[-1]).repeat(sizes), out=stops)
    starts[firsts[-1] :] = firsts[-1]
    return starts, stops


def _by_coordinate(by: np.ndarray, firsts: np.ndarray, series: Series) -> tuple[Any, Any]:
    host, (has_left, has_right) = load("fastgrad._cpu.backend"), CLOSED[series.closed]
    if by.dtype == dtypes.INT64:
        length = Fraction(min(series.window, 2**65)) / (1 + series.center)
        back, ahead = (
            math.floor(length) if has else math.ceil(length) - 1 for has in (has_left, has_right)
        )
        has_left, has_right = True, has_right or series.center
    else:
        back = ahead = series.window / (1 + series.center)
    starts = host.bound_spans(by, firsts, -back, not has_left)
    if series.center or not has_right:
        stops = host.bound_spans(by, firsts, ahead if series.center else 0, has_right)
    else:
        stops = np.arange(1, len(by) + 1, dtype=dtypes.INT64)
        stops[firsts[-1] :] = firsts[-1]
    # A float may be so large that the length is lost on it.
    return starts if by.dtype == dtypes.INT64 else np.minimum(starts, stops, out=starts), stops


def find_spans(backend: Backend, source: Source, series: Series, shape: Shape) -> tuple[Spans, Any]:
    """Also return the entry at each place of a line, or None if each is at its own.

    `shape` is that of `by` and `labels`. The lines of a batch are joined, as series of their own.
    """
    host, n = load("fastgrad._cpu.backend"), math.prod(shape)
    order, firsts = None, np.arange(0, n + 1, shape[-1] or 1, dtype=dtypes.INT64)
    if source.labels is not None:
        order, firsts = host.sort_labels(
            _line(backend, source.labels, "labels", dtypes.INTEGERS, shape)
        )
        if series.batch and n:
            firsts = np.union1d(
                firsts, 1 + np.flatnonzero(np.diff(order[: firsts[-1]] // shape[-1]))
            )
    if source.by is None:
        starts, stops = _by_count(firsts, series, n)
        return Spans(starts, stops, min(series.window, int(np.diff(firsts).max(initial=0)))), order
    reader = host if type(source.by) is np.ndarray else backend  # as times are, for any device
    by = _comparable(_line(reader, source.by, "by", dtypes.ORDERED, shape))
    by = by if order is None else by[order]
    _check_rising(by, firsts, order, series.timed)
    starts, stops = _by_coordinate(by, firsts, series)
    return Spans(starts, stops, int((stops - starts).max(initial=0))), order
