"""Short slices: a thread reads one into a local array, and sorts that in its registers."""

import functools
from typing import Any

import numpy as np

from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.select.slicing import PRESENT, SPOILED, SPOILS, Slicing, ranks, read_key
from fastgrad._cuda.intrinsics import device, sorter
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, power_of_two


@device
def _position(
    within: Walk, rules: Any, x: Any, where: Any, a: int, b: int, key: int, rank: int
) -> int:
    """Where a stable sort finds `rank`, which has `key`."""
    for position in range(within[0][0]):
        other, state = read_key(within, rules, x, where, a, b, position)
        rank -= int(state == PRESENT and other < key)
    for position in range(within[0][0]):
        other, state = read_key(within, rules, x, where, a, b, position)
        rank -= int(state == PRESENT and other == key)
        if rank < 0:
            return position
    return -1


@functools.cache
def _selector(capacity: int, key_name: str) -> Any:
    key_type = np.dtype(key_name).type
    sort, filler = sorter(capacity), int(np.iinfo(key_type).max)

    @cuda.jit
    def select_by_thread(
        slices: int,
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
        method, locates = asked
        keys = cuda.local.array(capacity, key_type)
        for i in range(first_item(), slices, grid_step()):
            a, b, place = offsets(kept, i)
            count, spoiled = 0, False
            for position in range(capacity):
                keys[position] = filler
            for position in range(within[0][0]):
                key, state = read_key(within, rules, x, where, a, b, position)
                spoiled |= state == SPOILS
                if state == PRESENT:
                    keys[position] = key
                    count += 1
            sort(keys)
            counts[place] = SPOILED if spoiled else count
            for nth in range(len(q)):
                pair = ranks(max(count, 1), q[nth], method)
                for end in range(2):
                    rank, slot = pair[1] if end else pair[0], 2 * (nth * slices + place) + end
                    key = np.int64(keys[rank]) if count else 0
                    pairs[slot] = key
                    if locates:
                        index[slot] = (
                            -1 if spoiled else _position(within, rules, x, where, a, b, key, rank)
                        )

    return select_by_thread


def select(queue: Queue, slicing: Slicing) -> None:
    key_name = "i8" if slicing.dtype.itemsize == 8 else "i4"
    kernel = _selector(max(16, power_of_two(slicing.length)), key_name)
    queue.run(kernel, slicing.slices, *slicing.arguments)
