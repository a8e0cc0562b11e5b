"""This module is the `Backend` of NumPy's arrays."""

import math

from numpy import ndarray

from fastgrad._core.backend import Lookup, Selected, Selection, Windows
from fastgrad._cpu import elementwise, groups, lookups, robust, slices, summaries, weighted, windows
from fastgrad._cpu import meshgrid as grids
from fastgrad._cpu import set_value as writes
from fastgrad._cpu.choice import plain_or_fast
from fastgrad._cpu.memory import address, constant, empty, export, may_overlap, to_host
from fastgrad._host import asarray

__all__ = ["address", "asarray", "constant", "empty", "export", "may_overlap", "to_host"]


def _written(out: ndarray, *_: object) -> int:
    return out.size


def _gathered(out: ndarray, x: ndarray, index: ndarray, lookup: Lookup) -> int:
    return out.size if x.size <= out.size or x.flags.c_contiguous else x.size


def _scattered(
    out: ndarray, initial: object, index: object, values: object, lookup: Lookup, *_: object
) -> int:
    return out.size + math.prod(lookup.shape)


def _selected(out: object, x: ndarray, where: object, selection: Selection) -> int:
    return x.size * len(selection.q)


def _grouped(out: Selected, x: ndarray, where: object, selection: Selection, _: object) -> int:
    return x.size * len(selection.q) + out.values.size


def _summarised(out: object, x: ndarray, *_: object) -> int:
    return x.size


def _windowed(out: object, x: ndarray, where: object, each: Windows, selection: object) -> int:
    return x.size * math.prod(each.size)


# Each kernel's name, its plain function, and how many elements that would pass over.
copy = plain_or_fast("copy", elementwise.copy, _written)
meshgrid = plain_or_fast("meshgrid", grids.fill_grid, _written)
set_value = plain_or_fast("set_value", writes.write_window, _written)
set_value_grad = plain_or_fast("set_value_grad", writes.cut_window, _written)
# The order of additions differs between the two, so the shape alone must decide.
sum_axes = plain_or_fast(
    "sum_axes", grids.sum_axes, lambda out, source: source.size, by_size_alone=True
)
in_range = plain_or_fast("in_range", lookups.in_range, _written)
gather = plain_or_fast("gather", lookups.gather, _gathered)
scatter = plain_or_fast("scatter", lookups.scatter, _scattered)
select = plain_or_fast("select", slices.select, _selected)
select_groups = groups.without_absent(
    plain_or_fast("select_groups", groups.select_groups, _grouped)
)
select_weighted = plain_or_fast("select_weighted", weighted.select_weighted, _summarised)
select_grad = plain_or_fast("select_grad", slices.select_grad, _written)
select_windows = plain_or_fast("select_windows", windows.select_windows, _windowed)
select_windows_grad = windows.select_windows_grad
summarise = plain_or_fast("summarise", summaries.summarise, _summarised)
reals, keep_within, deviations = summaries.reals, summaries.keep_within, summaries.deviations
nanmad_grad = summaries.on_threads(robust.nanmad_grad)
trimmed_mean_grad = summaries.on_threads(robust.trimmed_mean_grad)
sigma_clipped_stats_grad = summaries.on_threads(robust.sigma_clipped_stats_grad)
fill_empty, keep_unreached = elementwise.fill_empty, elementwise.keep_unreached
mark_skipped = elementwise.mark_skipped
mark_ties = plain_or_fast("mark_ties", elementwise.mark_ties, _written)
divide = plain_or_fast("divide", elementwise.divide, _written)
keep_ties = plain_or_fast("keep_ties", elementwise.keep_ties, _written)
