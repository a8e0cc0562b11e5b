"""Short slices: a thread reads one into a local array, and sorts that in its registers."""

from typing import Any

import numpy as np

from fastgrad._core.backend import SPOILED
from fastgrad._cuda import tuning
from fastgrad._cuda.decorators import variants
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.select.finish import Wanted, finish, ranks
from fastgrad._cuda.general.select.slicing import PRESENT, SPOILS, Rules, Slicing, read_key
from fastgrad._cuda.intrinsics import device, sorter
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, power_of_two


@device
def _position(within: Walk, rules: Rules, entries: Any, key: int, rank: int) -> int:
    """Return where a stable sort finds `rank`, which has `key`."""
    for position in range(within[0][0]):
        other, state = read_key(within, rules, entries, position)
        rank -= int(state == PRESENT and other < key)
    for position in range(within[0][0]):
        other, state = read_key(within, rules, entries, position)
        rank -= int(state == PRESENT and other == key)
        if rank < 0:
            return position
    return -1


@device
def _key_at(keys: Any, run: int, length: int, rank: int) -> int:
    """Read one sorted run, or search two for how many of the least keys the first one holds."""
    if length <= run:
        return np.int64(keys[rank])
    taken, most = max(rank + 1 - run, 0), min(rank + 1, run)
    while taken < most:
        middle = (taken + most) >> 1
        if keys[middle] < keys[run + rank - middle]:
            taken = middle + 1
        else:
            most = middle
    first = np.int64(keys[taken - 1] if taken else keys[run + rank])
    return max(first, np.int64(keys[run + rank - taken])) if taken <= rank else first


@variants
def _selector(run: int, key_name: str) -> Any:
    """It sorts up to two runs. The network for one twice as long would spill registers."""
    key_type, room = np.dtype(key_name).type, 2 * run
    sort, filler = sorter(run), int(np.iinfo(key_type).max)

    @cuda.jit
    def select_by_thread(
        slices: int,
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
        asked, length = (request, q, numbers, values, index, weights, any_empty), within[0][0]
        keys = cuda.local.array(room, key_type)
        for i in range(first_item(), slices, grid_step()):
            a, b, place = offsets(kept, i)
            entries, count, spoiled = (x, where, a, b), 0, False
            for position in range(length):
                key, state = read_key(within, rules, entries, position)
                keys[position] = key if state == PRESENT else filler
                count += int(state == PRESENT)
                spoiled |= state == SPOILS
            for position in range(length, run if length <= run else room):
                keys[position] = filler
            for start in range(0, length, run):
                sort(keys[start:])
            for nth in range(request.quantiles):
                lower, upper, _ = ranks(max(count, 1), q[nth], request.method)
                low, high = _key_at(keys, run, length, lower), _key_at(keys, run, length, upper)
                if request.return_index:
                    lower = _position(within, rules, entries, low, lower)
                    upper = _position(within, rules, entries, high, upper)
                pair = low, high, lower, upper
                finish(rules, asked, slices, place, nth, SPOILED if spoiled else count, pair)

    return select_by_thread


def select(queue: Queue, slicing: Slicing, source: Any, asked: Any) -> None:
    size = max(slicing.key_bits // 8, 4)
    run = min(max(16, power_of_two(slicing.length)), tuning.NETWORK_BYTES // size)
    queue.run(_selector(run, f"i{size}"), slicing.slices, *slicing[:3], *source, *asked)
