"""Medium slices: a block takes a few, and runs every step on histograms in shared memory."""

from typing import Any

import numpy as np

from fastgrad._cuda import tuning
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.select import radix
from fastgrad._cuda.general.select.radix import BINS, COARSE, NEXT_KEY, WORDS
from fastgrad._cuda.general.select.slicing import MOST_SLICES, Slicing
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.walk import Walk, offsets, power_of_two, seat

_SUMS, _SEARCHES = MOST_SLICES * COARSE, MOST_SLICES * WORDS


@cuda.jit
def select_by_block(
    group: int,
    across: int,
    plan: Any,
    kept: Walk,
    within: Walk,
    rules: Any,
    asked: Any,
    x: Any,
    where: Any,
    q: Any,
    pairs: Any,
    counts: Any,
    index: Any,
) -> None:
    all_bins = cuda.shared.array(BINS, np.int32)
    all_sums = cuda.shared.array(_SUMS, np.int64)
    searches = cuda.shared.array(_SEARCHES, np.int64)
    member, place, places = seat(group, across)
    bins = all_bins[member << plan[0] :]
    sums, search = all_sums[member * COARSE :], searches[member * WORDS :]
    (method, locates), slices = asked, kept[0][0]

    for first in range(np.int64(cuda.blockIdx.x) * group, slices, np.int64(cuda.gridDim.x) * group):
        # Threads past the last slice have nothing to read, but must meet every barrier.
        real = first + member < slices
        a, b, result = offsets(kept, min(first + member, slices - 1))
        positions = place, within[0][0] if real else 0, places
        for nth in range(len(q)):
            if place == 0:
                radix.begin(search)
            for step in range(plan[3]):
                digit = radix.digit_at(step, plan)
                for slot in range(place, digit[2], places):
                    bins[slot] = 0
                cuda.syncthreads()
                radix.count_digits(within, rules, x, where, a, b, positions, digit, search, bins)
                cuda.syncthreads()
                radix.add_up(bins, digit[2], place, places, sums)
                cuda.syncthreads()
                if place == 0:
                    radix.narrow(search, step, digit, bins, sums, q[nth], method)
                cuda.syncthreads()
            for word in range(NEXT_KEY, NEXT_KEY + 1 + locates):
                radix.seek_next(within, rules, x, where, a, b, positions, word, search)
                cuda.syncthreads()
            if place == 0 and real:
                slot = 2 * (nth * slices + result)
                radix.conclude(search, rules[0], locates, result, slot, pairs, counts, index)


def select(queue: Queue, slicing: Slicing) -> None:
    # Slices in rows get at least a warp each, and enough entries to keep each thread busy.
    places = max(32, power_of_two(slicing.length // 32))
    group = slicing.group if slicing.across else max(1, tuning.BLOCK // places)
    plan = radix.plan_digits(slicing, 8)
    blocks = -(-slicing.slices // group)
    queue.run_blocks(select_by_block, blocks, group, slicing.across, plan, *slicing.arguments)
