"""The arrays that the kernels of a statistic read and write, as two structs of addresses.

`Frames` are read where they lie, through a table of their own addresses.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import Selected, Selection
from fastgrad._cpu.fast.move.listed import ROWS_AHEAD
from fastgrad._cpu.fast.vector import Bytes, Floats, Integers
from fastgrad._inputs.frames import Frames, by_strips
from fastgrad._inputs.scaling import Scaled
from fastgrad._runtime.internals import address


class Inputs(NamedTuple):
    """What is not given has the address 0. For `Frames`, each is a table of their addresses."""

    x: Bytes
    where: Bytes
    weights: Bytes
    gain: Bytes
    offset: Bytes


class Outputs(NamedTuple):
    """A `Selected`, as kernels take it. What is not wanted has the address 0."""

    values: Bytes
    index: Integers
    weight: Floats
    counts: Bytes
    count_size: int


def inputs_of(x: Any, where: Any, weights: np.ndarray | None = None) -> tuple[Any, ...]:
    x, *terms = (x.raw, x.gain, x.offset) if type(x) is Scaled else (x, None, None)
    if type(x) is FrameTable:
        return x.addresses, where and where.addresses, weights, *terms
    return x, where, weights, *terms


def outputs_of(out: Selected) -> tuple[Any, ...]:
    return *out, 0 if out.counts is None else out.counts.itemsize


FRAME_STRIDE = 2**47  # stands for the step to the next frame: no array spans so much


class FrameTable:
    """Arrays that are laid out alike. Planners see their stack, and `fetch_frames` the table."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        first = arrays[0]
        self.arrays = arrays
        self.addresses = np.array([*map(address, arrays), *[0] * ROWS_AHEAD], np.int64)
        self.shape, self.strides = (len(arrays), *first.shape), (FRAME_STRIDE, *first.strides)
        self.dtype, self.ndim, self.nbytes = first.dtype, 1 + first.ndim, len(arrays) * first.nbytes
        self.size = len(arrays) * first.size


def _are_alike(arrays: Sequence[np.ndarray]) -> bool:
    return len({(array.dtype, array.strides) for array in arrays}) == 1


def _tables(x: Frames, where: np.ndarray | None) -> tuple[FrameTable, FrameTable | None] | None:
    """List the frames of `x`, and `where` or else their masks. Give None if they are unalike."""
    data = [frame.data for frame in x.frames]
    masks = [frame.mask for frame in x.frames if frame.mask is not None]
    if x.nodata or not _are_alike(data) or any(frame.convert for frame in x.frames):
        return None
    if not masks:
        rows = None if where is None else FrameTable(list(np.broadcast_to(where, x.shape)))
        return FrameTable(data), rows
    if len(masks) < len(data):  # the others share a blank one, if that is small beside them all
        if 16 * masks[0].nbytes > x.nbytes:
            return None
        blank = np.zeros_like(masks[0])
        masks = [blank if frame.mask is None else frame.mask for frame in x.frames]
    return (FrameTable(data), FrameTable(masks)) if where is None and _are_alike(masks) else None


def taking_frames(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Let a kernel read frames where they lie. Frames that differ are read `by_strips`."""
    in_strips = by_strips(kernel)

    def run(out: Any, x: Any, where: Any, selection: Selection, *options: Any) -> Any:
        raw = x.raw if type(x) is Scaled else x
        if type(raw) is not Frames:
            return kernel(out, x, where, selection, *options)
        if not (tables := _tables(raw, where)):
            return in_strips(out, x, where, selection, *options)
        (table, masks), keep = tables, where is not None or tables[1] is None
        arrays = table if raw is x else x.over(table), masks
        return kernel(out, *arrays, selection._replace(keep=keep), *options)

    return run
