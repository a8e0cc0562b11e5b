"""Sharing a scatter's destinations among threads, so that each gets a like share of the terms.

A sample of the index decides. It affects only the time: any division gives the same bits.
"""

import functools

import numpy as np

_SAMPLE = 256
_upto = functools.partial(np.arange, dtype=np.int64)


class Sample:
    """Some of the numbers of the destinations, of which there are `depth`."""

    def __init__(self, numbers: np.ndarray, depth: int) -> None:
        self.depth, self.rows = depth, numbers.size
        spread = _upto(min(self.rows, _SAMPLE)) * (int(0.618 * self.rows) | 1) % self.rows
        self.positions = np.sort(numbers.squeeze().flat[spread])  # `flat` takes 32 axes

    def crowding(self, threads: int, bits: int = 0) -> int:
        """How many threads' worth of terms go to the hottest destination: a power of two.

        Each `2**bits` neighbours count as one.
        """
        crowd, n, positions = 1, len(self.positions), self.positions >> bits
        while 3 * crowd < 2 * threads:
            span = 3 * n * crowd // (2 * threads)
            if not (positions[span:] == positions[: n - span]).any():
                break
            crowd *= 2
        return crowd

    def cuts(self, owners: int) -> np.ndarray:
        """Where each owner's range starts, and then the end. Clearing costs two terms a block."""
        cleared = max(1, min(2 * len(self.positions) * self.depth // self.rows, 8 * _SAMPLE))
        work = np.sort(np.append(self.positions, _upto(cleared) * self.depth // cleared))
        return np.append(work[_upto(owners) * len(work) // owners], self.depth)
