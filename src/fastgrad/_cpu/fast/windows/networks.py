"""Small windows: a sorting network, with neighbouring windows in neighbouring lanes.

A run of windows is first counted. The fewer values they lack, the fewer ranks can be wanted, and
the shorter a program serves.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import has_nan
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs, Outputs
from fastgrad._cpu.fast.compiler import bits_for, inline, kernel
from fastgrad._cpu.fast.launch import Launch, lay_out, odd_lines
from fastgrad._cpu.fast.select.finish import write_line
from fastgrad._cpu.fast.vector import Pointer, Table, simd
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, opaque, shift
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.windows import squares
from fastgrad._cpu.fast.windows.programs import (
    OPERAND,
    Buffers,
    Graph,
    Program,
    operand,
    program_for,
    run_program,
)
from fastgrad._cpu.fast.windows.tiles import Filtering, Tiling, extent, first_result, tiling
from fastgrad._cpu.memory import LINE
from fastgrad._math.keys import Code
from fastgrad._math.order import interpolates, ranks


@kernel
def decode_run(out: Pointer, keys: Pointer, n: int, code: Code) -> int:
    """Turn at least a vector of keys into the values themselves."""
    floating = -1 if code.infinity else 0
    for first in range(0, n, keys.lanes):
        i = min(first, n - keys.lanes)
        key = simd.load(keys + i)
        simd.store(out + i, bits_for(key, (key < 0) & floating, ~keys.largest, code.flip))
    return 0


class Sorting(NamedTuple):
    """Its outputs are the lower and upper key, for each count, for each window of a group."""

    program: Program
    least: int  # count


class Areas(NamedTuple):
    keys: int
    flags: int
    staged: int
    dealt_keys: int
    dealt_flags: int
    full: int  # the counts of windows that lack nothing
    counts: int  # a buffer for each window of a group
    lower: int
    upper: int
    buffers: int


class Job(NamedTuple):
    tiling: Tiling
    cells: int
    run: int  # columns that a program takes at a time,
    group: int  # and rows,
    phases: int  # unless one row is dealt out to so many
    counting: Program
    whole: Sorting  # for windows that lack nothing,
    few: Sorting  # a few values,
    many: Sorting  # many,
    any: Sorting  # or any number
    run_program: Annotated[Any, run_program]
    square: Annotated[Any, squares.square_medians]  # if given, in place of `whole`
    decode: Annotated[Any, decode_run]  # if given, all the finishing that whole windows need
    pitch: int  # of the buffers
    areas: Areas


@inline
def _count(job: Job, scratch: Pointer, at: int, rows: int, n: int) -> int:
    """Keep each window's count, or 0 for too few. Returns the least of the others."""
    call(job.run_program, job.counting, scratch, at, n)
    least = full = simd.splat(scratch, job.cells)
    for row in range(rows):
        totals = operand(scratch, job.counting.outputs + opaque(row) * OPERAND, at)
        counts = shift(scratch, job.areas.counts + row * job.pitch)
        for i in range(0, n, counts.lanes):
            count, real = (
                simd.load(totals + i),
                simd.lane_numbers(counts) < min(n - i, counts.lanes),
            )
            enough = real & (count >= job.tiling.min_count)
            simd.store(counts + i, count & enough)
            least = simd.smaller(least, simd.blend(enough, count, full))
    return simd.smallest(least)


@inline
def _pick(
    job: Job, scratch: Pointer, pairs: Table, counts: Pointer, least: int, at: int, n: int
) -> None:
    """Pick each window's two keys by its count. `pairs` starts at the operands for the `least`."""
    for i in range(0, n, counts.lanes):
        lower = upper = count = simd.load(counts + i)
        for each in range(least, job.cells + 1):
            pair, these = pairs + 2 * OPERAND * (opaque(each) - least), count == each
            lower = simd.blend(these, simd.load(operand(scratch, pair, at) + i), lower)
            upper = simd.blend(these, simd.load(operand(scratch, pair + OPERAND, at) + i), upper)
        simd.store(shift(scratch, job.areas.lower) + i, lower)
        simd.store(shift(scratch, job.areas.upper) + i, upper)


