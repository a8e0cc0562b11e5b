"""Narrow rows, on one thread: each term goes straight to its group. A sort would take longer."""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._cpu.fast.compiler import Choice, inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.segments.terms import Arrays, Shape
from fastgrad._cpu.fast.vector import Bytes, Pointer
from fastgrad._cpu.fast.vector.pointers import opaque, retype, widen
from fastgrad._cpu.fast.vector.terms import rounded_to
from fastgrad._math.reducers import ADD, MIN
from fastgrad._runtime.plans import planner


class Row(NamedTuple):
    """All that is compiled in."""

    reducer: int
    averages: bool
    heads: int
    width: int
    weighted: bool
    sourced: bool


@inline
def _combine(reducer: int, old: Any, new: Any) -> Any:
    """This is `reducers.combine` with no branch."""
    stays = (old <= new if reducer == MIN else old >= new) | (old != old)
    return old + new if reducer == ADD else old if stays else new


@inline
def _look_up(
    job: Shape, labels: Pointer, data: Arrays, term: int, row: Row
) -> tuple[int, int, int]:
    """A skipped term goes to one more group, and a bad one to the next."""
    label, at = np.int64(labels[term]), term
    if row.sourced:  # which another thread may have changed since it was checked
        at = min(max(data.source[term], 0), job.rows - 1)
    other = job.groups + (label >= 0 or not labels.signed)
    return term, label if np.uint64(label) < np.uint64(job.groups) else other, at


@inline
def _take_in(cells: Pointer, x: Pointer, data: Arrays, found: Any, row: Row) -> None:
    (term, group, at), columns = found, row.heads * row.width
    own, weights = cells + group * (columns + 1), retype(data.weights, x) + term * row.heads
    for k in range(columns):
        value = x[at * columns + k]
        if row.weighted:
            value = rounded_to(x, widen(x, value * weights[k // row.width]))
        own[k] = _combine(row.reducer, own[k], widen(own, value))
    own[columns] = widen(own, own[columns] + 1 if row.averages else 1)


@kernel
def reduce_in_turn(
    start: int,
    stop: int,
    cells: Pointer,
    job: Shape,
    out: Pointer,
    x: Pointer,
    labels: Pointer,
    data: Arrays,
    initial: Bytes,
    blank: Bytes,
    row: Choice,
) -> int:
    """A group's cells hold its sums, and then a count or a flag. Returns 1 on a bad label.

    Four terms are looked up at a time, since a read may have to wait for the writes before it.
    """
    columns = row.heads * row.width
    for group in range(job.groups + 2):
        own = cells + opaque(group) * (columns + 1)
        for k in range(columns):
            own[k] = retype(initial, cells)[0]
        own[columns] = 0
    for first in range(0, job.terms - 3, 4):
        term = opaque(first)
        a, b = _look_up(job, labels, data, term, row), _look_up(job, labels, data, term + 1, row)
        c, d = (
            _look_up(job, labels, data, term + 2, row),
            _look_up(job, labels, data, term + 3, row),
        )
        _take_in(cells, x, data, a, row)
        _take_in(cells, x, data, b, row)
        _take_in(cells, x, data, c, row)
        _take_in(cells, x, data, d, row)
    for term in range(job.terms & -4, job.terms):
        _take_in(cells, x, data, _look_up(job, labels, data, opaque(term), row), row)
    for group in range(job.groups):
        own, to = cells + opaque(group) * (columns + 1), out + group * columns
        for k in range(columns):
            if own[columns] == 0:
                to[k] = retype(blank, out)[k]
            elif row.averages:
                to[k] = own[k] / own[columns]
            else:
                to[k] = own[k]
    return 1 if cells[(job.groups + 1) * (columns + 1) + columns] else 0


@planner
def plan(shape: Shape, formats: tuple[str, str, str], labels: str, row: Row) -> Launch:
    """The formats are those of `out`, of `x` and of the sums."""
    (out, x, sums), cells = formats, (shape.groups + 2) * (row.heads * row.width + 1)
    body = reduce_in_turn.compile(cells=sums, out=out, x=x, labels=labels, row=row)
    return Launch(body, shape, 1, 0, cells * int(sums[-1]))
