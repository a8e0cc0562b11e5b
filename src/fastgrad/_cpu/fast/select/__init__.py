"""Medians and quantiles, by one of four algorithms.

`lanes` takes many short slices at once, and `rows` runs a quickselect on each longer one. All
threads share the longest: in `bins` for narrow values or many `q`, and else in `brackets`. Each is
a driver that puts the same steps in order: `load`, `encode`, then a `network`, `bisect` or a
`quickselect`, then `locate` and `finish`.
"""

import math
from collections.abc import Callable

import numpy as np

from fastgrad._core.backend import Selected, Selection
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import inputs_of, outputs_of, taking_frames
from fastgrad._cpu.fast.select import bins, brackets, lanes, rows
from fastgrad._cpu.fast.select.slicing import Layout, Slicing, layout_of, slicing_of
from fastgrad._runtime.plans import planner
from fastgrad._runtime.pool import threads_for


def repays_ranks(quantiles: int, slices: int, length: int) -> bool:
    """Planning lanes tabulates the ranks for each `q` and count, which only many slices repay."""
    return quantiles <= max(tuning.FEW_QUANTILES, slices // 8) and length * quantiles <= 2**18


def suits_lanes(slicing: Slicing) -> bool:
    length, size = slicing.length, max(slicing.keyed.itemsize, 2)
    limits = tuning.NETWORK_ACROSS_ROWS if slicing.across else tuning.NETWORK_ALONG_ROWS
    if lanes.bisects(slicing):
        limits = tuning.BISECTED_ACROSS_ROWS if slicing.across else tuning.BISECTED_ALONG_ROWS
    fills_lanes = slicing.count >= 4 or length <= 32
    repays = repays_ranks(slicing.quantiles, slicing.count, length)
    longest = min(limits[size] * min(slicing.quantiles, 4), tuning.LONGEST_NETWORK)
    return length <= longest and fills_lanes and repays


def suits_brackets(slicing: Slicing, threads: int) -> bool:
    least = tuning.BRACKET_LENGTH * (1 if slicing.across or slicing.count < threads else 4)
    long = slicing.length >= least and not slicing.slices.framed
    return long and slicing.quantiles <= tuning.BRACKETED_QUANTILES


def _suits_bins(slicing: Slicing, threads: int) -> bool:
    """They read each slice on its own, and scan it again for each position."""
    size, most = slicing.dtype.itemsize, tuning.FEW_QUANTILES if slicing.return_index else math.inf
    is_urgent = slicing.count < threads or slicing.quantiles > tuning.BRACKETED_QUANTILES
    is_long = slicing.length * (4 if is_urgent else 1) >= tuning.BINNED_LENGTH[size]
    repays = tuning.BINNED_QUANTILES[size] <= slicing.quantiles <= most
    return is_long and slicing.are_apart and repays and not slicing.slices.framed


def _plan(
    layout: Layout, selection: Selection, return_index: bool, threads: int
) -> Callable[..., bool]:
    slicing = slicing_of(*layout, selection, return_index)
    if suits_lanes(slicing):
        return lanes.plan(slicing)
    if _suits_bins(slicing, threads):
        return bins.plan(slicing, threads)
    if suits_brackets(slicing, threads):
        return brackets.Brackets(slicing)
    return rows.plan(slicing, threads)


_plan_for_few = planner(_plan)
_plan_for_many = planner(_plan, remembered=2)  # a plan grows with the number of q


@taking_frames
def select(out: Selected, x: np.ndarray, where: np.ndarray | None, selection: Selection) -> bool:
    threads = threads_for(x.nbytes * tuning.SELECT_WORK)
    plan = _plan_for_few if len(selection.q) <= tuning.FEW_QUANTILES else _plan_for_many
    run = plan(layout_of(x, where), selection, out.index is not None, threads)
    return run(inputs_of(x, where), outputs_of(out))
