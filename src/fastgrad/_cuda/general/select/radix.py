"""Radix selection, as the steps that `blocks` and `grids` each put in order.

A search narrows the lower rank's key a digit at a time, and then, among equal keys, its position.
The upper rank is the entry that comes next in the order of (key, position).
"""

from typing import Any

import numpy as np

from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.select.slicing import (
    LARGEST,
    MOST_SLICES,
    PRESENT,
    SPOILED,
    SPOILS,
    Slicing,
    ranks,
    read_key,
)
from fastgrad._cuda.intrinsics import device
from fastgrad._cuda.walk import Walk

# The words of a search. KEY and POSITION grow a digit at a time; keys are shifted up to start at 0.
COUNT, RANK, KEY, POSITION, TIED, SPAN, NEXT_KEY, NEXT_POSITION = range(8)
WORDS = 8
BINS = 256 * MOST_SLICES
COARSE = 16  # a search adds up this many groups of bins before it looks inside one


def plan_digits(slicing: Slicing, bits: int) -> tuple[int, int, int, int]:
    """The bits of a digit, of a key and of a position, and the steps that those take."""
    key_bits = 8 * slicing.dtype.itemsize
    position_bits = (slicing.length - 1).bit_length() * slicing.locates
    return bits, key_bits, position_bits, -(-key_bits // bits) - (-position_bits // bits)


@device
def digit_at(step: int, plan: Any) -> tuple[int, int, int]:
    """The word that a step narrows, the shift of its digit, and how many values that can have."""
    bits, key_bits, position_bits, _ = plan
    word, left = KEY, key_bits - step * bits
    if left <= 0:
        word, left = POSITION, position_bits - (step - (key_bits + bits - 1) // bits) * bits
    return word, max(left - bits, 0), 1 << min(left, bits)


@device
def begin(search: Any) -> None:
    search[COUNT] = search[KEY] = search[POSITION] = 0
    search[NEXT_KEY] = search[NEXT_POSITION] = LARGEST


@device
def _ordinal(key: int, largest: int) -> int:
    return key ^ ~largest if largest == LARGEST else key + largest + 1


@device
def key_of(search: Any, largest: int) -> int:
    return search[KEY] ^ ~largest if largest == LARGEST else search[KEY] - largest - 1


@device
def count_digits(
    within: Walk,
    rules: Any,
    x: Any,
    where: Any,
    a: int,
    b: int,
    positions: Any,
    digit: Any,
    search: Any,
    bins: Any,
) -> None:
    """Count, by their next digit, the entries that agree with the search so far."""
    word, shift, values = digit
    prefix, found, last, run = search[word], key_of(search, rules[0]), 0, 0
    for position in range(positions[0], positions[1], positions[2]):
        key, state = read_key(within, rules, x, where, a, b, position)
        if state == SPOILS:
            search[COUNT] = SPOILED
        if state != PRESENT or (word == POSITION and key != found):
            continue
        value = _ordinal(key, rules[0]) if word == KEY else position
        slot = np.int64(np.uint64(np.int64(value) ^ prefix) >> np.uint64(shift))
        if 0 <= slot < values:
            # Real data repeats its leading digits, and atomics on one address take turns.
            if slot != last and run:
                cuda.atomic.add(bins, last, run)
                run = 0
            last, run = slot, run + 1
    if run:
        cuda.atomic.add(bins, last, run)


@device
def add_up(bins: Any, values: int, place: int, places: int, sums: Any) -> None:
    width = (values + COARSE - 1) // COARSE
    for part in range(place, COARSE, places):
        total = 0
        for slot in range(part * width, min((part + 1) * width, values)):
            total += bins[slot]
        sums[part] = total


@device
def narrow(search: Any, step: int, digit: Any, bins: Any, sums: Any, q: float, method: int) -> None:
    """Take the digit under which the rank falls. The first step also finds the count and rank."""
    word, shift, values = digit
    if step == 0 and search[COUNT] != SPOILED:
        for part in range(COARSE):
            search[COUNT] += sums[part]
        lower, upper, _ = ranks(max(search[COUNT], 1), q, method)
        search[RANK], search[SPAN] = lower, upper - lower
    if search[COUNT] <= 0:
        return
    rank, part = search[RANK], 0
    while rank >= sums[part]:
        rank -= sums[part]
        part += 1
    slot = part * ((values + COARSE - 1) // COARSE)
    while rank >= bins[slot]:
        rank -= bins[slot]
        slot += 1
    search[RANK] = rank
    search[word] |= np.int64(slot) << shift
    if word == KEY:
        search[TIED] = 1 if rank + 1 < bins[slot] else 0


@device
def seek_next(
    within: Walk,
    rules: Any,
    x: Any,
    where: Any,
    a: int,
    b: int,
    positions: Any,
    word: int,
    search: Any,
) -> None:
    """Lower NEXT_KEY, or once that is known NEXT_POSITION, to the least of these positions."""
    if search[COUNT] <= 0 or not search[SPAN]:
        return
    found, least = key_of(search, rules[0]), LARGEST
    if word == NEXT_KEY and search[TIED]:
        search[NEXT_KEY] = found
        return
    wanted, after = search[NEXT_KEY], search[POSITION] if search[TIED] else -1
    for position in range(positions[0], positions[1], positions[2]):
        key, state = read_key(within, rules, x, where, a, b, position)
        if state == PRESENT and word == NEXT_KEY and key > found:
            least = min(least, key)
        elif state == PRESENT and word == NEXT_POSITION and key == wanted and position > after:
            least = min(least, position)
    if least < search[word]:
        cuda.atomic.min(search, word, least)


@device
def conclude(
    search: Any,
    largest: int,
    locates: int,
    place: int,
    slot: int,
    pairs: Any,
    counts: Any,
    index: Any,
) -> None:
    counts[place], some = search[COUNT], search[COUNT] > 0
    pairs[slot] = pairs[slot + 1] = key_of(search, largest)
    if some and search[SPAN]:
        pairs[slot + 1] = search[NEXT_KEY]
    if locates:
        index[slot] = index[slot + 1] = search[POSITION] if some else -1
        if some and search[SPAN]:
            index[slot + 1] = search[NEXT_POSITION]
