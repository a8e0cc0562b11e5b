"""The select loop: medians and quantiles, by one of three kernels.

`threads` gives each short slice to a thread, `blocks` each medium one to part of a block, and
`grids` each huge one to many blocks. All leave pairs of keys for `finish`.
"""

from fastgrad._core.backend import Selected, Selection
from fastgrad._cuda import tuning
from fastgrad._cuda.general.select import blocks, grids, threads
from fastgrad._cuda.general.select.finish import finish
from fastgrad._cuda.general.select.slicing import slicing_of
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View


def select(queue: Queue, out: Selected, x: View, where: View | None, selection: Selection) -> bool:
    slicing = slicing_of(queue, queue.aligned(x), where, selection, out.pairs)
    few = slicing.slices < tuning.BUSY_BLOCKS // 4 * slicing.group
    if slicing.length * max(x.dtype.itemsize, 4) <= tuning.NETWORK_BYTES:
        threads.select(queue, slicing)
    elif slicing.length * slicing.group > tuning.BLOCK_LENGTH and (few or slicing.length >= 2**31):
        grids.select(queue, slicing)
    else:
        blocks.select(queue, slicing)
    return finish(queue, out, slicing)
