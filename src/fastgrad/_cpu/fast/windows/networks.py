"""Small windows: a sorting network, with neighbouring windows in neighbouring lanes.

A run of windows is first counted. The fewer values they lack, the fewer ranks can be wanted, and
the shorter a program serves.
"""

import functools
import itertools
import math
from typing import Annotated, Any, NamedTuple, cast

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import has_nan
from fastgrad._core.records import Windows
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs, Outputs
from fastgrad._cpu.fast.compiler import bits_for, inline, kernel
from fastgrad._cpu.fast.launch import Launch, lay_out, odd_lines
from fastgrad._cpu.fast.select.finish import write_line
from fastgrad._cpu.fast.select.lanes import rank_table
from fastgrad._cpu.fast.vector import Integers, Pointer, Table, simd
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, integers, opaque, shift
from fastgrad._cpu.fast.vector.structs import Compiled, Packed, call
from fastgrad._cpu.fast.windows import squares
from fastgrad._cpu.fast.windows.locate import Cells, locate_run
from fastgrad._cpu.fast.windows.outlines import outline_of
from fastgrad._cpu.fast.windows.programs import (
    OPERAND,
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
from fastgrad._runtime.plans import planner


@kernel
def decode_run(out: Pointer, keys: Pointer, n: int, code: Code) -> int:
    """Turn at least a vector of keys into the values themselves."""
    for first in range(0, n, keys.lanes):
        i = min(first, n - keys.lanes)
        key = simd.load(keys + i)
        if code.infinity:
            simd.store(out + i, bits_for(key, key < 0, ~keys.largest, 0))
        else:
            simd.store(out + i, key ^ code.flip)
    return 0


class Sorting(NamedTuple):
    """Its outputs are the lower and upper key, for each count, for each window of a group."""

    program: Program
    least: int  # count


class Network(NamedTuple):
    cells: Program  # which has no steps
    counting: Program
    whole: Sorting  # for windows that lack nothing,
    few: Sorting  # a few values,
    many: Sorting  # many,
    any: Sorting  # or any number


class Areas(NamedTuple):
    buffers: int
    keys: int
    flags: int
    staged: int
    dealt_keys: int
    dealt_flags: int
    full: int  # the counts of windows that lack nothing
    counts: int  # a buffer for each window of a group
    lower: int
    upper: int
    starts: int  # for `operand`
    places: int
    cell_starts: int
    found: int


class Job(NamedTuple):
    tiling: Tiling
    cells: int
    run: int  # columns that a program takes at a time,
    group: int  # and rows,
    phases: int  # unless one row is dealt out to so many
    network: Network
    lines: Table  # where each of a group's lines starts, counted from the first
    line_count: int
    keys_at: int  # where that first line starts, among the keys
    flags_at: int  # and among the flags
    run_program: Annotated[Any, run_program]
    square: Annotated[Any, squares.square_medians]  # if given, in place of `whole`
    decode: Annotated[Any, decode_run]  # if given, all the finishing that whole windows need
    locate: Annotated[Any, locate_run]  # if positions are wanted
    located: Cells
    pitch: int  # of the buffers
    areas: Areas


@inline
def _starts(job: Job, scratch: Pointer, at: int) -> Integers:
    starts = shift(integers(scratch), job.areas.starts)
    starts[0] = 0
    for line in range(job.line_count):
        starts[1 + opaque(line)] = job.lines[line] + at
    return starts


@inline
def _count(job: Job, scratch: Pointer, at: int, rows: int, n: int) -> int:
    """Keep each window's count, or 0 for too few. Returns the least of the others."""
    starts = _starts(job, scratch, job.flags_at + at)
    call(job.run_program, job.network.counting, scratch, starts, n)
    least = full = simd.splat(scratch, job.cells)
    outputs = job.network.counting.outputs
    for row in range(rows):
        totals = operand(scratch, outputs + opaque(row) * OPERAND, starts)
        counts = shift(scratch, job.areas.counts + row * job.pitch)
        for i in range(0, n, counts.lanes):
            count = simd.load(totals + i)
            real = simd.lane_numbers(counts) < min(n - i, counts.lanes)
            enough = real & (count >= job.tiling.min_count)
            simd.store(counts + i, count & enough)
            least = simd.smaller(least, simd.blend(enough, count, full))
    return simd.smallest(least)


@inline
def _pick(
    job: Job, scratch: Pointer, pairs: Table, counts: Pointer, least: int, starts: Any, n: int
) -> None:
    """Pick each window's two keys by its count. `pairs` starts at the operands for the `least`."""
    for i in range(0, n, counts.lanes):
        lower = upper = count = simd.load(counts + i)
        for each in range(least, job.cells + 1):
            pair, these = pairs + 2 * OPERAND * (opaque(each) - least), count == each
            low, high = operand(scratch, pair, starts), operand(scratch, pair + OPERAND, starts)
            lower = simd.blend(these, simd.load(low + i), lower)
            upper = simd.blend(these, simd.load(high + i), upper)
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
def _locate(
    job: Job, scratch: Pointer, row: int, found: Any, gaps: int, corner: int, line: Any
) -> None:
    """Find the positions for one row of a group, whose first window has this `corner`."""
    (lower, upper, counts), (pairs, step, n), words = found, line, integers(scratch)
    starts, places = shift(words, job.areas.starts), shift(words, job.areas.places) + corner
    for nth in range(job.cells):
        cell = job.network.cells.outputs + OPERAND * (row * job.cells + opaque(nth))
        shift(words, job.areas.cell_starts)[nth] = cell[0] + starts[cell[1]]
    for end in range(1 if lower.address == upper.address else 2):
        keys = upper if end else lower
        call(job.locate, job.located, scratch, keys, counts, gaps, places, pairs, step, n, end)


@inline
def _sort_run(
    job: Job, scratch: Pointer, has_gaps: int, at: int, rows: int, n: int, place: int, out: Any
) -> int:
    """Find and write the results of a group of `rows` by `n` windows, from `place` on."""
    tiles, areas, size, any_empty = job.tiling.tiles, job.areas, scratch.itemsize, 0
    row_step, step, windows = tiles.rows.out, tiles.columns.out, n
    corner, row_cells = at // size, tiles.pitch
    if job.phases > 1:
        _deal(job, scratch, areas.dealt_keys, areas.keys + at, n)
        if has_gaps:
            _deal(job, scratch, areas.dealt_flags, areas.flags + at, n)
        at, rows, n = 0, min(job.phases, n), (n - 1) // job.phases + 1
        row_step, step, row_cells = step, step * job.phases, 1
    least = _count(job, scratch, at, rows, n) if has_gaps else job.cells
    network, starts = job.network, _starts(job, scratch, job.keys_at + at)
    sorting = network.many if least >= network.many.least else network.any
    sorting = network.few if least >= network.few.least else sorting
    sorting = network.whole if least == job.cells else sorting
    squared, medians = least == job.cells and job.square.given, shift(scratch, areas.buffers)
    if squared:
        keys = shift(scratch, areas.keys + at)
        call(job.square, medians, job.pitch, keys, tiles.pitch * size, tiles.channels, n)
    else:
        call(job.run_program, sorting.program, scratch, starts, n)
    for row in range(rows):
        nth = row * (job.cells + 1 - sorting.least) + least - sorting.least
        pairs, first = sorting.program.outputs + 2 * OPERAND * nth, place + row * row_step
        if job.phases > 1:
            n = (windows - 1 - row) // job.phases + 1
        lower = medians if squared else operand(scratch, pairs, starts)
        upper = medians if squared else operand(scratch, pairs + OPERAND, starts)
        counts = shift(scratch, areas.counts + row * job.pitch if has_gaps else areas.full)
        if least < job.cells:
            _pick(job, scratch, pairs, counts, least, starts, n)
            lower, upper = shift(scratch, areas.lower), shift(scratch, areas.upper)
        found = lower, upper, counts
        if job.locate.given:
            line = out.index + 2 * first, step, n
            _locate(job, scratch, row, found, has_gaps, corner + row * row_cells, line)
        if job.decode.given and not (has_gaps or out.counts.address) and n >= scratch.lanes:
            call(job.decode, out.values + first * size, lower, n, tiles.code)
            for i in range(n if out.weight.address else 0):
                out.weight[first + i] = 0.0
        else:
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
        if job.locate.given:
            call(job.tiling.place, tiles, unit, shift(integers(scratch), areas.places))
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
    return [None, None, *(others[-1:] if len(spanned) < 3 else []), *spanned]


def _tile_size(
    filtering: Filtering, axes: list[int | None], run: int, size: int
) -> tuple[int, int]:
    """Return the most rows and columns of results."""
    depth, height, _ = filtering.window_over(axes).size
    columns = run * max(1, tuning.TILE_ROW_BYTES // (run * size))
    length = 1 if axes[-1] is None else filtering.shape[axes[-1]]
    row_bytes = size * min(columns, length) * depth
    rows = max(tuning.WINDOW_TILE_BYTES // row_bytes, 4 * (height - 1), 1)
    return (1, columns * rows) if height == 1 and length >= columns else (rows, columns)


def _pairs(selection: Selection, least: int, cells: int) -> list[int]:
    (q,), method = selection.q, selection.method
    return [rank for count in range(least, cells + 1) for rank in ranks(count, q, method)[:2]]


def _keeps_bits(filtering: Filtering) -> bool:
    """Say whether a result that is one of the values has that value's dtype."""
    picks = has_nan(filtering.dtype) or not interpolates(filtering.selection.method)
    return picks and filtering.selection.dtype is None


class Shared(NamedTuple):
    """All that is costly in a plan. It depends on the window, and not on the lengths of `x`."""

    network: Any  # packed
    group: int
    phases: int
    run: int
    pitch: int
    buffers: int
    steps: int  # for one window that lacks nothing
    square: Compiled | None


class Limits(NamedTuple):
    steps: int  # for a vector of windows
    dealt: int  # cells


def _shortest(footprint: np.ndarray, pair: list[int], lanes: int, limits: Limits) -> Graph | None:
    """Return the graph with the fewest steps for a window, if it is worth running."""
    cells, graphs = int(footprint.sum()), [Graph(footprint)]
    is_row = footprint.shape == (1, 1, cells) and cells <= limits.dealt
    if cells >= 4 and (is_row or footprint.shape == (1, cells, 1)):
        graphs.append(Graph(footprint, min(1 << cells.bit_length() - 1, tuning.LARGEST_GROUP)))

    def steps(graph: Graph) -> float:
        dealing = tuning.DEALING_STEPS * lanes if graph.deals else 0
        return len(graph.needed(graph.ranks(pair))) / graph.group + dealing

    best = min(graphs, key=steps)
    return best if steps(best) <= limits.steps else None


@functools.partial(planner, remembered=32)
def _share(window: Windows, selection: Selection, size: int, limits: Limits, channels: int) -> Any:
    """`window` has a tile's three axes, and a key has `size` bytes."""
    footprint, (_, side, width) = window.cells, window.size
    cells = int(footprint.sum())
    pair = _pairs(selection, cells, cells)
    if (graph := _shortest(footprint, pair, VECTOR_BYTES // size, limits)) is None:
        return None
    run = min(max(tuning.NETWORK_WORK_BYTES // (2 * cells), 256), 4096) // LINE * LINE // size
    run = max(run, width // LINE * LINE)  # a step also covers the columns that windows reach
    pitch = odd_lines((run + width) * size + LINE)

    def sorting(least: int) -> Sorting:
        outputs = graph.ranks(_pairs(selection, max(least, 1), cells))
        return Sorting(program_for(graph, outputs, pitch, size), max(least, 1))

    listing = program_for(graph, graph.cells(), pitch, size)
    counting = program_for(graph, graph.totals(), pitch, size)
    sortings = [sorting(n) for n in (cells, cells - 3, cells * 5 // 8, 1)]
    buffers = max(1 + squares.SIDES[-1], counting.buffers, *(s.program.buffers for s in sortings))
    is_square = footprint[..., ::channels].shape == (1, side, side) and cells == side**2
    has_kernel = is_square and side in squares.SIDES and pair == [cells // 2] * 2
    square = squares.compiled_for(side, f"i{size}") if has_kernel else None
    grouping = (1, graph.group) if graph.deals else (graph.group, 1)
    network = Packed(Network(listing, counting, *sortings))
    steps = sortings[0].program.length // graph.group
    return Shared(network, *grouping, run, pitch, buffers, steps, square)


def plan(filtering: Filtering, rival_steps: int) -> Launch | None:
    """Give None where another algorithm is quicker, which takes so many steps for a window."""
    windows, selection = filtering.windows, filtering.selection
    cells = windows.footprint.count("1") or math.prod(windows.size)
    if not selection.min_count <= cells <= tuning.NETWORK_CELLS:
        return None
    size = max(filtering.dtype.itemsize, 1 + (cells > 126))  # a lane must hold a count
    lanes, key, (lower, upper) = VECTOR_BYTES // size, f"i{size}", _pairs(selection, cells, cells)
    if len(filtering.shape) > 1 and 1 < filtering.shape[-1] < lanes:
        filtering = filtering.interleaved()
    axes = _tile_axes(filtering, lanes)
    window = filtering.window_over(axes)
    affordable = rival_steps * lanes - tuning.LOCATING_STEPS * cells * filtering.return_index
    repays = math.prod(filtering.shape) >= cells * tuning.DEALT_ELEMENTS
    limits = Limits(affordable, tuning.DEALT_A_LANE * lanes if repays else tuning.LONGEST_DEALT)
    fits = cells * window.size[2] * size <= tuning.BATCH_BYTES
    shared = _share(window, selection, size, limits, filtering.channels) if fits else None
    if shared is None:
        return None

    network, group, phases, run, pitch, buffers, steps, square = shared
    tiled = tiling(filtering, axes, *_tile_size(filtering, axes, run * phases, size), size)
    tiles, (depth, height, _) = tiled.tiles, window.size
    # A last group, and a last vector, reach past the tile.
    tile = (tiled.cells + (group - 1) * tiles.pitch) * size + pitch
    staged, each = tiled.staged_bytes(filtering.dtype.itemsize), group * phases * pitch
    table = 8 * (1 + max(phases, depth * (height + group - 1)))
    sizes = buffers * pitch, tile, tile, staged, each, each, pitch, each, pitch, pitch, table
    areas, scratch = lay_out(Areas(*sizes, tiled.place_bytes, 8 * cells, pitch))
    if phases > 1:
        starts = pitch * np.arange(phases, dtype=np.int64)
        firsts = areas.dealt_keys, areas.dealt_flags
    else:
        lines = itertools.product(range(depth), range(height + group - 1))
        starts = size * np.array([p * tiles.plane_pitch + r * tiles.pitch for p, r in lines], "i8")
        firsts = areas.keys, areas.flags
    decodes = _keeps_bits(filtering) and lower == upper and size == filtering.dtype.itemsize
    decodes &= tiles.columns.out * phases == 1
    decode = decode_run.compile(out=key, keys=key) if decodes else None
    locate, located = None, cast(Any, None)
    if filtering.return_index:
        locate = locate_run.compile(scratch=key, keys=key, counts=key)
        offsets = outline_of(window)[0] @ np.array([tiles.plane_pitch, tiles.pitch, 1], np.int64)
        places = firsts[1] - firsts[0], areas.cell_starts, areas.found
        located = Cells(cells, offsets, phases, rank_table(selection, cells), *places)
    kernels = run_program.compile(scratch=key), square, decode, locate, located
    sorting = network, starts, len(starts), *firsts, *kernels
    job = Job(tiled, cells, run * phases, group, phases, *sorting, pitch, areas)
    work = math.prod(filtering.shape) * size * (2 + steps // 4 + cells * filtering.return_index)
    return Launch(sort_windows.compile(scratch=key), job, tiled.units, work, scratch)
