"""Long slices of 8 or 16 bits, or with many `q`: all threads count the keys into bins.

Narrow keys have a bin each, so the counts give every rank. For wider ones a sample sets the bins.
A second pass then collects the keys of the bins that hold a rank, and each gets a quickselect.
"""

import functools
import math
from collections.abc import Callable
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
    retype,
    shift,
)
from fastgrad._cpu.fast.vector.simd import larger, load, smaller, splat, store
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import split
from fastgrad._cpu.memory import LINE

_SAMPLE = 2**10
# The words of a slice's scale. Its bins span the sample, less the widest gap between two keys,
# which is often nearly all of the range: the tiny floats on both sides of zero, for one.
_LOW, _HIGH, _GAP_LOW, _GAP_HIGH, _SHIFT = range(5)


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


class Work(NamedTuple):
    """The arrays of one batch. Wide keys come a slice at a time, and alone have a scale."""

    first: int  # slice
    scale: Table
    counts: Counters
    present: Integers  # for each slice, how many keys it has
    ends: Integers  # for each end of each pair, its bin or its key, and its rank within that


class Pool(NamedTuple):
    """The keys of the bins that are wanted, each of which has a slot from 1 on."""

    slots: Counters
    starts: Table
    cursors: Integers  # a row for each part, as `cursors_for` makes them
    pitch: int
    keys: Bytes
    spare: Bytes
    order: Table  # of the ends, by bin,
    firsts: Table  # and where those of each bin start


@inline
def number_keys(numbers: Pointer, keys: Pointer, n: int, scale: Table) -> None:
    low, high = splat(keys, scale[_LOW]), splat(keys, scale[_HIGH])
    gap_low, gap_high = splat(keys, scale[_GAP_LOW]), splat(keys, scale[_GAP_HIGH])
    for i in range(0, n, keys.lanes):
        key = smaller(larger(load(keys + i), low), high)
        skipped = smaller(larger(key, gap_low), gap_high) - gap_low
        store(numbers + i, key - low - skipped >> scale[_SHIFT])


@inline
def _read_chunk(job: Job, scratch: Pointer, data: Inputs, work: Work, nth: int, unit: int) -> Any:
    """Make its keys, and the numbers of their bins. Returns its length, its count, and its end."""
    chunk = load_chunk(job.chunks, scratch, data, unit, (work.first + nth, 1))
    (source, mask), n = run_of(job.chunks, scratch, data, chunk, work.first + nth), chunk[3]
    keys, numbers = shift(scratch, job.areas.keys), shift(scratch, job.areas.numbers)
    count = read_keys(job.runs, keys, source, mask, n, job.filler)
    if keys.itemsize > 2:
        number_keys(numbers, keys, n, work.scale)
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
def count_keys(start: int, stop: int, scratch: Pointer, job: Job, data: Inputs, work: Work) -> int:
    for unit in range(start, stop):
        (nth, part), row = split(unit, job.parts), work.counts + unit * (job.bins + 1)
        kept = total = 0
        for i in range(job.bins + 1):
            row[i] = 0
        for chunk in _chunks_of_part(job, part):
            n, count, upcoming = _read_chunk(job, scratch, data, work, nth, chunk)
            kept = SPOILS if count == SPOILED else kept + count
            _tally(job, row + 1, shift(scratch, job.areas.numbers), n, upcoming)
        for i in range(job.bins + 1):
            row[i] = total = total + row[i]
        fetch_add(work.present + nth, kept)
    return 0


@inline
def _count_under(job: Job, counts: Counters, number: int) -> int:
    under = 0
    for part in range(job.parts):
        under += counts[opaque(part) * (job.bins + 1) + number]
    return under


@kernel
def find_bins(start: int, stop: int, scratch: Bytes, job: Job, work: Work) -> int:
    results = job.runs.finishing.job
    for unit in range(start, stop):
        (nth, end), number = split(unit, 2 * results.quantiles), 0
        own, count = work.counts + nth * job.parts * (job.bins + 1), work.present[nth]
        lower, upper, _ = ranks(max(count, 1), results.q[end >> 1], results.method)
        rank, step = upper if end & 1 else lower, job.bins >> 1
        while step:
            number += step * (_count_under(job, own, number + step) <= rank)
            step >>= 1
        work.ends[2 * unit] = job.least + number
        work.ends[2 * unit + 1] = rank - _count_under(job, own, number) if count > 0 else -1
    return 0


@kernel
def collect_keys(
    start: int, stop: int, scratch: Pointer, job: Job, data: Inputs, work: Work, pool: Pool
) -> int:
    keys, numbers = shift(scratch, job.areas.keys), shift(scratch, job.areas.numbers)
    is_wanted, out = as_bytes(scratch) + job.areas.wanted, retype(pool.keys, scratch)
    for number in range(job.bins):
        is_wanted[number] = np.uint8(pool.slots[number] > 0)
    for part in range(start, stop):
        own = pool.cursors + part * pool.pitch
        for chunk in _chunks_of_part(job, part):
            n, _, upcoming = _read_chunk(job, scratch, data, work, 0, chunk)
            for top in range(0, n, 64):
                prefetch_bytes(upcoming + top * keys.itemsize, 64 * keys.itemsize)
                word, count = 0, min(64, n - top)
                for i in range(count):
                    word = 2 * word + is_wanted[numbers[top + i]]
                while word:
                    i, word = top + count - 1 - lowest_bit(word), word & word - 1
                    cursor = own + pool.slots[numbers[i]]
                    out[min(cursor[0], own[0])] = keys[i]  # another thread may have changed x
                    cursor[0] += 1
    return 0


