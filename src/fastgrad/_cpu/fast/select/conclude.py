"""From the keys selected in long slices to their results, with all threads seeking positions.

`ends` has, for each end of each pair, its key and how many equal keys come before it; or -1 for
that where the slice has no result.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._cpu.fast.arrays import Inputs, Outputs
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.select.load import Chunks, chunks_of, load_chunk, run_of
from fastgrad._cpu.fast.select.locate import SCAN_BYTES, find, position_slot
from fastgrad._cpu.fast.select.runs import Runs, key_size, write_results
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector import Bytes, Integers
from fastgrad._cpu.fast.vector.pointers import opaque
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import split


class Scan(NamedTuple):
    runs: Runs
    slices: int
    chunks: Chunks
    keys_at: int
    find: Annotated[Any, find]


class Found(NamedTuple):
    first: int  # slice
    counts: Integers
    ends: Integers
    tallies: Integers  # for each end and chunk, the entries with that key


@kernel
def write(start: int, stop: int, keys: Integers, runs: Runs, found: Found, out: Outputs) -> int:
    per_slice, flags = 2 * runs.finishing.job.quantiles, 0
    for unit in range(start, stop):
        for end in range(per_slice):
            keys[opaque(end)] = found.ends[2 * (unit * per_slice + end)]
        flags |= write_results(runs, found.first + unit, found.counts + unit, keys, out)
    return flags


@inline
def _read_chunk(job: Scan, data: Inputs, which: int, nth: int, scratch: Bytes) -> Any:
    chunk = load_chunk(job.chunks, scratch, data, nth, (which, 1))
    source, mask = run_of(job.chunks, scratch, data, chunk, which)
    return source, mask, chunk[3]


@kernel
def tally(start: int, stop: int, scratch: Bytes, job: Scan, data: Inputs, found: Found) -> int:
    """Count the entries of one chunk of one slice that have each end's key."""
    per_slice, keys = 2 * job.runs.finishing.job.quantiles, scratch + job.keys_at
    first, ends, tallies = found.first, found.ends, found.tallies
    for unit in range(start, stop):
        chunk, nth = split(unit, job.slices)
        source, mask, n = _read_chunk(job, data, first + nth, chunk, scratch)
        count = 0
        for end in range(nth * per_slice, (nth + 1) * per_slice):
            if end & 1 == 0 or ends[2 * end] != ends[2 * end - 2]:
                key = ends[2 * end]
                count = ~call(job.find, job.runs, source, mask, n, key, job.chunks.length, keys)
            tallies[end * job.chunks.number + chunk] = count
    return 0


@kernel
def locate(
    start: int, stop: int, scratch: Bytes, job: Scan, data: Inputs, found: Found, out: Outputs
) -> int:
    """Read again only the chunk that holds an end."""
    keys, first, ends, tallies = scratch + job.keys_at, found.first, found.ends, found.tallies
    for unit in range(start, stop):
        nth, end = split(unit, 2 * job.runs.finishing.job.quantiles)
        key, skip, position = ends[2 * unit], ends[2 * unit + 1], -1
        for chunk in range(job.chunks.number if skip >= 0 else 0):
            if skip < tallies[unit * job.chunks.number + chunk]:
                source, mask, n = _read_chunk(job, data, first + nth, chunk, scratch)
                within = call(job.find, job.runs, source, mask, n, key, skip, keys)
                position = chunk * job.chunks.length + within
                break
            skip -= tallies[unit * job.chunks.number + chunk]
        position_slot(job.runs, out.index, first + nth, end)[0] = position
    return 0


class Conclusion:
    def __init__(self, slicing: Slicing, runs: Runs, slices: int) -> None:
        ends, self.scans = 2 * slicing.quantiles * slices, slicing.return_index
        self.write = Launch(write.compile(), runs, slices, 0, 16 * slicing.quantiles)
        if self.scans:
            chunks, work = chunks_of(slicing), slicing.work // slicing.count * slices
            (_, keys_at), scratch = lay_out((chunks.bytes, SCAN_BYTES))
            job = Scan(runs, slices, chunks, keys_at, find.compile(keys=f"i{key_size(slicing)}"))
            self.tally = Launch(tally.compile(), job, chunks.units(slices), work, scratch)
            self.locate = Launch(locate.compile(), job, ends, 8 * ends * chunks.length, scratch)

    def __call__(self, counts: Any, ends: Any, data: Any, first: int, out: Any) -> bool:
        if self.scans:
            tallies = np.empty((self.locate.units, self.locate.job.chunks.number), np.int64)
            self.tally(data, found := (first, counts, ends, tallies))
            self.locate(data, found, out)
        return self.write((first, counts, ends), out)
