"""The formulas of the robust statistics, and their gradients, written once for every back end.

A formula returns how many values a slice has, how many of them its results describe, and then
those results. It puts questions to a sample, and leaves all arithmetic to `@arithmetic` steps.

The names that it imports from `sample` and `numbers` are the plain versions. Each other kind of
sample runs a copy of the formula, in which `rebound` has put its own versions under those names:
see `Passes.summarise` in `passes.py`, and `lanes.py` and `rows.py` in `_cpu/fast/robust`.

A gradient takes the slices and their `Terms`, whose first numbers are the results' gradients.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgrad._core.backend import Selection, Terms
from fastgrad._core.dtypes import INT64
from fastgrad._core.records import CUT, Array, Recipe, Shape, Statistic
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
from fastgrad._math.slices import Slices, deviation, within
from fastgrad._math.sums import Tally, basis_for, clamped, deviation_of, mean_of, scale_for, std_of

_STD_PER_MAD = 1.482602218505602  # of a normal distribution
ARITHMETIC = [basis_for]


def arithmetic(step: Callable[..., Any]) -> Callable[..., Any]:
    """List a step that only works on numbers, so that Dask can run it as a task."""
    ARITHMETIC.append(step)
    return step


def nanmad(sample: Sample, recipe: Recipe) -> tuple[Number, ...]:
    count, median = median_of_all(sample)
    mad = median_deviation(sample, -math.inf, math.inf, median)
    return scaled_mad(count, mad, recipe.scale)


def trimmed_mean(sample: Sample, recipe: Recipe) -> tuple[Number, ...]:
    """Ties may lie on both sides of a cut. So only what is between the cuts is summed."""
    low, high = cuts(sample, recipe.trim, recipe.trim_high)
    lower, upper, pivot, scale = between_cuts(low, high)
    between = tally(sample, lower, upper, pivot, scale)
    return mean_with_cuts(between, low, high, pivot, scale, recipe)


def sigma_clipped_stats(sample: Sample, recipe: Recipe) -> tuple[Number, ...]:
    """Slices take their rounds together. To one that has settled, another round does nothing."""
    floor, ceiling = for_each(sample, -LARGEST), for_each(sample, LARGEST)  # of the survivors
    present = lower = upper = for_each(sample, math.nan)
    rounds, is_final = 0, recipe.maxiters == 0
    while True:
        least, median, most = ends(sample, floor, ceiling)
        pivot, scale = basis_for(least, median, most)
        survivors = tally(sample, floor, ceiling, pivot, scale)
        count, mean, median, std = moments(survivors, least, median, most, pivot, scale)
        if not rounds:
            present = count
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
    return present, count, mean, median, std, count, lower, upper


def _or_nan(is_number: Flag, number: Number) -> Number:
    """The sign of a computed NaN would depend on the processor."""
    return choose(is_number & (number == number), number, math.nan)


def _next_above(number: Number) -> Number:
    bits = bits_of(number + 0.0)
    return choose(number < 0, with_bits(bits - 1), with_bits(bits + 1))


@arithmetic
def scaled_mad(count: Number, mad: Number, scale: float) -> tuple[Number, Number, Number]:
    return count, count, _or_nan(count > 0, mad / scale)


@arithmetic
def between_cuts(low: Number, high: Number) -> tuple[Number, Number, Number, Number]:
    """Choose what to tally. The pivot is as small as can be, which keeps the mean's error so."""
    return _next_above(low), -_next_above(-high), clamped(0.0, low, high), scale_for(low, high)


def dropped(count: Number, trim: float) -> Number:
    """Count them for one end. This agrees with `order.ranks` for a `CUT`."""
    return choose(trim < 1, whole_part(times(count, choose(trim < 1, trim, 0.0))), trim)


