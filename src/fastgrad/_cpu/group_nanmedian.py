"""`nanmedian` of each group. `x` is seen as (slices, n), with the entries sorted by label."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, prange

from fastgrad._core.backend import Groups, Selected, Selection
from fastgrad._core.dtypes import INT64, blank_of, is_time
from fastgrad._core.sections import three_axes
from fastgrad._cpu.lookups import as_int64
from fastgrad._cpu.loops import run
from fastgrad._cpu.slices import (
    as_floats,
    between,
    blank_for,
    entries,
    for_loop,
    without_nat,
    write_back,
)
from fastgrad._inputs.frames import by_strips, in_parts
from fastgrad._math.order import ranks
from fastgrad._math.quickselect import pair_at, stable_position


@njit(parallel=True)
def group_nanmedian(
    out: np.ndarray,
    x: np.ndarray,
    kept: np.ndarray,
    work: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    inner: int,
    index: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    q: np.ndarray,
    method: int,
    blank: float,
    seed: int,
) -> int:
    """A group lies between two `starts`, and `order` says where each entry came from.

    Results go by (q, outer, group, inner). The rest is as in `nanmedian`.
    """
    groups, blanks = len(starts) - 1, 0
    for place in prange(len(x) * groups):
        rest, k = divmod(int(np.int64(place)), inner)
        o, group = divmod(rest, groups)
        i, start, stop = o * inner + k, starts[group], starts[group + 1]
        own, is_kept = x[:, start:stop], kept[:, start:stop]
        values, count = work[i, start:stop], 0
        for j in range(stop - start):
            values[count] = value = own[i, j]
            count += is_kept[i, j] & (value == value)
        if len(counts):
            counts[place] = count
        blanks += count == 0
        for nth in range(len(q)):
            out[nth, place], weight, first, second = blank, 0.0, -1, -1
            if count > 0:
                lower, upper, weight = ranks(count, q[nth], method)
                a, b = pair_at(values, count, lower, upper, seed)
                if weight == 0:
                    out[nth, place] = a
                else:
                    out[nth, place] = between(out[nth, place], a, b, weight, method)
                if len(index):
                    first = order[start + stable_position(own, is_kept, i, a, lower)]
                    second = order[start + stable_position(own, is_kept, i, b, upper)]
            if len(index):
                index[nth, place, 0], index[nth, place, 1] = first, second
                weights[nth, place] = weight
    return blanks


_WORK = 16  # bytes that a copy moves while selection passes over one
_FEW_GROUPS = 2**12


@by_strips
def select_groups(
    out: Selected, x: np.ndarray, where: np.ndarray | None, selection: Selection, groups: Groups
) -> bool:
    labels = as_int64(groups.labels)
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(groups.number + 1))
    if starts[-1] < len(labels):
        raise groups.too_large(int(groups.labels.max()))
    order = order if groups.source is None else groups.source[order]
    slices, kept = (array[:, order] for array in entries(x, where, selection))
    if is_time(x.dtype):
        kept, _ = without_nat(slices, kept, skip_nan=True)
    found = for_loop(out, selection, (len(selection.q), len(slices) * groups.number))
    work = np.empty_like(slices, order="C")
    layout = order, starts, three_axes(x.shape, selection.axes)[1][2]
    request = as_floats(selection.q), selection.method, blank_for(out), id(work)
    arguments = found.values, slices, kept, work, *layout, *found[1:], *request
    blanks = run(group_nanmedian, _WORK * slices.nbytes, *arguments)
    write_back(out, found)
    return blanks > 0


def without_absent(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel has several words of scratch for each group. Hide those that no label names."""

    def run(
        out: Selected, x: np.ndarray, where: object, selection: Selection, groups: Groups
    ) -> bool:
        if groups.number <= max(len(groups.labels) // 4, _FEW_GROUPS):
            return kernel(out, x, where, selection, groups)
        labels = np.maximum(as_int64(groups.labels), -1)
        if labels.max() >= groups.number:
            raise groups.too_large(int(groups.labels.max()))
        is_named = np.zeros(groups.number + 1, bool)
        is_named[labels] = is_named[0] = True
        if 2 * np.count_nonzero(is_named) > groups.number:
            return kernel(out, x, where, selection, groups)

        named, numbers = np.flatnonzero(is_named[:-1]), np.empty(groups.number + 1, INT64)
        numbers[named], numbers[-1] = np.arange(len(named)), -1
        wholes = in_parts(out, groups.number, three_axes(x.shape, selection.axes)[1][2])
        parts = Selected(*[whole if whole is None else whole.take(named, 1) for whole in wholes])
        kernel(parts, x, where, selection, Groups(numbers[labels], len(named), groups.source))
        for whole, part, blank in zip(
            wholes, parts, (blank_of(out.values.dtype), -1, 0, 0), strict=True
        ):
            if whole is not None:
                whole[...] = np.array(blank, whole.dtype)
                whole[:, named] = part
        return True

    return run
