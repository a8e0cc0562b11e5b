"""The twin of `_cpu/weighted_quantile.py`, with a thread for each slice."""

import math
from typing import Any

from fastgrad._core import weights as steps
from fastgrad._core.weights import WEIGHTLESS
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.intrinsics import device_copy
from fastgrad._cuda.walk import first_item, grid_step

first_reaching = device_copy(steps.first_reaching)


@cuda.jit
def weighted_quantile(
    slices: int, positions: Any, weights: Any, order: Any, q: Any, bad: Any
) -> None:
    for i in range(first_item(), slices, grid_step()):
        sums = weights[i]
        for j in range(1, len(sums)):
            sums[j] += sums[j - 1]
        total = sums[len(sums) - 1]
        if total == math.inf:
            bad[0] = 1
        for nth in range(len(q)):
            found = order[i, first_reaching(sums, 0.0, total, q[nth])]
            positions[nth, i] = found if total > 0 else WEIGHTLESS
