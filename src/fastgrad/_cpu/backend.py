"""This module is the `Backend` of NumPy's arrays. It gives each call to a plain loop or the engine.

The engine takes longer to compile, and leans on Numba's internals. So the loops take small calls,
and every call where it cannot be had or `FASTGRAD_PLAIN_LOOPS=1` turns it off.
"""

import functools
import math
import os
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

import numba
from numpy import asanyarray, ndarray

from fastgrad._core.backend import Edges, Groups, Lookup, Selected, Selection, Spans, Ties, Updates
from fastgrad._core.dtypes import kind
from fastgrad._core.records import Windows
from fastgrad._cpu import (
    elementwise,
    group_nanmedian,
    lookups,
    nanmedian,
    quantile_filter,
    robust,
    segment_reduce,
    series,
    weighted_quantile,
)
from fastgrad._cpu import meshgrid as grids
from fastgrad._cpu import set_value as writes
from fastgrad._cpu.memory import constant, empty, export, may_overlap, to_host
from fastgrad._cpu.topk import run_topk
from fastgrad._inputs import asarray
from fastgrad._inputs.arguments import warn
from fastgrad._inputs.scaling import scale
from fastgrad._runtime import limits
from fastgrad._runtime.internals import address
from fastgrad._runtime.machine_code import CannotCompile
from fastgrad._runtime.pool import ledger
from fastgrad._runtime.setup import load

_usable = not numba.config.DISABLE_JIT and os.environ.get("FASTGRAD_PLAIN_LOOPS") != "1"
_elements_so_far: Counter[str] = Counter()  # that each kernel's plain loop has taken on trial
_PLAIN_ONLY = -1  # in place of a size, for a call that the engine cannot take
_recent_sizes: deque[tuple[str, int]] = deque(maxlen=16)


def _is_worth_the_engine(name: str, elements: int) -> bool:
    # A first try is not worth a compile. Many calls are, once they have lost some milliseconds.
    if elements <= limits.TRIAL_CALL and _elements_so_far[name] < limits.TRIAL_TOTAL:
        _elements_so_far[name] += elements
        return False
    # A plain loop is done with a small call before the engine has planned it, unless it has a plan.
    if elements <= limits.NEW_CALL and (name, elements) not in _recent_sizes:
        _recent_sizes.append((name, elements))
        return False
    return True


@functools.cache
def _tuned(name: str) -> Callable[..., Any]:
    try:
        return load("fastgrad._cpu.fast").kernel_named(name)
    except Exception as error:
        raise CannotCompile(f"{type(error).__name__}: {error}") from error


def _give_up(error: CannotCompile) -> None:
    global _usable
    warns, _usable = _usable, False
    if warns:
        warn(
            f"fastgrad's tuned kernels do not compile with Numba {numba.__version__}, so its plain "
            f"loops take over: the same results, more slowly. The cause: {error}"
        )


def engine_compiles() -> bool:
    """Say whether the engine can be used, for a caller that has no plain loop to fall back on."""
    if _usable:
        try:
            _tuned("compile_digits")()
        except CannotCompile as error:
            _give_up(error)
    return _usable


