"""What the robust statistics ask of a sample, answered for one slice by plain loops.

Here a sample is the slice, of floats with NaN for what is skipped; as much room for work; and a
seed for the quickselect. Every other kind of sample has its own version of these steps.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from fastgrad._core.records import CUT
from fastgrad._math.numbers import Number
from fastgrad._math.order import midpoint, ranks
from fastgrad._math.quickselect import pair_at
from fastgrad._math.sums import Tally, tally_of, unit_for, with_entry

Sample: TypeAlias = Any


def for_each(sample: Sample, number: float) -> Number:
    """Return the same number for each slice of the sample."""
    return np.float64(number)


def _copy_values(sample: Sample) -> int:
    """Copy what is not NaN to the room for work, and count it."""
    (x, work, _), count = sample, 0
    for j in range(len(x)):
        work[count] = value = x[j]
        count += value == value
    return count


def _median(work: Any, count: int, seed: int) -> float:
    if not count:
        return np.float64(math.nan)
    a, b = pair_at(work, count, (count - 1) // 2, count // 2, seed)
    return midpoint(np.float64(a), np.float64(b))


def ends(sample: Sample, lower: Number, upper: Number) -> tuple[Number, Number, Number]:
    """Return the least, the median and the most of the entries within the bounds, or NaNs."""
    x, work, seed = sample
    least, most, count = np.float64(math.nan), np.float64(math.nan), 0
    for j in range(len(x)):
        value = np.float64(x[j])
        if lower <= value <= upper:
            least = least if least < value else value
            most = most if most > value else value
            work[count] = value
            count += 1
    return least, _median(work, count, seed), most


def median_of_all(sample: Sample) -> tuple[Number, Number]:
    """Return how many values there are, and their median. That of opposite infinities is NaN."""
    count = _copy_values(sample)
    return np.float64(count), _median(sample[1], count, sample[2])


def median_deviation(sample: Sample, lower: Number, upper: Number, centre: Number) -> Number:
    """Take it of the entries within the bounds. Every step is rounded to the sample's floats."""
    x, work, seed = sample
    work[0] = centre
    rounded_centre, count = work[0], 0
    for j in range(len(x)):
        work[count] = deviation = abs(x[j] - rounded_centre)
        count += lower <= np.float64(x[j]) <= upper and deviation == deviation
    work[0] = _median(work, count, seed)
    return np.float64(work[0])


def cuts(sample: Sample, low: float, high: float) -> tuple[Number, Number]:
    """Return the least and the most of what trimming leaves. If it leaves nothing, any will do."""
    (_, work, seed), count = sample, _copy_values(sample)
    if not count:
        return np.float64(math.nan), np.float64(math.nan)
    first, last = ranks(count, low, CUT)[0], ranks(count, -high, CUT)[0]
    least, most = pair_at(work, count, first, first, seed), pair_at(work, count, last, last, seed)
    return np.float64(least[0]), np.float64(most[0])


def tally(sample: Sample, lower: Number, upper: Number, pivot: Number, scale: Number) -> Tally:
    x = sample[0]
    words, unit = (0, 0, 0, 0, 0, 0, 0), unit_for(len(x))
    for j in range(len(x)):
        words = with_entry(words, np.float64(x[j]), lower, upper, pivot, scale, unit)
    return tally_of(words, unit)
