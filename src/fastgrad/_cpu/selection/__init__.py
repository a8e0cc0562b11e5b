"""The select loop: medians and quantiles, by one of three algorithms.

`lanes` sorts many short slices at once, `rows` runs a quickselect on each longer one, and
`brackets` lets all threads share the longest. They read through `slices` and `encode`, and write
through `finish`.
"""

from collections.abc import Callable

import numpy as np

from fastgrad._backend import Selected, Selection, Shape
from fastgrad._cpu import tuning
from fastgrad._cpu.memory import address, optional_address
from fastgrad._cpu.pool import threads_for
from fastgrad._cpu.runtime import planner
from fastgrad._cpu.selection import brackets, lanes, rows
from fastgrad._cpu.selection.slices import Problem, describe
from fastgrad._shapes import broadcast_strides


def _suits_lanes(problem: Problem) -> bool:
    length, size = problem.within.size, problem.dtype.itemsize
    limit = (tuning.NETWORK_ACROSS_ROWS if problem.across else tuning.NETWORK_ALONG_ROWS)[
        max(size, 2)
    ]
    fills_lanes = problem.kept.size >= 4 or length <= 32
    # Planning tabulates the ranks for each q and count, which only many slices repay.
    quantiles = len(problem.selection.q)
    repays = quantiles <= max(tuning.FEW_QUANTILES, problem.kept.size // 8)
    return length <= limit and fills_lanes and repays and length * quantiles <= 2**18


def _plan(
    shape: Shape,
    strides: Shape,
    dtype: np.dtype,
    where_strides: Shape | None,
    selection: Selection,
    locates: bool,
    threads: int,
) -> Callable[..., bool]:
    problem = describe(shape, strides, dtype, where_strides, selection, locates)
    if _suits_lanes(problem):
        return lanes.plan(problem)
    least = tuning.BRACKET_LENGTH * (1 if problem.across or problem.kept.size < threads else 4)
    if problem.within.size >= least and len(selection.q) <= tuning.FEW_QUANTILES:
        return brackets.Brackets(problem)
    return rows.plan(problem, threads)


_plan_for_few = planner(_plan)
_plan_for_many = planner(_plan, remembered=2)  # a plan grows with the number of q


def select(out: Selected, x: np.ndarray, where: np.ndarray | None, selection: Selection) -> bool:
    steps = None if where is None else broadcast_strides(where.shape, where.strides, x.ndim)
    threads = threads_for(x.nbytes * tuning.SELECT_WORK)
    plan = _plan_for_few if len(selection.q) <= tuning.FEW_QUANTILES else _plan_for_many
    run = plan(x.shape, x.strides, x.dtype, steps, selection, out.pairs is not None, threads)
    return run(address(x), optional_address(where), *map(optional_address, out))
