"""Where each weighted quantile lies. Arrays are (slices, n), and each slice has been sorted."""

import numpy as np
from numba import njit, prange

from fastgrad._core.backend import SPOILED, Selected, Selection, bad_weight
from fastgrad._core.dtypes import FLOAT64, INT64, NOT_A_TIME, is_time
from fastgrad._core.sections import three_axes
from fastgrad._cpu.elementwise import numbers
from fastgrad._cpu.loops import run
from fastgrad._cpu.slices import as_floats, as_rows, blank_for, entries, for_loop, write_back
from fastgrad._inputs.frames import by_strips
from fastgrad._math.weights import (
    EXACT_SUMS,
    WEIGHTLESS,
    count_in_units,
    eased,
    finest_unit,
    first_reaching,
    survey,
)


@njit(parallel=True)
def weighted_quantile(
    positions: np.ndarray, weights: np.ndarray, order: np.ndarray, q: np.ndarray
) -> int:
    """`weights` become their running sums. Returns how many of those overflowed."""
    bad = 0
    for i in prange(len(weights)):
        sums = weights[i]
        given, least, most, fraction = survey(sums)
        if given == np.inf:
            bad += 1
        elif count_in_units(sums, finest_unit(given, len(sums))) >= EXACT_SUMS:
            count_in_units(sums, 2.0)
        for j in range(1, len(sums)):
            sums[j] += sums[j - 1]
        total = sums[len(sums) - 1]
        for nth in range(len(q)):
            share = eased(q[nth], least, most, fraction)
            found = order[i, first_reaching(sums, 0.0, total, share)]
            positions[nth, i] = found if total > 0 else WEIGHTLESS
    return bad


_SORTED_AT_ONCE = 2**21  # Ctrl-C has to wait for each of NumPy's sorts


def _stable_order(rows: np.ndarray) -> np.ndarray:
    """Large ones by halves. NumPy merges two sorted runs in one pass."""
    if rows.size <= _SORTED_AT_ONCE:
        return np.argsort(rows, kind="stable")
    if len(rows) > 1:
        return np.vstack([_stable_order(half) for half in np.array_split(rows, 2)])
    left, right = np.array_split(rows, 2, 1)
    runs = np.hstack([_stable_order(left), _stable_order(right) + left.size])[0]
    return runs[np.argsort(rows[0, runs], kind="stable")][None]


def write_picks(out: Selected, x: np.ndarray, selection: Selection, positions: np.ndarray) -> bool:
    """Write the results from a position for each `q` and slice. Say whether a slice was empty."""
    order, (outer, n, inner) = three_axes(x.shape, selection.axes)
    places = np.maximum(positions, 0).reshape(-1, outer, 1, inner)
    picked = np.take_along_axis(x.transpose(order).reshape(1, outer, n, inner), places, 2)
    found = for_loop(out, selection, positions.shape)
    with np.errstate(invalid="ignore"):
        found.values[...] = numbers(picked).reshape(positions.shape) + 0  # minus zero becomes zero
    found.values[positions < 0] = blank_for(out)
    if out.index is not None:
        found.index[...], found.weight[...] = np.maximum(positions, -1)[..., None], 0
    if out.counts is not None:  # which say only whether there are values
        found.counts[...] = np.where(positions[0] == SPOILED, SPOILED, positions[0] >= 0)
    write_back(out, found)
    return bool((positions[0] == WEIGHTLESS).any())


@by_strips
def select_weighted(
    out: Selected,
    x: np.ndarray,
    where: np.ndarray | None,
    selection: Selection,
    weights: np.ndarray,
) -> bool:
    slices, kept = entries(x, where, selection)
    is_nan = kept & (slices == NOT_A_TIME if is_time(x.dtype) else slices != slices)
    weights = as_rows(np.broadcast_to(numbers(weights), x.shape), selection.axes)
    with np.errstate(invalid="ignore"):
        counted = kept & ~is_nan if selection.skip_nan else kept
        weights = np.where(counted, weights, 0).astype(FLOAT64)
    if not 0 <= weights.min() <= weights.max() < np.inf:
        raise bad_weight()
    order, q = _stable_order(slices), as_floats(selection.q)
    positions = np.empty((len(q), len(slices)), INT64)
    weights = np.take_along_axis(weights, order, 1)
    if run(weighted_quantile, weights.nbytes, positions, weights, order, q):
        raise bad_weight()
    if not selection.skip_nan:
        positions[:, is_nan.any(1)] = SPOILED
    return write_picks(out, x, selection, positions)
