"""A median inside a user's own `@njit` loop, beside Numba's `np.nanmedian`."""

import functools
from typing import Any

import numpy as np
from numba import njit, prange

import fastgrad

from .contest import Call, best_time
from .selection import readings

LENGTHS, DTYPES = (100, 10_000), ("f4", "f8")


@functools.cache
def _over_rows(median: Any) -> Any:
    @njit(parallel=True)
    def loop(x: np.ndarray) -> np.ndarray:
        out = np.empty(len(x))
        for i in prange(len(x)):
            out[i] = median(x[i])
        return out

    return loop


def row_medians(length: int, dtype: str) -> list[Call]:
    """fastgrad's call and Numba's, on a million elements."""
    x = readings((10**6 // length, length), dtype)
    return [functools.partial(_over_rows(m), x) for m in (fastgrad.nanmedian, np.nanmedian)]


class Compiled:
    def track_row_medians(self, length: int, dtype: str) -> float:
        ours, theirs = row_medians(length, dtype)
        assert np.allclose(ours(), theirs())
        return best_time(theirs) / best_time(ours)

    track_row_medians.params, track_row_medians.unit = (LENGTHS, DTYPES), "times Numba's own"
