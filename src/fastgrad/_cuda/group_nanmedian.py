"""The twin of `_cpu/group_nanmedian.py`, for floats, with a thread for each group of a slice."""

import math
from typing import Any

import numpy as np

from fastgrad._cuda.driver import cuda
from fastgrad._cuda.nanmedian import between, pair_at, ranks, stable_position
from fastgrad._cuda.walk import first_item, grid_step, split


@cuda.jit
def group_nanmedian(
    places: int,
    out: Any,
    unsorted: Any,
    x: Any,
    kept: Any,
    work: Any,
    order: Any,
    starts: Any,
    index: Any,
    weights: Any,
    q: Any,
    method: int,
) -> None:
    """It fills `x` from `unsorted` as it goes."""
    for place in range(first_item(), places, grid_step()):
        i, group = split(place, len(starts) - 1)
        start, stop = starts[group], starts[group + 1]
        own, is_kept = x[:, start:stop], kept[:, start:stop]
        values, count = work[i, start:stop], 0
        for j in range(stop - start):
            values[count] = own[i, j] = value = unsorted[i, order[start + j]]
            count += is_kept[i, j] and value == value
        for nth in range(len(out)):
            out[nth, place], weight, first, second = math.nan, 0.0, -1, -1
            if count > 0:
                lower, upper, weight = ranks(count, q[nth], method)
                a, b = pair_at(values, count, lower, upper, place)
                out[nth, place] = np.float64(a) if weight == 0 else between(a, b, weight, method)
                first = order[start + stable_position(own, is_kept, i, a, lower)]
                second = order[start + stable_position(own, is_kept, i, b, upper)]
            index[nth, place, 0], index[nth, place, 1] = first, second
            weights[nth, place] = weight
