"""A stable counting sort by label. Each thread counts a part of the labels, and then deals it out.

Groups sort their entries so, and a scatter sorts its rows by the tile that they reach.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Groups
from fastgrad._core.dtypes import INT32, INT64, number_format, word_format
from fastgrad._cpu.fast.compiler import Constant, inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move.actions import LINES_AHEAD
from fastgrad._cpu.fast.move.listed import ROWS_AHEAD
from fastgrad._cpu.fast.vector import Bytes, Pointer
from fastgrad._cpu.fast.vector.pointers import prefetch, shift
from fastgrad._cpu.memory import LINE, empty
from fastgrad._runtime.pool import threads_for

_AHEAD = 24
_CACHED_GROUPS = 2**11  # up to here, the next line of each stays in cache until it is needed


class Parts(NamedTuple):
    n: int
    parts: int
    groups: int  # what is skipped goes to one more
    pitch: int  # between the counters of two parts
    bits: int  # the low ones of a label, which are not sorted by


@inline
def _bucket(job: Parts, labels: Pointer, i: int) -> int:
    label: Any = np.int64(labels[i]) >> job.bits
    return label if np.uint64(label) < np.uint64(job.groups) else job.groups


@kernel
def count_labels(
    start: int, stop: int, scratch: Bytes, job: Parts, labels: Pointer, counts: Pointer
) -> int:
    """Return 1 if a label is too large."""
    bad = False
    for part in range(start, stop):
        own = counts + part * job.pitch
        for i in range(job.n * part // job.parts, job.n * (part + 1) // job.parts):
            bucket = _bucket(job, labels, i)
            own[bucket] += 1
            bad |= (bucket == job.groups) & (labels[i] >= 0)
    return 1 if bad else 0


@kernel
def deal(
    start: int,
    stop: int,
    scratch: Bytes,
    job: Parts,
    labels: Pointer,
    cursors: Pointer,
    out: Pointer,
    source: Pointer,
    stride: int,
    positions: Constant,
) -> int:
    """Another thread may have changed the labels since they were counted."""
    for part in range(start, stop):
        own, last = cursors + part * job.pitch, job.n * (part + 1) // job.parts
        for i in range(job.n * part // job.parts, last):
            if job.groups > _CACHED_GROUPS:
                prefetch(own + _bucket(job, labels, min(i + 2 * _AHEAD, last - 1)))
                prefetch(out + own[_bucket(job, labels, min(i + _AHEAD, last - 1))])
            bucket = _bucket(job, labels, i)
            at = min(own[bucket], job.n - 1)
            own[bucket] += 1
            if job.groups <= _CACHED_GROUPS:
                prefetch(shift(out + at, LINE))
            if positions:
                out[at] = i << job.bits | np.int64(labels[i]) & (1 << job.bits) - 1
            else:
                out[at] = shift(source, i * stride)[0]
    return 0


class Buckets:
    """Group `g` lies from `starts[g]` to `starts[g + 1]` in whatever has been dealt."""

    def __init__(self, groups: Groups, bits: int = 0) -> None:
        self.groups, n, buckets = groups, len(groups.labels), groups.number + 1
        self.work = n * (groups.labels.itemsize + 8)
        parts = max(1, min(threads_for(self.work), n // buckets))
        self.job = Parts(n, parts, groups.number, buckets + LINE, bits)
        counts = np.zeros((parts, self.job.pitch), INT32 if n < 2**30 else INT64)
        if self._run(count_labels.compile(**self._formats(counts=counts)), counts):
            raise groups.too_large(int(groups.labels.max()))
        self.sizes, self.ends = counts[:, : groups.number].sum(0, INT64), counts.copy()
        for part in range(1, parts):
            self.ends[part] += self.ends[part - 1]
        self.starts = np.zeros(buckets, INT64)
        np.cumsum(self.sizes, out=self.starts[1:])
        self.ends[:, :buckets] += self.starts.astype(counts.dtype)
        self.cursors = self.ends - counts

    def _formats(self, **arrays: np.ndarray) -> dict[str, str]:
        named = {"labels": self.groups.labels, **arrays}
        return {name: number_format(array.dtype) for name, array in named.items()}

    def _run(self, body: Any, counters: np.ndarray, *more: Any) -> bool:
        launch = Launch(body, self.job, self.job.parts, self.work)
        return launch(self.groups.labels, counters, *more)

    def _deal(self, out: np.ndarray, source: Any, stride: int, positions: bool) -> np.ndarray:
        cursors, word = self.cursors.copy(), "i8" if positions else word_format(out.itemsize)
        formats = self._formats(cursors=cursors)
        body = deal.compile(**formats, out=word, source=word, positions=positions)
        self._run(body, cursors, out, source, stride)
        if not np.array_equal(cursors, self.ends):
            raise self.groups.too_large(-1)
        return out

    def order(self) -> np.ndarray:
        """Return each entry's position above the low bits of its label, with room to read ahead."""
        return self._deal(empty((self.job.n + max(ROWS_AHEAD, LINES_AHEAD),), INT64), 0, 0, True)

    def sorted(self, line: np.ndarray) -> np.ndarray:
        return self._deal(empty(line.shape, line.dtype), line, line.strides[0], False)
