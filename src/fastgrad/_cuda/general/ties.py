"""The elementwise steps by which a scatter's gradient finds, and pays, the values that won."""

import functools
from typing import Any

import numpy as np

from fastgrad._core.dtypes import number_format, word_format
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.formats import format_of
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import first_item, grid_step


@functools.cache
def _comparer(name: str) -> Any:
    read = format_of(name).read

    @cuda.jit
    def compare(count: int, out: Any, first: Any, second: Any) -> None:
        for i in range(first_item(), count, grid_step()):
            a, b = read(first[i]), read(second[i])
            out[i] = 1 if a == b or (a != a and b != b) else 0

    return compare


@cuda.jit
def compare_bools(count: int, out: Any, first: Any, second: Any) -> None:
    """Any byte but 0 is true."""
    for i in range(first_item(), count, grid_step()):
        out[i] = 1 if (first[i] == 0) == (second[i] == 0) else 0


@cuda.jit
def zero_losers(count: int, grad: Any, ties: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        if not ties[i]:
            grad[i] = 0


@functools.cache
def _divider(name: str) -> Any:
    _, read, write = format_of(name)

    @cuda.jit
    def divide_shares(count: int, grad: Any, counts: Any) -> None:
        for i in range(first_item(), count, grid_step()):
            grad[i] = write(np.float64(read(grad[i])) / counts[i])

    return divide_shares


def mark_ties(queue: Queue, out: View, a: View, b: View) -> None:
    name = number_format(a.dtype)
    stored = format_of(name).stored
    kernel = compare_bools if a.dtype == bool else _comparer(name)
    queue.run(kernel, out.size, out, (queue.aligned(a), stored), (b, stored))


def divide(queue: Queue, grad: View, counts: View) -> None:
    name = number_format(grad.dtype)
    queue.run(_divider(name), grad.size, (grad, format_of(name).stored), counts)


def keep_ties(queue: Queue, grad: View, ties: View) -> None:
    queue.run(zero_losers, grad.size, (grad, word_format(grad.dtype.itemsize)), ties)
