"""Medium slices: a block takes a few, and runs every step on histograms in shared memory."""

from typing import Any

import numpy as np

from fastgrad._cuda import tuning
from fastgrad._cuda.decorators import three_blocks_fit
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.select import radix
from fastgrad._cuda.general.select.finish import Wanted
from fastgrad._cuda.general.select.radix import ALL_SUMS, ALL_WORDS, BINS, COARSE, WORDS, Digits
from fastgrad._cuda.general.select.slicing import Rules, Slicing
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.walk import Walk, offsets, power_of_two, seat, split


@three_blocks_fit
@cuda.jit
def select_by_block(
    first_unit: int,
    group: int,
    across: int,
    digits: Digits,
    kept: Walk,
    within: Walk,
    rules: Rules,
    x: Any,
    where: Any,
    request: Wanted,
    q: Any,
    numbers: Any,
    values: Any,
    index: Any,
    weights: Any,
    any_empty: Any,
) -> None:
    """A block takes one unit: some q of a group of slices. A loop would need more registers."""
    all_bins = cuda.shared.array(BINS, np.int32)
    all_sums = cuda.shared.array(ALL_SUMS, np.int32)
    all_searches = cuda.shared.array(ALL_WORDS, np.int64)
    asked, slices = (request, q, numbers, values, index, weights, any_empty), kept[0][0]
    member, place, places = seat(group, across)
    bins = all_bins[member * digits.pitch :]
    sums = all_sums[member * digits.searches * COARSE :]
    searches = all_searches[member * digits.searches * WORDS :]
    batch = digits.searches // 2
    nth_group, nth_batch = split(first_unit + cuda.blockIdx.x, (request.quantiles - 1) // batch + 1)
    which, first = nth_group * group + member, nth_batch * batch
    wanted = min(digits.searches, 2 * (request.quantiles - first))
    # Threads past the last slice have nothing to read, but must meet every barrier.
    a, b, result = offsets(kept, min(which, slices - 1))
    entries, positions = (x, where, a, b), (place, within[0][0] if which < slices else 0, places)

    for slot in range(place, digits.pitch, places):
        bins[slot] = 0
    for word in range(place, wanted * WORDS, places):
        searches[word] = 0
    cuda.syncthreads()
    for step in range(digits.steps):
        radix.count_digits(within, rules, entries, positions, digits, step, searches, wanted, bins)
        cuda.syncthreads()
        of = q, first, request.method
        radix.narrow(digits, step, searches, wanted, bins, sums, (place, places), of)
    for nth in range(place, wanted // 2 if which < slices else 0, places):
        radix.conclude(rules, asked, slices, result, first + nth, searches[2 * nth * WORDS :])


def select(queue: Queue, slicing: Slicing, source: Any, asked: Any) -> None:
    # Slices in rows get at least a warp each, and enough entries to keep each thread busy.
    places = max(32, power_of_two(slicing.length // 32))
    group = slicing.group if slicing.across else max(1, tuning.BLOCK // places)
    digits = radix.plan_digits(slicing, group, asked[0], 8)
    units = -(-slicing.slices // group) * -(-2 * asked[0].quantiles // digits.searches)
    how = group, slicing.across, digits, *slicing[:3]
    for first in range(0, units, tuning.MOST_BLOCKS):
        queue.run_blocks(select_by_block, units - first, first, *how, *source, *asked)