def record(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Return the engine's plan for such a call, or None if it has none."""
    try:
        with ledger.suspended():  # a plan outlasts a busy moment
            return _tuned("Plan")(function, args, kwargs) if _usable else None
    except CannotCompile as error:
        _give_up(error)
    except Exception:  # the call needs its data, or is wrong and will now raise the same itself
        pass
    return None


def plain_or_fast(
    name: str, plain: Callable[..., Any], size: Callable[..., int], by_size_alone: bool = False
) -> Callable[..., Any]:
    """The engine compiles before it changes any input, so `plain` can take over at any point."""

    def run(*arguments: Any) -> Any:
        elements = size(*arguments)
        if elements <= (limits.PLAIN_SUM if by_size_alone else limits.PLAIN_CALL):
            return plain(*arguments)
        if _usable and (by_size_alone or _is_worth_the_engine(name, elements)):
            try:
                return _tuned(name)(*arguments)
            except CannotCompile as error:
                _give_up(error)
        return plain(*arguments)

    return run


__all__ = ["address", "asarray", "constant", "empty", "export", "may_overlap", "scale", "to_host"]


def _written(out: ndarray, *_: object) -> int:
    return out.size


def _gathered(out: ndarray, x: ndarray, index: ndarray, lookup: Lookup) -> int:
    return out.size if x.size <= out.size or x.flags.c_contiguous else x.size


def _scattered(out: ndarray, initial: object, updates: Updates) -> int:
    return out.size + math.prod(updates.lookup.shape)


def _read(out: object, x: ndarray, *_: object) -> int:
    return x.size


def _selected(out: Selected, x: ndarray, where: object, selection: Selection) -> int:
    return x.size * len(selection.q)


def _grouped(out: Selected, x: ndarray, where: object, selection: Selection, groups: Groups) -> int:
    taken = out.values.size // groups.number * groups.labels.size
    return max(x.size * len(selection.q), taken) + out.values.size


def _windowed(out: object, x: ndarray, where: object, each: Windows, selection: object) -> int:
    return x.size * math.prod(each.size)


def _spanned(out: object, x: ndarray, where: object, spans: Spans, *_: object) -> int:
    return x.size * spans.longest if spans.longest < 2**27 else _PLAIN_ONLY  # for the engine's sort


def _reduced(out: ndarray, x: object, edges: Edges, *_: object) -> int:
    return out.size + edges.groups.labels.size * math.prod(out.shape[1:])


def _tied(out: ndarray, x: ndarray | None, edges: Edges, ties: Ties, fill: int) -> int:
    """The engine compares in the lanes that it adds in, and leaves other dtypes to the loop."""
    is_alike = kind(ties.x.dtype) == "f" if x is None else x.dtype == ties.x.dtype
    return _reduced(out, x, edges) if is_alike else _PLAIN_ONLY


def _multiplied(out: ndarray, grad: object, x: ndarray, *_: object) -> int:
    return out.size * x.shape[2]


def _ranked(values: object, index: ndarray, x: ndarray, axis: int, largest: bool) -> int:
    return x.size if index.shape[axis] < 2**29 else _PLAIN_ONLY  # for the engine's sort


# Each kernel's name, its plain function, and how many elements that would pass over.
copy = plain_or_fast("copy", elementwise.copy, _written)
meshgrid = plain_or_fast("meshgrid", grids.run_meshgrid, _written)
set_value = plain_or_fast("set_value", writes.run_set_value, _written)
set_value_grad = plain_or_fast("set_value_grad", writes.run_set_value_grad, _written)
# The order of additions differs between the two, so the shape alone must decide.
sum_axes = plain_or_fast(
    "sum_axes", grids.sum_axes, lambda out, source: source.size, by_size_alone=True
)
in_range = plain_or_fast("in_range", lookups.in_range, _written)
gather = plain_or_fast("gather", lookups.gather, _gathered)
scatter = plain_or_fast("scatter", lookups.scatter, _scattered)
checked_labels, checked_rows = segment_reduce.checked_labels, segment_reduce.checked_rows
reduce_segments = plain_or_fast("reduce_segments", segment_reduce.reduce_segments, _reduced)
add_tied = plain_or_fast("add_tied", segment_reduce.run_add_tied, _tied)
weights_grad = plain_or_fast("weights_grad", segment_reduce.weights_grad, _multiplied)
topk = plain_or_fast("topk", run_topk, _ranked)
select = plain_or_fast("select", nanmedian.select, _selected)
select_groups = group_nanmedian.without_absent(
    plain_or_fast("select_groups", group_nanmedian.select_groups, _grouped)
)
select_weighted = plain_or_fast("select_weighted", weighted_quantile.select_weighted, _read)
select_grad = plain_or_fast("select_grad", nanmedian.select_grad, _written)
select_windows = plain_or_fast("select_windows", quantile_filter.select_windows, _windowed)
select_windows_grad = quantile_filter.select_windows_grad
slide = plain_or_fast("slide", lambda *arguments: None, _spanned)
from_host, bound_spans = asanyarray, series.bound_spans
sort_labels = plain_or_fast("sort_labels", series.sort_labels, len)
summarise = plain_or_fast("summarise", robust.run_summarise, _read)
reals = robust.reals
map_entries = functools.partial(robust.run_map, robust.map_entries)
map_slices = functools.partial(robust.run_map, robust.map_slices)
fill_short, keep_unreached = elementwise.fill_short, elementwise.keep_unreached
mark_kept = elementwise.mark_kept
mark_ties = plain_or_fast("mark_ties", elementwise.mark_ties, _written)
divide = plain_or_fast("divide", elementwise.divide, _written)
keep_ties = plain_or_fast("keep_ties", elementwise.keep_ties, _written)
