"""Where each weighted quantile lies. Arrays are (slices, n), and each slice has been sorted."""

import numpy as np
from numba import njit, prange

from fastgrad._core.weights import WEIGHTLESS, first_reaching


@njit(parallel=True)
def weighted_quantile(
    positions: np.ndarray, weights: np.ndarray, order: np.ndarray, q: np.ndarray
) -> int:
    """`weights` become their running sums. Returns how many of those overflowed."""
    bad = 0
    for i in prange(len(weights)):
        sums = weights[i]
        for j in range(1, len(sums)):
            sums[j] += sums[j - 1]
        total = sums[len(sums) - 1]
        bad += total == np.inf
        for nth in range(len(q)):
            found = order[i, first_reaching(sums, 0.0, total, q[nth])]
            positions[nth, i] = found if total > 0 else WEIGHTLESS
    return bad
