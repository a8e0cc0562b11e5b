"""The select loop: medians and quantiles, by one of three kernels.

`threads` gives each short slice to a thread, `blocks` each medium one to part of a block, and
`grids` each huge one to many blocks. All hand their pairs of keys to `finish`.
"""

import functools

from fastgrad._core.backend import Selected, Selection
from fastgrad._cuda import tuning
from fastgrad._cuda.general.select import blocks, grids, threads
from fastgrad._cuda.general.select.finish import in_launches
from fastgrad._cuda.general.select.slicing import slicing_of
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View


def select(queue: Queue, out: Selected, x: View, where: View | None, selection: Selection) -> bool:
    x, return_index = queue.aligned(x), out.index is not None
    skips = selection.skip_nan, selection.nodata, selection.keep
    mask = None if where is None else where.layout
    slicing = slicing_of(x.layout, mask, selection.axes, return_index, *skips)
    few = slicing.slices < tuning.BUSY_BLOCKS // 4 * slicing.group
    if slicing.length * max(x.dtype.itemsize, 4) <= 2 * tuning.NETWORK_BYTES:
        run = threads.select
    elif slicing.length * slicing.group > tuning.BLOCK_LENGTH and (few or slicing.length >= 2**31):
        run = grids.select
    else:
        run = blocks.select

    source = x.flat(f"i{x.dtype.itemsize}"), (where or x).flat("u1")
    return in_launches(queue, out, x, selection, functools.partial(run, queue, slicing, source))
