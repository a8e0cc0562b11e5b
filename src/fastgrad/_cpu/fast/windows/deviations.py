"""The MAD of each window along a row, which needs no second sort.

The `k + 1` values that lie nearest to the centre are a run of the sorted window. So the deviation
of rank `k` is the least, over all such runs, of that of the run's farther end. A short window is
sorted by a network, many at a time, and tries every run. A long one is a set, and searches.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import FLOAT32, has_nan, is_wide_integer, kind, number_format, real_dtype
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.arrays import Inputs, Outputs
from fastgrad._cpu.fast.compiler import inline, kernel, midpoint, wide_midpoint
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.select.finish import write_counts
from fastgrad._cpu.fast.vector import Counters, Floats, Integers, Pointer, Table
from fastgrad._cpu.fast.vector.pointers import floats, integers, opaque, shift
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.windows.sets import (
    LINE,
    Tiles,
    change,
    find,
    passed,
    rank_spans,
    results_of,
    tiles_of,
)
from fastgrad._math.networks import sorting
from fastgrad._runtime.plans import planner

_PITCH = LINE + 8  # between the rows of a network, which then do not evict each other


@inline
def _rounded(value: float, narrow: int) -> float:
    return np.float64(np.float32(value)) if narrow else value


@inline
def _smaller(a: float, b: float) -> float:
    return a if a < b else b


@inline
def _larger(a: float, b: float) -> float:
    return a if a > b else b


@inline
def _about_infinity(centre: float, least: float, most: float) -> float:
    """What equals such a centre has no deviation at all, and the rest are infinitely far."""
    return math.inf if centre == centre and least < most else math.nan


class Mads(NamedTuple):
    scale: float
    narrow: bool  # they are worked out in float32


@kernel
def write_mads(
    job: Mads,
    place: int,
    n: int,
    near: Floats,
    far: Floats,
    counts: Integers,
    out: Outputs,
    mads: Pointer,
) -> int:
    """`near` and `far` are the two middle deviations. `mads` is the values in their format."""
    scale, narrow = job.scale, job.narrow
    for i in range(n):
        mad = midpoint(_rounded(abs(near[i]), narrow), _rounded(abs(far[i]), narrow))
        mads[place + i] = _rounded(mad, narrow) / scale
    write_counts(out, place, 1, n, counts)
    return 0


class Job(NamedTuple):
    tiles: Tiles
    mads: Mads
    write: Annotated[Any, write_mads]
    rank: Annotated[Any, rank_spans]
    wide: bool  # the values are integers that floats may round
    unsigned: bool
    rows: int  # of the network
    pairs: Table
    comparators: int


@inline
def _lines(job: Job, scratch: Counters) -> tuple[Floats, Floats, Integers]:
    areas, words = job.tiles.areas, integers(scratch)
    return (
        floats(shift(words, areas.lower)),
        floats(shift(words, areas.upper)),
        shift(words, areas.counts),
    )


@inline
def _search(tiles: Tiles, scratch: Counters, count: int, centre: float, state: Any) -> Any:
    """Gallop from where the last run started. `state` has that, after a cursor for each end."""
    (left, right, start), k = state, (count - 1) >> 1
    values, last = floats(shift(scratch, tiles.areas.values)), count - 1 - k
    # Up to `low`, the lower end of a run is the farther one, and from `high` on the upper end is.
    low, high, step, probe, at_low, at_high = -1, last + 1, 1, min(start, last), math.inf, math.inf
    while high - low > 1:
        left, a = find(tiles, scratch, left, probe)
        right, b = find(tiles, scratch, right, probe + k)
        if values[b] - centre >= centre - values[a]:
            high, at_high, probe = probe, values[b] - centre, probe - step
        else:
            low, at_low, probe = probe, centre - values[a], probe + step
        probe, step = probe if low < probe < high else (low + high) >> 1, 2 * step
    near = far = _smaller(at_low, at_high)
    if not count & 1:  # the next one lies just outside the run, at one end or the other
        far = _larger(at_low, at_high)
        if at_low < at_high and low > 0:
            left, a = find(tiles, scratch, left, low - 1)
            far = _smaller(far, centre - values[a])
        elif at_low >= at_high and high < last:
            right, b = find(tiles, scratch, right, high + k + 1)
            far = _smaller(far, values[b] - centre)
    return near, _larger(near, far), (left, right, max(low, 0))


@kernel
def search_windows(
    start: int,
    stop: int,
    scratch: Counters,
    job: Job,
    data: Inputs,
    out: Outputs,
    starts: Integers,
    stops: Integers,
) -> int:
    tiles, (near, far, counts) = job.tiles, _lines(job, scratch)
    keys, values = (
        integers(shift(scratch, tiles.areas.keys)),
        floats(shift(scratch, tiles.areas.values)),
    )
    for unit in range(start, stop):
        origin, i, last = results_of(tiles, unit)
        while i < last:
            end = i + call(job.rank, tiles, scratch, data, origin, starts + i, stops + i, last - i)
            first, back, front, count, run = starts[i], 0, 0, 0, 0
            middle = left = right = (0, 0)
            while i < end:
                n = min(end - i, LINE)
                for j in range(n):
                    old, back, front = (back, front), starts[i + j] - first, stops[i + j] - first
                    for sign, since, until in (1, old[1], front), (-1, old[0], back):
                        for cell in range(since, until):
                            rank = change(tiles, scratch, cell, sign)
                            count += sign if rank < tiles.nowhere else 0
                            middle = passed(middle, rank, sign)
                            left, right = passed(left, rank, sign), passed(right, rank, sign)
                    near[j], far[j], counts[j] = math.nan, math.nan, count
                    if not count:
                        continue
                    middle, a = find(tiles, scratch, middle, (count - 1) >> 1)
                    middle, b = find(tiles, scratch, middle, count >> 1)
                    centre = _rounded(midpoint(values[a], values[b]), job.mads.narrow)
                    if job.wide:
                        centre = wide_midpoint(keys[a], keys[b], job.unsigned != 0)
                    if abs(centre) < math.inf:
                        near[j], far[j], state = _search(
                            tiles, scratch, count, centre, (left, right, run)
                        )
                        left, right, run = state
                    else:
                        left, a = find(tiles, scratch, left, 0)
                        right, b = find(tiles, scratch, right, count - 1)
                        near[j] = far[j] = _about_infinity(centre, values[a], values[b])
                call(job.write, job.mads, origin + i, n, near, far, counts, out, out.values)
                i += n
    return 0


@inline
def _fill_rows(
    job: Job, scratch: Counters, rows: Floats, starts: Integers, stops: Integers, n: int
) -> None:
    """Give each window a column, padded with infinities, and count its values."""
    areas, first, height, irregular = job.tiles.areas, starts[0], job.rows, 0
    values, flags = floats(shift(scratch, areas.values)), integers(shift(scratch, areas.flags))
    before, counts, total = integers(shift(scratch, areas.items)), _lines(job, scratch)[2], 0
    for cell in range(stops[n - 1] - first + 1):
        before[cell], total = total, total + flags[cell]
    for j in range(n):
        irregular |= (starts[j] - first - j) | (stops[j] - first - j - height)
    for j in range(0 if irregular else n):
        counts[j] = before[j + height] - before[j]
    for row in range(0 if irregular else height):
        for j in range(n):
            rows[row * _PITCH + j] = values[row + j]
    for j in range(n if irregular else 0):
        low, high = starts[opaque(j)] - first, stops[j] - first
        counts[j] = before[high] - before[low]
        for row in range(height):
            rows[opaque(row) * _PITCH + j] = values[low + row] if low + row < high else math.inf


@inline
def _of_column(column: Floats, count: int, narrow: int) -> tuple[float, float]:
    low, high = (count - 1) >> 1, count >> 1
    centre = _rounded(midpoint(column[low * _PITCH], column[high * _PITCH]), narrow)
    if not abs(centre) < math.inf:
        both = _about_infinity(centre, column[0], column[(count - 1) * _PITCH])
        return both, both
    near = far = math.inf
    for first in range(count - low):
        below = centre - column[opaque(first) * _PITCH]
        near = _smaller(near, _larger(below, column[(first + low) * _PITCH] - centre))
        if first + high < count:
            far = _smaller(far, _larger(below, column[(first + high) * _PITCH] - centre))
    return near, far


@inline
def _of_full_columns(
    out: Floats, rows: Floats, centres: Floats, height: int, k: int, n: int
) -> None:
    for j in range(n):
        out[j] = math.inf
    for first in range(height - k):
        lower, upper = rows + first * _PITCH, rows + (first + k) * _PITCH
        for j in range(n):
            out[j] = _smaller(out[j], _larger(centres[j] - lower[j], upper[j] - centres[j]))


@kernel
def sort_windows(
    start: int,
    stop: int,
    scratch: Counters,
    job: Job,
    data: Inputs,
    out: Outputs,
    starts: Integers,
    stops: Integers,
) -> int:
    tiles, (near, far, counts), height, narrow = (
        job.tiles,
        _lines(job, scratch),
        job.rows,
        job.mads.narrow,
    )
    words, rows = integers(scratch), floats(shift(scratch, tiles.areas.own))
    low, high, centres = (height - 1) >> 1, height >> 1, rows + height * _PITCH
    for unit in range(start, stop):
        origin, i, last = results_of(tiles, unit)
        while i < last:
            n = min(last - i, LINE)
            while stops[i + n - 1] - starts[i] > tiles.cells:
                n >>= 1
            cells = stops[i + n - 1] - starts[i]
            call(tiles.load, tiles.areas, tiles.code, words, data, origin + starts[i], cells, words)
            _fill_rows(job, scratch, rows, starts + i, stops + i, n)
            for pair in range(job.comparators):
                lower, upper = rows + job.pairs[2 * pair], rows + job.pairs[2 * pair + 1]
                for j in range(LINE):
                    lower[j], upper[j] = _smaller(lower[j], upper[j]), _larger(upper[j], lower[j])
            for j in range(n):
                centres[j] = _rounded(
                    midpoint(rows[low * _PITCH + j], rows[high * _PITCH + j]), narrow
                )
            _of_full_columns(near, rows, centres, height, low, n)
            if high > low:
                _of_full_columns(far, rows, centres, height, high, n)
            for j in range(0 if high > low else n):
                far[j] = near[j]
            for j in range(n):
                if not counts[j]:
                    near[j] = far[j] = math.nan
                elif (
                    (counts[j] < height)
                    | (abs(centres[j]) == math.inf)
                    | (centres[j] != centres[j])
                ):
                    near[j], far[j] = _of_column(rows + j, counts[j], narrow)
            call(job.write, job.mads, origin + i, n, near, far, counts, out, out.values)
            i += n
    return 0


@planner
def plan(
    shape: Any, dtype: np.dtype, masked: bool, selection: Selection, longest: int, scale: float
) -> Launch:
    (rows, n), is_wide = shape, is_wide_integer(dtype)
    height = longest if longest <= tuning.SORTED_SPAN and not is_wide else 0
    tiles, scratch = tiles_of(n, dtype, masked, selection, longest, 8 * _PITCH * (height + 1))
    write = write_mads.compile(mads=number_format(dtype) if has_nan(dtype) else "f8")
    pairs, rank = (
        _PITCH * np.array(sorting(height or 1), np.int64),
        None if height else rank_spans.compile(),
    )
    mads, integer = Mads(scale, real_dtype(dtype) == FLOAT32), (is_wide, kind(dtype) == "u")
    job = Job(tiles, mads, write, rank, *integer, height, pairs, len(pairs))
    body = (sort_windows if height else search_windows).compile()
    return Launch(body, job, rows * tiles.stretches, 256 * rows * n, scratch)
