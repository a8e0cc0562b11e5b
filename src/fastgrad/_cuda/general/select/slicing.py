"""Where the elements of each slice lie, and reading them as keys."""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import BOOL, NOT_A_TIME, is_time
from fastgrad._core.records import Shape
from fastgrad._core.sections import slice_axes
from fastgrad._core.shapes import broadcast_strides
from fastgrad._cuda import tuning
from fastgrad._cuda.intrinsics import device
from fastgrad._cuda.views import Layout
from fastgrad._cuda.walk import Walk, inner_walk, offsets, power_of_two, walk
from fastgrad._math.keys import code_for
from fastgrad._runtime.plans import planner

PRESENT, SKIPPED, SPOILS = range(3)
LARGEST = 2**63 - 1
MOST_SLICES = 16  # in a block


class Rules(NamedTuple):
    """How an entry becomes a key, or is skipped."""

    largest: int  # key of this width
    infinity: int
    flip: int
    nodata: int
    has_nodata: int
    dropped: int  # the value of `where` that skips an entry; -1 with no `where`
    nans: int  # the state of a NaN
    is_bool: int
    is_time: int


class Slicing(NamedTuple):
    kept: Walk
    within: Walk
    rules: Rules
    slices: int
    length: int
    group: int  # slices that share a block, where they lie side by side
    across: int
    key_bits: int


def rules_for(
    dtype: np.dtype, masked: bool, skip_nan: bool, nodata: int | None, keep: bool
) -> Rules:
    return Rules(
        2 ** (8 * dtype.itemsize - 1) - 1,
        *code_for(dtype, nodata),
        has_nodata=int(nodata is not None),
        dropped=int(not keep) if masked else -1,
        nans=SKIPPED if skip_nan else SPOILS,
        is_bool=int(dtype == BOOL),
        is_time=int(is_time(dtype)),
    )


@planner
def slicing_of(
    x: Layout,
    where: Layout | None,
    axes: Shape,
    return_index: bool,
    skip_nan: bool,
    nodata: int | None,
    keep: bool,
) -> Slicing:
    size = x.itemsize
    steps = broadcast_strides(where.shape, where.strides, x.ndim) if where else (0,) * x.ndim
    outer, inner = slice_axes(x.shape, x.strides, steps, axes, return_index)
    kept = walk(outer, (size, 1, 1), (x.origin, where.origin if where else 0))
    within = inner_walk(inner, (size, 1))
    slices, across = kept[0][0], 0 < abs(kept[1][1]) < abs(within[1][1])
    group = min(MOST_SLICES, tuning.BLOCK, power_of_two(slices)) if across else 1
    rules = rules_for(x.dtype, where is not None, skip_nan, nodata, keep)
    return Slicing(kept, within, rules, slices, within[0][0], group, int(across), 8 * size)


@device
def read_key(within: Walk, rules: Rules, entries: Any, position: int) -> tuple[int, int]:
    """Return the key of one entry of a slice, and whether it is `PRESENT`.

    `entries` is `x`, `where`, and where the slice starts in each.
    """
    x, where, a, b = entries
    c, d, _ = offsets(within, position)
    bits = np.int64(x[a + c])
    if rules.is_bool and bits:  # any byte but 0 is true
        bits = np.int64(1)
    key, state = bits ^ rules.flip, PRESENT
    if rules.infinity:
        key = -(bits & rules.largest) if bits < 0 else bits
        state = rules.nans if bits & rules.largest > rules.infinity else PRESENT
    if rules.is_time and bits == NOT_A_TIME:
        state = rules.nans
    if (rules.has_nodata and key == rules.nodata) or (
        rules.dropped >= 0 and min(np.int64(where[b + d]), 1) == rules.dropped
    ):
        state = SKIPPED
    return key, state


@device
def ordinal(rules: Rules, key: int) -> int:
    """Shift a key up to start at 0. One of 64 bits is to be read as unsigned."""
    return key ^ ~LARGEST if rules.largest == LARGEST else key + rules.largest + 1


@device
def key_from(rules: Rules, ordinal: int) -> int:
    return ordinal ^ ~LARGEST if rules.largest == LARGEST else ordinal - rules.largest - 1
