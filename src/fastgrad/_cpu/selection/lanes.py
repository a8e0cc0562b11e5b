"""Short slices: sort a vector of them at a time, one in each lane, with no branch on the data."""

from typing import NamedTuple

import numpy as np

from fastgrad._cpu import tuning
from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.ir.pointers import VECTOR_BYTES, Floats, Integers, Pointer, Table, retype
from fastgrad._cpu.ir.simd import Vector, blend, largest, load, smallest, splat, store
from fastgrad._cpu.ir.structs import Function, call
from fastgrad._cpu.runtime import Launch
from fastgrad._cpu.selection.encode import encode_column, encoder
from fastgrad._cpu.selection.finish import Request, ranks, request_of
from fastgrad._cpu.selection.network import program, sort_column
from fastgrad._cpu.selection.slices import (
    Problem,
    Slices,
    odd_lines,
    prefetch_part,
    prefetch_share,
    slices_of,
)
from fastgrad._cpu.walk import Walk, offsets, run_length
from fastgrad._dtypes import kind
from fastgrad._keys import Code, code_for


class Lanes(NamedTuple):
    slices: Slices
    results: Walk
    request: Request
    code: Code
    width: int  # slices in a panel
    pitch: int  # elements between the rows of a panel
    share: int  # for `prefetch_part`
    height: int  # rows in a column, with padding
    steps: Table
    step_count: int
    ranks: Table  # by quantile and count: the lower and the upper rank
    filler_can_tie: bool
    encode: Function
    sort: Function


@inline
def _row(column: Pointer, i: int) -> Pointer:
    return column + i * VECTOR_BYTES


@inline
def _position(
    column: Pointer, first: Pointer, second: Pointer, n: int, rank: Vector, key: Vector
) -> Vector:
    """Where a stable sort finds `rank`. An entry counts if it is `key` in both unsorted columns."""
    position = splat(column, 0)
    for i in range(n):
        rank += load(_row(column, i)) < key
    for i in range(n):
        rank += (load(_row(first, i)) == key) & (load(_row(second, i)) == key)
        position -= rank >= 0
    return position


@kernel
def select_lanes(
    start: int,
    stop: int,
    scratch: Pointer,
    job: Lanes,
    x: Pointer,
    where: Pointer,
    values: Pointer,
    index: Integers,
    weight: Floats,
    empty: Pointer,
    locates: bool,
) -> int:
    slices, request, width, pitch = job.slices, job.request, job.width, job.pitch
    n, size, lanes, filler = slices.within.size, slices.itemsize, scratch.lanes, scratch.largest
    line = width * scratch.itemsize
    # Each column has a row of counts before it.
    column = _row(scratch, 1)
    unsorted = _row(column, job.height + 1)
    twin = _row(unsorted, n + 1) if job.filler_can_tie else unsorted
    counts = _row(unsorted, 2 * n + 1)
    picked = counts + line  # for each quantile: lower keys, upper keys, and their positions
    panel = retype(picked + 4 * request.quantiles * line, x)
    mask = panel + n * pitch * size
    for i in range(n, job.height):
        store(_row(column, i), splat(scratch, filler))

    flags = 0
    for first in range(start * width, min(stop * width, slices.kept.size), width):
        last = min(first + width, slices.kept.size)
        call(slices.fetch, (slices, x, where, first, last, 0, n, panel, mask, 1, pitch))
        least, most = n, 0  # these only widen, so that the loop over counts is predicted
        upcoming = x + offsets(slices.kept, last)[0]
        for lane in range(0, last - first, lanes):
            prefetch_part(slices, upcoming, width, job.share, lane, lanes)
            source = panel + lane * size, mask + lane, n, pitch
            call(job.encode, (column,) + source + (filler, job.code))
            call(job.sort, (column, job.steps, job.step_count))
            count = load(_row(column, -1))
            store(counts + lane * scratch.itemsize, count)
            least, most = min(least, max(smallest(count), 1)), max(most, largest(count))
            if locates:
                call(job.encode, (twin,) + source + (~filler, job.code))
                if job.filler_can_tie:
                    call(job.encode, (unsorted,) + source + (filler, job.code))
            for nth in range(request.quantiles):
                table = job.ranks + nth * (n + 1) * 2 * 8
                lower = upper = lower_rank = upper_rank = splat(scratch, 0)
                for c in range(least, most + 1):
                    these, low, high = count == c, table[2 * c], table[2 * c + 1]
                    lower = blend(these, load(_row(column, low)), lower)
                    upper = blend(these, load(_row(column, high)), upper)
                    lower_rank = blend(these, splat(scratch, low), lower_rank)
                    upper_rank = blend(these, splat(scratch, high), upper_rank)
                to = picked + (4 * nth * line + lane * scratch.itemsize)
                store(to, lower)
                store(to + line, upper)
                if locates:
                    none = count < 1
                    store(
                        to + 2 * line,
                        _position(column, unsorted, twin, n, lower_rank, lower) | none,
                    )
                    store(
                        to + 3 * line,
                        _position(column, unsorted, twin, n, upper_rank, upper) | none,
                    )

        at, step = first, job.results.run.a
        while at < last:
            run, place = run_length(job.results, at, last), offsets(job.results, at)[0]
            skip = (at - first) * scratch.itemsize
            for nth in range(request.quantiles):
                keys = picked + (4 * nth * line + skip)
                head = request, nth, place, step, run, keys, keys + line, counts + skip
                flags |= call(request.finish, head + (values, weight, empty))
                if locates:
                    pairs = index + (nth * request.slices + place) * 2 * 8
                    for i in range(run):
                        pairs[2 * i * step] = keys[2 * width + i]
                        pairs[2 * i * step + 1] = keys[3 * width + i]
            at += run
    return flags


def plan(problem: Problem) -> Launch:
    n, size, selection = problem.within.size, problem.dtype.itemsize, problem.selection
    key_size = max(size, 2)  # a lane also counts to n
    key, lanes = f"i{key_size}", VECTOR_BYTES // key_size
    table = np.array(
        [[ranks(max(c, 1), q, selection.method)[:2] for c in range(n + 1)] for q in selection.q],
        np.int64,
    )
    steps, height = program(n, int(table.max()) + 1)

    width = tuning.PANEL_BYTES // (n * size + 4 * len(selection.q) * key_size)
    if problem.across:
        width = max(width, tuning.PANEL_ROW_BYTES // size)
    width = min(max(width // 32 * 32, 32), -(-problem.kept.size // lanes) * lanes)
    pitch = odd_lines(width * size) // size
    skips = problem.masked or selection.nodata is not None
    job = Lanes(
        slices_of(problem, in_place=False),
        problem.results,
        request_of(problem, key),
        code_for(problem.dtype, selection.nodata),
        width,
        pitch,
        prefetch_share(problem, width),
        height,
        steps,
        len(steps),
        table,
        skips and kind(problem.dtype) != "f",
        encoder(encode_column, problem, key),
        sort_column.compile(column=key),
    )
    columns = (height + 2 * n + 3) * VECTOR_BYTES
    scratch = columns + (1 + 4 * len(selection.q)) * width * key_size + n * pitch * (size + 1)
    body = select_lanes.compile(scratch=key, locates=problem.locates)
    return Launch(body, job, -(-problem.kept.size // width), problem.work, scratch)
