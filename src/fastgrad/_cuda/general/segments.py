"""Segments of any size and dtype. The plain twins take them, once the terms are sorted by label."""

from typing import Any

import numpy as np

from fastgrad._core.backend import Edges, Groups, Ties
from fastgrad._core.dtypes import FLOAT64, INT64, is_half, number_format, sum_dtype
from fastgrad._cuda import segment_reduce as twins
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.groups import bucketed, read_groups
from fastgrad._cuda.intrinsics import load
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.runtime.arguments import Words
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import first_item, grid_step
from fastgrad._math.reducers import REDUCERS
from fastgrad._math.segments import precision_of


@cuda.jit
def read_rows(n: int, rows: int, size: int, signed: int, source: Any, out: Any, bad: Any) -> None:
    """With a `size` of 0 there is no source."""
    for i in range(first_item(), n, grid_step()):
        row = load(source, i, size) if size else i
        if not signed and 0 < size < 8:  # `load` has spread the top bit
            row &= (np.int64(1) << 8 * size) - 1
        out[i] = row = row + rows if signed and row < 0 else row
        if not 0 <= row < rows:
            bad[0] = 1


@cuda.jit
def mark_skipped(n: int, number: int, labels: Any, out: Any) -> None:
    for i in range(first_item(), n, grid_step()):
        if not 0 <= labels[i] < number:
            out[i] = -1


def checked_labels(queue: Queue, groups: Groups) -> View:
    labels, _ = read_groups(queue, groups)
    queue.run(mark_skipped, labels.size, groups.number, labels, labels)
    return labels


def checked_rows(queue: Queue, source: View | None, rows: int, labels: Any = None) -> Any:
    out, bad = queue.empty((rows,) if source is None else source.shape, INT64), queue.flag()
    integer = (source.dtype.itemsize, int(source.dtype.kind == "i")) if source else (0, 0)
    queue.run(
        read_rows, out.size, rows, *integer, queue.aligned(source or out).flat("u1"), out, bad
    )
    if labels is not None:
        queue.run(mark_skipped, out.size, 2**62, labels, out)
    return None if source and queue.raised(bad) else out


def _cast(queue: Queue, array: View, dtype: np.dtype) -> View:
    if array.dtype == dtype:
        return queue.aligned(array)
    queue.copy(out := queue.empty(array.shape, dtype), array)
    return out


def _numbers(queue: Queue, array: View) -> Words:
    """Half floats are widened, and bools are bytes."""
    array = _cast(queue, array, sum_dtype(array.dtype))
    return array.shaped(array.shape)._replace(dtype=np.dtype(number_format(array.dtype)))


def _or_none(queue: Queue, array: View | None, rank: int, like: Words) -> Words:
    return like._replace(shape=(0,) * rank) if array is None else _numbers(queue, array)


def _tied_arrays(queue: Queue, ties: Ties) -> tuple[Words, ...]:
    x = _numbers(queue, ties.x)
    return x, _or_none(queue, ties.weights, 2, x), _numbers(queue, ties.results)


def _sorted(queue: Queue, edges: Edges) -> tuple[View, ...]:
    source = edges.source or checked_rows(queue, None, edges.groups.labels.size)
    return source, *bucketed(queue, *read_groups(queue, edges.groups), edges.groups.number)


def _work_for(queue: Queue, out: View, dtype: np.dtype) -> View:
    return out if out.dtype == dtype else queue.empty(out.shape, dtype)


def reduce_segments(
    queue: Queue, out: View, x: View, edges: Edges, reduce: str, fill: np.ndarray
) -> None:
    work = _work_for(queue, out, FLOAT64 if reduce == "mean" else sum_dtype(x.dtype))
    values, starting = _numbers(queue, x), queue.from_host(np.array([fill, 0], work.dtype))
    terms = values, _or_none(queue, edges.weights, 2, values), *_sorted(queue, edges)
    how = REDUCERS[reduce].code, int(reduce == "mean"), _numbers(queue, starting)
    sums, half = _numbers(queue, work), precision_of(x.dtype)
    queue.run(twins.segment_reduce, out.size, sums, *terms, *how, half)
    if work is not out:
        queue.copy(out, work)


def add_tied(queue: Queue, out: View, x: View | None, edges: Edges, ties: Ties, fill: int) -> None:
    sums = _numbers(queue, work := _work_for(queue, out, sum_dtype(out.dtype)))
    terms = _or_none(queue, x, 3, sums), _or_none(queue, edges.weights, 2, sums)
    how = int(ties.turned), fill, (precision_of(ties.x.dtype), precision_of(out.dtype))
    arrays = sums, *_tied_arrays(queue, ties), *terms, *_sorted(queue, edges)
    queue.run(twins.add_tied, out.size, *arrays, *how)
    if work is not out:
        queue.copy(out, work)


def weights_grad(
    queue: Queue, out: View, grad: View, x: View, turned: Edges, ties: Ties | None
) -> None:
    work = _work_for(queue, out, FLOAT64 if is_half(out.dtype) else out.dtype)
    sums, values, shares = (_numbers(queue, array) for array in (work, x, grad))
    tied = (
        _tied_arrays(queue, ties) if ties else [_or_none(queue, None, n, values) for n in (3, 2, 3)]
    )
    ends, half = (turned.groups.labels, turned.source), precision_of(x.dtype)
    queue.run(twins.segment_weights_grad, out.size, sums, values, shares, *tied, *ends, half)
    if work is not out:
        queue.copy(out, work)