@inline
def _deal(job: Job, scratch: Pointer, to: int, at: int, n: int) -> None:
    """The cells of `n` windows go to each of the lines in turn."""
    for phase in range(job.phases):
        line, cells = shift(scratch, to + phase * job.pitch), shift(scratch, at) + phase
        for i in range((n + job.cells - 2 - phase) // job.phases + 1):
            line[i] = cells[opaque(i) * job.phases]


@inline
def _sort_run(
    job: Job, scratch: Pointer, has_gaps: int, at: int, rows: int, n: int, place: int, out: Any
) -> int:
    """Find and write the results of a group of `rows` by `n` windows, from `place` on."""
    tiles, areas, size, any_empty = job.tiling.tiles, job.areas, scratch.itemsize, 0
    row_step, step, windows = tiles.rows.out, tiles.columns.out, n
    if job.phases > 1:
        _deal(job, scratch, areas.dealt_keys, areas.keys + at, n)
        if has_gaps:
            _deal(job, scratch, areas.dealt_flags, areas.flags + at, n)
        at, rows, n = 0, min(job.phases, n), (n - 1) // job.phases + 1
        row_step, step = step, step * job.phases
    least = _count(job, scratch, at, rows, n) if has_gaps else job.cells
    sorting = job.many if least >= job.many.least else job.any
    sorting = job.few if least >= job.few.least else sorting
    sorting = job.whole if least == job.cells else sorting
    squared, medians = least == job.cells and job.square.given, shift(scratch, areas.buffers)
    if squared:
        keys = shift(scratch, areas.keys + at)
        call(job.square, medians, job.pitch, keys, tiles.pitch * size, tiles.channels, n)
    else:
        call(job.run_program, sorting.program, scratch, at, n)
    for row in range(rows):
        nth = row * (job.cells + 1 - sorting.least) + least - sorting.least
        pairs, first = sorting.program.outputs + 2 * OPERAND * nth, place + row * row_step
        if job.phases > 1:
            n = (windows - 1 - row) // job.phases + 1
        lower = medians if squared else operand(scratch, pairs, at)
        upper = medians if squared else operand(scratch, pairs + OPERAND, at)
        counts = shift(scratch, areas.counts + row * job.pitch if has_gaps else areas.full)
        if least < job.cells:
            _pick(job, scratch, pairs, counts, least, at, n)
            lower, upper = shift(scratch, areas.lower), shift(scratch, areas.upper)
        if job.decode.given and not (has_gaps or out.counts.address) and n >= scratch.lanes:
            call(job.decode, out.values + first * size, lower, n, tiles.code)
        else:
            found = lower, upper, counts
            any_empty |= write_line(job.tiling.finishing, 0, first, step, n, found, out)
    return any_empty


@kernel
def sort_windows(
    start: int, stop: int, scratch: Pointer, job: Job, data: Inputs, out: Outputs
) -> int:
    tiles, areas, any_empty, had_gaps = job.tiling.tiles, job.areas, 0, 0
    keys, flags = shift(scratch, areas.keys), shift(scratch, areas.flags)
    staged, full = shift(scratch, areas.staged), shift(scratch, areas.full)
    for i in range(0, job.run // job.phases, full.lanes):
        simd.store(full + opaque(i), simd.splat(full, job.cells))
    for unit in range(start, stop):
        # Flags take time, so a tile gets them at once only if the one before needed them.
        has_gaps = call(job.tiling.load, tiles, unit, data, keys, flags, staged, had_gaps)
        if has_gaps > had_gaps:
            call(job.tiling.load, tiles, unit, data, keys, flags, staged, 1)
        had_gaps, corner, (height, width) = has_gaps, first_result(tiles, unit), extent(tiles, unit)
        for down in range(0, height, job.group):
            for across in range(0, width, job.run):
                rows, n = min(job.group, height - down), min(job.run, width - across)
                at = (down * tiles.pitch + across) * keys.itemsize
                place = corner + down * tiles.rows.out + across * tiles.columns.out
                any_empty |= _sort_run(job, scratch, has_gaps, at, rows, n, place, out)
    return any_empty


def _tile_axes(filtering: Filtering, lanes: int) -> list[int | None]:
    """Lanes go along the last axis if that fills them, and else along one that the window spans."""
    long, spanned = [axis for axis, n in enumerate(filtering.shape) if n > 1], filtering.spanned
    if long and len(spanned) < 3 and (filtering.shape[long[-1]] >= 2 * lanes or not spanned):
        spanned = sorted({*spanned, long[-1]})
    others = [axis for axis in long if axis not in spanned]
    return [None, None, None, *others[-1:], *spanned][-3:]


def _tile_size(
    filtering: Filtering, axes: list[int | None], run: int, size: int
) -> tuple[int, int]:
    """Return the most rows and columns of results."""
    depth, height, _ = filtering.footprint(axes).shape
    columns = run * max(1, tuning.TILE_ROW_BYTES // (run * size))
    length = 1 if axes[2] is None else filtering.shape[axes[2]]
    row_bytes = size * min(columns, length) * depth
    rows = max(tuning.WINDOW_TILE_BYTES // row_bytes, 4 * (height - 1), 1)
    return (1, columns * rows) if height == 1 and length >= columns else (rows, columns)


def _pairs(filtering: Filtering, least: int, cells: int) -> list[int]:
    (q,), method = filtering.selection.q, filtering.selection.method
    return [rank for count in range(least, cells + 1) for rank in ranks(count, q, method)[:2]]


def _keeps_bits(filtering: Filtering) -> bool:
    """Say whether a result that is one of the values has that value's dtype."""
    picks = has_nan(filtering.dtype) or not interpolates(filtering.selection.method)
    return picks and filtering.selection.dtype is None


def _shortest(filtering: Filtering, footprint: np.ndarray, lanes: int) -> Graph | None:
    """Return the graph with the fewest steps for a window, if it is worth running."""
    cells = int(footprint.sum())
    graphs, pair = [Graph(footprint)], _pairs(filtering, cells, cells)
    is_row = footprint.shape == (1, 1, cells) and cells <= tuning.LONGEST_DEALT
    if cells >= 4 and (is_row or footprint.shape == (1, cells, 1)):
        graphs.append(Graph(footprint, min(1 << cells.bit_length() - 1, tuning.LARGEST_GROUP)))

    def steps(graph: Graph) -> float:
        dealing = tuning.DEALING_STEPS * lanes if graph.deals else 0
        return len(graph.needed(graph.ranks(pair))) / graph.group + dealing

    best = min(graphs, key=steps)
    # Along one axis, `sliding` takes half as long. Bytes have `histograms`.
    affordable = tuning.NETWORK_STEPS * min(lanes, 16) / (1 if len(filtering.spanned) > 1 else 2)
    return best if steps(best) <= affordable else None


def plan(filtering: Filtering) -> Launch | None:
    """Give None where another algorithm is quicker."""
    if math.prod(filtering.windows.size) > tuning.NETWORK_BOX:
        return None
    cells = int(filtering.windows.cells.sum())
    size = max(filtering.dtype.itemsize, 1 + (cells > 126))  # a lane must hold a count
    lanes, key, (lower, upper) = VECTOR_BYTES // size, f"i{size}", _pairs(filtering, cells, cells)
    has_channels = len(filtering.shape) > 1 and 1 < filtering.shape[-1] < lanes
    if has_channels:
        filtering = filtering.interleaved()
    axes = _tile_axes(filtering, lanes)
    footprint = filtering.footprint(axes)
    depth, height, width = footprint.shape
    graph = _shortest(filtering, footprint, lanes)
    if graph is None or filtering.selection.min_count > cells:
        return None
    group, phases = (1, graph.group) if graph.deals else (graph.group, 1)

    run = min(max(tuning.NETWORK_WORK_BYTES // (2 * cells), 256), 4096) // LINE * LINE // size
    tiled = tiling(filtering, axes, *_tile_size(filtering, axes, run * phases, size), size)
    tiles, pitch = tiled.tiles, odd_lines((run + width) * size + LINE)
    # A last group, and a last vector, reach past the tile.
    tile = (tiled.cells + (group - 1) * tiles.pitch) * size + pitch
    staged, each = tiled.staged_bytes(filtering.dtype.itemsize), graph.group * pitch
    areas, _ = lay_out(Areas(tile, tile, staged, each, each, pitch, each, pitch, pitch, 0))
    buffers, lines = Buffers(areas.buffers, pitch, size), np.ndindex(depth, height + group - 1)
    starts = np.array([(p * tiles.plane_pitch + r * tiles.pitch) * size for p, r in lines])
    keys, flags = starts + areas.keys, starts + areas.flags
    if graph.deals:
        starts = pitch * np.arange(phases)
        keys, flags = areas.dealt_keys + starts, areas.dealt_flags + starts

    def sorting(least: int) -> Sorting:
        outputs = graph.ranks(_pairs(filtering, max(least, 1), cells))
        return Sorting(program_for(graph, outputs, keys, buffers), max(least, 1))

    counting = program_for(graph, graph.totals(), flags, buffers)
    whole, few, many, any_ = sortings = [sorting(n) for n in (cells, cells - 3, cells * 5 // 8, 1)]
    side, positions = height, footprint[..., :: filtering.channels]
    is_square = positions.shape == (1, side, side) and cells == side**2
    has_kernel = is_square and side in squares.SIDES and lower == upper == cells // 2
    decodes = _keeps_bits(filtering) and lower == upper and size == filtering.dtype.itemsize
    decodes &= tiles.columns.out * phases == 1
    square = squares.compiled_for(side, key) if has_kernel else None
    decode = decode_run.compile(out=key, keys=key) if decodes else None
    steps = counting, whole, few, many, any_, run_program.compile(scratch=key), square, decode
    job = Job(tiled, cells, run * phases, group, phases, *steps, pitch, areas)
    count = max(1 + squares.SIDES[-1], counting.buffers, *(s.program.buffers for s in sortings))
    work = math.prod(filtering.shape) * size * (2 + whole.program.length // (4 * graph.group))
    body = sort_windows.compile(scratch=key)
    return Launch(body, job, tiled.units, work, areas.buffers + count * pitch)
