"""Turning values into keys. Byte order, NaNs, `where` and `nodata` all end here.

An entry that is skipped gets a filler key: the largest, so that it sorts last.
"""

from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.ir.pointers import VECTOR_BYTES, Pointer, prefetch, retype
from fastgrad._cpu.ir.simd import (
    Vector,
    blend,
    count_true,
    lane_numbers,
    load_as,
    splat,
    store,
    total,
)
from fastgrad._cpu.selection.slices import Problem
from fastgrad._dtypes import kind
from fastgrad._keys import Code

SPOILED = -1  # the count of a slice that holds a NaN which nothing skips
SLACK = 3 * VECTOR_BYTES  # how far past its last key `encode_run` may write

_FLOAT, _BOOL, _SWAPPED, _NODATA, _WHERE, _INVERTED, _SPOILS = (1 << bit for bit in range(7))
_AHEAD = 2048


@inline
def _read(
    keys: Pointer, values: Pointer, mask: Pointer, code: Code, traits: int
) -> tuple[Vector, Vector, Vector]:
    """A vector of keys, the lanes to skip, and those of them that spoil their slice."""
    bits = load_as(values, keys, traits & _SWAPPED != 0)
    zero = skipped = nan = splat(keys, 0)
    if traits & _FLOAT:
        magnitude = bits & values.largest
        nan = magnitude > code.infinity
        key = blend(bits, zero - magnitude, magnitude)
    elif traits & _BOOL:  # any byte but 0 is true
        key = ((bits == 0) + 1) ^ code.flip
    else:
        key = bits ^ code.flip
    if traits & _NODATA:
        skipped = key == code.nodata
    if traits & _WHERE:
        false = load_as(mask, keys, False) == 0
        skipped |= ~false if traits & _INVERTED else false
    return key, skipped | nan, nan & ~skipped if traits & _SPOILS else zero


@kernel
def encode_run(
    keys: Pointer, values: Pointer, mask: Pointer, n: int, filler: int, code: Code, traits: int
) -> int:
    """Encode `n` contiguous values, fill up the last vector, and count those that remain."""
    lanes, fill = keys.lanes, splat(keys, filler)
    whole, count = n & -lanes, n
    spoiled = splat(keys, 0)
    for first in range(0, whole, 2**30):  # so that a lane's count fits
        missing = splat(keys, 0)
        for i in range(first, min(whole, first + 2**30), lanes):
            source = values + i * values.itemsize
            prefetch(source + _AHEAD)
            key, skipped, nan = _read(keys, source, mask + i, code, traits)
            store(keys + i * keys.itemsize, blend(skipped, fill, key))
            missing -= skipped
            spoiled |= nan
        count -= total(missing)
    if whole < n:
        # Reading a whole vector could cross the end of the input, so the rest is moved first.
        last = keys + whole * keys.itemsize
        rest, rest_mask = retype(last, values), retype(last + VECTOR_BYTES, mask)
        for i in range(n - whole):
            rest[i] = values[whole + i]
            if traits & _WHERE:
                rest_mask[i] = mask[whole + i]
        key, skipped, nan = _read(keys, rest, rest_mask, code, traits)
        real = lane_numbers(keys) < n - whole
        store(last, blend(skipped | ~real, fill, key))
        count -= count_true(skipped & real)
        spoiled |= nan & real
    return SPOILED if count_true(spoiled) else count


@kernel
def encode_column(
    keys: Pointer,
    values: Pointer,
    mask: Pointer,
    n: int,
    pitch: int,
    filler: int,
    code: Code,
    traits: int,
) -> int:
    """Encode `n` vectors, `pitch` elements apart. Each lane's count goes in the row before."""
    fill, counts, spoiled = splat(keys, filler), splat(keys, n), splat(keys, 0)
    for i in range(n):
        source = values + i * pitch * values.itemsize
        key, skipped, nan = _read(keys, source, mask + i * pitch, code, traits)
        store(keys + i * VECTOR_BYTES, blend(skipped, fill, key))
        counts += skipped
        spoiled |= nan
    store(keys + -VECTOR_BYTES, counts | spoiled)
    return 0


def encoder(body: kernel, problem: Problem, key_format: str) -> int:
    dtype, selection = problem.dtype, problem.selection
    floating = kind(dtype) == "f"
    traits = (
        _FLOAT * floating
        | _BOOL * (kind(dtype) == "b")
        | _SWAPPED * (not dtype.isnative)
        | _NODATA * (selection.nodata is not None)
        | _WHERE * problem.masked
        | _INVERTED * (not selection.keep)
        | _SPOILS * (floating and not selection.skip_nan)
    )
    return body.compile(keys=key_format, values=f"i{dtype.itemsize}", traits=traits)
