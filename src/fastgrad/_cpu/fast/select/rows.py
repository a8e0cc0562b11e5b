"""Medium slices: a thread turns a whole slice into keys, and runs a quickselect on them."""

from typing import Any, NamedTuple

from fastgrad._cpu.fast.compiler import inline, kernel, ranks
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.select.load import (
    Staging,
    group_size,
    prefetch_part,
    row_share,
    stage,
    staged,
    staging,
)
from fastgrad._cpu.fast.select.locate import SCAN_BYTES, Locating, locating, position_slot
from fastgrad._cpu.fast.select.quickselect import SLACK, found_keys, search_bytes
from fastgrad._cpu.fast.select.runs import Runs, key_size, read_keys, runs_of, write_results
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector.pointers import (
    Bytes,
    Floats,
    Integers,
    Pointer,
    as_bytes,
    integers,
    shift,
)
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import offsets


class Areas(NamedTuple):
    keys: int
    spare: int
    staged: int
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
    out: Any,
) -> int:
    """Encode, select, finish and locate in one contiguous slice. `out` is as a `Selected`."""
    runs, results, areas = job.runs, job.runs.finishing.job, job.areas
    keys, spare = shift(scratch, areas.keys), shift(scratch, areas.spare)
    count, search = shift(integers(scratch), areas.count), shift(integers(scratch), areas.search)
    (values, index, weight, empty), ends = out, 2 * results.quantiles
    count[0] = read_keys(runs, keys, source, mask, n, keys.largest)
    if count[0] > 0:
        for nth in range(results.quantiles):
            lower, upper, _ = ranks(count[0], results.q[nth], results.method)
            search[2 * nth], search[2 * nth + 1] = lower, upper
        call(runs.quickselect, keys, spare, n, search, ends, runs.rounds, ahead)
    if index.address and count[0] > 0:
        step, table = job.locating, shift(integers(scratch), areas.table)
        call(step.locate, step.job, source, mask, n, search, index, which, keys, table)
    elif index.address:
        for end in range(ends):
            position_slot(runs, index, which, end)[0] = -1
    return write_results(runs, which, count, found_keys(search, ends), values, weight, empty)


def selecting(slicing: Slicing, staged_bytes: int) -> tuple[Selecting, int]:
    """And the bytes of scratch."""
    runs = runs_of(slicing)
    keys = max(slicing.length * key_size(slicing) + SLACK, SCAN_BYTES)
    locate = locating(slicing, runs)
    areas, scratch = lay_out(
        Areas(keys, keys, staged_bytes, locate.table_bytes, 8, search_bytes(2 * slicing.quantiles))
    )
    return Selecting(runs, areas, locate), scratch


class Rows(NamedTuple):
    selecting: Selecting
    group: int
    share: int  # for `prefetch_part`, or 0 for no prefetching
    staging: Staging


@kernel
def select_rows(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Rows,
    x: Bytes,
    where: Bytes,
    values: Bytes,
    index: Integers,
    weight: Floats,
    empty: Bytes,
) -> int:
    """A unit is a group of slices, which are loaded together."""
    slices, out = job.staging.slices, (values, index, weight, empty)
    n, space, flags = slices.within.size, as_bytes(scratch) + job.selecting.areas.staged, 0
    for unit in range(start, stop):
        first, last = unit * job.group, min((unit + 1) * job.group, slices.kept.size)
        stage(job.staging, x, where, first, last, 0, n, space)
        upcoming, _, _ = offsets(slices.kept, last)
        for which in range(first, last):
            source, mask = staged(job.staging, x, where, first, which, 0, space)
            if job.share:
                prefetch_part(slices, x, upcoming, job.group, job.share, which - first, 1)
            ahead = source if job.staging.bytes else x + upcoming
            flags |= select_in_run(job.selecting, scratch, source, mask, n, which, ahead, out)
    return flags


def plan(slicing: Slicing, threads: int) -> Launch:
    group = min(group_size(slicing, slicing.length), -(-slicing.count // threads))
    load = staging(slicing, group, slicing.length)
    steps, scratch = selecting(slicing, load.bytes)
    job = Rows(steps, group, row_share(slicing, group), load)
    body = select_rows.compile(scratch=f"i{key_size(slicing)}")
    return Launch(body, job, -(-slicing.count // group), slicing.work, scratch)
