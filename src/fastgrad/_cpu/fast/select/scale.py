"""A step after loading: applying `gain` and `offset`. Later steps then see plain floats."""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import native, number_format
from fastgrad._cpu.fast.compiler import Choice, inline, kernel
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector import Bytes, Pointer
from fastgrad._cpu.fast.vector.pointers import from_bits, opaque, retype, swap_bytes, widen
from fastgrad._cpu.fast.vector.structs import Compiled


class Scaling(NamedTuple):
    raw_at: int  # from the start of the copy
    slice_pitch: int
    pitch: int
    nodata: int  # its bits


class Steps(NamedTuple):
    """All that is compiled in."""

    gain: bool  # whether each position has its own
    offset: bool
    boolean: bool
    swapped: bool
    nodata: bool
    masked: bool
    keep: bool


@inline
def _scale_line(job: Scaling, to: Any, raw: Pointer, terms: Any, n: int, steps: Steps) -> None:
    """`terms` has the gain and the offset, and for each whether it moves on along the line."""
    (values, mask), (gain, offset, gain_step, offset_step) = to, terms
    first_gain, first_offset, nodata = gain[0], offset[0], from_bits(raw, job.nodata)
    for i in range(n if steps.swapped else 0):
        swap_bytes(raw, i)
    for i in range(n):
        number = widen(values, np.float64(raw[i]))
        number = widen(values, 1) if steps.boolean and raw[i] != 0 else number
        product = number * (gain[i] if gain_step else first_gain)
        values[i] = product + (offset[i] if offset_step else first_offset)
    for i in range(n if steps.nodata else 0):
        is_kept = (raw[i] != nodata) & (not steps.masked or (mask[i] != 0) == steps.keep)
        mask[i] = np.uint8(is_kept == steps.keep)


@kernel
def scale(
    job: Scaling,
    gains: Bytes,
    offsets: Bytes,
    slices: int,
    start: int,
    stop: int,
    values: Pointer,
    mask: Bytes,
    raw: Pointer,
    steps: Choice,
) -> int:
    """Scale positions `start` to `stop` of so many slices. `nodata` goes into their mask."""
    gain = retype(gains, values) + start * steps.gain
    offset = retype(offsets, values) + start * steps.offset
    if job.pitch == 1:
        for nth in range(slices):
            at, terms = opaque(nth) * job.slice_pitch, (gain, offset, steps.gain, steps.offset)
            _scale_line(job, (values + at, mask + at), raw + at, terms, stop - start, steps)
    else:
        for j in range(stop - start):
            at = opaque(j) * job.pitch
            terms = gain + j * steps.gain, offset + j * steps.offset, 0, 0
            _scale_line(job, (values + at, mask + at), raw + at, terms, slices, steps)
    return 0


def scaling(raw: Slicing, raw_at: int, slice_pitch: int, pitch: int) -> Scaling:
    return Scaling(
        raw_at, slice_pitch, pitch, int(np.uint64(raw.selection.nodata or 0).view(np.int64))
    )


def scaler(slicing: Slicing, raw: Slicing) -> Compiled:
    (gain, offset), selection = raw.selection.scaled or (False, False), raw.selection
    skips = selection.nodata is not None, raw.slices.masked, selection.keep
    formats = {"values": number_format(slicing.dtype), "raw": number_format(native(raw.dtype))}
    steps = Steps(gain, offset, raw.dtype == bool, not raw.dtype.isnative, *skips)
    return scale.compile(**formats, steps=steps)
