"""Where the elements of each slice lie, and reading them as keys."""

from typing import Any, NamedTuple

import numpy as np

from fastgrad._core import order
from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import BOOL, FLOAT64, INT64
from fastgrad._core.keys import code_for
from fastgrad._core.sections import slice_axes
from fastgrad._core.shapes import broadcast_strides
from fastgrad._cuda import tuning
from fastgrad._cuda.intrinsics import device, device_copy
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, offsets, power_of_two, walk

PRESENT, SKIPPED, SPOILS = range(3)
SPOILED = -1  # the count of a slice that holds a NaN which nothing skips
LARGEST = 2**63 - 1
MOST_SLICES = 16  # in a block


ranks = device_copy(order.ranks)


class Slicing(NamedTuple):
    """`arguments` opens the argument list of each kernel."""

    slices: int
    length: int
    group: int  # slices that share a block, where they lie side by side
    across: int
    locates: bool
    dtype: np.dtype
    selection: Selection
    q: View
    keys: View  # (q, slices, 2)
    counts: View
    arguments: tuple[Any, ...]


def slicing_of(
    queue: Queue, x: View, where: View | None, selection: Selection, index: View | None
) -> Slicing:
    size, axes = x.dtype.itemsize, selection.axes
    mask = where or queue.empty((), BOOL)
    steps = broadcast_strides(mask.shape, mask.strides, x.ndim)
    outer, inner = slice_axes(x.shape, x.strides, steps, axes, index is not None)
    kept, within = walk(outer, (size, 1, 1), (x.origin, mask.origin)), walk(inner, (size, 1))
    slices, length = kept[0][0], within[0][0]
    across = 0 < abs(kept[1][1]) < abs(within[1][1])
    group = min(MOST_SLICES, tuning.BLOCK, power_of_two(slices)) if across else 1

    code = code_for(x.dtype, selection.nodata)
    dropped = -1 if where is None else int(not selection.keep)
    nans = SKIPPED if selection.skip_nan else SPOILS
    has_nodata, is_bool = int(selection.nodata is not None), int(x.dtype == BOOL)
    rules = (2 ** (8 * size - 1) - 1, *code, has_nodata, dropped, nans, is_bool)
    q = queue.upload(np.array(selection.q, FLOAT64))
    keys = queue.empty((q.size, slices, 2), np.dtype(f"i{size}"))
    counts = queue.empty((slices,), INT64)
    asked = selection.method, int(index is not None)
    outputs = keys, counts, index or counts
    arguments = kept, within, rules, asked, (x, keys.dtype), (mask, "u1"), q, *outputs
    return Slicing(
        slices,
        length,
        group,
        int(across),
        index is not None,
        x.dtype,
        selection,
        q,
        keys,
        counts,
        arguments,
    )


@device
def read_key(
    within: Walk, rules: tuple[int, ...], x: Any, where: Any, a: int, b: int, position: int
) -> tuple[int, int]:
    """The key of one entry of the slice at `a` and `b`, and whether it is `PRESENT`."""
    largest, infinity, flip, nodata, has_nodata, dropped, nans, is_bool = rules
    c, d, _ = offsets(within, position)
    bits = np.int64(x[a + c])
    if is_bool and bits:  # any byte but 0 is true
        bits = np.int64(1)
    key, state = bits ^ flip, PRESENT
    if infinity:
        key = -(bits & largest) if bits < 0 else bits
        state = nans if bits & largest > infinity else PRESENT
    if (has_nodata and key == nodata) or (
        dropped >= 0 and min(np.int64(where[b + d]), 1) == dropped
    ):
        state = SKIPPED
    return key, state  # type: ignore[return-value]
