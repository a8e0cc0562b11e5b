"""Radix selection, as the steps that `blocks` and `grids` each put in order.

Each q has two searches, for its lower rank and its upper one. A search narrows its key a digit at a
time, and then, among equal keys, its position. All searches of a slice share each pass over it, and
those that agree so far share a histogram: that of the first of them, their leader.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import SPOILED
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.select.finish import finish, ranks
from fastgrad._cuda.general.select.slicing import (
    MOST_SLICES,
    PRESENT,
    SPOILS,
    Rules,
    Slicing,
    key_from,
    ordinal,
    read_key,
)
from fastgrad._cuda.intrinsics import device
from fastgrad._cuda.walk import Walk

# The words of a search, which start at 0. KEY, an ordinal, and POSITION grow a digit at a time.
COUNT, RANK, KEY, POSITION, LEADER = range(5)
WORDS = 5
MOST_SEARCHES = 2 * MOST_SLICES  # in a block
BINS = 256 * MOST_SEARCHES + MOST_SLICES
COARSE = 16  # a search adds up this many groups of bins before it looks inside one
ALL_SUMS, ALL_WORDS = MOST_SEARCHES * COARSE, MOST_SEARCHES * WORDS


class Digits(NamedTuple):
    bits: int
    key_bits: int
    position_bits: int
    steps: int
    searches: int  # that a slice has at a time
    pitch: int  # from one slice's bins to the next's: odd, so that they start in different banks


def plan_digits(slicing: Slicing, group: int, request: Any, most_bits: int) -> Digits:
    """Plan for `group` slices in a block."""
    searches = min(2 * request.quantiles, MOST_SEARCHES // group)
    bits = min(most_bits, (BINS // (group * searches)).bit_length() - 1)
    position_bits = (slicing.length - 1).bit_length() * request.return_index
    steps = -(-slicing.key_bits // bits) - (-position_bits // bits)
    return Digits(bits, slicing.key_bits, position_bits, steps, searches, (searches << bits) + 1)


@device
def _digit_at(digits: Digits, step: int) -> tuple[int, int, int]:
    """Return the word that a step narrows, its digit's shift, and how many values that has."""
    bits = digits.bits
    word, left = KEY, digits.key_bits - step * bits
    if left <= 0:
        word, left = POSITION, digits.position_bits - (-left // bits) * bits
    return word, max(left - bits, 0), 1 << min(left, bits)


@device
def _bin_of(searches: Any, wanted: int, bits: int, digit: Any, key: int, position: int) -> int:
    """Find an entry's bin in the histogram of the first search that it matches so far, or -1."""
    word, shift, values = digit
    value = np.int64(key if word == KEY else position)
    for nth in range(wanted):
        slot = np.int64(np.uint64(value ^ searches[nth * WORDS + word]) >> np.uint64(shift))
        if 0 <= slot < values and (word == KEY or key == searches[nth * WORDS + KEY]):
            return (nth << bits) + slot
    return -1


@device
def count_digits(
    within: Walk,
    rules: Rules,
    entries: Any,
    positions: Any,
    digits: Digits,
    step: int,
    searches: Any,
    wanted: int,
    bins: Any,
) -> None:
    digit, last, run, spoiled = _digit_at(digits, step), 0, 0, False
    for position in range(positions[0], positions[1], positions[2]):
        key, state = read_key(within, rules, entries, position)
        spoiled |= state == SPOILS
        slot = _bin_of(searches, wanted, digits.bits, digit, ordinal(rules, key), position)
        if slot < 0 or state != PRESENT:
            continue
        # Real data repeats its leading digits, and atomics on one address take turns.
        if slot != last and run:
            cuda.atomic.add(bins, last, run)
            run = 0
        last, run = slot, run + 1
    if run:
        cuda.atomic.add(bins, last, run)
    if spoiled:
        for nth in range(wanted):
            searches[nth * WORDS + COUNT] = SPOILED


@device
def _take_digit(search: Any, digit: Any, bins: Any, sums: Any) -> None:
    """Take the digit under which the rank falls. The bounds matter only if `x` changes."""
    word, shift, values = digit
    rank, part = search[RANK], 0
    while part < COARSE - 1 and rank >= sums[part]:
        rank -= sums[part]
        part += 1
    slot = min(part * ((values + COARSE - 1) // COARSE), values - 1)
    while slot < values - 1 and rank >= bins[slot]:
        rank -= bins[slot]
        slot += 1
    search[RANK] = rank
    search[word] |= np.int64(slot) << shift


@device
def _leader(searches: Any, nth: int) -> int:
    own, other = nth * WORDS, 0
    while (
        searches[other + KEY] != searches[own + KEY]
        or searches[other + POSITION] != searches[own + POSITION]
    ):
        other += WORDS
    return other // WORDS


@device
def narrow(
    digits: Digits, step: int, searches: Any, wanted: int, bins: Any, sums: Any, crew: Any, of: Any
) -> None:
    """Give each search its next digit, and clear the bins. The first step also finds the ranks.

    The whole block calls this. `crew` is a thread's place among those of its slice, and how many
    they are. `of` is all q, which of them the first search is for, and the method.
    """
    (place, places), (q, first, method) = crew, of
    digit = _digit_at(digits, step)
    width = (digit[2] + COARSE - 1) // COARSE
    for item in range(place, wanted * COARSE, places):
        start, total = item % COARSE * width, 0
        if start < digit[2]:
            start += searches[item // COARSE * WORDS + LEADER] << digits.bits
            for k in range(width):
                total += bins[start + (k + item & width - 1)]  # each thread from another bank
        sums[item] = total
    cuda.syncthreads()
    for nth in range(place, wanted, places):
        search, own_sums = searches[nth * WORDS :], sums[nth * COARSE :]
        if step == 0 and search[COUNT] != SPOILED:
            for part in range(COARSE):
                search[COUNT] += own_sums[part]
            lower, upper, _ = ranks(max(search[COUNT], 1), q[first + nth // 2], method)
            search[RANK] = upper if nth & 1 else lower
        if search[COUNT] > 0:
            _take_digit(search, digit, bins[search[LEADER] << digits.bits :], own_sums)
    cuda.syncthreads()
    for nth in range(place, wanted, places):
        searches[nth * WORDS + LEADER] = _leader(searches, nth)
    for slot in range(place, wanted << digits.bits, places):
        bins[slot] = 0
    cuda.syncthreads()


@device
def conclude(rules: Rules, asked: Any, slices: int, place: int, nth: int, searches: Any) -> None:
    """`searches` starts at the two for that q."""
    low, high = key_from(rules, searches[KEY]), key_from(rules, searches[WORDS + KEY])
    pair = low, high, searches[POSITION], searches[WORDS + POSITION]
    finish(rules, asked, slices, place, nth, searches[COUNT], pair)
