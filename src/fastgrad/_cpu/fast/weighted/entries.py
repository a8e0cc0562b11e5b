"""Reading entries as int64 keys and float64 weights. One that is skipped gets the weight 0."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import SPOILED, Selection
from fastgrad._core.dtypes import BOOL, FLOAT64, kind
from fastgrad._core.records import Shape
from fastgrad._cpu.fast.arrays import Inputs
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import lay_out
from fastgrad._cpu.fast.move.blocks import Block, block, copy_block, prefetch_bytes
from fastgrad._cpu.fast.select.encode import SLACK, encode_run, encoder
from fastgrad._cpu.fast.select.slicing import Steps, slicing_of
from fastgrad._cpu.fast.vector import Bytes, Floats, Integers, simd
from fastgrad._cpu.fast.vector.doubles import (
    as_word,
    choose,
    some,
    store_doubles,
    whole_part,
    with_bits,
)
from fastgrad._cpu.fast.vector.pointers import floats, integers
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._math.keys import Code
from fastgrad._math.weights import SLIGHT

LARGEST = 2**63 - 1
_INFINITY = 0x7FF << 52
BAD, SPOILS = 1, 2  # flags: of a weight, and of a NaN that nothing skips


class WeightedLayout(NamedTuple):
    """The layout of the three arrays, as `Sheets`."""

    shape: Shape
    x: Steps
    where: Steps | None
    weights: Steps
    dtype: np.dtype
    weight_dtype: np.dtype


class Copied(NamedTuple):
    steps: Steps
    copy: Block


class Areas(NamedTuple):
    values: int
    mask: int
    weights: int
    keys: int
    twin: int  # the keys again, with another filler
    ends: int  # the least and the largest key that has weight
    spare: int  # for the caller


class Entries(NamedTuple):
    x: Copied
    where: Copied
    weights: Copied
    masked: bool
    itemsize: int
    pitch: int  # between the copies of two slices, in elements
    code: Code
    encode: Annotated[Any, encode_run]
    filler_can_tie: bool
    areas: Areas


@inline
def _copy(source: Copied, out: Bytes, array: Bytes, corner: Any, n: int, count: int) -> None:
    (layer, start, column), steps = corner, source.steps
    first = array + (layer * steps.layer + start * steps.along + column * steps.column)
    copy_block(source.copy, out, first, n, count)


@inline
def load_slices(
    job: Entries, scratch: Bytes, data: Inputs, corner: Any, n: int, count: int
) -> None:
    """Copy `n` entries of `count` slices. `corner` is the first layer, position and column."""
    _copy(job.x, scratch + job.areas.values, data.x, corner, n, count)
    if job.masked:
        _copy(job.where, scratch + job.areas.mask, data.where, corner, n, count)
    _copy(job.weights, scratch + job.areas.weights, data.weights, corner, n, count)


@inline
def prefetch_entries(job: Entries, data: Inputs, first: int, n: int) -> None:
    """Ask for part of a single slice, as far as it is dense."""
    prefetch_bytes(data.x + first * job.x.steps.along, n * job.itemsize)
    prefetch_bytes(data.weights + first * job.weights.steps.along, n * 8)


@inline
def weights_of(job: Entries, scratch: Bytes, nth: int) -> Floats:
    return floats(scratch + job.areas.weights) + nth * job.pitch


@inline
def keys_of(job: Entries, scratch: Bytes) -> Integers:
    return integers(scratch + job.areas.keys)


@kernel
def read_entries(job: Entries, scratch: Bytes, nth: int, n: int) -> int:
    """Make the keys, the weights and the ends of one slice that was loaded. Returns its flags."""
    values = scratch + (job.areas.values + nth * job.pitch * job.itemsize)
    mask, weights = scratch + (job.areas.mask + nth * job.pitch), weights_of(job, scratch, nth)
    keys = twin = keys_of(job, scratch)
    count, skipped = call(job.encode, keys, values, mask, n, LARGEST, job.code), LARGEST
    if job.filler_can_tie:
        twin, skipped = integers(scratch + job.areas.twin), 0
        call(job.encode, twin, values, mask, n, 0, job.code)
    # Floats that are not negative sort as their bits do.
    bits, least, most = integers(weights), simd.splat(keys, ~LARGEST), simd.splat(keys, LARGEST)
    low, high, bad = most, least, simd.splat(keys, 0)
    for i in range(0, n, keys.lanes):
        key, given = simd.load(keys + i), simd.load(bits + i)
        weight = given & ~((key == most) & (simd.load(twin + i) == skipped))
        # A NaN that spoils is not skipped, but looks as if it were.
        checked = given & (simd.lane_numbers(keys) < n - i) if count == SPOILED else weight
        bad |= ((checked < 0) & (checked > least)) | (checked >= _INFINITY)
        simd.store(bits + i, weight)
        low = simd.smaller(low, simd.blend(weight > 0, key, most))
        high = simd.larger(high, simd.blend(weight > 0, key, least))
    ends = integers(scratch + job.areas.ends)
    ends[0], ends[1] = simd.smallest(low), simd.largest(high)
    return BAD * (simd.count_true(bad) > 0) + SPOILS * (count == SPOILED)


@inline
def survey(weights: Floats, n: int) -> tuple[float, float, float, float]:
    """This is `weights.survey` on vectors. `read_entries` has filled the last with zeros."""
    bits = integers(weights)
    sums, none = simd.splat(weights, 0), simd.splat(bits, _INFINITY)
    least, most, is_fraction = none, simd.splat(bits, 0), False
    for i in range(0, n, weights.lanes):
        given = simd.load(bits + i)
        least = simd.smaller(least, simd.blend(given > 0, given, none))
        most = simd.larger(most, given)
        numbers = with_bits(as_word(given))
        is_fraction |= some(whole_part(numbers) < numbers)
        sums += simd.load(weights + i)
    ends = with_bits(simd.smallest(least)), with_bits(simd.largest(most))
    return simd.total(sums), ends[0], ends[1], 1.0 * is_fraction


@inline
def count_in_units(weights: Floats, n: int, unit: float) -> float:
    """This is `weights.count_in_units` on vectors."""
    sums = simd.splat(weights, 0)
    for i in range(0, n, weights.lanes):
        given = with_bits(as_word(simd.load(integers(weights) + i)))
        count = whole_part(given / unit)
        store_doubles(weights + i, choose(count > 0, count, choose(given > 0, SLIGHT, 0.0)))
        sums += simd.load(weights + i)
    return simd.total(sums)


def entries(
    layout: WeightedLayout, selection: Selection, n: int, count: int, spare: int
) -> tuple[Entries, int]:
    """Plan the loading of up to `n` entries of `count` slices, and return its bytes of scratch."""
    size, pitch, masked = layout.dtype.itemsize, (n + 7) // 8 * 8 | 8, layout.where is not None
    where = layout.where and tuple(layout.where)
    along = selection._replace(axes=(1,))
    slicing = slicing_of(layout.shape, layout.x, layout.dtype, where, along, False)

    def source(steps: Steps | None, dtype: np.dtype, own: np.dtype) -> Any:
        if steps is None:
            return None
        down = (n, dtype.itemsize, steps.along)
        across = (count, pitch * dtype.itemsize, steps.column)
        return Copied(steps, block(down, across, dtype, own))

    cells, keys = count * pitch, 8 * n + SLACK
    areas, scratch = lay_out(Areas(cells * size, cells * masked, cells * 8, keys, keys, 16, spare))
    values, mask = source(layout.x, layout.dtype, layout.dtype), source(layout.where, BOOL, BOOL)
    weights = source(layout.weights, FLOAT64, layout.weight_dtype)
    encode, can_tie = encoder(encode_run, slicing, "i8"), size == 8 and kind(layout.dtype) != "f"
    job = Entries(values, mask, weights, masked, size, pitch, slicing.code, encode, can_tie, areas)
    return job, scratch
