"""The top k. A thread takes whole slices, or all threads share a long one.

Each then finds the `candidates` of one part, starting from a bound that a sample suggests.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import word_format
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs, inputs_of
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.select import load
from fastgrad._cpu.fast.select.rows import whole_slices
from fastgrad._cpu.fast.select.runs import key_size
from fastgrad._cpu.fast.select.samples import Sampler
from fastgrad._cpu.fast.select.slicing import Layout, Slicing, layout_of, slicing_of
from fastgrad._cpu.fast.sort import CELL
from fastgrad._cpu.fast.top.candidates import (
    BOUND,
    COUNT,
    Prune,
    Search,
    candidates,
    keep_best,
    put_in_order,
    scan,
    search_for,
)
from fastgrad._cpu.fast.vector import Bytes, Integers, Pointer
from fastgrad._cpu.fast.vector.pointers import opaque, retype, shift
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import offsets, split
from fastgrad._runtime.plans import planner
from fastgrad._runtime.pool import threads_for

_SAMPLE = 2**12


class Job(NamedTuple):
    search: Search
    scan: Annotated[Any, scan]
    prune: Prune
    chunks: load.Chunks
    inner: int  # results between those of one slice
    parts: int


class Results(NamedTuple):
    values: Bytes
    index: Integers


@inline
def _write(job: Job, scratch: Pointer, x: Pointer, which: int, out: Results) -> None:
    search, slices = job.search, job.chunks.slices
    order, (_, positions, _) = put_in_order(search, job.prune, scratch), candidates(search, scratch)
    in_x, _, place = offsets(slices.kept, which)
    outer, column = split(place, job.inner)
    for i in range(search.k):
        to = (outer * search.k + opaque(i)) * job.inner + column
        out.index[to] = position = positions[order[i] & CELL]
        retype(out.values, x)[to] = shift(x, in_x + position * slices.along.x)[0]


@kernel
def top_of_slices(
    start: int, stop: int, scratch: Pointer, job: Job, data: Inputs, x: Pointer, out: Results
) -> int:
    """A unit is a group of slices, which are loaded together."""
    chunks, kept, state = job.chunks, job.chunks.slices.kept, candidates(job.search, scratch)[2]
    for unit in range(start, stop):
        first, last, _, n = chunk = load.load_chunk(chunks, scratch, data, unit, (0, kept.size))
        upcoming, _, _ = offsets(kept, last)
        for which in range(first, last):
            source, _ = load.run_of(chunks, scratch, data, chunk, which)
            ahead = load.look_ahead(chunks, data.x, source, upcoming, which - first)
            ahead = ahead if n <= job.search.chunk else source + job.search.chunk * x.itemsize
            state[COUNT], state[BOUND] = 0, scratch.largest
            call(job.scan, job.search, job.prune, scratch, source, 0, n, ahead)
            _write(job, scratch, x, which, out)
    return 0


class Pool(NamedTuple):
    """For each part of one slice, room for `k` candidates."""

    which: int
    bound: int
    counts: Integers
    keys: Integers
    positions: Integers


@kernel
def scan_parts(start: int, stop: int, scratch: Pointer, job: Job, data: Inputs, pool: Pool) -> int:
    (keys, positions, state), chunks, k = candidates(job.search, scratch), job.chunks, job.search.k
    for part in range(start, stop):
        state[COUNT], state[BOUND], end = 0, pool.bound, chunks.number * (part + 1) // job.parts
        for unit in range(chunks.number * part // job.parts, end):
            _, _, first, n = chunk = load.load_chunk(chunks, scratch, data, unit, (pool.which, 1))
            source, _ = load.run_of(chunks, scratch, data, chunk, pool.which)
            ahead = source + n * chunks.slices.itemsize
            call(job.scan, job.search, job.prune, scratch, source, first, first + n, ahead)
        if state[COUNT] > k:
            call(job.prune, job.search, scratch)
        pool.counts[part] = state[COUNT]
        for i in range(state[COUNT]):
            pool.keys[part * k + i], pool.positions[part * k + i] = keys[i], positions[i]
    return 0


@kernel
def merge_parts(
    start: int, stop: int, scratch: Pointer, job: Job, pool: Pool, x: Pointer, out: Results
) -> int:
    """Return 1 if the bound let too few through."""
    (keys, positions, state), k = candidates(job.search, scratch), job.search.k
    state[COUNT] = 0
    for part in range(job.parts):
        count, at = state[COUNT], part * k
        for i in range(pool.counts[part]):
            keys[count + i], positions[count + i] = pool.keys[at + i], pool.positions[at + i]
        state[COUNT] += pool.counts[part]
        if state[COUNT] > 2 * k:
            call(job.prune, job.search, scratch)
    if state[COUNT] < k:
        return 1
    _write(job, scratch, x, pool.which, out)
    return 0


class Shared:
    """It takes the slices one at a time, on all threads."""

    def __init__(self, slicing: Slicing, job: Job, scratch: int, key: str, word: str) -> None:
        self.slicing, self.job, self.size = slicing, job, min(_SAMPLE, slicing.length)
        self.sampler, work = Sampler(slicing, job.search.runs, 1, self.size), slicing.work
        self.scan = Launch(scan_parts.compile(scratch=key), job, job.parts, work, scratch)
        self.merge = Launch(merge_parts.compile(scratch=key, x=word), job, 1, 0, scratch)

    def _bounds(self, data: Any, which: int) -> list[int]:
        """List one that very probably lets `k` keys through, and then one that lets all."""
        (keys,), _ = self.sampler(data, which, 0, None)
        expected = self.size * self.job.search.k / self.slicing.length
        rank = int(expected + tuning.BRACKET_SIGMAS * (math.sqrt(expected) + 1))
        keys, loosest = keys[: self.size] ^ self.job.search.flip, np.iinfo(keys.dtype).max
        return [int(np.partition(keys, rank)[rank]), loosest] if rank < self.size else [loosest]

    def __call__(self, data: Any, x: np.ndarray, out: Any) -> None:
        counts = np.empty(self.job.parts, np.int64)
        keys, positions = np.empty((2, self.job.parts, self.job.search.k), np.int64)
        for which in range(self.slicing.count):
            for bound in self._bounds(data, which):
                self.scan(data, pool := (which, bound, counts, keys, positions))
                if not self.merge(pool, x, out):
                    break


@planner
def _plan(layout: Layout, k: int, axis: int, largest: bool, threads: int) -> Any:
    slicing = slicing_of(*layout, Selection((axis,)), True)
    parts = min(threads, slicing.length // (2 * k))
    is_long = slicing.length >= tuning.SHARED_TOP and slicing.are_apart
    is_shared = is_long and parts > 0 and slicing.count < 2 * threads
    chunks = load.chunks_of(slicing) if is_shared else whole_slices(slicing, threads)
    search, scratch = search_for(slicing, k, largest, chunks.bytes)
    key, word = f"i{key_size(slicing)}", word_format(slicing.dtype.itemsize)
    steps = scan.compile(scratch=key), keep_best.compile(scratch=key)
    job = Job(search, *steps, chunks, math.prod(layout[0][axis + 1 :]), parts)
    if is_shared:
        return Shared(slicing, job, scratch, key, word)
    units, work = chunks.units(slicing.count), slicing.work + 256 * k * slicing.count
    return Launch(top_of_slices.compile(scratch=key, x=word), job, units, work, scratch)


def topk(values: np.ndarray, index: np.ndarray, x: np.ndarray, axis: int, largest: bool) -> None:
    threads = threads_for(x.nbytes * tuning.SELECT_WORK)
    run = _plan(layout_of(x, None), index.shape[axis], axis, largest, threads)
    run(inputs_of(x, None), x, (values, index))
    if not x.dtype.isnative:
        values.byteswap(inplace=True)
