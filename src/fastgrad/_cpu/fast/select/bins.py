"""Long slices of 8 or 16 bits, or with many `q`: all threads count the keys into bins.

Narrow keys have a bin each, so the counts give every rank. For wider ones a sample sets the bins.
A second pass then collects the keys of the bins that hold a rank, and each gets a quickselect.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import SPOILED
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.compiler import inline, kernel, ranks
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.move.blocks import prefetch_bytes
from fastgrad._cpu.fast.select.conclude import Conclusion
from fastgrad._cpu.fast.select.encode import encode_run, encoder
from fastgrad._cpu.fast.select.load import Chunks, chunks_of, load_chunk, run_of
from fastgrad._cpu.fast.select.quickselect import SLACK, found_keys, search_bytes, smaller_counts
from fastgrad._cpu.fast.select.runs import Runs, read_keys, runs_of
from fastgrad._cpu.fast.select.samples import SPOILS, Sampler
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector import Bytes, Counters, Integers, Pointer, Table
from fastgrad._cpu.fast.vector.bits import lowest_bit
from fastgrad._cpu.fast.vector.pointers import (
    as_bytes,
    fetch_add,
    integers,
    opaque,
    prefetch,
    shift,
)
from fastgrad._cpu.fast.vector.simd import larger, load, smaller, splat, store
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import split
from fastgrad._cpu.memory import LINE

_SAMPLE = 2**10
# The words of a slice's scale. Its bins span the sample, less the widest gap between two keys,
# which is often nearly all of the range: the tiny floats on both sides of zero, for one.
_LOW, _HIGH, _GAP_LOW, _GAP_HIGH, _SHIFT, _WORDS = range(6)


class Areas(NamedTuple):
    staged: int
    keys: int
    numbers: int  # of their bins
    wanted: int  # a byte for each bin


class Job(NamedTuple):
    """A unit is one part of one slice. Its row of counts says how many keys lie under each bin."""

    runs: Runs
    chunks: Chunks
    parts: int
    bins: int
    least: int  # the number of the first bin
    filler: int
    areas: Areas


@inline
def _read_chunk(
    job: Job, scratch: Pointer, data: Inputs, which: int, nth: int, scale: Table
) -> Any:
    """Make its keys, and the numbers of their bins. Returns its length, its count, and its end."""
    chunk = load_chunk(job.chunks, scratch, data, nth, (which, 1))
    (source, mask), n = run_of(job.chunks, scratch, data, chunk, which), chunk[3]
    keys, numbers = shift(scratch, job.areas.keys), shift(scratch, job.areas.numbers)
    count = read_keys(job.runs, keys, source, mask, n, job.filler)
    if keys.itemsize > 2:
        low, high = splat(keys, scale[_LOW]), splat(keys, scale[_HIGH])
        gap_low, gap_high = splat(keys, scale[_GAP_LOW]), splat(keys, scale[_GAP_HIGH])
        for i in range(0, n, keys.lanes):
            key = smaller(larger(load(keys + i), low), high)
            skipped = smaller(larger(key, gap_low), gap_high) - gap_low
            store(numbers + i, key - low - skipped >> scale[_SHIFT])
    return n, count, source + n * job.runs.slices.itemsize


@inline
def _tally(job: Job, bins: Counters, numbers: Pointer, n: int, upcoming: Bytes) -> None:
    """Reading a word of numbers at a time leaves a count one cycle. Memory is busy meanwhile."""
    bits, line, last = 8 * numbers.itemsize, LINE // numbers.itemsize, job.bins - 1
    flip = -job.least * 0x0001_0001_0001_0001  # which makes narrow keys count from 0
    for first in range(0, n & -line, line):
        prefetch(upcoming + first * job.runs.slices.itemsize)
        for nth in range(LINE // 8):
            word = integers(numbers + first)[nth] ^ flip
            for shifted in range(0, 64, bits):
                bins[word >> shifted & last] += 1
    for i in range(n & -line, n):
        bins[numbers[opaque(i)] - job.least] += 1


@inline
def _chunks_of_part(job: Job, part: int) -> Any:
    return range(job.chunks.number * part // job.parts, job.chunks.number * (part + 1) // job.parts)


@kernel
def count_keys(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Job,
    data: Inputs,
    first: int,
    scales: Table,
    counts: Counters,
    present: Integers,
) -> int:
    numbers = shift(scratch, job.areas.numbers)
    for unit in range(start, stop):
        (nth, part), row, kept = split(unit, job.parts), counts + unit * (job.bins + 1), 0
        for i in range(job.bins + 1):
            row[i] = 0
        for chunk in _chunks_of_part(job, part):
            n, count, upcoming = _read_chunk(
                job, scratch, data, first + nth, chunk, scales + nth * _WORDS
            )
            kept = SPOILS if count == SPOILED else kept + count
            _tally(job, row + 1, numbers, n, upcoming)
        total = 0
        for i in range(job.bins + 1):
            row[i] = total = total + row[i]
        fetch_add(present + nth, kept)
    return 0


@inline
def _count_under(job: Job, counts: Counters, number: int) -> int:
    under = 0
    for part in range(job.parts):
        under += counts[opaque(part) * (job.bins + 1) + number]
    return under


@kernel
def find_bins(
    start: int,
    stop: int,
    scratch: Bytes,
    job: Job,
    counts: Counters,
    present: Integers,
    ends: Integers,
) -> int:
    """Give each end of each pair its bin, and its rank within that."""
    results = job.runs.finishing.job
    for unit in range(start, stop):
        (nth, end), number = split(unit, 2 * results.quantiles), 0
        own = counts + nth * job.parts * (job.bins + 1)
        lower, upper, _ = ranks(max(present[nth], 1), results.q[end >> 1], results.method)
        rank, step = upper if end & 1 else lower, job.bins >> 1
        while step:
            number += step * (_count_under(job, own, number + step) <= rank)
            step >>= 1
        ends[2 * unit] = job.least + number
        ends[2 * unit + 1] = rank - _count_under(job, own, number) if present[nth] > 0 else -1
    return 0


@kernel
def collect_keys(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Job,
    data: Inputs,
    first: int,
    scales: Table,
    slots: Counters,
    cursors: Integers,
    pitch: int,
    pool: Pointer,
) -> int:
    """A bin that is wanted has a slot in each part's row of `cursors`. Slot 0 has the pool's end."""
    keys, numbers = shift(scratch, job.areas.keys), shift(scratch, job.areas.numbers)
    is_wanted = as_bytes(scratch) + job.areas.wanted
    for unit in range(start, stop):
        nth, part = split(unit, job.parts)
        slot_of, own = slots + nth * job.bins, cursors + part * pitch
        for number in range(job.bins):
            is_wanted[number] = np.uint8(slot_of[number] > 0)
        for chunk in _chunks_of_part(job, part):
            n, _, upcoming = _read_chunk(
                job, scratch, data, first + nth, chunk, scales + nth * _WORDS
            )
            for top in range(0, n, 64):
                prefetch_bytes(upcoming + top * keys.itemsize, 64 * keys.itemsize)
                word, count = 0, min(64, n - top)
                for i in range(count):
                    word = 2 * word + is_wanted[numbers[top + i]]
                while word:
                    i, word = top + count - 1 - lowest_bit(word), word & word - 1
                    cursor = own + slot_of[numbers[i]]
                    pool[min(cursor[0], own[0])] = keys[i]  # another thread may have changed x
                    cursor[0] += 1
    return 0


@kernel
def settle_bins(
    start: int,
    stop: int,
    search: Integers,
    job: Job,
    pool: Pointer,
    spare: Pointer,
    starts: Table,
    order: Table,
    firsts: Table,
    ends: Integers,
) -> int:
    """A unit is a bin. `order` lists its ends from `firsts[unit]` on, and each gets its key."""
    runs = job.runs
    for unit in range(start, stop):
        own, wanted = order + firsts[unit], firsts[unit + 1] - firsts[unit]
        for i in range(wanted):
            search[i] = ends[2 * own[opaque(i)] + 1]
        keys, n = pool + starts[unit], starts[unit + 1] - starts[unit]
        call(runs.quickselect, keys, spare + starts[unit], n, search, wanted, runs.pivoting, keys)
        for i in range(wanted):
            end = ends + 2 * own[opaque(i)]
            end[0], end[1] = (
                found_keys(search, wanted)[i],
                search[i] - smaller_counts(search, wanted)[i],
            )
    return 0


def _scale_for(sample: np.ndarray, count: int) -> list[int]:
    keys = np.sort(sample[:_SAMPLE])[: max(count, 2)]
    widest = np.diff(keys.view(f"u{keys.itemsize}")).argmax()
    low, high, gap_low, gap_high = keys[[0, -1, widest, widest + 1]].tolist()
    span = high - low - (gap_high - gap_low)
    return [low, high, gap_low, gap_high, max(span.bit_length() - tuning.BIN_BITS, 0)]


class Batch:
    """The launches for so many `slices`."""

    def __init__(self, slicing: Slicing, threads: int, slices: int) -> None:
        n, size, runs = slicing.length, max(slicing.dtype.itemsize, 2), runs_of(slicing)
        self.slices, self.key, self.ends = slices, f"i{size}", 2 * slicing.quantiles
        self.sampler = Sampler(slicing, runs, slices, _SAMPLE) if size > 2 else None
        self.conclude = Conclusion(slicing, runs, slices)
        filler = 2 ** (8 * slicing.dtype.itemsize - 1) - 1
        bins, least = (2**tuning.BIN_BITS, 0) if self.sampler else (2 * filler + 2, ~filler)
        chunks, parts = chunks_of(slicing), threads // math.gcd(threads, slices)
        parts = max(min(parts, n // bins), n // 2**30 + 1)  # so that a count fits
        keys = chunks.length * size + SLACK
        areas, scratch = lay_out(Areas(chunks.bytes, keys, keys, bins))
        areas = areas if self.sampler else areas._replace(numbers=areas.keys)
        runs = runs._replace(encode=encoder(encode_run, slicing, self.key))
        self.job = job = Job(runs, chunks, parts, bins, least, filler, areas)
        passing = job, slices * parts, slices * n * size * tuning.SELECT_WORK, scratch
        self._count = Launch(count_keys.compile(scratch=self.key), *passing)
        self._find = Launch(
            find_bins.compile(), job, slices * self.ends, slices * self.ends * parts * 256
        )
        if self.sampler:
            self._collect = Launch(collect_keys.compile(scratch=self.key, pool=self.key), *passing)

    def count(self, data: Any, first: int, scales: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of counts, and how many keys each slice has."""
        counts = np.empty((self.slices, self.job.parts, self.job.bins + 1), np.int32)
        present = np.zeros(self.slices, np.int64)
        self._count(data, first, scales, counts, present)
        return counts, np.maximum(present, SPOILED)

    def _settle(self, data: Any, first: int, scales: Any, counts: Any, ends: np.ndarray) -> None:
        bins, (order,) = self.job.bins, np.nonzero(ends[:, 1] >= 0)
        numbers = order // self.ends * bins + ends[order, 0]
        order, numbers = order[by_bin := numbers.argsort()], numbers[by_bin]
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1, append=-1)).astype(np.int64)
        wanted, slots = numbers[firsts[:-1]], np.zeros(self.slices * bins, np.int32)
        slots[wanted] = np.arange(1, len(wanted) + 1)
        nth, number = np.divmod(wanted, bins)
        sizes = counts[nth, :, number + 1] - counts[nth, :, number]
        starts = np.append(0, sizes.cumsum(dtype=np.int64))
        cursors = np.full((self.job.parts, len(wanted) + 9), starts[-1])
        cursors[:, 1 : len(wanted) + 1] = starts[:-1].reshape(sizes.shape).T
        pool, spare = np.empty((2, starts[-1] + SLACK), self.key)
        self._collect(data, first, scales, slots, cursors, cursors.shape[1], pool)
        body, work = settle_bins.compile(pool=self.key, spare=self.key), 8 * pool.nbytes
        settle = Launch(body, self.job, len(wanted), work, search_bytes(self.ends))
        settle(pool, spare, starts[:: self.job.parts].copy(), order.astype(np.int64), firsts, ends)

    def __call__(self, data: Any, first: int, out: Any) -> bool:
        scales = None
        if self.sampler:
            scales = np.array([*map(_scale_for, *self.sampler(data, first, 0, None))], np.int64)
        counts, present = self.count(data, first, scales)
        ends = np.empty((self.slices * self.ends, 2), np.int64)
        self._find(counts, present, ends)
        if self.sampler and present.max() > 0:
            self._settle(data, first, scales, counts, ends)
        return self.conclude(present, ends, data, first, out)


def plan(slicing: Slicing, threads: int) -> Any:
    batch = functools.cache(functools.partial(Batch, slicing, threads))
    total, most = (
        slicing.count,
        max(1, min(tuning.BINNED_BATCH // slicing.length, 2 * threads + 16)),
    )

    def run(data: Any, out: Any) -> bool:
        flags = [
            batch(min(most, total - first))(data, first, out) for first in range(0, total, most)
        ]
        return any(flags)

    return run
