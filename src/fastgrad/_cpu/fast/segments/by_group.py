"""Reducing one group at a time, from terms that are sorted by label.

A few vectors of columns stay in registers while the group's rows go by, and later rows are
prefetched. The groups lie end to end on a line of work, and a thread takes any stretch of it. Where
that ends inside a group, it takes as large a share of the columns. So all threads share a hub.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._cpu.fast.buckets import first_bucket
from fastgrad._cpu.fast.compiler import Choice, inline, kernel
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.segments.terms import Arrays, Mode, Shape, if_tied, weighed
from fastgrad._cpu.fast.vector import Bytes, Pointer, Table, Vector
from fastgrad._cpu.fast.vector.pointers import (
    VECTOR_BYTES,
    as_bytes,
    integers,
    opaque,
    prefetch,
    retype,
    shift,
)
from fastgrad._cpu.fast.vector.simd import load, repeat, splat, store
from fastgrad._cpu.fast.vector.terms import load_some
from fastgrad._cpu.memory import LINE
from fastgrad._runtime.plans import planner

_BATCH = 128  # terms that are looked up at a time
_AHEAD = 32
_GROUP_COST = 4  # in terms
_UNIT_BYTES = 2**14


class Areas(NamedTuple):
    sums: int
    rows: int  # where each term's row starts in x,
    weights: int  # and where its weights do


class Job(NamedTuple):
    shape: Shape
    units: int
    averages: bool
    areas: Areas


class Sorted(NamedTuple):
    starts: Table
    order: Table  # each term's number, above so many `bits` of its row. It is 0 for sorted labels.
    bits: int


@inline
def _look_up(shape: Shape, lists: Sorted, data: Arrays, first: int, to: Any, mode: Mode) -> None:
    (rows, weights), columns = to, shape.heads * shape.width
    for i in range(min(_BATCH + _AHEAD, shape.terms - first)):
        term = row = first + i
        if lists.order.address:
            term = row = lists.order[first + i] >> lists.bits
            row = lists.order[first + i] & (1 << lists.bits) - 1 if data.source.address else row
        elif data.source.address:
            row = data.source[term]
        # Another thread may have changed the source since it was checked.
        rows[i] = (row if np.uint64(row) < np.uint64(shape.rows) else 0) * columns
        weights[i] = term * (columns if mode.by_element else shape.heads)


@inline
def _term(like: Pointer, terms: Any, i: int, k: int, n: int, mode: Mode) -> Vector:
    """`terms` ends with a head, and where that starts in any row and in the group's own."""
    x, data, rows, weights, head, column, own = terms
    row, weight = rows[i] + column, weights[i] + head
    value = load_some(x + (row + k), like, n) if mode.reads_rows else splat(like, 1)
    if mode.tied:
        in_x, in_results = (own, row) if mode.turned else (row, own)
        value = if_tied(like, value, x, data, (in_x, in_results, weight, k, n), mode)
    if mode.weighted:
        return weighed(like, value, retype(data.weights, x) + weight, k, n, mode.by_element)
    return value


@inline
def _prefetch(terms: Any, i: int, k: int, n: int, mode: Mode) -> None:
    """Ask for `n` elements of a later row, which need not start on a line."""
    x, data, rows, weights, head, column, _ = terms
    at, size = (rows[i + _AHEAD] + column + k) * x.itemsize, n * x.itemsize
    for offset in range(0, size + LINE - 1, LINE):
        if mode.reads_rows:
            prefetch(as_bytes(x) + (at + min(offset, size - 1)))
        if mode.tied:
            prefetch((data.results if mode.turned else data.tied_x) + (at + min(offset, size - 1)))
    if mode.weighted:
        prefetch(retype(data.weights, x) + (weights[i + _AHEAD] + (k if mode.by_element else head)))


