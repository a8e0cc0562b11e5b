"""Huge slices: many blocks count for each, and every step is a launch of its own."""

from typing import Any

import numpy as np

from fastgrad._core.dtypes import INT64
from fastgrad._cuda import tuning
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.select import radix
from fastgrad._cuda.general.select.radix import BINS, COARSE, NEXT_KEY, WORDS
from fastgrad._cuda.general.select.slicing import Slicing
from fastgrad._cuda.intrinsics import device
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, seat, split


@device
def _share_of(unit: int, shares: Any, slices: int, length: int) -> tuple[int, Any]:
    """This thread's slice in a unit, which is one part of a group of slices, and its positions."""
    group, across, parts, _ = shares
    member, place, places = seat(group, across)
    first, part = split(unit, parts)
    which = first * group + member
    stop = length * (part + 1) // parts if which < slices else 0
    return min(which, slices - 1), (length * part // parts + place, stop, places)


@cuda.jit
def begin_searches(slices: int, plan: Any, searches: Any, totals: Any) -> None:
    for i in range(first_item(), slices << plan[0], grid_step()):
        totals[i] = 0
        if i < slices:
            radix.begin(searches[i * WORDS :])


@cuda.jit
def count_parts(
    shares: Any,
    step: int,
    plan: Any,
    searches: Any,
    totals: Any,
    kept: Walk,
    within: Walk,
    rules: Any,
    x: Any,
    where: Any,
) -> None:
    all_bins = cuda.shared.array(BINS, np.int32)
    member, place, places = seat(shares[0], shares[1])
    bins, digit = all_bins[member << plan[0] :], radix.digit_at(step, plan)
    for unit in range(cuda.blockIdx.x, shares[3], cuda.gridDim.x):
        which, positions = _share_of(unit, shares, kept[0][0], within[0][0])
        a, b, _ = offsets(kept, which)
        for slot in range(place, digit[2], places):
            bins[slot] = 0
        cuda.syncthreads()
        search = searches[which * WORDS :]
        radix.count_digits(within, rules, x, where, a, b, positions, digit, search, bins)
        cuda.syncthreads()
        for slot in range(place, digit[2], places):
            if bins[slot]:
                cuda.atomic.add(totals, (which << plan[0]) + slot, np.int64(bins[slot]))


@cuda.jit
def narrow_searches(
    slices: int, step: int, plan: Any, searches: Any, totals: Any, q: float, method: int
) -> None:
    """A block for each slice. It leaves the totals at zero for the next step."""
    sums = cuda.shared.array(COARSE, np.int64)
    _, place, places = seat(1, 0)
    digit = radix.digit_at(step, plan)
    for which in range(cuda.blockIdx.x, slices, cuda.gridDim.x):
        bins = totals[which << plan[0] :]
        radix.add_up(bins, digit[2], place, places, sums)
        cuda.syncthreads()
        if place == 0:
            radix.narrow(searches[which * WORDS :], step, digit, bins, sums, q, method)
        cuda.syncthreads()
        for slot in range(place, digit[2], places):
            bins[slot] = 0


@cuda.jit
def seek_in_parts(
    shares: Any, word: int, searches: Any, kept: Walk, within: Walk, rules: Any, x: Any, where: Any
) -> None:
    for unit in range(cuda.blockIdx.x, shares[3], cuda.gridDim.x):
        which, positions = _share_of(unit, shares, kept[0][0], within[0][0])
        a, b, _ = offsets(kept, which)
        radix.seek_next(within, rules, x, where, a, b, positions, word, searches[which * WORDS :])


@cuda.jit
def conclude_searches(
    slices: int,
    nth: int,
    searches: Any,
    kept: Walk,
    largest: int,
    locates: int,
    pairs: Any,
    counts: Any,
    index: Any,
) -> None:
    for which in range(first_item(), slices, grid_step()):
        result = offsets(kept, which)[2]
        search, slot = searches[which * WORDS :], 2 * (nth * slices + result)
        radix.conclude(search, largest, locates, result, slot, pairs, counts, index)


def select(queue: Queue, slicing: Slicing) -> None:
    kept, within, rules, (method, locates), x, where, _, *outputs = slicing.arguments
    source, slices = (kept, within, rules, x, where), slicing.slices
    plan = radix.plan_digits(slicing, tuning.WIDE_DIGIT if slicing.group == 1 else 8)
    groups = -(-slices // slicing.group)
    parts = min(
        tuning.BUSY_BLOCKS // groups, 4 * slicing.length * slicing.group // tuning.BLOCK_LENGTH
    )
    parts = max(parts, 1 + (slicing.length >> 30))  # a block counts in 32 bits
    shares = slicing.group, slicing.across, parts, groups * parts
    searches = queue.empty((slices, WORDS), INT64)
    totals = queue.empty((slices << plan[0],), INT64)
    for nth, q in enumerate(slicing.selection.q):
        queue.run_blocks(
            begin_searches, -(-totals.size // tuning.BLOCK), slices, plan, searches, totals
        )
        for step in range(plan[3]):
            queue.run_blocks(count_parts, shares[3], shares, step, plan, searches, totals, *source)
            queue.run_blocks(
                narrow_searches, slices, slices, step, plan, searches, totals, q, method
            )
        for word in range(NEXT_KEY, NEXT_KEY + 1 + locates):
            queue.run_blocks(seek_in_parts, shares[3], shares, word, searches, *source)
        queue.run(conclude_searches, slices, nth, searches, kept, rules[0], locates, *outputs)
