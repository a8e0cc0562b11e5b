"""A step between encoding and selecting, for the robust statistics: skipping and changing keys.

The keys are those of floats. A kernel takes no floats, so a slice's lie in memory, as its terms.
"""

from typing import Any

from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.select.slicing import Slices
from fastgrad._cpu.fast.vector import Floats, Pointer, Vector, simd
from fastgrad._cpu.fast.vector.doubles import as_mask, in_each_lane, key_of, value_of
from fastgrad._cpu.fast.vector.pointers import integers, lower_to
from fastgrad._cpu.fast.walk import offsets

# `keep_within` lowers the last two, as integers, to the least key and to minus the most.
LOWER, UPPER, CENTRE, SCALE, UNIT, LEAST, MINUS_MOST, TERMS = range(8)


@inline
def key_bounds(like: Pointer, lower: Any, upper: Any) -> tuple[Vector, Vector]:
    """Return the first and the last key within the bounds."""
    lower, upper = in_each_lane(like, lower), in_each_lane(like, upper)
    first, last = key_of(like, lower), key_of(like, upper)
    first -= as_mask(like, value_of(like, first) < lower)
    return first, last + as_mask(like, value_of(like, last) > upper)


@inline
def write_deviations(
    out: Pointer, keys: Pointer, n: int, lower: Any, upper: Any, centre: Any
) -> Vector:
    """Take those of `n` keys, which fill whole vectors, and return how many each lane has."""
    (first, last), filler = key_bounds(keys, lower, upper), simd.splat(keys, keys.largest)
    centre, counts = value_of(keys, key_of(keys, in_each_lane(keys, centre))), simd.splat(keys, 0)
    for i in range(0, n, keys.lanes):
        key = simd.load(keys + i)
        deviation = key_of(keys, abs(value_of(keys, key) - centre))
        deviation = simd.blend((key < first) | (key > last), filler, deviation)
        simd.store(out + i, deviation)
        counts -= deviation < filler
    return counts


@inline
def _terms_of(slices: Slices, terms: Floats, which: int) -> Floats:
    _, _, place = offsets(slices.kept, which)
    return terms + place * TERMS


@kernel
def keep_within(
    out: Pointer, keys: Pointer, n: int, slices: Slices, terms: Floats, which: int
) -> int:
    """Skip the keys that lie outside the bounds of slice `which`, and count the rest."""
    terms = _terms_of(slices, terms, which)
    first, last = key_bounds(keys, terms[LOWER], terms[UPPER])
    least = filler = simd.splat(keys, keys.largest)
    most, counts = simd.splat(keys, -keys.largest), simd.splat(keys, 0)
    for i in range(0, n, keys.lanes):
        key = simd.load(keys + i)
        outside = (key < first) | (key > last)
        most = simd.larger(most, simd.blend(outside, most, key))
        key = simd.blend(outside, filler, key)
        least = simd.smaller(least, key)
        simd.store(out + i, key)
        counts -= ~outside
    lower_to(integers(terms) + LEAST, simd.smallest(least))
    lower_to(integers(terms) + MINUS_MOST, -simd.largest(most))
    return simd.total(counts)


@kernel
def deviate(out: Pointer, keys: Pointer, n: int, slices: Slices, terms: Floats, which: int) -> int:
    """Filter as `keep_within` does, but write the keys of the deviations from the centre."""
    terms = _terms_of(slices, terms, which)
    return simd.total(write_deviations(out, keys, n, terms[LOWER], terms[UPPER], terms[CENTRE]))
