"""A stable counting sort by label. Each thread counts a part of the labels, and deals it out."""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Groups
from fastgrad._core.dtypes import INT32, INT64, number_format, word_format
from fastgrad._cpu import series
from fastgrad._cpu.fast.compiler import Constant, inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move.listed import ROWS_AHEAD
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer
from fastgrad._cpu.fast.vector.pointers import prefetch, shift
from fastgrad._cpu.memory import LINE, empty
from fastgrad._runtime.plans import planner
from fastgrad._runtime.pool import threads_for

_BATCH, _LABELS_AHEAD, _STRETCH = 256, 256, 2**10


class Parts(NamedTuple):
    n: int
    parts: int
    groups: int  # what is skipped goes to one more
    pitch: int  # between the counters of two parts
    bits: int  # the low ones of a label, which tell its place in its group
    work: int


@inline
def _bucket(job: Parts, labels: Pointer, i: int) -> int:
    label: Any = np.int64(labels[i]) >> job.bits
    return label if np.uint64(label) < np.uint64(job.groups) else job.groups


@kernel
def count_labels(
    start: int, stop: int, scratch: Bytes, job: Parts, labels: Pointer, counts: Pointer
) -> int:
    """Return 1 if a label is too large. After a part's counts comes whether any label falls."""
    largest, signs = -1, np.int64(0)
    for part in range(start, stop):
        own = counts + part * job.pitch
        for bucket in range(job.groups + 1):
            own[bucket] = 0
        first = job.n * part // job.parts
        before, falls = _bucket(job, labels, max(first - 1, 0)) if job.n else 0, 0
        for i in range(first, job.n * (part + 1) // job.parts):
            prefetch(labels + i + _LABELS_AHEAD)
            bucket = _bucket(job, labels, i)
            own[bucket] += 1
            largest, signs = max(largest, labels[i]), signs | np.int64(labels[i])
            before, falls = bucket, falls | bucket - before
        own[job.groups + 1] = falls >> 63
    return 1 if largest >= job.groups << job.bits or (signs < 0 and not labels.signed) else 0


@kernel
def add_counts(
    start: int, stop: int, scratch: Bytes, job: Parts, counts: Pointer, sizes: Integers
) -> int:
    """Add each part's counts to those of the next. A unit is a stretch of groups."""
    for unit in range(start, stop):
        first = unit * _STRETCH
        own, n = counts + first, min(_STRETCH, job.groups + 1 - first)
        for _ in range(job.parts - 1):
            own += job.pitch
            for i in range(n):
                own[i] += own[i - job.pitch]
        for i in range(n):
            sizes[first + i] = own[i]
    return 0


@kernel
def deal(
    start: int,
    stop: int,
    cursors: Pointer,
    job: Parts,
    labels: Pointer,
    counts: Pointer,
    starts: Integers,
    out: Pointer,
    source: Pointer,
    stride: int,
    low: int,
    positions: Constant,
) -> int:
    """Return 1 if another thread has changed the labels since they were counted.

    Each step takes a batch, so that no read of a cursor waits to learn where an entry went.
    """
    changed, places, groups = False, cursors + job.pitch, job.groups
    for part in range(start, stop):
        through, last = counts + part * job.pitch, job.n * (part + 1) // job.parts
        for bucket in range(groups + 1):
            cursors[bucket] = starts[bucket] + (through[bucket - job.pitch] if part else 0)
        for first in range(job.n * part // job.parts, last, _BATCH):
            n = min(_BATCH, last - first)
            for i in range(n):
                prefetch(labels + first + i + _LABELS_AHEAD)
                places[i] = bucket = _bucket(job, labels, first + i)
                prefetch(cursors + bucket)
            for i in range(n):
                bucket = places[i]
                places[i], cursors[bucket] = cursors[bucket], cursors[bucket] + 1
                prefetch(shift(out + places[i], 16))
            for i in range(first, first + n):
                at = min(places[i - first], job.n - 1)
                if positions:
                    out[at] = i << low | np.int64(shift(source, i * stride)[0]) & (1 << low) - 1
                else:
                    out[at] = shift(source, i * stride)[0]
        for bucket in range(groups + 1):
            changed |= cursors[bucket] != starts[bucket] + through[bucket]
    return 1 if changed else 0


@planner
def _plan_counts(job: Parts, labels: str, counts: str) -> tuple[Launch, Launch]:
    count = Launch(count_labels.compile(labels=labels, counts=counts), job, job.parts, job.work)
    units, work = job.groups // _STRETCH + 1, 4 * job.parts * job.pitch
    return count, Launch(add_counts.compile(counts=counts), job, units, work)


@planner
def _plan_deal(job: Parts, labels: str, counts: str, size: int, positions: bool) -> Launch:
    words = {"out": "i8" if positions else word_format(size), "source": word_format(size)}
    body = deal.compile(labels=labels, counts=counts, **words, cursors=counts, positions=positions)
    return Launch(body, job, job.parts, job.work, int(counts[1]) * job.pitch + 8 * _BATCH)


@inline
def first_bucket(starts: Integers, number: int, cost: int, work: int) -> int:
    """Find the first with so much `work` before it, where an entry is 1 and a bucket `cost`."""
    low, high = 0, number
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if starts[middle] + middle * cost < work else (low, middle)
    return low


class Buckets:
    """Group `g` lies from `starts[g]` to `starts[g + 1]` in whatever has been dealt."""

    def __init__(self, groups: Groups, bits: int = 0) -> None:
        self.groups, n, buckets = groups, len(groups.labels), groups.number + 1
        parts = max(1, min(threads_for(16 * n), n // buckets))
        self.job = Parts(n, parts, groups.number, buckets + LINE, bits, 16 * n)
        self.counts = np.empty((parts, self.job.pitch), INT32 if n < 2**30 else INT64)
        self.formats = number_format(groups.labels.dtype), number_format(self.counts.dtype)
        count, add = _plan_counts(self.job, *self.formats)
        if count(groups.labels, self.counts):
            raise groups.too_large(int(groups.labels.max()))
        self.are_sorted = not self.counts[:, buckets].any()
        ends = np.zeros(1 + buckets, INT64)
        add(self.counts, ends[1:])
        self.starts = np.cumsum(ends, out=ends)[:-1]

    @property
    def sizes(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    def _deal(self, out: np.ndarray, line: np.ndarray, low: int | None) -> np.ndarray:
        launch = _plan_deal(self.job, *self.formats, line.itemsize, low is not None)
        if launch(self.groups.labels, self.counts, self.starts, out, line, line.strides[0], low):
            raise self.groups.too_large(-1)
        return out

    def order(self, line: np.ndarray | None = None, bits: int = 0) -> np.ndarray:
        """Return each entry's position, above the low `bits` of its integer in `line`.

        There is room to read ahead.
        """
        if self.job.n << bits >= 2**63:
            raise MemoryError(f"{self.job.n} labels are too many to sort beside {bits} more bits")
        out = empty((self.job.n + ROWS_AHEAD,), INT64)
        return self._deal(out, self.groups.labels if line is None else line, bits)

    def sorted(self, line: np.ndarray, room: int = 0) -> np.ndarray:
        return self._deal(empty((len(line) + room,), line.dtype), line, None)


def sort_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Labels that lie far apart would need too many buckets."""
    if not 0 <= (largest := int(labels.max(initial=0))) < len(labels):
        return series.sort_labels(labels)
    buckets = Buckets(Groups(labels, largest + 1))
    return buckets.order()[: len(labels)], buckets.starts
