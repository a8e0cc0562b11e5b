"""Medium slices: a thread turns a whole slice into keys, and runs a quickselect on them."""

from typing import NamedTuple

from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.formulas import ranks
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.scratch import lay_out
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


class Rows(NamedTuple):
    runs: Runs
    areas: Areas
    group: int
    share: int  # for `prefetch_part`, or 0 for no prefetching
    staging: Staging
    locating: Locating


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
    """A unit is a group of slices: load it, then encode, select, finish and locate in each."""
    runs, slices, results, areas = job.runs, job.runs.slices, job.runs.finishing.job, job.areas
    keys, spare = shift(scratch, areas.keys), shift(scratch, areas.spare)
    space, table = as_bytes(scratch) + areas.staged, shift(integers(scratch), areas.table)
    count, search = shift(integers(scratch), areas.count), shift(integers(scratch), areas.search)
    n, ends, flags = slices.within.size, 2 * results.quantiles, 0
    for unit in range(start, stop):
        first, last = unit * job.group, min((unit + 1) * job.group, slices.kept.size)
        stage(job.staging, x, where, first, last, 0, n, space)
        upcoming, _, _ = offsets(slices.kept, last)
        for which in range(first, last):
            source, mask = staged(job.staging, x, where, first, which, 0, space)
            count[0] = read_keys(runs, keys, source, mask, n, keys.largest)
            if job.share:
                prefetch_part(slices, x, upcoming, job.group, job.share, which - first, 1)
            if count[0] > 0:
                for nth in range(results.quantiles):
                    lower, upper, _ = ranks(count[0], results.q[nth], results.method)
                    search[2 * nth], search[2 * nth + 1] = lower, upper
                ahead = source if job.staging.bytes else x + upcoming
                call(runs.quickselect, keys, spare, n, search, ends, runs.rounds, ahead)
            flags |= write_results(
                runs, which, count, found_keys(search, ends), values, weight, empty
            )
            if index.address and count[0] > 0:
                step = job.locating
                call(step.locate, step.job, source, mask, search, index, which, keys, table)
            elif index.address:
                for end in range(ends):
                    position_slot(runs, index, which, end)[0] = -1
    return flags


def plan(slicing: Slicing, threads: int) -> Launch:
    n, runs = slicing.length, runs_of(slicing)
    group = min(group_size(slicing, n), -(-slicing.count // threads))
    load, locate = staging(slicing, group, n), locating(slicing, runs)
    keys = max(n * key_size(slicing) + SLACK, SCAN_BYTES)
    areas, scratch = lay_out(
        Areas(keys, keys, load.bytes, locate.table_bytes, 8, search_bytes(2 * slicing.quantiles))
    )
    job = Rows(runs, areas, group, row_share(slicing, group), load, locate)
    body = select_rows.compile(scratch=f"i{key_size(slicing)}")
    return Launch(body, job, -(-slicing.count // group), slicing.work, scratch)
