"""Filters and moving statistics, by one of three algorithms on `tiles` of keys.

`networks` runs a sorting network on many neighbouring windows at once, and suits small ones.
`histograms` takes large rectangles of bytes. `sliding` moves a set of ranks over a tile, takes any
window, and alone finds positions.
"""

from collections.abc import Callable

import numpy as np

from fastgrad._core.backend import Selected, Selection
from fastgrad._core.records import Windows
from fastgrad._cpu import quantile_filter as plain
from fastgrad._cpu.fast.arrays import inputs_of, outputs_of
from fastgrad._cpu.fast.select.slicing import layout_of
from fastgrad._cpu.fast.windows import histograms, networks, sliding
from fastgrad._cpu.fast.windows.tiles import Filtering
from fastgrad._runtime.plans import planner

_MOST_AXES = 3  # that a tile's windows span


def _plan(filtering: Filtering, return_index: bool) -> Callable[..., bool] | None:
    if len(filtering.spanned) > _MOST_AXES:
        return None
    if return_index:
        return sliding.plan(filtering)
    return networks.plan(filtering) or histograms.plan(filtering) or sliding.plan(filtering)


_remembered = planner(_plan, remembered=16)  # a plan grows with its window


def select_windows(
    out: Selected, x: np.ndarray, where: np.ndarray | None, windows: Windows, selection: Selection
) -> bool:
    run = _remembered(Filtering(*layout_of(x, where), windows, selection), out.index is not None)
    if run is None:
        return plain.select_windows(out, x, where, windows, selection)
    return run(inputs_of(x, where), outputs_of(out))
