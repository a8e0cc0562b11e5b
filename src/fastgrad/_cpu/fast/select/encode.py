"""The second step: turning values into keys. Byte order, NaNs, `where` and `nodata` all end here.

An entry that is skipped gets a filler key: the largest, so that it sorts last.
"""

from typing import NamedTuple

import numpy as np

from fastgrad._core.backend import SPOILED, Selection
from fastgrad._core.dtypes import NOT_A_TIME, has_nan, is_time, kind, native, number_format
from fastgrad._cpu.fast.compiler import Choice, inline, kernel
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector import Bytes, Pointer, Vector, simd
from fastgrad._cpu.fast.vector.doubles import real_key
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, as_bytes, prefetch, retype, shift
from fastgrad._cpu.fast.vector.structs import Compiled
from fastgrad._math.keys import Code

SLACK = 3 * VECTOR_BYTES  # how far past its last key `encode_run` may write
_AHEAD = 2048


class Traits(NamedTuple):
    floating: bool
    boolean: bool
    timed: bool
    swapped: bool
    nodata: bool
    masked: bool
    inverted: bool  # the mask says what to skip
    spoils: bool  # a NaN spoils its slice
    converts: bool = False  # the keys are those of floats, as wide as the lanes


@inline
def read_vector(
    keys: Pointer, values: Pointer, mask: Bytes, code: Code, traits: Traits
) -> tuple[Vector, Vector, Vector]:
    """Return a vector of keys, the lanes to skip, and those of them that spoil their slice."""
    bits = simd.load_as(values, keys, traits.swapped != 0)
    zero = skipped = nan = simd.splat(keys, 0)
    if traits.floating:
        magnitude = bits & values.largest
        nan = magnitude > code.infinity
        key = simd.blend(bits, zero - magnitude, magnitude)
    elif traits.boolean:  # any byte but 0 is true
        key = ((bits == 0) + 1) ^ code.flip
    elif traits.timed:
        key, nan = bits, bits == NOT_A_TIME
    else:
        key = bits ^ code.flip
    if traits.nodata:
        skipped = key == code.nodata
    if traits.masked:
        false = simd.load_as(mask, keys, False) == 0
        skipped |= ~false if traits.inverted else false
    if traits.converts:
        key = real_key(values, key)
    return key, skipped | nan, nan & ~skipped if traits.spoils else zero


@kernel
def encode_run(
    keys: Pointer, values: Pointer, mask: Bytes, n: int, filler: int, code: Code, traits: Choice
) -> int:
    """Encode `n` contiguous values, fill up the last vector, and count those that remain."""
    lanes, fill = keys.lanes, simd.splat(keys, filler)
    whole, count = n & -lanes, n
    spoiled = simd.splat(keys, 0)
    for first in range(0, whole, 2**30):  # so that a lane's count fits
        missing = simd.splat(keys, 0)
        for i in range(first, min(whole, first + 2**30), lanes):
            prefetch(shift(values + i, _AHEAD))
            key, skipped, nan = read_vector(keys, values + i, mask + i, code, traits)
            simd.store(keys + i, simd.blend(skipped, fill, key))
            missing -= skipped
            spoiled |= nan
        count -= simd.total(missing)
    if whole < n:
        # Reading a whole vector could cross the end of the input, so the rest is moved first.
        last = keys + whole
        rest, rest_mask = retype(last, values), as_bytes(last + lanes)
        for i in range(n & (lanes - 1)):
            rest[i] = values[whole + i]
            if traits.masked:
                rest_mask[i] = mask[whole + i]
        key, skipped, nan = read_vector(keys, rest, rest_mask, code, traits)
        real = simd.lane_numbers(keys) < n - whole
        simd.store(last, simd.blend(skipped | ~real, fill, key))
        count -= simd.count_true(skipped & real)
        spoiled |= nan & real
    return SPOILED if simd.count_true(spoiled) else count


@kernel
def encode_column(
    keys: Pointer,
    values: Pointer,
    mask: Bytes,
    n: int,
    pitch: int,
    filler: int,
    code: Code,
    traits: Choice,
) -> int:
    """Encode `n` vectors, `pitch` elements apart. Each lane's count goes in the row before."""
    fill, counts, spoiled = simd.splat(keys, filler), simd.splat(keys, n), simd.splat(keys, 0)
    for i in range(n):
        key, skipped, nan = read_vector(keys, values + i * pitch, mask + i * pitch, code, traits)
        simd.store(keys + i * keys.lanes, simd.blend(skipped, fill, key))
        counts += skipped
        spoiled |= nan
    simd.store(keys - keys.lanes, counts | spoiled)
    return 0


def traits_of(dtype: np.dtype, selection: Selection, masked: bool) -> Traits:
    return Traits(
        floating=kind(dtype) == "f",
        boolean=kind(dtype) == "b",
        timed=is_time(dtype),
        swapped=not dtype.isnative,
        nodata=selection.nodata is not None,
        masked=masked,
        inverted=not selection.keep,
        spoils=has_nan(dtype) and not selection.skip_nan,
    )


def encoder(body: kernel, slicing: Slicing, key_format: str) -> Compiled:
    traits = traits_of(slicing.dtype, slicing.selection, slicing.slices.masked)
    converts = native(slicing.keyed) != native(slicing.dtype)
    values = number_format(slicing.dtype) if converts else f"i{slicing.dtype.itemsize}"
    return body.compile(keys=key_format, values=values, traits=traits._replace(converts=converts))
