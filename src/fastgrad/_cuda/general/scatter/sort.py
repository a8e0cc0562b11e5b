"""A stable radix sort of int64 keys, each with a payload. A thread takes one chunk, in order."""

from typing import Any

from fastgrad._core.dtypes import INT64
from fastgrad._cuda import tuning
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import first_item, grid_step

_BITS = 5
_DIGITS = 2**_BITS


@cuda.jit
def add_chunks(chunks: int, chunk: int, counts: Any, totals: Any) -> None:
    for i in range(first_item(), chunks, grid_step()):
        total = 0
        for j in range(i * chunk, min((i + 1) * chunk, len(counts))):
            total += counts[j]
        totals[i] = total


@cuda.jit
def scan_chunks(chunks: int, chunk: int, counts: Any, starts: Any) -> None:
    for i in range(first_item(), chunks, grid_step()):
        total = starts[i] if i else 0
        for j in range(i * chunk, min((i + 1) * chunk, len(counts))):
            counts[j], total = total, total + counts[j]


def _scan(queue: Queue, counts: View) -> None:
    """Replace each count by the sum of those before it."""
    chunk = max(tuning.SORT_CHUNK, _DIGITS)
    chunks = -(-counts.size // chunk)
    starts = queue.empty((chunks,), INT64)
    if chunks > 1:
        queue.run(add_chunks, chunks, chunk, counts, starts)
        _scan(queue, starts)
    queue.run(scan_chunks, chunks, chunk, counts, starts)


@cuda.jit
def count_digits(chunks: int, chunk: int, shift: int, keys: Any, counts: Any) -> None:
    for i in range(first_item(), chunks, grid_step()):
        for digit in range(_DIGITS):
            counts[digit * chunks + i] = 0
        for j in range(i * chunk, min((i + 1) * chunk, len(keys))):
            counts[(keys[j] >> shift & _DIGITS - 1) * chunks + i] += 1


@cuda.jit
def move_by_digit(
    chunks: int,
    chunk: int,
    shift: int,
    starts: Any,
    keys: Any,
    load: Any,
    new_keys: Any,
    new_load: Any,
) -> None:
    for i in range(first_item(), chunks, grid_step()):
        for j in range(i * chunk, min((i + 1) * chunk, len(keys))):
            slot = (keys[j] >> shift & _DIGITS - 1) * chunks + i
            to = starts[slot]
            starts[slot] = to + 1
            new_keys[to], new_load[to] = keys[j], load[j]


def stable_sort(queue: Queue, keys: View, payload: View, bound: int) -> tuple[View, View]:
    """Keys lie in `[0, bound)`. The inputs are overwritten."""
    chunk = tuning.SORT_CHUNK
    chunks = -(-keys.size // chunk)
    counts = queue.empty((_DIGITS * chunks,), INT64)
    pair, spare = (keys, payload), (queue.empty(keys.shape, INT64), queue.empty(keys.shape, INT64))
    for shift in range(0, (bound - 1).bit_length(), _BITS):
        queue.run(count_digits, chunks, chunk, shift, pair[0], counts)
        _scan(queue, counts)
        queue.run(move_by_digit, chunks, chunk, shift, counts, *pair, *spare)
        pair, spare = spare, pair
    return pair
