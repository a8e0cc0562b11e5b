"""Which visit suits a lookup: the rules that the planners of gathers and scatters share."""

import math

from fastgrad._core.backend import Lookup, Shape
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.move.actions import LookupAxis
from fastgrad._cpu.memory import LINE


def strip_width(lookup: Lookup, rows: LookupAxis, columns: LookupAxis, itemsize: int) -> int:
    """How many columns of `x` to pack at a time, or 0 where that would not pay.

    It pays where every element of a row picks its own row of `x`, which is too large for the
    cache, and most of which is picked.
    """
    if len(lookup.picked) != 1 or rows.x or not (columns.x and columns.index):
        return 0
    depth = lookup.bounds[0]
    if depth * columns.length * itemsize <= tuning.CACHED_BYTES or 4 * rows.length < depth:
        return 0
    line = max(1, tuning.STRIP_BYTES // itemsize)
    width = max(1, tuning.CACHED_BYTES // (depth * itemsize * line)) * line
    return min(width, columns.length) if depth * width * itemsize <= tuning.STAGE_BYTES else 0


def narrow_width(lookup: Lookup, columns: LookupAxis, itemsize: int, value_size: int) -> int:
    """The width of a block, if the job is large enough to compile a loop for it; or else 0."""
    n, dense = columns.length, columns[1:] == (itemsize, 0, value_size)
    narrow = dense and n <= tuning.NARROW_WIDTH and n * itemsize < LINE
    return n if n == 1 or (narrow and math.prod(lookup.shape) >= tuning.NARROW_COUNT) else 0


def lie_far_apart(lookup: Lookup, x_strides: Shape, run: int) -> bool:
    """Whether single elements come from so far that a `run` of them is worth prefetching."""
    spacing = min([LINE, *(abs(x_strides[axis]) for axis in lookup.picked)])
    return math.prod(lookup.bounds) * spacing >= tuning.FAR_BYTES and run >= tuning.PREFETCHED_RUN
