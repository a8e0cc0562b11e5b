"""Huge slices: many blocks count for each, and every step is two launches."""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import INT64
from fastgrad._cuda import tuning
from fastgrad._cuda.decorators import three_blocks_fit
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.select import radix
from fastgrad._cuda.general.select.finish import Wanted
from fastgrad._cuda.general.select.radix import ALL_SUMS, ALL_WORDS, BINS, WORDS, Digits
from fastgrad._cuda.general.select.slicing import Rules, Slicing
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.walk import Walk, offsets, seat, split

_TOTALS = ALL_WORDS  # a slice's state is its searches, and from here on their bins


class _Shares(NamedTuple):
    """A unit is one part of a group of slices."""

    group: int
    across: int
    parts: int
    units: int


@three_blocks_fit
@cuda.jit
def count_parts(
    shares: _Shares,
    digits: Digits,
    step: int,
    wanted: int,
    states: Any,
    kept: Walk,
    within: Walk,
    rules: Rules,
    x: Any,
    where: Any,
) -> None:
    all_bins = cuda.shared.array(BINS, np.int32)
    member, place, places = seat(shares.group, shares.across)
    bins, slices, length = all_bins[member * digits.pitch :], kept[0][0], within[0][0]
    for unit in range(cuda.blockIdx.x, shares.units, cuda.gridDim.x):
        nth_group, part = split(unit, shares.parts)
        which = nth_group * shares.group + member
        stop = length * (part + 1) // shares.parts if which < slices else 0
        positions = length * part // shares.parts + place, stop, places
        a, b, _ = offsets(kept, min(which, slices - 1))
        state, entries = states[min(which, slices - 1)], (x, where, a, b)
        for slot in range(place, wanted << digits.bits, places):
            bins[slot] = 0
        cuda.syncthreads()
        radix.count_digits(within, rules, entries, positions, digits, step, state, wanted, bins)
        cuda.syncthreads()
        for slot in range(place, wanted << digits.bits, places):
            if bins[slot]:
                cuda.atomic.add(state, _TOTALS + slot, np.int64(bins[slot]))


@cuda.jit
def narrow_searches(
    first: int,
    digits: Digits,
    step: int,
    wanted: int,
    states: Any,
    kept: Walk,
    rules: Rules,
    request: Wanted,
    q: Any,
    numbers: Any,
    values: Any,
    index: Any,
    weights: Any,
    any_empty: Any,
) -> None:
    """Each slice has a block. The last step writes the results."""
    sums = cuda.shared.array(ALL_SUMS, np.int64)
    asked, slices = (request, q, numbers, values, index, weights, any_empty), kept[0][0]
    _, place, places = seat(1, 0)
    for which in range(cuda.blockIdx.x, slices, cuda.gridDim.x):
        state, of = states[which], (q, first, request.method)
        radix.narrow(digits, step, state, wanted, state[_TOTALS:], sums, (place, places), of)
        if step == digits.steps - 1:
            for nth in range(place, wanted // 2, places):
                result, pair = offsets(kept, which)[2], state[2 * nth * WORDS :]
                radix.conclude(rules, asked, slices, result, first + nth, pair)


def select(queue: Queue, slicing: Slicing, source: Any, asked: Any) -> None:
    (kept, within, rules, slices, length, group, across, _), request = slicing, asked[0]
    digits = radix.plan_digits(slicing, group, request, tuning.WIDE_DIGIT)
    groups = -(-slices // group)
    parts = min(tuning.BUSY_BLOCKS // groups, 4 * length * group // tuning.BLOCK_LENGTH)
    parts = max(parts, 1 + (length >> 30))  # a block counts in 32 bits
    shares = _Shares(group, across, parts, groups * parts)
    for first in range(0, request.quantiles, digits.searches // 2):
        wanted = min(digits.searches, 2 * (request.quantiles - first))
        states = queue.filled((slices, _TOTALS + digits.pitch), INT64)
        for step in range(digits.steps):
            how = digits, step, wanted, states.shaped(states.shape), kept
            queue.run_blocks(count_parts, shares.units, shares, *how, within, rules, *source)
            queue.run_blocks(narrow_searches, slices, first, *how, rules, *asked)
