"""Filters and moving statistics, by one of three algorithms on `tiles` of keys.

`networks` runs a sorting network on many neighbouring windows at once, and suits small ones.
`histograms` takes large rectangles of bytes. `sliding` moves a set of ranks over a tile, takes any
window, and alone finds positions.
"""

from collections.abc import Callable

import numpy as np

from fastgrad._core.backend import Selected, Selection, Shape, Windows
from fastgrad._core.shapes import broadcast_strides
from fastgrad._cpu import quantile_filter as plain
from fastgrad._cpu.fast.windows import histograms, networks, sliding
from fastgrad._cpu.fast.windows.tiles import Request
from fastgrad._cpu.memory import address, optional_address
from fastgrad._runtime.plans import planner

_MOST_AXES = 3  # that a tile's windows span


def _plan(
    shape: Shape,
    strides: Shape,
    dtype: np.dtype,
    where_strides: Shape | None,
    windows: Windows,
    selection: Selection,
    locates: bool,
) -> Callable[..., bool] | None:
    request = Request(shape, strides, dtype, where_strides, windows, selection)
    if len(request.spanned) > _MOST_AXES:
        return None
    if locates:
        return sliding.plan(request)
    return networks.plan(request) or histograms.plan(request) or sliding.plan(request)


_remembered = planner(_plan, remembered=16)  # a plan grows with its window


def select_windows(
    out: Selected, x: np.ndarray, where: np.ndarray | None, windows: Windows, selection: Selection
) -> bool:
    steps = None if where is None else broadcast_strides(where.shape, where.strides, x.ndim)
    run = _remembered(x.shape, x.strides, x.dtype, steps, windows, selection, out.pairs is not None)
    if run is None:
        return plain.select_windows(out, x, where, windows, selection)
    return run(address(x), optional_address(where), *map(optional_address, out))
