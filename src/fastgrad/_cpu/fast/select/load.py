"""The first step: getting the elements of slices side by side."""

from typing import Annotated, Any, NamedTuple, cast

import numpy as np

from fastgrad._core.dtypes import BOOL
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import odd_lines
from fastgrad._cpu.fast.move.blocks import Block, block, copy_block, prefetch_bytes
from fastgrad._cpu.fast.move.listed import Listed, copy_listed, listed, tile_bytes
from fastgrad._cpu.fast.select.scale import Scaling, scale, scaler, scaling
from fastgrad._cpu.fast.select.slicing import Slices, Slicing
from fastgrad._cpu.fast.vector import Bytes
from fastgrad._cpu.fast.vector.pointers import as_bytes, integers, pointer_to
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import offsets, run_length, split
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
    data: Inputs,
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
            copy_block(job.values, out, data.x + (in_x + x_step), n, count)
            if slices.masked:
                copy_block(job.mask, mask + to, data.where + (in_where + where_step), n, count)
            at += n
        which += count
    return 0


@kernel
def fetch_frames(
    job: Fetch,
    data: Inputs,
    first: int,
    last: int,
    start: int,
    stop: int,
    values: Bytes,
    mask: Bytes,
) -> int:
    """Fetch as `fetch` does, where each position lies in an array of its own."""
    slices, frames, which, n = job.slices, job.frames, first, stop - start
    rows, mask_rows = integers(data.x) + start, integers(data.where) + start
    tile = values + frames.tile_at
    while which < last:
        count, to = run_length(slices.kept, which, last), (which - first) * job.slice_pitch
        in_x, in_where, _ = offsets(slices.kept, which)
        out = values + to * slices.itemsize
        call(frames.copy, frames.values, out, pointer_to(in_x), rows, n, count, tile)
        if slices.masked:
            source = pointer_to(in_where)
            call(frames.copy, frames.mask, mask + to, source, mask_rows, n, count, tile)
        which += count
    return 0


class Loader(NamedTuple):
    job: Fetch
    fetch: Annotated[Any, fetch]
    scaling: Scaling
    scale: Annotated[Any, scale]


@inline
def load_slices(
    loader: Loader, data: Inputs, slices: Any, start: int, stop: int, values: Bytes, mask: Bytes
) -> None:
    """Fetch from the first of the two `slices` up to the second, and scale them if need be."""
    (first, last), raw = slices, values + loader.scaling.raw_at
    call(loader.fetch, loader.job, data, first, last, start, stop, raw, mask)
    if loader.scale.given:
        job, gain, offset = loader.scaling, data.gain, data.offset
        call(loader.scale, job, gain, offset, last - first, start, stop, values, mask, raw)


def spare_bytes(slicing: Slicing, group: int, cells: int) -> int:
    """Return the room that loading needs: for values before they are scaled, and for a tile."""
    raw = slicing.raw or slicing
    tile = tile_bytes(group, raw.dtype.itemsize) if raw.slices.framed else 0
    return (cells * raw.dtype.itemsize if slicing.raw else 0) + tile


def loader(slicing: Slicing, group: int, pitches: tuple[int, int], spare_at: int) -> Loader:
    """Plan for up to `group` slices at a time, with these pitches between and within them."""
    raw, (slice_pitch, pitch), nothing = slicing.raw or slicing, pitches, cast(Any, None)
    slices, raw_at = raw.slices, spare_at if slicing.raw else 0
    rows, columns = slices.along.length, min(group, slices.between.length)

    def copier(dtype: np.dtype, along: int, between: int) -> Any:
        size = dtype.itemsize
        if slices.framed:
            return listed(dtype, 1, between, columns, pitch, slice_pitch)
        return block((rows, pitch * size, along), (columns, slice_pitch * size, between), dtype)

    values = copier(raw.dtype, slices.along.x, slices.between.x)
    mask = copier(BOOL, slices.along.where, slices.between.where) if slices.masked else nothing
    body, job = fetch, Fetch(slices, slice_pitch, pitch, values, mask, nothing)
    if slices.framed:
        tile_at = group * slice_pitch * slices.itemsize if slicing.raw else spare_at
        frames = FrameCopy(copy_listed.compile(), values, mask, tile_at)
        body, job = fetch_frames, job._replace(values=nothing, mask=nothing, frames=frames)
    step = slicing.raw and scaler(slicing, raw)
    return Loader(job, body.compile(), scaling(raw, raw_at, slice_pitch, pitch), step)


