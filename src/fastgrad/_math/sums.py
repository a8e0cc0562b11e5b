"""Sums that come out the same in any order, and so for any layout, threads, chunks or device.

What is summed is each entry's deviation from a pivot, and its square. A power of two scales the
deviations to under 1, so nothing overflows. Each term is then cut into two whole numbers of units,
which keep about 100 bits of it, and those add exactly.
"""

import sys
from typing import TypeAlias

from fastgrad._math.numbers import Number, Word, as_float, bits_of, choose, one_if, root, with_bits
from fastgrad._math.order import times

# How many entries are not NaN, how many of those are under the bounds and how many within them.
# Then, of the last, the coarse and the fine sum of the deviations, and those of their squares.
Words: TypeAlias = tuple[Word, Word, Word, Word, Word, Word, Word]
Tally: TypeAlias = tuple[Number, Number, Number, Number, Number]  # the same, with each sum whole
WORDS = 7

_EXPONENT = 0x7FF << 52
_LEAST_NORMAL = sys.float_info.min
_MAGIC = 1.5 * 2.0**52  # beside this, the last bit of a float counts ones
_PIVOT_MAGIC = _MAGIC * 2.0**-10


def clamped(number: Number, least: Number, most: Number) -> Number:
    return choose(number < least, least, choose(number > most, most, number))


def _power_under(number: Number) -> Number:
    return with_bits(bits_of(number) & _EXPONENT)


def scale_for(least: Number, most: Number) -> Number:
    """Return a power of two that makes the distance between any two values less than 1."""
    half_span = times(most, 0.5) - times(least, 0.5)
    return choose(least < most, 0.25 / _power_under(half_span + _LEAST_NORMAL), 1.0)


def basis_for(least: Number, median: Number, most: Number) -> tuple[Number, Number]:
    """Choose a pivot and a scale. Both are coarse, and seldom change when a few entries leave."""
    scale = scale_for(least, most)
    pivot = (times(median, scale) + _PIVOT_MAGIC - _PIVOT_MAGIC) / scale
    return clamped(pivot, least, most), scale


def unit_for(length: int) -> float:
    """Return the finest unit in which `length` terms cannot overflow a word."""
    return times(_power_under(as_float(length + 2048)), 2.0**-62)


def biased_words(term: Number, unit: float) -> tuple[Word, Word]:
    """Less those of 0, they are how many units it has, and how many units of units are left."""
    coarse = times(unit, _MAGIC)
    fine = times(unit, coarse)
    rounded = term + coarse
    rest = term - (rounded - coarse)
    return bits_of(rounded), bits_of(rest + fine)


def _cut(term: Number, unit: float) -> tuple[Word, Word]:
    (coarse, fine), (coarse_bias, fine_bias) = biased_words(term, unit), biased_words(0.0, unit)
    return coarse - coarse_bias, fine - fine_bias


def deviation_of(value: Number, pivot: Number, scale: Number) -> Number:
    return times(value, scale) - times(pivot, scale)


def with_entry(
    words: Words,
    value: Number,
    lower: Number,
    upper: Number,
    pivot: Number,
    scale: Number,
    unit: float,
) -> Words:
    is_within = (value >= lower) & (value <= upper)
    term = choose(is_within, deviation_of(value, pivot, scale), 0.0)
    coarse, fine = _cut(term, unit)
    coarse_square, fine_square = _cut(times(term, term), unit)
    present, under, within, coarse_total, fine_total, coarse_squares, fine_squares = words
    return (
        present + one_if(value == value),
        under + one_if(value < lower),
        within + one_if(is_within),
        coarse_total + coarse,
        fine_total + fine,
        coarse_squares + coarse_square,
        fine_squares + fine_square,
    )


def tally_of(words: Words, unit: float) -> Tally:
    present, under, within, coarse_total, fine_total, coarse_squares, fine_squares = words
    total = times(as_float(coarse_total) + times(as_float(fine_total), unit), unit)
    squares = times(as_float(coarse_squares) + times(as_float(fine_squares), unit), unit)
    return as_float(present), as_float(under), as_float(within), total, squares


def mean_of(count: Number, total: Number, pivot: Number, scale: Number) -> Number:
    """The pivot goes back in before dividing, so that whole numbers are rounded only once."""
    return (times(times(pivot, scale), count) + total) / count / scale


def std_of(count: Number, total: Number, squares: Number, scale: Number) -> Number:
    """A median is never more than this from the mean. With a pivot near one, little cancels."""
    return root(abs(times(count, squares) - times(total, total))) / count / scale
