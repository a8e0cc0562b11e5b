"""Grouped quantiles. `buckets` sorts the labels once, and then there are two ways.

With many columns nothing else is sorted: a group is a list of rows, which go to the network if it
is short, and to a quickselect if it is long. Otherwise each slice is dealt into its groups.
"""

from typing import Any

import numpy as np

from fastgrad._core.backend import Groups, Selected, Selection
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import inputs_of, outputs_of
from fastgrad._cpu.fast.buckets import Buckets
from fastgrad._cpu.fast.groups import kernels
from fastgrad._cpu.fast.groups.tiles import Grouped
from fastgrad._cpu.fast.move.listed import ROWS_AHEAD
from fastgrad._cpu.fast.select import repays_ranks, select
from fastgrad._cpu.fast.select.slicing import FEW_COLUMNS, Sheets, Steps
from fastgrad._inputs.frames import by_strips, in_parts
from fastgrad._runtime.pool import threads_for


def _rounded_up(size: int) -> int:
    """So that new labels seldom need a new plan."""
    return size | (1 << max(size.bit_length() - 3, 0)) - 1


def _positions(buckets: Buckets, n: int) -> np.ndarray:
    """Return where on an axis of length `n` each entry lies, in the order of their labels."""
    if (source := buckets.groups.source) is None:
        return buckets.order()
    positions = buckets.sorted(source, ROWS_AHEAD)
    return positions.clip(0, n - 1, out=positions)  # another thread may have changed the source


def _by_columns(out: Selected, arrays: Any, grouped: Grouped, buckets: Buckets) -> bool:
    sizes, quantiles = buckets.sizes, len(grouped.selection.q)
    least, longest = sizes.min(), _rounded_up(int(sizes.max()))
    short = min(longest, tuning.NETWORK_ACROSS_ROWS[max(grouped.dtype.itemsize, 2)])
    if grouped.shape[2] < FEW_COLUMNS // 2 or not repays_ranks(quantiles, grouped.total, short):
        short = -1
    launches = [kernels.plan_short(grouped, short)] if least <= short else []
    if longest > short:
        taken = range(short + 1, longest + 1)
        launches.append(kernels.plan_long(grouped, taken, threads_for(grouped.work)))
    order = _positions(buckets, arrays[0].shape[1])
    arguments = inputs_of(*arrays), (buckets.starts, order), outputs_of(out), 0
    return sum(launch(*arguments) for launch in launches) > 0


def _select_alone(out: Selected, arrays: Any, grouped: Grouped, order: Any, place: int) -> bool:
    """Select from one huge group, on all threads. `order` has the positions of its entries."""
    views = [None if array is None else array[:, place] for array in in_parts(out, grouped.total)]
    found = Selected(*[None if view is None else np.empty_like(view, order="C") for view in views])
    any_empty = select(found, *arrays, grouped.selection._replace(axes=(0,)))
    if found.index is not None and found.index.min() >= 0:
        found.index[...] = order[found.index]
    for view, array in zip(views, found, strict=True):
        if view is not None:
            view[...] = array
    return any_empty


def _by_slices(out: Selected, arrays: Any, grouped: Grouped, buckets: Buckets) -> bool:
    (layers, n, columns), steps, any_empty = grouped.shape, grouped.results, False
    sizes, starts = buckets.sizes, buckets.starts
    is_sourced = buckets.groups.source is not None
    order: Any = (
        _positions(buckets, arrays[0].shape[1]) if grouped.return_index or is_sourced else None
    )
    in_order = (lambda line: line.take(order[:n])) if is_sourced else buckets.sorted
    longest = min(_rounded_up(int(sizes.max())), max(n // tuning.HUGE_SHARE, tuning.HUGE_GROUP))
    huge = np.flatnonzero(sizes > longest).tolist()
    one = grouped._replace(shape=(1, n, 1), is_sorted=True)
    launch = kernels.plan_long(one, range(longest + 1), threads_for(one.work))
    for layer, column in np.ndindex(layers, columns):
        lines = [a if a is None else in_order(a[layer, :, column]) for a in arrays]
        origin = layer * steps.layer + column * steps.column
        any_empty |= launch(inputs_of(*lines), (starts, order), outputs_of(out), origin)
        for group in huge:
            members = slice(starts[group], starts[group + 1])
            *own, positions = (a if a is None else a[members] for a in (*lines, order))
            any_empty |= _select_alone(out, own, grouped, positions, origin + group * steps.along)
    return any_empty


@by_strips
def select_groups(
    out: Selected, x: np.ndarray, where: np.ndarray | None, selection: Selection, groups: Groups
) -> bool:
    sheets = Sheets(x.shape, selection.axes)
    x, where = sheets.of(x), None if where is None else sheets.of(where)
    (layers, _, columns), n, steps = x.shape, len(groups.labels), Steps(*x.strides)
    is_lengthwise = columns < FEW_COLUMNS // 2 or abs(steps.along) < abs(steps.column)
    deals = layers * columns == 1 or (is_lengthwise and n >= tuning.DEALT_LENGTH)
    layout = (layers, n, columns), steps, None if where is None else Steps(*where.strides), x.dtype
    results = sheets.result_steps(groups.number), groups.number, layers * columns * groups.number
    grouped = Grouped(*layout, selection, out.index is not None, *results)
    return (_by_slices if deals else _by_columns)(out, (x, where), grouped, Buckets(groups))
