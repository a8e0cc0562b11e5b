"""Grouped quantiles. `buckets` sorts the labels once, and then there are two ways.

With many columns nothing else is sorted: a group is a list of rows, which go to the network if it
is short, and to a quickselect if it is long. Otherwise each slice is dealt into its groups.
"""

import numpy as np

from fastgrad._core.backend import Groups, Selected, Selection
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import inputs_of, outputs_of
from fastgrad._cpu.fast.groups import kernels
from fastgrad._cpu.fast.groups.tiles import Grouped
from fastgrad._cpu.fast.move.buckets import Buckets
from fastgrad._cpu.fast.select import select
from fastgrad._cpu.fast.select.slicing import FEW_COLUMNS, Sheets
from fastgrad._inputs.frames import by_strips, in_parts
from fastgrad._runtime.pool import threads_for


def _by_columns(out: Selected, grouped: Grouped) -> bool:
    limit = tuning.NETWORK_ACROSS_ROWS[max(grouped.x.itemsize, 2)]
    fills_lanes = grouped.x.shape[2] >= FEW_COLUMNS // 2
    suits_lanes = fills_lanes and len(grouped.selection.q) <= tuning.FEW_QUANTILES
    is_short = grouped.sizes <= (limit if suits_lanes else -1)
    arrays = inputs_of(grouped.x, grouped.where), outputs_of(out)
    any_empty = is_short.any() and kernels.plan_short(grouped, np.flatnonzero(is_short))(*arrays)
    if not is_short.all():
        any_empty |= kernels.plan_long(grouped, np.flatnonzero(~is_short))(*arrays, 0)
    return bool(any_empty)


def _select_alone(out: Selected, grouped: Grouped, group: int, place: int) -> bool:
    """Select from one huge group of a sorted line, on all threads."""
    start, stop = grouped.starts[group : group + 2]
    views = [None if array is None else array[:, place] for array in in_parts(out, grouped.total)]
    found = Selected(*[None if view is None else np.empty_like(view, order="C") for view in views])
    x, where = (a if a is None else a[0, start:stop, 0] for a in (grouped.x, grouped.where))
    any_empty = select(found, x, where, grouped.selection._replace(axes=(0,)))
    if grouped.order is not None and found.index is not None and found.index.min() >= 0:
        found.index[...] = grouped.order[start + found.index]
    for view, array in zip(views, found, strict=True):
        if view is not None:
            view[...] = array
    return any_empty


def _by_slices(out: Selected, grouped: Grouped, buckets: Buckets) -> bool:
    (layers, n, columns), steps, any_empty = grouped.x.shape, grouped.results, False
    share = n // (4 * threads_for(n * grouped.x.itemsize * tuning.SELECT_WORK))
    is_huge = grouped.sizes > max(share, tuning.HUGE_GROUP)
    others, launch = np.flatnonzero(~is_huge), None
    for layer, column in np.ndindex(layers, columns):
        x, where = (
            None if array is None else buckets.sorted(array[layer, :, column])[None, :, None]
            for array in (grouped.x, grouped.where)
        )
        line = grouped._replace(x=x, where=where, is_sorted=True)  # type: ignore[arg-type]
        origin = layer * steps.layer + column * steps.column
        if len(others):
            launch = launch or kernels.plan_long(line, others)
            any_empty |= launch(inputs_of(x, where), outputs_of(out), origin)
        for group in np.flatnonzero(is_huge).tolist():
            any_empty |= _select_alone(out, line, group, origin + group * steps.along)
    return any_empty


@by_strips
def select_groups(
    out: Selected, x: np.ndarray, where: np.ndarray | None, selection: Selection, groups: Groups
) -> bool:
    sheets = Sheets(x.shape, selection.axes)
    buckets = Buckets(groups)
    x, where = sheets.of(x), None if where is None else sheets.of(where)
    (layers, n, columns), (_, along, between) = x.shape, x.strides
    is_lengthwise = columns < FEW_COLUMNS // 2 or abs(along) < abs(between)
    deals = layers * columns == 1 or (is_lengthwise and n >= tuning.DEALT_LENGTH)
    results = sheets.result_steps(groups.number), layers * columns * groups.number
    order = buckets.order() if out.index is not None or not deals else None
    lists = buckets.sizes, buckets.starts
    grouped = Grouped(x, where, selection, out.index is not None, *results, *lists, order)
    return _by_slices(out, grouped, buckets) if deals else _by_columns(out, grouped)
