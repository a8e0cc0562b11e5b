"""The select loop: medians and quantiles, by one of three kernels.

`threads` gives each short slice to a thread, `blocks` each medium one to part of a block, and
`grids` each huge one to many blocks. All leave pairs of keys for `finish`.
"""

from fastgrad._backend import Selected, Selection
from fastgrad._cuda import tuning
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.selection import blocks, grids, threads
from fastgrad._cuda.selection.finish import finish
from fastgrad._cuda.selection.slices import describe
from fastgrad._cuda.views import View


def select(queue: Queue, out: Selected, x: View, where: View | None, selection: Selection) -> bool:
    problem = describe(queue, queue.aligned(x), where, selection, out.pairs)
    few = problem.slices < tuning.BUSY_BLOCKS // 4 * problem.group
    if problem.length * max(x.dtype.itemsize, 4) <= tuning.NETWORK_BYTES:
        threads.select(queue, problem)
    elif problem.length * problem.group > tuning.BLOCK_LENGTH and (few or problem.length >= 2**31):
        grids.select(queue, problem)
    else:
        blocks.select(queue, problem)
    return finish(queue, out, problem)
