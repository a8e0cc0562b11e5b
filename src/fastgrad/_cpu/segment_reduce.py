"""`segment_reduce` and its gradients, on the arrays that `_math/segments.py` describes.

`order` lists the terms by group, and those of one group lie between two `starts`.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from fastgrad._core.backend import Edges, Groups, Ties
from fastgrad._core.dtypes import FLOAT64, INT64, sum_dtype
from fastgrad._cpu.elementwise import as_numbers, copy, numbers
from fastgrad._cpu.lookups import as_int64
from fastgrad._cpu.loops import run
from fastgrad._math.reducers import ADD, REDUCERS, WRITE, combine
from fastgrad._math.segments import Precision, is_tied, precision_of, product, weighed


@njit(parallel=True)
def segment_reduce(
    out: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    source: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    reducer: int,
    averages: bool,
    fill: np.ndarray,
    half: Precision,
) -> int:
    groups, heads, width = out.shape
    for group in prange(groups):
        start, stop = starts[group], starts[group + 1]
        for head in range(heads):
            own = out[group, head]
            for k in range(width):
                own[k] = fill[int(start < stop)]
            for at in range(start, stop):
                term, step = order[at], reducer if at > start or reducer == ADD else WRITE
                for k in range(width):
                    value = weighed(x, x[source[term], head, k], weights, term, head, half)
                    own[k] = combine(step, own[k], out.dtype.type(value))
            for k in range(width if averages and start < stop else 0):
                own[k] /= stop - start
    return 0


@njit(parallel=True)
def add_tied(
    out: np.ndarray,
    tied_x: np.ndarray,
    tied_weights: np.ndarray,
    results: np.ndarray,
    x: np.ndarray,
    weights: np.ndarray,
    source: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    turned: bool,
    fill: float,
    halves: tuple[Precision, Precision],
) -> int:
    """A term that does not tie takes 0 in place of its row. With no `x`, a row is all ones."""
    groups, heads, width = out.shape
    for i in prange(groups):
        group = np.int64(i)
        for head in range(heads):
            for k in range(width):
                out[group, head, k] = fill if starts[group] == starts[group + 1] else 0
            for at in range(starts[group], starts[group + 1]):
                term, ties = order[at], (tied_x, tied_weights, results)
                row = source[term]
                of_x, of_result = (group, row) if turned else (row, group)
                for k in range(width):
                    value = x[row, head, k] if len(x) else 1.0
                    if not is_tied(ties, of_x, of_result, term, head, k, halves[0]):
                        value = 0.0
                    out[group, head, k] += weighed(x, value, weights, term, head, halves[1])
    return 0


@njit(parallel=True)
def segment_weights_grad(
    out: np.ndarray,
    x: np.ndarray,
    grad: np.ndarray,
    tied_x: np.ndarray,
    tied_weights: np.ndarray,
    results: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    half: Precision,
) -> int:
    for i in prange(len(out)):
        term, ties = np.int64(i), (tied_x, tied_weights, results)
        for head in range(out.shape[1]):
            place = rows[term], labels[term], term, head
            out[term, head] = product(grad, x, ties, place, half) if rows[term] >= 0 else 0.0
    return 0


def _all_under(index: np.ndarray, bound: int) -> bool:
    """It takes one pass, since a negative int64 is a large unsigned one."""
    return index.view(np.uint64).max() < bound


def checked_labels(groups: Groups) -> np.ndarray:
    labels = as_int64(groups.labels)
    if _all_under(labels, groups.number):
        return labels
    if labels.max() >= groups.number:
        raise groups.too_large(int(groups.labels.max()))
    return np.maximum(labels, -1)


def checked_rows(source: np.ndarray | None, rows: int, labels: np.ndarray | None = None) -> Any:
    found = np.arange(rows, dtype=INT64) if source is None else as_int64(source)
    if source is not None and not _all_under(found, rows):
        if found.min() < -rows or found.max() >= rows:
            return None
        found = np.where(found < 0, found + rows, found)
    return found if labels is None or labels.min() >= 0 else np.where(labels < 0, -1, found)


def _sorted(edges: Edges, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The loops check no bounds, so they get copies that another thread cannot change."""
    labels, terms = checked_labels(edges.groups), len(edges.groups.labels)
    order = labels.argsort(kind="stable").astype(INT64, copy=False)
    starts = labels.take(order).searchsorted(np.arange(edges.groups.number + 1))
    source = np.arange(terms, dtype=INT64) if edges.source is None else edges.source
    return _within(source, 0, rows), order, starts.astype(INT64, copy=False)


def _within(index: np.ndarray, least: int, stop: int) -> np.ndarray:
    return np.minimum(np.maximum(index, least), stop - 1)


def _or_none(array: np.ndarray | None, rank: int, like: np.ndarray) -> np.ndarray:
    return np.empty((0,) * rank, like.dtype) if array is None else numbers(array)


def _tied_arrays(ties: Ties) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    x = numbers(ties.x)
    return x, _or_none(ties.weights, 2, x), numbers(ties.results)


def _work_for(out: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return out if out.dtype == dtype else np.empty(out.shape, dtype)


def reduce_segments(
    out: np.ndarray, x: np.ndarray, edges: Edges, reduce: str, fill: np.ndarray
) -> None:
    work, values = _work_for(out, FLOAT64 if reduce == "mean" else sum_dtype(x.dtype)), numbers(x)
    terms = values, _or_none(edges.weights, 2, values), *_sorted(edges, len(x))
    starting = as_numbers(np.array([fill, 0], work.dtype))
    how = REDUCERS[reduce].code, reduce == "mean", starting, precision_of(x.dtype)
    run(segment_reduce, len(terms[2]) * x[0].nbytes, as_numbers(work), *terms, *how, layout="C")
    if work is not out:
        copy(out, work)


def run_add_tied(
    out: np.ndarray, x: np.ndarray | None, edges: Edges, ties: Ties, fill: int
) -> None:
    work, rows = _work_for(out, sum_dtype(out.dtype)), len(ties.results if ties.turned else ties.x)
    terms = _or_none(x, 3, work), _or_none(edges.weights, 2, work), *_sorted(edges, rows)
    how = ties.turned, float(fill), (precision_of(ties.x.dtype), precision_of(out.dtype))
    run(
        add_tied, len(terms[2]) * out[0].nbytes, work, *_tied_arrays(ties), *terms, *how, layout="C"
    )
    if work is not out:
        copy(out, work)


def weights_grad(
    out: np.ndarray, grad: np.ndarray, x: np.ndarray, turned: Edges, ties: Ties | None
) -> None:
    work, values = _work_for(out, FLOAT64 if out.itemsize == 2 else out.dtype), numbers(x)
    tied = _tied_arrays(ties or Ties(x[:0], None, x[:0]))
    ends = _within(turned.groups.labels, -1, len(x)), _within(turned.source, 0, len(grad))
    arguments = work, values, numbers(grad), *tied, *ends, precision_of(x.dtype)
    run(segment_weights_grad, 2 * len(out) * x[0].nbytes, *arguments, layout="C")
    if work is not out:
        copy(out, work)
