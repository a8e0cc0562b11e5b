"""Any array as the floats that the robust statistics work on, and elementwise steps on those."""

import math
from typing import Any

from fastgrad._core.backend import Selection
from fastgrad._core.sections import sandwich
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.entries import entries_of
from fastgrad._cuda.general.formats import Number, number_of
from fastgrad._cuda.general.select.finish import value_of
from fastgrad._cuda.general.select.slicing import PRESENT, Rules, read_key
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, first_item, grid_step, place_of


@cuda.jit
def read_reals(
    size: int, places: Walk, rules: Rules, x: Any, where: Any, number: Number, out: Any
) -> None:
    for i in range(first_item(), size, grid_step()):
        key, state = read_key(places, rules, (x, where, 0, 0), i)
        out[i] = value_of(rules, number, key) if state == PRESENT else math.nan


@cuda.jit
def copy_within(size: int, out: Any, x: Any, lower: Any, upper: Any) -> None:
    for item in range(first_item(), size, grid_step()):
        o, j, k, i = place_of(x, item)
        value = x[o, j, k]
        out[item] = value if lower[i] <= value <= upper[i] and abs(value) < math.inf else math.nan


@cuda.jit
def subtract_centres(size: int, out: Any, x: Any, centre: Any) -> None:
    for item in range(first_item(), size, grid_step()):
        o, j, k, i = place_of(x, item)
        out[item] = abs(x[o, j, k] - centre[i])


def reals(queue: Queue, x: View, where: View | None, selection: Selection) -> View:
    x, (order, shape) = queue.aligned(x), sandwich(x.shape, selection.axes)
    skips = where is not None or selection.nodata is not None
    if x.dtype == selection.dtype and not skips and x.transpose(order).layout.dense:
        return x.transpose(order).reshape(shape)
    out = queue.empty(shape, selection.dtype)
    queue.run(
        read_reals, x.size, *entries_of(queue, x, where, selection, order), number_of(x.dtype), out
    )
    return out


def keep_within(queue: Queue, out: View, x: View, lower: View, upper: View) -> None:
    queue.run(copy_within, x.size, out, x.shaped(x.shape), lower, upper)


def deviations(queue: Queue, out: View, x: View, centre: View) -> None:
    queue.run(subtract_centres, x.size, out, x.shaped(x.shape), centre)