@kernel
def settle_bins(start: int, stop: int, scratch: Pointer, job: Job, work: Work, pool: Pool) -> int:
    """A unit is a bin, each of whose ends gets its key."""
    runs, search = job.runs, integers(scratch)
    for unit in range(start, stop):
        own, wanted = pool.order + pool.firsts[unit], pool.firsts[unit + 1] - pool.firsts[unit]
        for i in range(wanted):
            search[i] = work.ends[2 * own[opaque(i)] + 1]
        at, n = pool.starts[unit], pool.starts[unit + 1] - pool.starts[unit]
        keys, spare = retype(pool.keys, scratch) + at, retype(pool.spare, scratch) + at
        call(runs.quickselect, keys, spare, n, search, wanted, runs.pivoting, keys)
        for i in range(wanted):
            work.ends[2 * own[opaque(i)]] = found_keys(search, wanted)[i]
            work.ends[2 * own[i] + 1] = search[i] - smaller_counts(search, wanted)[i]
    return 0


def scale_for(sample: np.ndarray, count: int, bits: int) -> np.ndarray:
    """Spread the `count` least keys of a sample over `2**bits` bins."""
    keys = np.sort(sample)[: max(count, 2)]
    widest = int(np.diff(keys.view(f"u{keys.itemsize}")).argmax())
    low, high, gap_low, gap_high = keys[[0, -1, widest, widest + 1]].tolist()
    span = high - low - (gap_high - gap_low)
    return np.array([low, high, gap_low, gap_high, max(span.bit_length() - bits, 0)], np.int64)


def cursors_for(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay out a pool, from the size of each wanted bin in each part.

    Returns where each bin starts, and a row for each part: the pool's end, and then its cursors.
    """
    starts = np.append(0, sizes.cumsum(dtype=np.int64))
    cursors = np.full((sizes.shape[1], len(sizes) + 1 + LINE // 8), starts[-1])
    cursors[:, 1 : len(sizes) + 1] = starts[:-1].reshape(sizes.shape).T
    return starts[:: sizes.shape[1]].copy(), cursors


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
        parts = max(min(parts, n // bins), n // 2**28 + 1)  # so that a count fits, and for Ctrl-C
        keys = chunks.length * size + SLACK
        areas, scratch = lay_out(Areas(chunks.bytes, keys, keys, bins))
        areas = areas if self.sampler else areas._replace(numbers=areas.keys)
        runs = runs._replace(encode=encoder(encode_run, slicing, self.key))
        self.job = job = Job(runs, chunks, parts, bins, least, filler, areas)
        passing = job, slices * parts, slices * n * size * tuning.SELECT_WORK, scratch
        self._count = Launch(count_keys.compile(scratch=self.key), *passing)
        ends = slices * self.ends
        self._find = Launch(find_bins.compile(), job, ends, 4 * LINE * ends * parts)
        if self.sampler:
            self._collect = Launch(collect_keys.compile(scratch=self.key), *passing)

    def count(self, data: Any, first: int, scale: np.ndarray | None = None) -> Work:
        counts = np.empty((self.slices, self.job.parts, self.job.bins + 1), np.int32)
        ends = np.empty((self.slices * self.ends, 2), np.int64)
        work = Work(first, scale, counts, np.zeros(self.slices, np.int64), ends)
        self._count(data, tuple(work))
        return work

    def _settle(self, data: Any, work: Work) -> None:
        order, slots = work.ends[:, 0].argsort(), np.zeros(self.job.bins, np.int32)
        numbers = work.ends[order, 0]
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1, append=-1))
        wanted = numbers[firsts[:-1]]
        slots[wanted] = np.arange(1, len(wanted) + 1)
        starts, cursors = cursors_for(work.counts[0, :, wanted + 1] - work.counts[0, :, wanted])
        keys = np.empty((2, starts[-1] + SLACK), self.key)
        pool = slots, starts, cursors, cursors.shape[1], *keys, order, firsts
        self._collect(data, tuple(work), pool)
        settling = settle_bins.compile(scratch=self.key), self.job, len(wanted), 4 * keys.nbytes
        Launch(*settling, search_bytes(self.ends))(tuple(work), pool)

    def __call__(self, data: Any, first: int, out: Any) -> bool:
        scale = None
        if self.sampler:
            (keys,), (count,) = self.sampler(data, first, 0, None)
            scale = scale_for(keys[:_SAMPLE], count, tuning.BIN_BITS)
        work = self.count(data, first, scale)
        self._find(tuple(work))
        if self.sampler and work.present[0] > 0:
            self._settle(data, work)
        return self.conclude(np.maximum(work.present, SPOILED), work.ends, data, first, out)


def plan(slicing: Slicing, threads: int) -> Callable[..., bool]:
    batch, total = functools.cache(functools.partial(Batch, slicing, threads)), slicing.count
    most = 1 if slicing.dtype.itemsize > 2 else max(tuning.BINNED_SLICES, threads)

    def run(data: Any, out: Any) -> bool:
        firsts = range(0, total, most)
        return sum(batch(min(most, total - first))(data, first, out) for first in firsts) > 0

    return run
