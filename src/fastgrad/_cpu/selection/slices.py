"""Where the elements of each slice lie, and how to get them side by side."""

from typing import NamedTuple

import numpy as np

from fastgrad._backend import Selection, Shape
from fastgrad._cpu import tuning
from fastgrad._cpu.blocks import block_copier, prefetch_bytes
from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.ir.pointers import VECTOR_BYTES, Pointer
from fastgrad._cpu.ir.structs import Function, call
from fastgrad._cpu.memory import LINE
from fastgrad._cpu.walk import Walk, offsets, run_length, walk
from fastgrad._dtypes import BOOL
from fastgrad._shapes import Dim, contiguous_strides, merge, reduced_shape


class Problem(NamedTuple):
    kept: Walk  # over the slices, in x, where and the results (counted in elements)
    within: Walk  # over one slice, in x and where
    results: Walk  # `kept`, in the results alone, where runs can be longer
    dtype: np.dtype
    masked: bool
    selection: Selection
    locates: bool

    @property
    def across(self) -> bool:
        """Whether neighbouring slices lie closer together than the elements of one."""
        return 0 < abs(self.kept.run.a) < abs(self.within.run.a)

    @property
    def work(self) -> int:
        return self.kept.size * self.within.size * self.dtype.itemsize * tuning.SELECT_WORK


class Slices(NamedTuple):
    kept: Walk
    within: Walk
    itemsize: int
    masked: bool
    dense: bool  # each slice is read where it lies, as one contiguous run in x and where
    fetch: Function = 0
    copy_values: Function = 0
    copy_mask: Function = 0


def _in_memory_order(dims: list[Dim]) -> list[Dim]:
    return merge(sorted(dims, key=lambda dim: -abs(dim[1])))


def describe(
    shape: Shape,
    strides: Shape,
    dtype: np.dtype,
    where_strides: Shape | None,
    selection: Selection,
    locates: bool,
) -> Problem:
    places = contiguous_strides(reduced_shape(shape, selection.axes, True), 1)
    dims = list(zip(shape, strides, where_strides or (0,) * len(shape), places, strict=True))
    kept = _in_memory_order([dim for a, dim in enumerate(dims) if a not in selection.axes])
    within: list[Dim] = [dims[a][:3] for a in selection.axes]
    if not locates:  # positions count in C order, but values do not care
        within = _in_memory_order(within)
        if len(within) > 1 and within[-1][0] < 8 and within[-2][0] > 64:
            within.append(within.pop(-2))
    results = walk([(dim[0], dim[3]) for dim in kept])
    masked = where_strides is not None
    return Problem(walk(kept), walk(within), results, dtype, masked, selection, locates)


def slices_of(problem: Problem, in_place: bool = True) -> Slices:
    size, run = problem.dtype.itemsize, problem.within.run
    dense = problem.within.rank == 1 and run.a == size and (run.b == 1 or not problem.masked)
    layout = problem.kept, problem.within, size, problem.masked
    if dense and in_place:
        return Slices(*layout, True)
    copy_mask = block_copier(BOOL) if problem.masked else 0
    return Slices(*layout, False, fetch.compile(), block_copier(problem.dtype), copy_mask)


def group_size(problem: Problem, length: int) -> int:
    """How many slices to read together, `length` elements of each, because they share lines."""
    if not problem.across:
        return 1
    slice_bytes, gap = length * problem.dtype.itemsize, abs(problem.kept.run.a)
    # Wider rows waste less of their first and last lines, but pay only while they stay in cache.
    cached = min(tuning.PANEL_ROW_BYTES // gap, tuning.GROUP_BYTES // slice_bytes)
    fitting = tuning.BATCH_BYTES // slice_bytes
    return max(1, min(max(2 * LINE // gap, cached), problem.kept.run.length, fitting))


def prefetch_share(problem: Problem, width: int) -> int:
    """How many rows of a group `width` slices wide fall to each slice, in 65536ths."""
    return -(-problem.within.run.length * 2**16 // width)


@inline
def prefetch_part(
    slices: Slices, group: Pointer, width: int, share: int, first: int, count: int
) -> None:
    """Ask for the part of the next group that falls to `count` slices of this one."""
    along, across, size = slices.within.run, slices.kept.run, slices.itemsize
    if across.a == size:
        for row in range(first * share >> 16, (first + count) * share >> 16):
            prefetch_bytes(group + row * along.a, width * size)
    elif along.a == size and across.a <= 2 * along.length * size:
        prefetch_bytes(group + first * across.a, count * across.a)


@inline
def odd_lines(size: int) -> int:
    """Round up to an odd number of cache lines: rows that far apart do not evict each other."""
    return ((size + VECTOR_BYTES) // LINE + 1 | 1) * LINE


def stage_bytes(problem: Problem, group: int, length: int) -> int:
    return group * odd_lines(length) * (problem.dtype.itemsize + problem.masked)


@kernel
def fetch(
    slices: Slices,
    x: Pointer,
    where: Pointer,
    first: int,
    last: int,
    start: int,
    stop: int,
    values: Pointer,
    mask: Pointer,
    slice_pitch: int,
    pitch: int,
) -> int:
    """Copy ranges of slices and positions to `values` and `mask`. Pitches count elements."""
    kept, within, size = slices.kept, slices.within, slices.itemsize
    which = first
    while which < last:
        count, (a, b, _) = run_length(kept, which, last), offsets(kept, which)
        at = start
        while at < stop:
            n, (c, d, _) = run_length(within, at, stop), offsets(within, at)
            to = (which - first) * slice_pitch + (at - start) * pitch
            target = values + to * size, pitch * size, slice_pitch * size
            call(slices.copy_values, target + (x + (a + c), within.run.a, kept.run.a, n, count))
            if slices.masked:
                origin = where + (b + d), within.run.b, kept.run.b, n, count
                call(slices.copy_mask, (mask + to, pitch, slice_pitch) + origin)
            at += n
        which += count
    return 0


@inline
def stage(
    slices: Slices,
    x: Pointer,
    where: Pointer,
    chosen: tuple[int, int],
    positions: tuple[int, int],
    space: Pointer,
) -> None:
    """Make ready for `staged`. Dense slices are read where they lie."""
    if not slices.dense:
        pitch = odd_lines(positions[1] - positions[0])
        mask = space + (chosen[1] - chosen[0]) * pitch * slices.itemsize
        call(slices.fetch, (slices, x, where) + chosen + positions + (space, mask, pitch, 1))


@inline
def staged(
    slices: Slices,
    x: Pointer,
    where: Pointer,
    chosen: tuple[int, int],
    positions: tuple[int, int],
    space: Pointer,
    which: int,
) -> tuple[Pointer, Pointer]:
    """The contiguous values and mask of one of the slices that `stage` was given."""
    size = slices.itemsize
    if slices.dense:
        a, b, _ = offsets(slices.kept, which)
        return x + (a + positions[0] * size), where + (b + positions[0])
    pitch, nth = odd_lines(positions[1] - positions[0]), which - chosen[0]
    return space + nth * pitch * size, space + ((chosen[1] - chosen[0]) * size + nth) * pitch
