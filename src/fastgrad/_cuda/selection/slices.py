"""Where the elements of each slice lie, and reading them as keys."""

from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from fastgrad import _order
from fastgrad._backend import Selection
from fastgrad._cuda import tuning
from fastgrad._cuda.intrinsics import device, times
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, offsets, power_of_two, walk
from fastgrad._dtypes import BOOL, FLOAT64, INT64
from fastgrad._keys import code_for
from fastgrad._shapes import broadcast_strides, contiguous_strides, reduced_shape

PRESENT, SKIPPED, SPOILS = range(3)
SPOILED = -1  # the count of a slice that holds a NaN which nothing skips
LARGEST = 2**63 - 1
MOST_SLICES = 16  # in a block


def on_device(function: Any) -> Any:
    """One of the formulas of `_order`."""
    return device(FunctionType(function.__code__, {**function.__globals__, "times": times}))


ranks = on_device(_order.ranks)


class Problem(NamedTuple):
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


def describe(
    queue: Queue, x: View, where: View | None, selection: Selection, index: View | None
) -> Problem:
    size, axes = x.dtype.itemsize, selection.axes
    mask = where or queue.empty((), BOOL)
    places = contiguous_strides(reduced_shape(x.shape, axes, True), 1)
    steps = broadcast_strides(mask.shape, mask.strides, x.ndim)
    dims = list(zip(x.shape, x.strides, steps, places, strict=True))
    outer = sorted((d for a, d in enumerate(dims) if a not in axes), key=lambda d: -abs(d[1]))
    inner = [dims[a][:3] for a in axes]
    if index is None:  # positions count in C order, but values do not care
        inner.sort(key=lambda dim: -abs(dim[1]))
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
    request = selection.method, int(index is not None)
    outputs = keys, counts, index or counts
    arguments = kept, within, rules, request, (x, keys.dtype), (mask, "u1"), q, *outputs
    return Problem(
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
