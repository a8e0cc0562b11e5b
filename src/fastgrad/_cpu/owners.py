"""Sharing a scatter's destinations among threads, so that each gets a like share of the terms.

A sample of the index decides. It affects only the time: any division gives the same bits.
"""

import math

import numpy as np

from fastgrad._backend import Lookup, Shape
from fastgrad._cpu.walk import Axis
from fastgrad._shapes import merge

_SAMPLE = 256


def reach(lookup: Lookup, strides: Shape) -> tuple[int, Axis, bool]:
    """The least offset that the index can give, an axis through all, and whether it has no more."""
    picked = merge((lookup.x_shape[axis], strides[axis]) for axis in lookup.picked)
    step = math.gcd(*(stride for _, stride in picked)) or 1
    origin = sum(min(0, (n - 1) * stride) for n, stride in picked)
    length = 1 + sum((n - 1) * abs(stride) for n, stride in picked) // step
    return origin, Axis(length, step), len(picked) <= 1


class Sample:
    """Some destinations, as positions along the axis of `reach`."""

    def __init__(self, index: np.ndarray, lookup: Lookup, strides: Shape) -> None:
        origin, depth, _ = reach(lookup, strides)
        k = len(lookup.picked)
        self.depth, self.rows = depth.length, index.size // max(k, 1)
        rows = np.arange(min(self.rows, _SAMPLE)) * (int(0.618 * self.rows) | 1) % max(self.rows, 1)
        coordinates = index.flat[rows[:, None] * k + np.arange(k)].astype(np.int64) % lookup.bounds
        offsets = coordinates @ np.array([strides[axis] for axis in lookup.picked], np.int64)
        self.positions = np.sort((offsets.astype(np.int64) - origin) // depth.a)

    def crowding(self, threads: int) -> int:
        """How many threads' worth of terms go to the hottest destination: a power of two."""
        crowd, n = 1, len(self.positions)
        while crowd < threads:
            span = 3 * n * crowd // (2 * threads)
            if n and not (self.positions[span:] == self.positions[: n - span]).any():
                break
            crowd *= 2
        return crowd

    def cuts(self, owners: int) -> np.ndarray:
        """Where each owner's range starts, and then the end. Clearing a range is work too."""
        cleared = max(1, min(_SAMPLE * self.depth // max(self.rows, 1), 8 * _SAMPLE))
        work = np.sort(np.append(self.positions, np.arange(cleared) * self.depth // cleared))
        return np.append(work[np.arange(owners) * len(work) // owners], self.depth)
