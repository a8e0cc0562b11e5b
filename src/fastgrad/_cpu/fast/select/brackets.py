"""Long slices, after Floyd and Rivest: one read of the input, shared by all threads.

A sample gives two keys that very probably bracket each quantile. One pass counts what lies outside
or on them, and pools the few keys between; a quickselect in the pool ends it. A bracket that misses
is drawn again, wider, so chance decides only the time.
"""

import functools
import math
import secrets

import numpy as np

from fastgrad._core.backend import SPOILED
from fastgrad._core.records import CUT
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.launch import Launch, lay_out
from fastgrad._cpu.fast.select.bracket_steps import (
    AT_ONCE,
    COUNT,
    IS_SPOILED,
    WORDS,
    Areas,
    Batch,
    draw,
    settle,
    sift,
)
from fastgrad._cpu.fast.select.conclude import Conclusion
from fastgrad._cpu.fast.select.load import chunks_of, group_size
from fastgrad._cpu.fast.select.quickselect import SLACK, search_bytes
from fastgrad._cpu.fast.select.runs import Runs, key_size, runs_of
from fastgrad._cpu.fast.select.slicing import Slicing
from fastgrad._cpu.fast.vector.structs import Compiled
from fastgrad._cpu.memory import LINE
from fastgrad._runtime.internals import address


class Attempt:
    """The launches for a batch of some size, with brackets of some width."""

    def __init__(
        self,
        slicing: Slicing,
        runs: Runs,
        refine: Compiled | None,
        slices: int,
        sigmas: float,
        capacities: list[int],
    ) -> None:
        n, quantiles, size = slicing.length, slicing.quantiles, key_size(slicing)
        samples, capacity = _samples(n), max(capacities)
        chunks = chunks_of(slicing, min(group_size(slicing, tuning.CHUNK), slices))
        self.shape, self.key_size = (slices, quantiles), size
        self.starts = np.cumsum([0, *capacities], dtype=np.int64)
        self.pool_bytes = slices * sum(capacities) * size
        middle, margin = int(np.argsort(slicing.selection.q)[quantiles // 2]), np.array([sigmas])

        def launch(body: Compiled, units: int, work: int, sizes: Areas) -> Launch:
            areas, scratch = lay_out(sizes)
            job = Batch(runs, slices, samples, margin, self.starts, middle, chunks, refine, areas)
            return Launch(body, job, units, work, scratch)

        sample, keys, pool = (count * size + SLACK for count in (samples, chunks.length, capacity))
        body = draw.compile(scratch=f"i{size}", x=f"u{slicing.dtype.itemsize}")
        areas = Areas(16 * AT_ONCE, sample, sample, samples, search_bytes(2 * quantiles))
        self.draw = launch(body, slices, slices * samples * LINE, areas)

        body = sift.compile(scratch=f"i{size}", several=quantiles > 2)
        work, areas = slicing.work // slicing.count * slices, Areas(chunks.bytes, keys, keys, keys)
        self.sift = launch(body, chunks.units(slices), work, areas)

        work, areas = self.pool_bytes * tuning.SELECT_WORK, Areas(0, 0, pool, 0, search_bytes(2))
        self.settle = launch(settle.compile(), slices * quantiles, work, areas)

    def __call__(
        self, x: int, where: int, first: int, seed: int, terms: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        brackets = np.zeros((*self.shape, WORDS), np.int64)
        ends = np.zeros((*self.shape, 2, 2), np.int64)
        pools = np.empty(self.pool_bytes + SLACK, np.uint8)
        self.draw(x, where, first, address(brackets), seed, terms)
        self.sift(x, where, first, address(brackets), address(pools), terms)
        if self.settle(address(brackets), address(pools), address(ends), self.key_size):
            return None
        return np.where(brackets[:, 0, IS_SPOILED], SPOILED, brackets[:, 0, COUNT]), ends


def _samples(n: int) -> int:
    """So many balance the selection in the sample against that in the pool."""
    return math.ceil(n ** (2 / 3) / 1.5)


def capacity_for(n: int, sigmas: float, q: float, to_the_end: bool = False) -> int:
    """How many keys the pool of a bracket may get. One may reach `to_the_end` that is nearer."""
    samples = _samples(n)
    margin = sigmas * (math.sqrt(samples * q * (1 - q)) + 2) + 1
    spanned = margin + (samples * min(q, 1 - q) if to_the_end else margin)
    return min(n, math.ceil((spanned + sigmas * math.sqrt(spanned)) * n / samples))


class Brackets:
    """Slices go in batches, which bounds the memory of their pools.

    A `refine` step may change or skip keys as they are read, by the `terms` of their slice.
    """

    def __init__(self, slicing: Slicing, refine: Compiled | None = None) -> None:
        self.slicing, self.runs, self.sigmas = slicing, runs_of(slicing), tuning.BRACKET_SIGMAS
        pools = sum(self._capacities(self.sigmas)) * key_size(slicing)
        group = group_size(slicing, tuning.CHUNK)
        self.batch = max(1, tuning.BATCH_BYTES // pools // group) * group
        self.attempt = functools.cache(
            lambda slices, sigmas: Attempt(
                slicing, self.runs, refine, slices, sigmas, self._capacities(sigmas)
            )
        )
        self.conclude = functools.cache(functools.partial(Conclusion, slicing, self.runs))

    def _capacities(self, sigmas: float) -> list[int]:
        """A cut of some number of entries may fall anywhere."""
        n, selection = self.slicing.length, self.slicing.selection
        shares = [0.5 if selection.method == CUT and abs(q) >= 1 else abs(q) for q in selection.q]
        return [capacity_for(n, sigmas, q) for q in shares]

    def __call__(self, x: int, where: int, out: int, terms: int = 0) -> bool:
        flagged, slices = False, self.slicing.count
        for first in range(0, slices, self.batch):
            count, sigmas, seed = min(self.batch, slices - first), self.sigmas, 0
            while (settled := self.attempt(count, sigmas)(x, where, first, seed, terms)) is None:
                sigmas, seed = 2 * sigmas, secrets.randbits(62)
            flagged |= self.conclude(count)(*settled, x, where, first, out)
        return flagged
