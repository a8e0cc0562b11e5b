"""The CUDA back end. Its modules mirror those of `_cpu`."""

from typing import Any

from fastgrad._cuda.copy import copy, overlay
from fastgrad._cuda.gather import gather, in_range
from fastgrad._cuda.libraries import library_of
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.scatter import scatter
from fastgrad._cuda.selection import select
from fastgrad._cuda.selection.grad import select_grad
from fastgrad._cuda.sum import sum_axes
from fastgrad._cuda.ties import divide, keep_ties, mark_ties


class Backend(Queue):
    """The kernels, as methods of the queue that they run on."""

    copy = copy
    divide = divide
    gather = gather
    in_range = in_range
    keep_ties = keep_ties
    mark_ties = mark_ties
    overlay = overlay
    scatter = scatter
    select = select
    select_grad = select_grad
    sum_axes = sum_axes


def backend_for(main: Any) -> Backend:
    return Backend(library_of(main))
