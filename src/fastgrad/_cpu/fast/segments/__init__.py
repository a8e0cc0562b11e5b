"""Gathering, weighing and reducing rows in one pass.

`by_group` takes any call, and `in_turn` narrow rows where there are too few threads to repay a
sort. `products` has the gradient of the weights.
"""

from typing import Any

import numpy as np

from fastgrad._core.backend import Edges, Ties
from fastgrad._core.dtypes import FLOAT64, number_format, part_dtype, sum_dtype
from fastgrad._cpu.elementwise import as_numbers
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.buckets import Buckets
from fastgrad._cpu.fast.segments import by_group, in_turn, terms
from fastgrad._math.reducers import REDUCERS
from fastgrad._runtime.pool import threads_for

_STEPS = {"add": terms.add, "mean": terms.add, "min": terms.lower, "max": terms.higher}


def _real(array: np.ndarray) -> np.ndarray:
    """Complex numbers are only added, as twice as many floats."""
    return as_numbers(array.view(part_dtype(array.dtype)))


def _goes_in_turn(shape: terms.Shape, itemsize: int, labels: np.ndarray) -> bool:
    is_narrow = shape.heads * shape.width * max(itemsize, 4) <= tuning.UNSORTED_ROW_BYTES
    if not (is_narrow and shape.groups <= shape.terms <= tuning.UNSORTED_TERMS):
        return False
    threads, some = threads_for(16 * shape.terms), labels[:: shape.terms // 16 + 1].tolist()
    return threads == 1 or (threads < tuning.SHARING_THREADS and some != sorted(some))


def _by_group(out: np.ndarray, x: np.ndarray, edges: Edges, launch: Any, *more: Any) -> None:
    buckets, order, bits = Buckets(edges.groups), None, 0
    if not buckets.are_sorted:
        bits = 0 if edges.source is None else (len(x) - 1).bit_length()
        order = buckets.order(edges.source, bits)
    launch(out, x, (buckets.starts, order, bits), *more)


def reduce_segments(
    out: np.ndarray, x: np.ndarray, edges: Edges, reduce: str, fill: np.ndarray
) -> None:
    blank, out, x = _real(np.full(out.shape[1:], fill)), _real(out), _real(x)
    sums, labels = FLOAT64 if reduce == "mean" else sum_dtype(x.dtype), edges.groups.labels
    shape = terms.Shape(len(labels), len(out), len(x), *x.shape[1:])
    formats = number_format(out.dtype), number_format(x.dtype), number_format(sums)
    arguments = terms.arrays_of(edges, None), terms.start_of(reduce, sums), blank
    if _goes_in_turn(shape, x.itemsize, labels):
        given = edges.weights is not None, edges.source is not None
        row = in_turn.Row(REDUCERS[reduce].code, reduce == "mean", shape.heads, shape.width, *given)
        launch = in_turn.plan(shape, formats, number_format(labels.dtype), row)
        if launch(out, x, labels, *arguments):
            raise edges.groups.too_large(int(labels.max()))
    else:
        mode = terms.mode_of(_STEPS[reduce], x.shape[1:], edges, None)
        _by_group(out, x, edges, by_group.plan(shape, formats, mode, reduce == "mean"), *arguments)


def add_tied(out: np.ndarray, x: np.ndarray | None, edges: Edges, ties: Ties, fill: int) -> None:
    mode = terms.mode_of(terms.add, out.shape[1:], edges, ties)._replace(reads_rows=x is not None)
    x, sums = ties.x if x is None else x, sum_dtype(out.dtype)
    shape = terms.Shape(len(edges.groups.labels), len(out), len(x), *x.shape[1:])
    formats = number_format(out.dtype), number_format(x.dtype), number_format(sums)
    ends = terms.start_of("add", sums), np.full(out.shape[1:], fill, out.dtype)
    launch = by_group.plan(shape, formats, mode, False)
    _by_group(out, x, edges, launch, terms.arrays_of(edges, ties), *ends)