@arithmetic
def mean_with_cuts(
    between: Tally, low: Number, high: Number, pivot: Number, scale: Number, recipe: Recipe
) -> tuple[Number, Number, Number]:
    present, under, within, total, _ = between
    lowest, highest = dropped(present, recipe.trim), dropped(present, recipe.trim_high)
    count = present - lowest - highest
    at_low, at_high = under - lowest, present - under - within - highest
    total += times(at_low, deviation_of(low, pivot, scale))
    total += times(at_high, deviation_of(high, pivot, scale))
    mean = clamped(mean_of(count, total, pivot, scale), low, high)
    mean = choose((low >= -LARGEST) & (high <= LARGEST), mean, low + high)
    return present, choose(count > 0, count, 0.0), _or_nan(count > 0, mean)


@arithmetic
def moments(
    survivors: Tally, least: Number, median: Number, most: Number, pivot: Number, scale: Number
) -> tuple[Number, Number, Number, Number]:
    _, _, count, total, squares = survivors
    mean = clamped(mean_of(count, total, pivot, scale), least, most)
    std = clamped(std_of(count, total, squares, scale), 0.0, LARGEST)
    return count, _or_nan(count > 0, mean), _or_nan(count > 0, median), _or_nan(count > 0, std)


@arithmetic
def mad_std(mad: Number) -> Number:
    return clamped(times(mad, _STD_PER_MAD), 0.0, LARGEST)


@arithmetic
def next_bounds(
    lower: Number, upper: Number, count: Number, centre: Number, spread: Number, recipe: Recipe
) -> tuple[Number, Number]:
    """A slice with no survivors keeps those that it has."""
    down = choose(recipe.sigma_lower < math.inf, times(spread, recipe.sigma_lower), math.inf)
    up = choose(recipe.sigma_upper < math.inf, times(spread, recipe.sigma_upper), math.inf)
    return choose(count > 0, centre - down, lower), choose(count > 0, centre + up, upper)


@arithmetic
def reaches_past(least: Number, most: Number, lower: Number, upper: Number) -> Flag:
    return (least < lower) | (most > upper)


@arithmetic
def narrowed(
    floor: Number, ceiling: Number, least: Number, most: Number, lower: Number, upper: Number
) -> tuple[Number, Number]:
    return choose(least < lower, lower, floor), choose(most > upper, upper, ceiling)


@arithmetic
def finite(lower: Number, upper: Number) -> tuple[Number, Number]:
    return choose(lower > -LARGEST, lower, -LARGEST), choose(upper < LARGEST, upper, LARGEST)


def nanmad_of_wide_integers(slices: Slices, median: Array, recipe: Recipe) -> Array:
    """Return the MADs about a median that was rounded once, and not taken from rounded floats."""
    backend, mad = slices.backend, slices.deviations(median, slices.x).select()
    backend.divide(mad, mad, backend.constant(recipe.scale, mad.dtype))
    return mad


def nanmad_grad(slices: Slices, terms: Terms, statistic: Statistic) -> Array:
    backend, centre = slices.backend, slices.select(index=terms.index[:1, ...])
    backend.copy(terms.numbers[1:2, ...], centre)
    work = slices.mapped(deviation, terms._replace(numbers=terms.numbers[1:, ...]))
    work.select(index=terms.index[1:, ...])
    backend.copy(work.x, backend.constant(0, work.x.dtype))
    backend.map_slices(work.x, slices.x, mad_shares, terms)
    return work.x


def _sign(value: float, centre: float) -> float:
    return 1.0 if value > centre else -1.0 if value < centre else 0.0


def mad_shares(x_grad: Any, x: Any, i: int, terms: Any) -> None:
    """Add to one slice of zeros, at the pair of its MAD and at that of its centre."""
    numbers, _, index, recipe = terms
    grad, centre, middle, pair = numbers[0, i] / recipe.scale, numbers[1, i], index[0], index[1]
    if pair[i, 0] < 0:
        return
    first = times(grad, times(_sign(x[pair[i, 0]], centre), 0.5))
    second = times(grad, times(_sign(x[pair[i, 1]], centre), 0.5))
    of_centre = times(first + second, 0.5)
    x_grad[pair[i, 0]] += first
    x_grad[pair[i, 1]] += second
    x_grad[middle[i, 0]] -= of_centre
    x_grad[middle[i, 1]] -= of_centre


