"""`nanmedian` of each group. `x` is seen as (slices, n), with the entries sorted by label."""

import numpy as np
from numba import njit, prange

from fastgrad._core.order import ranks
from fastgrad._core.quickselect import pair_at, stable_position
from fastgrad._cpu.arithmetic import between


@njit(parallel=True)
def group_nanmedian(
    out: np.ndarray,
    x: np.ndarray,
    kept: np.ndarray,
    work: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    inner: int,
    index: np.ndarray,
    weights: np.ndarray,
    empty: np.ndarray,
    q: np.ndarray,
    method: int,
    blank: float,
    seed: int,
) -> int:
    """A group lies between two `starts`, and `order` says where each entry came from.

    Results go by (q, outer, group, inner). The rest is as in `nanmedian`.
    """
    groups, blanks = len(starts) - 1, 0
    for place in prange(len(x) * groups):
        rest, k = divmod(int(np.int64(place)), inner)
        o, group = divmod(rest, groups)
        i, start, stop = o * inner + k, starts[group], starts[group + 1]
        own, is_kept = x[:, start:stop], kept[:, start:stop]
        values, count = work[i, start:stop], 0
        for j in range(stop - start):
            values[count] = value = own[i, j]
            count += is_kept[i, j] & (value == value)
        if len(empty):
            empty[place] = count == 0
        blanks += count == 0
        for nth in range(len(q)):
            out[nth, place], weight, first, second = blank, 0.0, -1, -1
            if count > 0:
                lower, upper, weight = ranks(count, q[nth], method)
                a, b = pair_at(values, count, lower, upper, seed)
                if weight == 0:
                    out[nth, place] = a
                else:
                    out[nth, place] = between(out[nth, place], a, b, weight, method)
                if len(index):
                    first = order[start + stable_position(own, is_kept, i, a, lower)]
                    second = order[start + stable_position(own, is_kept, i, b, upper)]
            if len(index):
                index[nth, place, 0], index[nth, place, 1] = first, second
                weights[nth, place] = weight
    return blanks
