"""The twin of `_cpu/weighted_quantile.py`, with a thread for each slice."""

import math
from typing import Any

from fastgrad._cuda.driver import cuda
from fastgrad._cuda.intrinsics import device_copy
from fastgrad._cuda.walk import first_item, grid_step
from fastgrad._math import weights as steps
from fastgrad._math.weights import EXACT_SUMS, WEIGHTLESS

survey, eased = device_copy(steps.survey), device_copy(steps.eased)
finest_unit, count_in_units = device_copy(steps.finest_unit), device_copy(steps.count_in_units)
first_reaching = device_copy(steps.first_reaching)


@cuda.jit
def weighted_quantile(
    slices: int, positions: Any, weights: Any, order: Any, q: Any, bad: Any
) -> None:
    for i in range(first_item(), slices, grid_step()):
        sums = weights[i]
        given, least, most, fraction = survey(sums)
        if given == math.inf:
            bad[0] = 1
        elif count_in_units(sums, finest_unit(given, len(sums))) >= EXACT_SUMS:
            count_in_units(sums, 2.0)
        for j in range(1, len(sums)):
            sums[j] += sums[j - 1]
        total = sums[len(sums) - 1]
        for nth in range(len(q)):
            share = eased(q[nth], least, most, fraction)
            found = order[i, first_reaching(sums, 0.0, total, share)]
            positions[nth, i] = found if total > 0 else WEIGHTLESS
