"""From the keys selected in long slices to their results, with all threads seeking positions.

`ends` has, for each end of each pair, its key and how many equal keys come before it; or -1 for
that where the slice has no result.
"""

from typing import NamedTuple

import numpy as np

from fastgrad._cpu import tuning
from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.ir.pointers import Floats, Integers, Pointer, integers
from fastgrad._cpu.ir.structs import call
from fastgrad._cpu.memory import address
from fastgrad._cpu.runtime import Launch
from fastgrad._cpu.selection.runs import SCAN_BYTES, Runs, position_slot, write_results
from fastgrad._cpu.selection.slices import Problem, stage, stage_bytes, staged
from fastgrad._cpu.walk import split


class Chunks(NamedTuple):
    runs: Runs
    slices: int
    chunk: int
    chunks: int


@kernel
def write(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Chunks,
    first: int,
    counts: Integers,
    ends: Integers,
    values: Pointer,
    weight: Floats,
    empty: Pointer,
) -> int:
    found, per_slice, flags = integers(scratch), 2 * job.runs.request.quantiles, 0
    for unit in range(start, stop):
        for end in range(per_slice):
            found[end] = ends[2 * (unit * per_slice + end)]
        flags |= write_results(
            job.runs, first + unit, counts + 8 * unit, found, values, weight, empty
        )
    return flags


@inline
def _read_chunk(
    job: Chunks, x: Pointer, where: Pointer, which: int, chunk: int, space: Pointer
) -> tuple[Runs, Pointer, Pointer, int]:
    slices, chosen = job.runs.slices, (which, which + 1)
    positions = chunk * job.chunk, min((chunk + 1) * job.chunk, slices.within.size)
    stage(slices, x, where, chosen, positions, space)
    source, mask = staged(slices, x, where, chosen, positions, space, which)
    return job.runs, source, mask, positions[1] - positions[0]


@kernel
def tally(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Chunks,
    x: Pointer,
    where: Pointer,
    first: int,
    ends: Integers,
    tallies: Integers,
) -> int:
    """Count the entries of one chunk of one slice that have each end's key."""
    per_slice = 2 * job.runs.request.quantiles
    for unit in range(start, stop):
        chunk, nth = split(unit, job.slices)
        run = _read_chunk(job, x, where, first + nth, chunk, scratch + SCAN_BYTES)
        count = 0
        for end in range(nth * per_slice, (nth + 1) * per_slice):
            if end & 1 == 0 or ends[2 * end] != ends[2 * end - 2]:
                count = ~call(job.runs.find, run + (ends[2 * end], job.chunk, scratch))
            tallies[end * job.chunks + chunk] = count
    return 0


@kernel
def locate(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Chunks,
    x: Pointer,
    where: Pointer,
    first: int,
    ends: Integers,
    tallies: Integers,
    index: Integers,
) -> int:
    """Read again only the chunk that holds an end."""
    for unit in range(start, stop):
        nth, end = split(unit, 2 * job.runs.request.quantiles)
        key, skip, position = ends[2 * unit], ends[2 * unit + 1], -1
        for chunk in range(job.chunks if skip >= 0 else 0):
            if skip < tallies[unit * job.chunks + chunk]:
                run = _read_chunk(job, x, where, first + nth, chunk, scratch + SCAN_BYTES)
                position = chunk * job.chunk + call(job.runs.find, run + (key, skip, scratch))
                break
            skip -= tallies[unit * job.chunks + chunk]
        position_slot(job.runs, index, first + nth, end)[0] = position
    return 0


class Conclusion:
    def __init__(self, problem: Problem, runs: Runs, slices: int) -> None:
        n, per_slice = problem.within.size, 2 * len(problem.selection.q)
        chunk = min(n, tuning.CHUNK)
        job = Chunks(runs, slices, chunk, -(-n // chunk))
        self.write = Launch(write.compile(), job, slices, 0, 8 * per_slice)
        if problem.locates:
            work, ends = problem.work // problem.kept.size * slices, slices * per_slice
            scratch = SCAN_BYTES + stage_bytes(problem, 1, chunk)
            self.tally = Launch(tally.compile(), job, slices * job.chunks, work, scratch)
            self.locate = Launch(locate.compile(), job, ends, 8 * ends * chunk, scratch)
            self.tallies_shape = ends, job.chunks

    def __call__(
        self,
        x: int,
        where: int,
        first: int,
        counts: np.ndarray,
        ends: np.ndarray,
        values: int,
        index: int,
        weight: int,
        empty: int,
    ) -> bool:
        if index:
            tallies = np.empty(self.tallies_shape, np.int64)
            self.tally(x, where, first, address(ends), address(tallies))
            self.locate(x, where, first, address(ends), address(tallies), index)
        return self.write(first, address(counts), address(ends), values, weight, empty)