class Chunks(NamedTuple):
    """How to read slices as contiguous runs: a chunk of each slice of a group at a time.

    Copies take the first `bytes` of scratch. A run that is contiguous is read where it lies.
    """

    slices: Slices
    group: int
    length: int
    number: int  # in a slice
    share: int  # for `prefetch_part`, or 0 where the next group would not stay in cache
    bytes: int = 0
    mask_at: int = 0
    loader: Loader = None  # type: ignore[assignment]

    def units(self, slices: int) -> int:
        return -(-slices // self.group) * self.number


def chunks_of(slicing: Slicing, group: int = 1, whole: bool = False) -> Chunks:
    """If they are to be `whole`, each slice is a single chunk."""
    slices, n = slicing.slices, slicing.length
    length = n if whole else max(1, min(n, tuning.CHUNK, 8 * tuning.CHUNK // group))
    is_cached = slicing.across and group * n * slices.itemsize <= tuning.GROUP_BYTES
    share = prefetch_share(slicing, group) * is_cached
    chunks = Chunks(slices, group, length, -(-n // length), share)
    dense_mask = slices.along.where == 1 or not slices.masked
    is_dense = slices.within.rank == 1 and slices.along.x == slices.itemsize and dense_mask
    if is_dense and not slicing.raw:
        return chunks
    pitch = odd_lines(length)
    mask_at = group * pitch * slices.itemsize
    size = mask_at + group * pitch * slices.masked
    spare, job = (
        spare_bytes(slicing, group, group * pitch),
        loader(slicing, group, (pitch, 1), size),
    )
    return chunks._replace(bytes=size + spare, mask_at=mask_at, loader=job)


@inline
def load_chunk(job: Chunks, scratch: Any, data: Inputs, unit: int, span: Any) -> Any:
    """Load one unit of the `span`, which is a first slice and how many there are from it.

    Returns the unit's first slice, the end of its slices, its first position and its length.
    """
    (group, chunk), space = split(unit, job.number), as_bytes(scratch)
    top, bottom = span[0] + group * job.group, span[0] + min((group + 1) * job.group, span[1])
    start, stop = chunk * job.length, min((chunk + 1) * job.length, job.slices.within.size)
    if job.bytes:
        load_slices(job.loader, data, (top, bottom), start, stop, space, space + job.mask_at)
    return top, bottom, start, stop - start


@inline
def run_of(job: Chunks, scratch: Any, data: Inputs, chunk: Any, which: int) -> Any:
    """Return the contiguous values and mask of one slice, in what `load_chunk` returned."""
    (top, _, start, _), size, space = chunk, job.slices.itemsize, as_bytes(scratch)
    if job.bytes:
        at = (which - top) * job.loader.job.slice_pitch
        return space + at * size, space + (job.mask_at + at)
    in_x, in_where, _ = offsets(job.slices.kept, which)
    return data.x + (in_x + start * size), data.where + (in_where + start)


@inline
def look_ahead(job: Chunks, x: Bytes, source: Bytes, upcoming: int, nth: int) -> Bytes:
    """Prefetch a share of the group at `upcoming`, and return what a quickselect is to prefetch."""
    if job.share and job.bytes:
        prefetch_part(job.loader.job.slices, x, upcoming, job.group, job.share, nth, 1)
    return source if job.bytes else x + upcoming


def group_size(slicing: Slicing, length: int) -> int:
    """Count the slices to read together, `length` elements of each, because they share lines."""
    if not slicing.across:
        return 1
    slice_bytes, between = length * slicing.dtype.itemsize, slicing.slices.between
    # Wider rows waste less of their first and last lines, but pay only while they stay in cache.
    cached = min(tuning.PANEL_ROW_BYTES // abs(between.x), tuning.GROUP_BYTES // slice_bytes)
    fitting = tuning.BATCH_BYTES // slice_bytes
    return max(1, min(max(2 * LINE // abs(between.x), cached), between.length, fitting))


def prefetch_share(slicing: Slicing, width: int) -> int:
    """Return how many rows of a group `width` slices wide fall to each slice, in 65536ths."""
    return -(-slicing.slices.along.length * 2**16 // width)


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
