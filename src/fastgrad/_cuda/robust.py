"""The twins of `_cpu/robust.py`, with a thread for each slice, or for each entry.

Each is made for one step of `_math`, which is given by its module and its name.
"""

import sys
from typing import Any

from fastgrad._core.records import Recipe
from fastgrad._cuda.decorators import variants
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.intrinsics import device_copy
from fastgrad._cuda.walk import first_item, grid_step, place_of, split
from fastgrad._math.statistics import ROBUST


def _on_device(module: str, name: str) -> Any:
    return device_copy(getattr(sys.modules[module], name))


@variants
def summariser(name: str) -> Any:
    formula = device_copy(ROBUST[name].formula)

    @cuda.jit
    def summarise(slices: int, out: Any, x: Any, work: Any, recipe: Recipe) -> None:
        for i in range(first_item(), slices, grid_step()):
            o, k = split(i, x.shape[2])
            found = formula((x[o, :, k], work[i], i), recipe)
            for nth in range(len(found)):
                out[nth, i] = found[nth]

    return summarise


@variants
def entry_mapper(module: str, name: str) -> Any:
    step = _on_device(module, name)

    @cuda.jit
    def map_entries(
        size: int, out: Any, x: Any, rows: Any, counts: Any, index: Any, recipe: Recipe
    ) -> None:
        for item in range(first_item(), size, grid_step()):
            o, j, k, i = place_of(x, item)
            out[o, j, k] = step(x[o, j, k], j, i, (rows, counts, index, recipe))

    return map_entries


@variants
def slice_mapper(module: str, name: str) -> Any:
    step = _on_device(module, name)

    @cuda.jit
    def map_slices(
        slices: int, out: Any, x: Any, rows: Any, counts: Any, index: Any, recipe: Recipe
    ) -> None:
        for i in range(first_item(), slices, grid_step()):
            o, k = split(i, x.shape[2])
            step(out[o, :, k], x[o, :, k], i, (rows, counts, index, recipe))

    return map_slices
