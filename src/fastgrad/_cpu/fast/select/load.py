"""The first step: getting the elements of slices side by side."""

from typing import Annotated, Any, NamedTuple, cast

import numpy as np

from fastgrad._core.dtypes import BOOL
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import odd_lines
from fastgrad._cpu.fast.move.blocks import Block, block, copy_block, prefetch_bytes
from fastgrad._cpu.fast.move.listed import Listed, copy_listed, listed, tile_bytes
from fastgrad._cpu.fast.select.slicing import Slices, Slicing
from fastgrad._cpu.fast.vector.pointers import Bytes, Table, integers, pointer_to
from fastgrad._cpu.fast.vector.structs import Compiled, call
from fastgrad._cpu.fast.walk import offsets, run_length
from fastgrad._cpu.memory import LINE


class FrameCopy(NamedTuple):
    copy: Annotated[Any, copy_listed]
    values: Listed
    mask: Listed
    tile_at: int  # from the start of the copy


class Fetch(NamedTuple):
    slices: Slices
    slice_pitch: int  # in the copy, in elements
    pitch: int
    values: Block
    mask: Block
    frames: FrameCopy  # in place of the blocks


@kernel
def fetch(
    job: Fetch,
    x: Bytes,
    where: Bytes,
    first: int,
    last: int,
    start: int,
    stop: int,
    values: Bytes,
    mask: Bytes,
) -> int:
    """Copy slices `first` to `last`, from position `start` to `stop`, into `values` and `mask`."""
    slices, which = job.slices, first
    while which < last:
        count = run_length(slices.kept, which, last)
        in_x, in_where, _ = offsets(slices.kept, which)
        at = start
        while at < stop:
            n = run_length(slices.within, at, stop)
            x_step, where_step, _ = offsets(slices.within, at)
            to = (which - first) * job.slice_pitch + (at - start) * job.pitch
            out = values + to * slices.itemsize
            copy_block(job.values, out, x + (in_x + x_step), n, count)
            if slices.masked:
                copy_block(job.mask, mask + to, where + (in_where + where_step), n, count)
            at += n
        which += count
    return 0


@kernel
def fetch_frames(
    job: Fetch,
    x: Table,
    where: Table,
    first: int,
    last: int,
    start: int,
    stop: int,
    values: Bytes,
    mask: Bytes,
) -> int:
    """As `fetch`, where each position lies in an array of its own."""
    slices, frames, which, n = job.slices, job.frames, first, stop - start
    tile = values + frames.tile_at
    while which < last:
        count, to = run_length(slices.kept, which, last), (which - first) * job.slice_pitch
        in_x, in_where, _ = offsets(slices.kept, which)
        out = values + to * slices.itemsize
        call(frames.copy, frames.values, out, pointer_to(in_x), x + start, n, count, tile)
        if slices.masked:
            source = pointer_to(in_where)
            call(frames.copy, frames.mask, mask + to, source, where + start, n, count, tile)
        which += count
    return 0


def fetcher(slicing: Slicing) -> Compiled:
    return (fetch_frames if slicing.slices.framed else fetch).compile()


def fetching(slicing: Slicing, group: int, slice_pitch: int, pitch: int, tile_at: int = 0) -> Fetch:
    """For up to `group` slices at a time."""
    slices, nothing = slicing.slices, cast(Any, None)
    rows, columns = slices.along.length, min(group, slices.between.length)

    def copier(dtype: np.dtype, along: int, between: int) -> Any:
        size = dtype.itemsize
        if slices.framed:
            return listed(dtype, 1, between, columns, pitch, slice_pitch)
        return block((rows, pitch * size, along), (columns, slice_pitch * size, between), dtype)

    values = copier(slicing.dtype, slices.along.x, slices.between.x)
    mask = copier(BOOL, slices.along.where, slices.between.where) if slices.masked else nothing
    if not slices.framed:
        return Fetch(slices, slice_pitch, pitch, values, mask, nothing)
    frames = FrameCopy(copy_listed.compile(), values, mask, tile_at)
    return Fetch(slices, slice_pitch, pitch, nothing, nothing, frames)


class Staging(NamedTuple):
    """Making part of each slice of a group contiguous. One that is so is read where it lies."""

    slices: Slices
    bytes: int = 0  # of scratch
    mask_at: int = 0
    job: Fetch = None  # type: ignore[assignment]
    fetcher: Annotated[Any, fetch] = None


def staging(slicing: Slicing, group: int, length: int) -> Staging:
    slices = slicing.slices
    dense_mask = slices.along.where == 1 or not slices.masked
    if slices.within.rank == 1 and slices.along.x == slices.itemsize and dense_mask:
        return Staging(slices)
    pitch = odd_lines(length)
    mask_at = group * pitch * slices.itemsize
    size = mask_at + group * pitch * slices.masked
    tile = tile_bytes(group, slices.itemsize) if slices.framed else 0
    job = fetching(slicing, group, pitch, 1, size)
    return Staging(slices, size + tile, mask_at, job, fetcher(slicing))


@inline
def stage(
    job: Staging, x: Bytes, where: Bytes, first: int, last: int, start: int, stop: int, space: Bytes
) -> None:
    if job.fetcher.given:
        call(job.fetcher, job.job, x, where, first, last, start, stop, space, space + job.mask_at)


@inline
def staged(
    job: Staging, x: Bytes, where: Bytes, first: int, which: int, start: int, space: Bytes
) -> tuple[Bytes, Bytes]:
    """The contiguous values and mask of one of the slices that `stage` was given."""
    size = job.slices.itemsize
    if job.fetcher.given:
        at = (which - first) * job.job.slice_pitch
        return space + at * size, space + (job.mask_at + at)
    in_x, in_where, _ = offsets(job.slices.kept, which)
    return x + (in_x + start * size), where + (in_where + start)


def group_size(slicing: Slicing, length: int) -> int:
    """How many slices to read together, `length` elements of each, because they share lines."""
    if not slicing.across:
        return 1
    slice_bytes, between = length * slicing.dtype.itemsize, slicing.slices.between
    # Wider rows waste less of their first and last lines, but pay only while they stay in cache.
    cached = min(tuning.PANEL_ROW_BYTES // abs(between.x), tuning.GROUP_BYTES // slice_bytes)
    fitting = tuning.BATCH_BYTES // slice_bytes
    return max(1, min(max(2 * LINE // abs(between.x), cached), between.length, fitting))


def prefetch_share(slicing: Slicing, width: int) -> int:
    """How many rows of a group `width` slices wide fall to each slice, in 65536ths."""
    return -(-slicing.slices.along.length * 2**16 // width)


def row_share(slicing: Slicing, group: int) -> int:
    """The same for a group of longer slices; or 0, where the next would not stay in cache."""
    cached = group * slicing.length * slicing.dtype.itemsize <= tuning.GROUP_BYTES
    return prefetch_share(slicing, group) if slicing.across and cached else 0


@inline
def prefetch_part(
    slices: Slices, x: Bytes, group: int, width: int, share: int, first: int, count: int
) -> None:
    """Ask for the part of the next group, at this offset, that falls to `count` of these slices."""
    along, between, size = slices.along, slices.between, slices.itemsize
    if between.x == size:
        for row in range(first * share >> 16, min((first + count) * share >> 16, along.length)):
            start = pointer_to(integers(x)[row]) if slices.framed else x + row * along.x
            prefetch_bytes(start + group, width * size)
    elif along.x == size and between.x <= 2 * along.length * size:
        prefetch_bytes(x + (group + first * between.x), count * between.x)
