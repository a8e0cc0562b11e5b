"""Medium slices: a thread turns a whole slice into keys, and runs a quickselect on them."""

from typing import NamedTuple

from fastgrad._cpu import tuning
from fastgrad._cpu.compiler import kernel
from fastgrad._cpu.ir.pointers import Floats, Integers, Pointer, integers, retype
from fastgrad._cpu.ir.structs import Function, call
from fastgrad._cpu.runtime import Launch
from fastgrad._cpu.selection.finish import ranks
from fastgrad._cpu.selection.positions import HashTable, find_all, hash_table
from fastgrad._cpu.selection.quickselect import SLACK, search_bytes
from fastgrad._cpu.selection.runs import (
    SCAN_BYTES,
    Runs,
    key_size,
    position_slot,
    read_keys,
    runs_of,
    write_results,
)
from fastgrad._cpu.selection.slices import (
    Problem,
    group_size,
    odd_lines,
    prefetch_part,
    prefetch_share,
    stage,
    stage_bytes,
    staged,
)
from fastgrad._cpu.walk import offsets


class Rows(NamedTuple):
    runs: Runs
    group: int
    share: int  # for `prefetch_part`, or 0 for no prefetching
    buffer_bytes: int
    stage_bytes: int
    table: HashTable
    find_all: Function  # or 0, for a scan for each end


@kernel
def select_rows(
    start: int,
    stop: int,
    keys: Pointer,
    job: Rows,
    x: Pointer,
    where: Pointer,
    values: Pointer,
    index: Integers,
    weight: Floats,
    empty: Pointer,
) -> int:
    runs, slices, request = job.runs, job.runs.slices, job.runs.request
    n, ends = slices.within.size, 2 * request.quantiles
    spare = keys + job.buffer_bytes
    space = retype(spare + job.buffer_bytes, x)
    table = space + job.stage_bytes
    count = integers(table + job.table.bytes)
    search = count + 8
    found, smaller = search + 8 * ends, search + 16 * ends
    flags = 0
    for unit in range(start, stop):
        chosen = unit * job.group, min((unit + 1) * job.group, slices.kept.size)
        stage(slices, x, where, chosen, (0, n), space)
        upcoming = x + offsets(slices.kept, chosen[1])[0]
        for which in range(chosen[0], chosen[1]):
            source, mask = staged(slices, x, where, chosen, (0, n), space, which)
            count[0] = read_keys(runs, keys, source, mask, n)
            if job.share:
                prefetch_part(slices, upcoming, job.group, job.share, which - chosen[0], 1)
            if count[0] > 0:
                for nth in range(request.quantiles):
                    lower, upper, _ = ranks(count[0], request.q[nth], request.method)
                    search[2 * nth], search[2 * nth + 1] = lower, upper
                ahead = upcoming if slices.dense else source
                call(runs.quickselect, (keys, spare, n, search, ends, runs.rounds, ahead))
            flags |= write_results(runs, which, count, found, values, weight, empty)
            if not index.address:
                continue
            positions = integers(keys)  # by rank. Both buffers of keys are spent by now.
            if job.find_all and count[0] > 0:
                call(job.find_all, (runs, job.table, source, mask, n, search, positions, table))
            position = -1
            for end in range(ends):
                if count[0] > 0 and job.find_all:
                    position = positions[search[end]]
                elif count[0] > 0 and (end == 0 or search[end] != search[end - 1]):
                    skip = search[end] - smaller[end]
                    position = call(runs.find, (runs, source, mask, n, found[end], skip, keys))
                position_slot(runs, index, which, end)[0] = position
    return flags


def plan(problem: Problem, threads: int) -> Launch:
    n, slices, runs = problem.within.size, problem.kept.size, runs_of(problem)
    group = min(group_size(problem, n), -(-slices // threads))
    buffer = odd_lines(max(n * key_size(problem) + SLACK, SCAN_BYTES))
    staging = 0 if runs.slices.dense else stage_bytes(problem, group, n)
    ends, table, finder = 2 * len(problem.selection.q), HashTable(), 0
    if problem.locates and len(problem.selection.q) > tuning.FEW_QUANTILES:
        table, finder = hash_table(min(ends, n)), find_all.compile(keys=f"i{key_size(problem)}")
    prefetches = problem.across and group * n * problem.dtype.itemsize <= tuning.GROUP_BYTES
    share = prefetch_share(problem, group) if prefetches else 0
    job = Rows(runs, group, share, buffer, staging, table, finder)
    scratch = 2 * buffer + staging + table.bytes + 8 + search_bytes(ends)
    body = select_rows.compile(keys=f"i{key_size(problem)}")
    return Launch(body, job, -(-slices // group), problem.work, scratch)