def trimmed_mean_grad(slices: Slices, terms: Terms, statistic: Statistic) -> Array:
    q = terms.recipe.trim, -terms.recipe.trim_high
    slices.select(q, CUT, terms.numbers[1:, ...], terms.index, terms.counts)
    return slices.mapped(trimmed_share, terms).x


def trimmed_share(value: float, j: int, i: int, terms: Any) -> float:
    """An entry is kept if a stable sort puts it between the two cuts."""
    numbers, counts, index, recipe = terms
    grad, low, high, count = numbers[0, i], numbers[1, i], numbers[2, i], np.float64(counts[i])
    kept = count - dropped(count, recipe.trim) - dropped(count, recipe.trim_high)
    after = value > low or (value == low and j >= index[0, i, 0])
    before = value < high or (value == high and j <= index[1, i, 0])
    return grad / kept if after and before and kept > 0 else 0.0


def sigma_clipped_stats_grad(slices: Slices, terms: Terms, statistic: Statistic) -> Array:
    """After the three gradients come the two bounds, whose places the mean and the std take."""
    backend, numbers = slices.backend, terms.numbers
    kept = slices.mapped(within, terms._replace(numbers=numbers[3:, ...]))
    if not (slices.given[1] or slices.given[2]):
        kept.select(counts=terms.counts)
        backend.divide(numbers[0, ...], numbers[0, ...], terms.counts)
        return kept.mapped(mean_share, terms, kept.x).x
    out = terms.counts, None, numbers[3, ...], None, numbers[4, ...]
    backend.summarise(out, kept.x, None, Selection((1,), dtype=kept.x.dtype), statistic, Recipe())
    if slices.given[1]:
        kept.select(index=terms.index[:1, ...])
    else:
        backend.copy(terms.index[:1, ...], backend.constant(-1, INT64))
    return kept.mapped(clipped_share, terms, kept.x).x


def mean_share(value: float, j: int, i: int, terms: Any) -> float:
    """This is `clipped_share` for the mean alone, whose gradient has been divided by the count."""
    share = terms[0][0, i]
    return share if value == value else 0.0


def clipped_share(value: float, j: int, i: int, terms: Any) -> float:
    """An entry that was clipped is a NaN by now."""
    numbers, counts, index, _ = terms
    of_mean, of_median, of_std = numbers[0, i], numbers[1, i], numbers[2, i]
    count, mean, std = np.float64(counts[i]), numbers[3, i], numbers[4, i]
    if value != value:
        return 0.0
    share = of_mean / count
    if std > 0 and of_std != 0:  # halves, since the whole distance could overflow
        distance = (times(np.float64(value), 0.5) - times(mean, 0.5)) / std
        share += times(of_std / count, distance + distance)
    if j == index[0, i, 0] or j == index[0, i, 1]:
        share += of_median if index[0, i, 0] == index[0, i, 1] else times(of_median, 0.5)
    return share


def std_hessian(xp: Any, call: Any, axes: Shape, shares_of: Any, change: Any) -> Any:
    """Return how the gradient of clipping changes with `x`. Only the std is curved."""
    if call.std_grad is None:
        return None
    equal = None if call.weights is None else call.weights != 0
    of_mean, of_std = shares_of("mean_grad", weights=equal), shares_of("std_grad")

    def centred(values: Any) -> Any:
        mean = xp.sum(of_mean * xp.where(of_mean == 0, 0, values), axes)
        return xp.where(of_mean == 0, 0, values - mean)

    moved, std = centred(change), xp.sum(of_std * centred(call.x), axes)
    grad = xp.astype(call.std_grad.reshape(std.shape), std.dtype)
    rate = xp.where(std > 0, grad / xp.where(std > 0, std, 1), 0)
    return rate * (of_mean * moved - of_std * xp.sum(of_std * moved, axes))
