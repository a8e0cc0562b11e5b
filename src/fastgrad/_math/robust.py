"""The robust statistics, written once for every kind of sample: see `sample` and `numbers`.

Each returns the first few fields of a `Summary`. It leaves all arithmetic to the `FORMULAS`, which
Dask can then run as tasks.
"""

import math
from collections.abc import Callable
from typing import Any

from fastgrad._core.backend import Recipe
from fastgrad._math.numbers import (
    LARGEST,
    Flag,
    Number,
    bits_of,
    choose,
    some,
    whole_part,
    with_bits,
)
from fastgrad._math.order import times
from fastgrad._math.sample import (
    Sample,
    cuts,
    ends,
    for_each,
    median_deviation,
    median_of_all,
    tally,
)
from fastgrad._math.sums import Tally, basis_for, clamped, deviation_of, mean_of, scale_for, std_of

_STD_PER_MAD = 1.482602218505602  # of a normal distribution


def nanmad(sample: Sample, recipe: Recipe) -> tuple[Number, ...]:
    """Its count says only whether there are values."""
    has_values, median = median_of_all(sample)
    mad = median_deviation(sample, -math.inf, math.inf, median)
    return scaled_mad(has_values, mad, recipe.scale)


def trimmed_mean(sample: Sample, recipe: Recipe) -> tuple[Number, ...]:
    """Ties may lie on both sides of a cut. So only what is between the cuts is summed."""
    low, high = cuts(sample, recipe.trim)
    lower, upper, pivot, scale = between_cuts(low, high)
    between = tally(sample, lower, upper, pivot, scale)
    return mean_with_cuts(between, low, high, pivot, scale, recipe.trim)


def sigma_clipped_stats(sample: Sample, recipe: Recipe) -> tuple[Number, ...]:
    """Slices take their rounds together. To one that has settled, another round does nothing."""
    floor, ceiling = for_each(sample, -LARGEST), for_each(sample, LARGEST)  # of the survivors
    lower = upper = for_each(sample, math.nan)
    rounds, is_final = 0, recipe.maxiters == 0
    while True:
        least, median, most = ends(sample, floor, ceiling)
        pivot, scale = basis_for(least, median, most)
        survivors = tally(sample, floor, ceiling, pivot, scale)
        count, mean, median, std = moments(survivors, least, median, most, pivot, scale)
        if is_final:
            break
        centre, spread = mean if recipe.by_mean else median, std
        if recipe.by_mad:
            spread = mad_std(median_deviation(sample, floor, ceiling, median))
        lower, upper = next_bounds(lower, upper, count, centre, spread, recipe)
        rounds += 1
        drops = some(reaches_past(least, most, lower, upper))
        is_final = rounds >= recipe.maxiters or not drops
        if not is_final:
            floor, ceiling = narrowed(floor, ceiling, least, most, lower, upper)
            continue
        # The results are of all entries within the last bounds, even one that was dropped before.
        last_floor, last_ceiling = finite(lower, upper)
        if not (drops or some(reaches_past(last_floor, last_ceiling, floor, ceiling))):
            break
        floor, ceiling = last_floor, last_ceiling
    return count, mean, median, std, lower, upper


def _or_nan(is_number: Flag, number: Number) -> Number:
    """The sign of a computed NaN would depend on the processor."""
    return choose(is_number & (number == number), number, math.nan)


def _next_above(number: Number) -> Number:
    bits = bits_of(number + 0.0)
    return choose(number < 0, with_bits(bits - 1), with_bits(bits + 1))


def scaled_mad(has_values: Flag, mad: Number, scale: float) -> tuple[Number, Number]:
    return choose(has_values, 1.0, 0.0), _or_nan(has_values, mad / scale)


def between_cuts(low: Number, high: Number) -> tuple[Number, Number, Number, Number]:
    """What to tally. The pivot is as small as can be, which keeps the mean's error so."""
    return _next_above(low), -_next_above(-high), clamped(0.0, low, high), scale_for(low, high)


def dropped_from_each_end(count: Number, trim: float) -> Number:
    """As `order.ranks` has it for a `CUT`."""
    return choose(trim < 1, whole_part(times(count, choose(trim < 1, trim, 0.0))), trim)


def mean_with_cuts(
    between: Tally, low: Number, high: Number, pivot: Number, scale: Number, trim: float
) -> tuple[Number, Number]:
    present, under, within, total, _ = between
    dropped = dropped_from_each_end(present, trim)
    count = present - dropped - dropped
    at_low, at_high = under - dropped, present - under - within - dropped
    total += times(at_low, deviation_of(low, pivot, scale))
    total += times(at_high, deviation_of(high, pivot, scale))
    mean = clamped(mean_of(count, total, pivot, scale), low, high)
    mean = choose((low >= -LARGEST) & (high <= LARGEST), mean, low + high)
    return choose(count > 0, count, 0.0), _or_nan(count > 0, mean)


def moments(
    survivors: Tally, least: Number, median: Number, most: Number, pivot: Number, scale: Number
) -> tuple[Number, Number, Number, Number]:
    _, _, count, total, squares = survivors
    mean = clamped(mean_of(count, total, pivot, scale), least, most)
    std = clamped(std_of(count, total, squares, scale), 0.0, LARGEST)
    return count, _or_nan(count > 0, mean), _or_nan(count > 0, median), _or_nan(count > 0, std)


def mad_std(mad: Number) -> Number:
    return clamped(times(mad, _STD_PER_MAD), 0.0, LARGEST)


def next_bounds(
    lower: Number, upper: Number, count: Number, centre: Number, spread: Number, recipe: Recipe
) -> tuple[Number, Number]:
    """A slice with no survivors keeps those that it has."""
    down = choose(recipe.sigma_lower < math.inf, times(spread, recipe.sigma_lower), math.inf)
    up = choose(recipe.sigma_upper < math.inf, times(spread, recipe.sigma_upper), math.inf)
    return choose(count > 0, centre - down, lower), choose(count > 0, centre + up, upper)


def reaches_past(least: Number, most: Number, lower: Number, upper: Number) -> Flag:
    return (least < lower) | (most > upper)


def narrowed(
    floor: Number, ceiling: Number, least: Number, most: Number, lower: Number, upper: Number
) -> tuple[Number, Number]:
    return choose(least < lower, lower, floor), choose(most > upper, upper, ceiling)


def finite(lower: Number, upper: Number) -> tuple[Number, Number]:
    return choose(lower > -LARGEST, lower, -LARGEST), choose(upper < LARGEST, upper, LARGEST)


def with_steps(rebind: Callable[..., Any], **steps: Any) -> dict[str, Any]:
    """Each statistic by its name, as `rebind` makes it for a kind of sample."""
    statistics = nanmad, trimmed_mean, sigma_clipped_stats
    return {statistic.__name__: rebind(statistic, **steps) for statistic in statistics}


FORMULAS = (
    *(scaled_mad, between_cuts, mean_with_cuts, basis_for, moments, mad_std),
    *(next_bounds, reaches_past, narrowed, finite),
)
