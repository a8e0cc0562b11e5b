"""The arithmetic of order statistics, in plain Python that every back end compiles or calls."""

import math

LINEAR, MIDPOINT, LOWER, HIGHER, NEAREST = range(5)
# What a trimmed mean keeps first, or last where q is negative. q is the share to drop from each
# end if it is under 1, and else the number.
CUT = 5
METHODS = {
    "linear": LINEAR,
    "lower": LOWER,
    "higher": HIGHER,
    "nearest": NEAREST,
    "midpoint": MIDPOINT,
}


def interpolates(method: int) -> bool:
    return method <= MIDPOINT


def times(a: float, b: float) -> float:
    """A product that is rounded before it is used. On CUDA, `*` would be fused into a sum."""
    return a * b


def ranks(count: int, q: float, method: int) -> tuple[int, int, float]:
    """The two ranks that quantile `q` of `count` values lies between, and the upper one's share."""
    if method == CUT:
        dropped = min(int(times(float(count), abs(q)) if abs(q) < 1 else abs(q)), count - 1)
        lower = dropped if q > 0 else count - 1 - dropped
        return lower, lower, 0.0
    position = times(count - 1.0, q)
    lower = int(position)
    weight = position - lower
    if weight == 0 or method == LOWER:
        return lower, lower, 0.0
    if method == LINEAR:
        return lower, lower + 1, weight
    if method == MIDPOINT:
        return lower, lower + 1, 0.5
    if method == HIGHER or weight > 0.5 or (weight == 0.5 and lower & 1):
        lower += 1
    return lower, lower, 0.0


def midpoint(a: float, b: float) -> float:
    """Rounded once: a sum that is too small to halve exactly was itself exact."""
    total = a + b
    return total * 0.5 if abs(total) < math.inf else a * 0.5 + b * 0.5


def wide_midpoint(low: int, high: int, unsigned: bool) -> float:
    """From two 64-bit keys. Their sum needs 65 bits, but its halves are exact in float64."""
    top = (low >> 32) + (high >> 32) + (2**32 if unsigned else 0)
    return top * 2.0**31 + ((low & 2**32 - 1) + (high & 2**32 - 1)) * 0.5


def interpolate(a: float, b: float, weight: float) -> float:
    """NumPy's formula wherever `b - a` is finite. At weight 0, `a` and `b` are the same value."""
    gap = b - a
    if gap < math.inf:
        return a + times(gap, weight) if weight < 0.5 else b - times(gap, 1 - weight)
    return a if a == b else times(a, 1 - weight) + times(b, weight)
