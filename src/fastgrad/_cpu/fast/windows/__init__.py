"""Filters and moving statistics, by one of four algorithms on `tiles` of keys.

`networks` runs a sorting network on many neighbouring windows at once, and suits small ones.
`histograms` takes large rectangles of bytes. The other two start from the `ranking` of a tile:
`pivots` takes large boxes and disks, and `sliding` any window at all. Windows whose lengths vary
along a line have `spans`, and their MAD has `deviations`.
"""

import numpy as np

from fastgrad._core.backend import Selected, Selection
from fastgrad._core.records import Windows
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import inputs_of, outputs_of
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.select.slicing import layout_of
from fastgrad._cpu.fast.windows import histograms, networks, pivots, sliding
from fastgrad._cpu.fast.windows.tiles import Filtering
from fastgrad._runtime.plans import planner
from fastgrad._runtime.pool import threads_for


def _plan(filtering: Filtering) -> Launch:
    depth, height, _ = filtering.window_over(filtering.spanned_or_last).size
    if histograms.suits(filtering):
        other, steps = histograms.plan, tuning.HISTOGRAM_STEPS
    elif pivots.suits(filtering):
        other, steps = pivots.plan, tuning.PIVOT_STEPS
    else:
        other, steps = sliding.plan, tuning.SLIDING_STEPS if height > 1 else tuning.LINE_STEPS
    # Every plane that a window spans must be ranked.
    return networks.plan(filtering, steps * (depth + 1) // 2) or other(filtering)


_remembered = planner(_plan, remembered=16)  # a plan grows with its window


def select_windows(
    out: Selected, x: np.ndarray, where: np.ndarray | None, windows: Windows, selection: Selection
) -> bool:
    asked = windows, selection, out.index is not None, threads_for(64 * x.size)
    run = _remembered(Filtering(*layout_of(x, where), *asked))
    return run(inputs_of(x, where), outputs_of(out))
