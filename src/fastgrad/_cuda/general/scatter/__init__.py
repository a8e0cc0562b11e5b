"""The scatter: `put_along_axis`, `scatter_nd`, and the gradients of the gathers.

`writes` and `folds` meet in a table of `claims`, and give the CPU's bits in any order of threads.
`sums` has those that the card has atomics for, and those of floats that must keep their order.
"""

from fastgrad._core.backend import UNWRITE, Updates
from fastgrad._core.dtypes import kind
from fastgrad._cuda.general.copy import copy
from fastgrad._cuda.general.scatter import folds, sums, writes
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View


def scatter(queue: Queue, out: View, initial: View | None, updates: Updates) -> bool:
    index, values, lookup, reduce, deterministic, _ = updates
    index, bad = queue.aligned(index), queue.flag()
    moves = reduce in (None, UNWRITE)
    work = out if moves or out.layout.aligned else queue.empty(out.shape, out.dtype)
    if initial is not None or work is not out:
        copy(queue, work, out if initial is None else initial)
    arrays = work, index, values if moves else queue.aligned(values)
    if moves:
        writes.scatter(queue, *arrays, lookup, reduce == UNWRITE, bad)
    elif reduce != "add" or out.dtype.itemsize < 4:
        folds.scatter(queue, *arrays, lookup, reduce, bad)
    elif deterministic and kind(out.dtype) in "fc":
        sums.add_in_order(queue, *arrays, lookup, bad)
    else:
        sums.add_in_any_order(queue, *arrays, lookup, bad)
    if work is not out:
        copy(queue, out, work)
    return not queue.raised(bad)
