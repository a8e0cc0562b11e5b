"""Weighted quantiles, by histograms of the weights.

`narrow` gives each slice to a thread, and in `shared` all threads take one long slice. A bad weight
is left to the plain loop, which judges and reports it.
"""

from typing import Any

import numpy as np

from fastgrad._core.backend import Selected, Selection
from fastgrad._core.dtypes import INT64
from fastgrad._cpu import weighted_quantile as plain
from fastgrad._cpu.elementwise import numbers
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import inputs_of
from fastgrad._cpu.fast.select.slicing import Sheets, Steps
from fastgrad._cpu.fast.weighted import narrow, shared
from fastgrad._cpu.fast.weighted.entries import WeightedLayout
from fastgrad._inputs.frames import by_strips
from fastgrad._runtime.pool import threads_for


def _positions(
    x: np.ndarray, where: np.ndarray | None, selection: Selection, weights: np.ndarray
) -> np.ndarray | None:
    sheets = Sheets(x.shape, selection.axes)
    x = sheets.of(x)
    weights = sheets.of(numbers(weights))
    where = where if where is None else sheets.of(where)
    strides: Any = [
        None if array is None else Steps(*array.strides) for array in (x, where, weights)
    ]
    layout = WeightedLayout._make([x.shape, *strides, x.dtype, weights.dtype])
    results = sheets.result_steps(1)
    (layers, n, columns), arrays = x.shape, (x, where, weights)
    positions = np.empty((len(selection.q), layers * columns), INT64)
    threads = threads_for(64 * x.size)
    if n < tuning.SHARED_LENGTH * (1 if layers * columns < threads else 2):
        launch = narrow.plan(layout, selection, results)
        return None if launch(inputs_of(*arrays), positions) else positions
    for layer, column in np.ndindex(layers, columns):
        data = inputs_of(*[array if array is None else array[layer, :, column] for array in arrays])
        with np.errstate(all="ignore"):  # a guess at the unit may be far out
            found = shared.positions(layout, selection, data, threads)
        if found is None:
            return None
        positions[:, layer * results.layer + column * results.column] = found
    return positions


@by_strips
def select_weighted(
    out: Selected,
    x: np.ndarray,
    where: np.ndarray | None,
    selection: Selection,
    weights: np.ndarray,
) -> bool:
    if (positions := _positions(x, where, selection, weights)) is not None:
        return plain.write_picks(out, x, selection, positions)
    return plain.select_weighted(out, x, where, selection, weights)
