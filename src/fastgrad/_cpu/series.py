"""Where each window of a series starts and stops. Every back end has this done on the host."""

from typing import Any

import numpy as np
from numba import njit, prange

from fastgrad._core.dtypes import INT64
from fastgrad._cpu.loops import run
from fastgrad._cpu.memory import empty

_BLOCK = 2**12


def sort_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a stable order, and where each series starts in it. Negative labels come last."""
    listed = np.flatnonzero(labels >= 0)
    order = listed[np.argsort(labels[listed], kind="stable")]
    changes = 1 + np.flatnonzero(labels[order[1:]] != labels[order[:-1]])
    return np.append(order, np.flatnonzero(labels < 0)), np.r_[0, changes, len(order)]


@njit(parallel=True)
def find_edges(
    out: np.ndarray, by: np.ndarray, firsts: np.ndarray, reach: np.ndarray, past: bool
) -> int:
    """Find for each entry the first of its series that is at its edge or `past` it.

    The edge is `by` plus the first of `reach`, after the other two have clamped it.
    """
    n, shift, low, high = firsts[-1], reach[0], reach[1], reach[2]
    for block in prange(-(-n // _BLOCK)):
        i, last = np.int64(block) * _BLOCK, min(np.int64(block + 1) * _BLOCK, n)
        series, beyond = 0, len(firsts) - 1
        while beyond - series > 1:
            middle = (series + beyond) // 2
            series, beyond = (middle, beyond) if firsts[middle] <= i else (series, middle)
        while i < last:
            j, end, edge = firsts[series], firsts[series + 1], min(max(by[i], low), high) + shift
            top, stop = end, min(end, last)
            while j < top:
                middle = (j + top) // 2
                is_before = (by[middle] < edge) | (past & (by[middle] == edge))
                j, top = (middle + 1, top) if is_before else (j, middle)
            while i < stop:  # Times are irregular, so a branch here would often be guessed wrong.
                at, edge = (
                    by[np.uint64(min(j, end - 1))],
                    min(max(by[np.uint64(i)], low), high) + shift,
                )
                moves = np.int64((j < end) & ((at < edge) | (past & (at == edge))))
                out[np.uint64(i)] = j
                i, j = i + 1 - moves, j + moves
            series += 1
    return 0


def bound_spans(by: np.ndarray, firsts: np.ndarray, shift: Any, past: bool) -> np.ndarray:
    """`by` is contiguous float64 or int64. What lies after the last series gets empty windows."""
    reach = [shift, -np.inf, np.inf]
    if by.dtype == INT64:  # the sum wraps around, and ends within range
        shift = min(max(shift, 1 - 2**64), 2**64 - 1)
        reach = [(shift + 2**63) % 2**64 - 2**63, max(-shift, 0) - 2**63, 2**63 - 1 - max(shift, 0)]
    out = empty(by.shape, INT64)
    out[firsts[-1] :] = firsts[-1]
    run(find_edges, 64 * len(by), out, by, firsts, np.array(reach, by.dtype), past, layout="C")
    return out
