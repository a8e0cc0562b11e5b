"""The twin of `_cpu/topk.py`, with a thread for each line."""

from typing import Any

from fastgrad._cuda.driver import cuda
from fastgrad._cuda.intrinsics import device_copy
from fastgrad._cuda.walk import first_item, grid_step, split
from fastgrad._math import heap

top_positions = device_copy(heap.top_positions)


@cuda.jit
def topk(lines: int, values: Any, index: Any, x: Any, largest: int) -> None:
    for i in range(first_item(), lines, grid_step()):
        o, k = split(i, x.shape[2])
        top_positions(index[o, :, k], x[o, :, k], largest)
        for nth in range(index.shape[1]):
            values[o, nth, k] = x[o, index[o, nth, k], k]
