"""The arithmetic of order statistics, in plain Python that every back end compiles or calls."""

import math

from fastgrad._core import records

WINDOW_METHODS = {
    "linear": records.LINEAR,
    "lower": records.LOWER,
    "higher": records.HIGHER,
    "nearest": records.NEAREST,
    "midpoint": records.MIDPOINT,
}
METHODS = {
    **WINDOW_METHODS,
    "inverted_cdf": records.INVERTED,
    "closest_observation": records.CLOSEST,
    "averaged_inverted_cdf": records.AVERAGED,
    "interpolated_inverted_cdf": records.INTERPOLATED,
    "weibull": records.WEIBULL,
    "hazen": records.HAZEN,
    "median_unbiased": records.MEDIAN,
    "normal_unbiased": records.NORMAL,
}


def interpolates(method: int) -> bool:
    return method <= records.MIDPOINT or method >= records.AVERAGED


def times(a: float, b: float) -> float:
    """Round the product before it is used. On CUDA, `*` would be fused into a sum."""
    return a * b


def rank_for(count: float, q: float, method: int) -> float:
    """NumPy's, with its roundings."""
    position = times(count, q)
    if method == records.AVERAGED:
        position = int(position) + (0.5 if int(position) == position else 1.0)
    if method >= records.WEIBULL:
        alpha = 1 / 2 if method == records.HAZEN else 1 / 3 if method == records.MEDIAN else 3 / 8
        alpha = 0.0 if method == records.WEIBULL else alpha
        position += alpha + times(q, 1 - alpha - alpha)
    return (1.0 if position < 1 else count if position > count else position) - 1


def ranks(count: int, q: float, method: int) -> tuple[int, int, float]:
    """Return the ranks that quantile `q` of `count` values lies between, and the upper's share."""
    if method == records.CUT:
        dropped = min(int(times(float(count), abs(q)) if abs(q) < 1 else abs(q)), count - 1)
        lower = dropped if q > 0 else count - 1 - dropped
        return lower, lower, 0.0
    position = times(count - 1.0, q) if method < records.CUT else rank_for(float(count), q, method)
    lower = int(position)
    weight = position - lower
    if weight == 0 or method == records.LOWER:
        return lower, lower, 0.0
    if (method == records.LINEAR) | (method >= records.AVERAGED):
        return lower, lower + 1, weight
    if method == records.MIDPOINT:
        return lower, lower + 1, 0.5
    # A tie goes to the even rank, which `CLOSEST` counts from 1.
    is_nearer = (weight > 0.5) | (
        (weight == 0.5) & ((lower & 1 == 1) != (method == records.CLOSEST))
    )
    lower += (method == records.HIGHER) | (method == records.INVERTED) | is_nearer
    return lower, lower, 0.0


def midpoint(a: float, b: float) -> float:
    """Rounded once: a sum that is too small to halve exactly was itself exact."""
    total = a + b
    return total * 0.5 if abs(total) < math.inf else a * 0.5 + b * 0.5


def wide_midpoint(low: int, high: int, unsigned: bool) -> float:
    """Average two 64-bit keys. Their sum needs 65 bits, but its halves are exact in float64."""
    top = (low >> 32) + (high >> 32) + (2**32 if unsigned else 0)
    return top * 2.0**31 + ((low & 2**32 - 1) + (high & 2**32 - 1)) * 0.5


def interpolate(a: float, b: float, weight: float) -> float:
    """NumPy's formula wherever `b - a` is finite. At weight 0, `a` and `b` are the same value."""
    gap = b - a
    if gap < math.inf:
        return a + times(gap, weight) if weight < 0.5 else b - times(gap, 1 - weight)
    return a if a == b else times(a, 1 - weight) + times(b, weight)


def time_between(a: int, b: int, weight: float, method: int) -> int:
    """Interpolate in ticks, rounding down. `b - a` can need 65 bits, so it is taken in halves."""
    if method == records.MIDPOINT:
        return (a >> 1) + (b >> 1) + (a & b & 1)
    gap = ((b >> 32) - (a >> 32)) * 2.0**32 + ((b & 2**32 - 1) - (a & 2**32 - 1))
    step = times(gap, weight)
    half = int(step * 0.5)
    return a + half + half + int(step - half * 2.0)
