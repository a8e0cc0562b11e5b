"""Medium slices: a thread turns a whole slice into keys, and runs a quickselect on them."""

from typing import NamedTuple

from fastgrad._cpu.fast.arrays import Inputs, Outputs
from fastgrad._cpu.fast.compiler import inline, kernel, ranks
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.select import load
from fastgrad._cpu.fast.select.locate import SCAN_BYTES, Locating, locating, position_slot
from fastgrad._cpu.fast.select.quickselect import SLACK, found_keys, search_bytes
from fastgrad._cpu.fast.select.runs import Runs, key_size, read_keys, runs_of, write_results
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector import Bytes, Pointer
from fastgrad._cpu.fast.vector.pointers import integers, shift
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import offsets


class Areas(NamedTuple):
    staged: int
    keys: int
    spare: int
    table: int
    count: int  # type: ignore[assignment]
    search: int


class Selecting(NamedTuple):
    runs: Runs
    areas: Areas
    locating: Locating


@inline
def select_in_run(
    job: Selecting,
    scratch: Pointer,
    source: Bytes,
    mask: Bytes,
    n: int,
    which: int,
    ahead: Bytes,
    out: Outputs,
) -> int:
    """Encode, select, finish and locate in one contiguous slice."""
    runs, results, areas = job.runs, job.runs.finishing.job, job.areas
    keys, spare = shift(scratch, areas.keys), shift(scratch, areas.spare)
    count, search = shift(integers(scratch), areas.count), shift(integers(scratch), areas.search)
    index, ends = out.index, 2 * results.quantiles
    count[0] = read_keys(runs, keys, source, mask, n, keys.largest)
    if count[0] > 0:
        for nth in range(results.quantiles):
            lower, upper, _ = ranks(count[0], results.q[nth], results.method)
            search[2 * nth], search[2 * nth + 1] = lower, upper
        call(runs.quickselect, keys, spare, n, search, ends, runs.pivoting, ahead)
    if index.address and count[0] > 0:
        step, table = job.locating, shift(integers(scratch), areas.table)
        call(step.locate, step.job, source, mask, n, search, index, which, keys, table)
    elif index.address:
        for end in range(ends):
            position_slot(runs, index, which, end)[0] = -1
    return write_results(runs, which, count, found_keys(search, ends), out)


def selecting(slicing: Slicing, staged_bytes: int) -> tuple[Selecting, int]:
    """Return the plan, and its bytes of scratch."""
    runs = runs_of(slicing)
    keys = max(slicing.length * key_size(slicing) + SLACK, SCAN_BYTES)
    locate = locating(slicing, runs)
    search = search_bytes(2 * slicing.quantiles)
    areas, scratch = lay_out(Areas(staged_bytes, keys, keys, locate.table_bytes, 8, search))
    return Selecting(runs, areas, locate), scratch


class Rows(NamedTuple):
    selecting: Selecting
    chunks: load.Chunks


@kernel
def select_rows(
    start: int, stop: int, scratch: Pointer, job: Rows, data: Inputs, out: Outputs
) -> int:
    """A unit is a group of slices, which are loaded together."""
    chunks, kept, flags = job.chunks, job.chunks.slices.kept, 0
    for unit in range(start, stop):
        first, last, _, n = chunk = load.load_chunk(chunks, scratch, data, unit, (0, kept.size))
        upcoming, _, _ = offsets(kept, last)
        for which in range(first, last):
            source, mask = load.run_of(chunks, scratch, data, chunk, which)
            ahead = load.look_ahead(chunks, data.x, source, upcoming, which - first)
            flags |= select_in_run(job.selecting, scratch, source, mask, n, which, ahead, out)
    return flags


def whole_slices(slicing: Slicing, threads: int) -> load.Chunks:
    group = min(load.group_size(slicing, slicing.length), -(-slicing.count // threads))
    return load.chunks_of(slicing, group, whole=True)


def plan(slicing: Slicing, threads: int) -> Launch:
    chunks = whole_slices(slicing, threads)
    steps, scratch = selecting(slicing, chunks.bytes)
    body = select_rows.compile(scratch=f"i{key_size(slicing)}")
    return Launch(body, Rows(steps, chunks), chunks.units(slicing.count), slicing.work, scratch)
