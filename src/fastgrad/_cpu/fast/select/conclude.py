"""From the keys selected in long slices to their results, with all threads seeking positions.

`ends` has, for each end of each pair, its key and how many equal keys come before it; or -1 for
that where the slice has no result.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.select.load import Staging, stage, staged, staging
from fastgrad._cpu.fast.select.locate import SCAN_BYTES, find, position_slot
from fastgrad._cpu.fast.select.runs import Runs, key_size, write_results
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector.pointers import Bytes, Floats, Integers, opaque
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import split
from fastgrad._cpu.memory import address


class Areas(NamedTuple):
    keys: int
    staged: int


class Chunks(NamedTuple):
    runs: Runs
    slices: int
    chunk: int
    chunks: int
    areas: Areas
    staging: Staging
    find: Annotated[Any, find]


@kernel
def write(
    start: int,
    stop: int,
    found: Integers,
    runs: Runs,
    first: int,
    counts: Integers,
    ends: Integers,
    values: Bytes,
    weight: Floats,
    empty: Bytes,
) -> int:
    per_slice, flags = 2 * runs.finishing.job.quantiles, 0
    for unit in range(start, stop):
        for end in range(per_slice):
            found[opaque(end)] = ends[2 * (unit * per_slice + end)]
        flags |= write_results(runs, first + unit, counts + unit, found, values, weight, empty)
    return flags


@inline
def _read_chunk(
    job: Chunks, x: Bytes, where: Bytes, which: int, chunk: int, scratch: Bytes
) -> tuple[Bytes, Bytes, int]:
    start, space = chunk * job.chunk, scratch + job.areas.staged
    stop = min(start + job.chunk, job.runs.slices.within.size)
    stage(job.staging, x, where, which, which + 1, start, stop, space)
    source, mask = staged(job.staging, x, where, which, which, start, space)
    return source, mask, stop - start


@kernel
def tally(
    start: int,
    stop: int,
    scratch: Bytes,
    job: Chunks,
    x: Bytes,
    where: Bytes,
    first: int,
    ends: Integers,
    tallies: Integers,
) -> int:
    """Count the entries of one chunk of one slice that have each end's key."""
    per_slice, keys = 2 * job.runs.finishing.job.quantiles, scratch + job.areas.keys
    for unit in range(start, stop):
        chunk, nth = split(unit, job.slices)
        source, mask, n = _read_chunk(job, x, where, first + nth, chunk, scratch)
        count = 0
        for end in range(nth * per_slice, (nth + 1) * per_slice):
            if end & 1 == 0 or ends[2 * end] != ends[2 * end - 2]:
                count = ~call(job.find, job.runs, source, mask, n, ends[2 * end], job.chunk, keys)
            tallies[end * job.chunks + chunk] = count
    return 0


@kernel
def locate(
    start: int,
    stop: int,
    scratch: Bytes,
    job: Chunks,
    x: Bytes,
    where: Bytes,
    first: int,
    ends: Integers,
    tallies: Integers,
    index: Integers,
) -> int:
    """Read again only the chunk that holds an end."""
    keys = scratch + job.areas.keys
    for unit in range(start, stop):
        nth, end = split(unit, 2 * job.runs.finishing.job.quantiles)
        key, skip, position = ends[2 * unit], ends[2 * unit + 1], -1
        for chunk in range(job.chunks if skip >= 0 else 0):
            if skip < tallies[unit * job.chunks + chunk]:
                source, mask, n = _read_chunk(job, x, where, first + nth, chunk, scratch)
                position = chunk * job.chunk + call(
                    job.find, job.runs, source, mask, n, key, skip, keys
                )
                break
            skip -= tallies[unit * job.chunks + chunk]
        position_slot(job.runs, index, first + nth, end)[0] = position
    return 0


class Conclusion:
    def __init__(self, slicing: Slicing, runs: Runs, slices: int) -> None:
        n, per_slice = slicing.length, 2 * slicing.quantiles
        self.write = Launch(write.compile(), runs, slices, 0, 8 * per_slice)
        if slicing.locates:
            chunk = min(n, tuning.CHUNK)
            work = slicing.work // slicing.count * slices
            ends = slices * per_slice
            load, finder = staging(slicing, 1, chunk), find.compile(keys=f"i{key_size(slicing)}")
            areas, scratch = lay_out(Areas(SCAN_BYTES, load.bytes))
            job = Chunks(runs, slices, chunk, -(-n // chunk), areas, load, finder)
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
