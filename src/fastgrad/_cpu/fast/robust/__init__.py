"""The robust statistics. Each driver gives `_math.robust` its own kind of sample.

They stand beside those of `select`, and share its steps. `lanes` sorts many short slices at once,
`rows` keeps a longer one in cache for all its rounds, and `passes` lets all threads share the
longest. Of those, `digests` and `histograms` remember enough to spare most passes.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.records import RANKS, Recipe, Shape, Statistic
from fastgrad._core.shapes import reduced_shape
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import inputs_of, taking_frames
from fastgrad._cpu.fast.robust import digests, histograms, lanes, passes, rows
from fastgrad._cpu.fast.robust.steps import table_of
from fastgrad._cpu.fast.select import suits_brackets, suits_lanes
from fastgrad._cpu.fast.select.slicing import Layout, layout_of, slicing_of
from fastgrad._cpu.robust import write_summary
from fastgrad._inputs.scaling import Scaled
from fastgrad._runtime.plans import planner
from fastgrad._runtime.pool import threads_for


@planner
def _plan(
    layout: Layout,
    selection: Selection,
    statistic: Statistic,
    recipe: Recipe,
    results: np.dtype,
    threads: int,
) -> Callable[..., bool] | None:
    slicing = slicing_of(*layout, selection, False, selection.dtype)
    if suits_lanes(slicing):
        return lanes.plan(slicing, statistic, recipe, results)
    if not suits_brackets(slicing, threads):
        return rows.plan(slicing, statistic, recipe, results, threads)
    return None


@taking_frames
def summarise(
    out: Sequence[Any],
    x: np.ndarray,
    where: np.ndarray | None,
    selection: Selection,
    statistic: Statistic,
    recipe: Recipe,
) -> None:
    results = out[2].dtype
    asked = selection, statistic, recipe, results, threads_for(x.nbytes * tuning.SUMMARY_WORK)
    if run := _plan(layout_of(x, where), *asked):
        run(inputs_of(x, where), table_of(out, statistic))
    else:
        write_summary(out, _in_passes(x, where, selection, statistic, recipe))


def _in_passes(
    x: Any, where: np.ndarray | None, selection: Selection, statistic: Statistic, recipe: Recipe
) -> Any:
    slicing = slicing_of(*layout_of(x, None), selection, False)
    # A digest pays over several rounds, and knows nothing of the entries outside its bounds.
    counted, clipped = x.dtype.itemsize <= 2, recipe.maxiters and RANKS not in statistic.needs
    if not (slicing.length >= tuning.ALONE_LENGTH and slicing.are_apart and (counted or clipped)):
        return passes.LongSlices(x, where, selection, statistic).summarise(statistic, recipe)
    sample = histograms.Histogram if counted else digests.DigestedSlice
    whole = selection._replace(axes=tuple(range(len(selection.axes))))
    slices, masks = (_each_slice(array, x.shape, selection.axes) for array in (x, where))
    samples = (sample(*arrays, whole, statistic) for arrays in zip(slices, masks, strict=True))
    return np.transpose([each.summarise(statistic, recipe) for each in samples])


def _each_slice(array: Any, shape: Shape, axes: Shape) -> list[Any]:
    if type(array) is Scaled:
        return [*map(array.over, _each_slice(array.raw, shape, axes))]
    places = np.ndindex(reduced_shape(shape, axes, False))
    if array is None:
        return [None for _ in places]
    slices = np.moveaxis(np.broadcast_to(array, shape), axes, range(-len(axes), 0))
    return [slices[(*place, ...)] for place in places]
