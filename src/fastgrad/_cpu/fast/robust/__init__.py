"""The robust statistics. Each driver gives `_core.robust` its own kind of sample.

They stand beside those of `select`, and share its steps. `lanes` sorts many short slices at once,
`rows` keeps a longer one in cache for all its rounds, and `passes` lets all threads share the
longest. Their keys are those of float32 or float64, whatever `x` holds.
"""

from collections.abc import Callable

import numpy as np

from fastgrad._core.backend import Recipe, Selection, Shape, Summary
from fastgrad._core.dtypes import FLOAT64
from fastgrad._core.plans import planner
from fastgrad._core.shapes import broadcast_strides
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.frames import start_of, taking_frames
from fastgrad._cpu.fast.robust import lanes, passes, rows
from fastgrad._cpu.fast.select import suits_brackets, suits_lanes
from fastgrad._cpu.fast.select.slicing import slicing_of
from fastgrad._cpu.memory import address, optional_address
from fastgrad._cpu.pool import threads_for
from fastgrad._cpu.summaries import write_summary


@planner
def _plan(
    shape: Shape,
    strides: Shape,
    dtype: np.dtype,
    where_strides: Shape | None,
    selection: Selection,
    statistic: str,
    recipe: Recipe,
    results: np.dtype,
    threads: int,
) -> Callable[..., bool] | None:
    slicing = slicing_of(shape, strides, dtype, where_strides, selection, False, selection.dtype)
    if suits_lanes(slicing):
        return lanes.plan(slicing, statistic, recipe, results)
    if not suits_brackets(slicing, threads):
        return rows.plan(slicing, statistic, recipe, results, threads)
    return None


@taking_frames
def summarise(
    out: Summary,
    x: np.ndarray,
    where: np.ndarray | None,
    selection: Selection,
    statistic: str,
    recipe: Recipe,
) -> None:
    steps = None if where is None else broadcast_strides(where.shape, where.strides, x.ndim)
    results = FLOAT64 if out.value is None else out.value.dtype
    asked = selection, statistic, recipe, results, threads_for(x.nbytes * tuning.SUMMARY_WORK)
    if run := _plan(x.shape, x.strides, x.dtype, steps, *asked):
        table = np.array([optional_address(array) for array in out], np.int64)
        run(start_of(x), start_of(where), address(table))
    else:
        sample = passes.LongSlices(x, where, selection, statistic)
        write_summary(out, sample.summarise(statistic, recipe))
