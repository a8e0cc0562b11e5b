"""The gradients of the robust statistics: the steps that the loops of both back ends compile.

`x` has three axes, and slices run along the middle one. A `pair` holds two positions in a slice.
"""

from typing import Any

import numpy as np

from fastgrad._math.order import times


def _sign(value: float, centre: float) -> float:
    return 1.0 if value > centre else -1.0 if value < centre else 0.0


def mad_shares(x_grad: Any, x: Any, grad: float, centre: float, middle: Any, pair: Any) -> None:
    """Add to one slice of zeros. The centre lies at `middle`, and the MAD at `pair`."""
    if pair[0] < 0:
        return
    first = times(grad, times(_sign(x[pair[0]], centre), 0.5))
    second = times(grad, times(_sign(x[pair[1]], centre), 0.5))
    of_centre = times(first + second, 0.5)
    x_grad[pair[0]] += first
    x_grad[pair[1]] += second
    x_grad[middle[0]] -= of_centre
    x_grad[middle[1]] -= of_centre


def trimmed_share(
    value: float, j: int, grad: float, count: float, cuts: tuple[float, float], at: tuple[int, int]
) -> float:
    """Entry `j` is kept if a stable sort puts it between the two `cuts`, which lie `at` these."""
    after = value > cuts[0] or (value == cuts[0] and j >= at[0])
    before = value < cuts[1] or (value == cuts[1] and j <= at[1])
    return grad / count if after and before and count > 0 else 0.0


def clipped_share(
    value: float,
    j: int,
    grads: tuple[float, float, float],
    moments: tuple[float, float, float],
    pair: tuple[int, int],
) -> float:
    """An entry that was clipped is a NaN by now."""
    (of_mean, of_median, of_std), (count, mean, std) = grads, moments
    if value != value:
        return 0.0
    share = of_mean / count
    if std > 0 and of_std != 0:  # halves, since the whole distance could overflow
        distance = (times(np.float64(value), 0.5) - times(mean, 0.5)) / std
        share += times(of_std / count, distance + distance)
    if j == pair[0] or j == pair[1]:
        share += of_median if pair[0] == pair[1] else times(of_median, 0.5)
    return share
