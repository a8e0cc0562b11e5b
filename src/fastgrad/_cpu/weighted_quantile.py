"""Where each weighted quantile lies. Arrays are (slices, n), and each slice has been sorted."""

import numpy as np
from numba import njit, prange

from fastgrad._core.weights import (
    EXACT_SUMS,
    WEIGHTLESS,
    count_in_units,
    eased,
    finest_unit,
    first_reaching,
    survey,
)


@njit(parallel=True)
def weighted_quantile(
    positions: np.ndarray, weights: np.ndarray, order: np.ndarray, q: np.ndarray
) -> int:
    """`weights` become their running sums. Returns how many of those overflowed."""
    bad = 0
    for i in prange(len(weights)):
        sums = weights[i]
        given, least, most, fraction = survey(sums)
        if given == np.inf:
            bad += 1
        elif count_in_units(sums, finest_unit(given, len(sums))) >= EXACT_SUMS:
            count_in_units(sums, 2.0)
        for j in range(1, len(sums)):
            sums[j] += sums[j - 1]
        total = sums[len(sums) - 1]
        for nth in range(len(q)):
            share = eased(q[nth], least, most, fraction)
            found = order[i, first_reaching(sums, 0.0, total, share)]
            positions[nth, i] = found if total > 0 else WEIGHTLESS
    return bad
