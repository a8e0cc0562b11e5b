"""The twins of `_cpu/segment_reduce.py`, with a thread for each element of the result."""

from typing import Any

from fastgrad._cuda.driver import cuda
from fastgrad._cuda.intrinsics import device_copy
from fastgrad._cuda.walk import first_item, grid_step, place_of, split
from fastgrad._math import reducers, segments
from fastgrad._math.reducers import ADD, WRITE
from fastgrad._math.segments import Precision

combine, weighed = device_copy(reducers.combine), device_copy(segments.weighed)
is_tied, product = device_copy(segments.is_tied), device_copy(segments.product)


@cuda.jit
def segment_reduce(
    count: int,
    out: Any,
    x: Any,
    weights: Any,
    source: Any,
    order: Any,
    starts: Any,
    reducer: int,
    averages: int,
    fill: Any,
    half: Precision,
) -> None:
    for item in range(first_item(), count, grid_step()):
        group, head, k, _ = place_of(out, item)
        start, stop = starts[group], starts[group + 1]
        total = fill[1 if start < stop else 0]
        for at in range(start, stop):
            term, step = order[at], reducer if at > start or reducer == ADD else WRITE
            value = weighed(x, x[source[term], head, k], weights, term, head, half)
            total = out.dtype.type(combine(step, total, out.dtype.type(value)))
        out[group, head, k] = total
        if averages and start < stop:
            out[group, head, k] = total.real / (stop - start)


@cuda.jit
def add_tied(
    count: int,
    out: Any,
    tied_x: Any,
    tied_weights: Any,
    results: Any,
    x: Any,
    weights: Any,
    source: Any,
    order: Any,
    starts: Any,
    turned: int,
    fill: int,
    halves: Any,
) -> None:
    for item in range(first_item(), count, grid_step()):
        group, head, k, _ = place_of(out, item)
        total = out.dtype.type(fill if starts[group] == starts[group + 1] else 0)
        for at in range(starts[group], starts[group + 1]):
            term, ties = order[at], (tied_x, tied_weights, results)
            row = source[term]
            of_x, of_result = (group, row) if turned else (row, group)
            value = x[row, head, k] if len(x) else 1.0
            if not is_tied(ties, of_x, of_result, term, head, k, halves[0]):
                value = 0.0
            total += weighed(x, value, weights, term, head, halves[1])
        out[group, head, k] = total


@cuda.jit
def segment_weights_grad(
    count: int,
    out: Any,
    x: Any,
    grad: Any,
    tied_x: Any,
    tied_weights: Any,
    results: Any,
    rows: Any,
    labels: Any,
    half: Precision,
) -> None:
    for item in range(first_item(), count, grid_step()):
        (term, head), ties = split(item, out.shape[1]), (tied_x, tied_weights, results)
        place = rows[term], labels[term], term, head
        out[term, head] = product(grad, x, ties, place, half) if rows[term] >= 0 else 0.0