@inline
def _take_in(sums: Pointer, terms: Any, count: int, k: int, stop: int, mode: Mode) -> None:
    """Take `count` terms into the sums of the columns from `k` to `stop`."""
    n = sums.lanes
    while k + 4 * n <= stop:
        a, b = load(sums + k), load(sums + k + n)
        c, d = load(sums + k + 2 * n), load(sums + k + 3 * n)
        for nth in range(count):
            i = opaque(nth)
            _prefetch(terms, i, k, 4 * n, mode)
            a = mode.step(sums, a, _term(sums, terms, i, k, n, mode))
            b = mode.step(sums, b, _term(sums, terms, i, k + n, n, mode))
            c = mode.step(sums, c, _term(sums, terms, i, k + 2 * n, n, mode))
            d = mode.step(sums, d, _term(sums, terms, i, k + 3 * n, n, mode))
        store(sums + k, a)
        store(sums + k + n, b)
        store(sums + k + 2 * n, c)
        store(sums + k + 3 * n, d)
        k += 4 * n
    while k < stop:  # only the last vector is read through a mask
        a = load(sums + k)
        for nth in range(count if k + n <= stop else 0):
            _prefetch(terms, opaque(nth), k, n, mode)
            a = mode.step(sums, a, _term(sums, terms, nth, k, n, mode))
        for nth in range(count if k + n > stop else 0):
            _prefetch(terms, opaque(nth), k, n, mode)
            a = mode.step(sums, a, _term(sums, terms, nth, k, stop - k, mode))
        store(sums + k, a)
        k += n


@inline
def _columns_before(job: Job, like: Pointer, place: int, begins: int, ends: int) -> int:
    """Share out the columns of a group that lies from `begins` to `ends` on the line of work."""
    columns, line = job.shape.heads * job.shape.width, LINE // like.itemsize
    if not begins < place < ends:
        return 0 if place <= begins else columns
    return np.int64((place - begins) / (ends - begins) * columns / line + 0.5) * line


@inline
def _write(job: Job, out: Pointer, sums: Pointer, count: int, n: int) -> None:
    if job.averages:
        for k in range(n):
            out[k] = sums[k] / np.float64(count)
    else:
        for k in range(n):
            out[k] = sums[k]


@kernel
def reduce_groups(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Job,
    out: Pointer,
    x: Pointer,
    lists: Sorted,
    data: Arrays,
    initial: Bytes,
    blank: Bytes,
    mode: Choice,
) -> int:
    """Sums start as the number `initial`. A group with no terms gets the row `blank`."""
    starts, groups, heads, width = lists.starts, job.shape.groups, job.shape.heads, job.shape.width
    words = integers(scratch)
    rows, weights = shift(words, job.areas.rows), shift(words, job.areas.weights)
    whole, pitch, looked_up = starts[groups] + groups * _GROUP_COST, width + scratch.lanes, -_BATCH
    low, high = np.int64(whole * (start / job.units)), np.int64(whole * (stop / job.units))
    first = first_bucket(starts, groups, _GROUP_COST, low + 1) - 1
    for group in range(first, first_bucket(starts, groups, _GROUP_COST, high)):
        at, end, own = starts[group], starts[group + 1], group * heads * width
        count, begins, ends = end - at, at + group * _GROUP_COST, end + (group + 1) * _GROUP_COST
        left = min(_columns_before(job, x, low, begins, ends), heads * width)
        right = min(_columns_before(job, x, high, begins, ends), heads * width)
        if count == 0 or left == right:
            for k in range(left, right):
                out[own + k] = retype(blank, out)[k]
            continue
        for k in range(0, heads * pitch - scratch.lanes, scratch.lanes):
            store(scratch + opaque(k), repeat(retype(initial, scratch)))
        while at < end:
            if at >= looked_up + _BATCH:
                looked_up = at
                _look_up(job.shape, lists, data, at, (rows, weights), mode)
            n, done = min(end, looked_up + _BATCH) - at, at - looked_up
            for head in range(heads):
                column = head * width
                terms = x, data, rows + done, weights + done, head, column, own + column
                k, last = max(left - column, 0), min(right - column, width)
                _take_in(scratch + head * pitch, terms, n, k, last, mode)
            at += n
        for head in range(heads):
            k, last = max(left - head * width, 0), min(right - head * width, width)
            to, sums = out + (own + head * width + k), scratch + (head * pitch + k)
            _write(job, to, sums, count, last - k)
    return 0


@planner
def plan(shape: Shape, formats: tuple[str, str, str], mode: Mode, averages: bool) -> Launch:
    """The formats are those of `out`, of `x` and of the sums."""
    if mode.by_element:
        shape = shape._replace(heads=1, width=shape.heads)
    listed, (out, x, sums) = 8 * (_BATCH + _AHEAD), formats
    areas, scratch = lay_out(Areas(shape.heads * (8 * shape.width + VECTOR_BYTES), listed, listed))
    row = max(shape.heads * shape.width * int(x[-1]), LINE) * (1 + mode.tied)
    work = (shape.terms + shape.groups) * row
    job = Job(shape, work // _UNIT_BYTES + 1, averages, areas)
    body = reduce_groups.compile(scratch=sums, out=out, x=x, mode=mode)
    return Launch(body, job, job.units, work, scratch)
