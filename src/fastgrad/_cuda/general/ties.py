"""The elementwise steps by which a scatter's gradient finds, and pays, the values that won."""

from typing import Any

from fastgrad._core.dtypes import BOOL
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.formats import Number, float_from, load_float, number_of, store_float
from fastgrad._cuda.intrinsics import load, store
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import first_item, grid_step


@cuda.jit
def compare(count: int, number: Number, bools: int, out: Any, first: Any, second: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        a, b = load(first, i, number.size), load(second, i, number.size)
        equal = a == b
        if bools:  # any byte but 0 is true
            equal = (a == 0) == (b == 0)
        elif number.fraction_bits:
            x, y = float_from(number, a), float_from(number, b)
            equal = x == y or (x != x and y != y)
        out[i] = 1 if equal else 0


@cuda.jit
def zero_losers(count: int, size: int, grad: Any, ties: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        if not ties[i]:
            store(grad, i, size, 0)


@cuda.jit
def divide_shares(count: int, number: Number, grad: Any, counts: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        store_float(grad, i, number, load_float(grad, i, number) / counts[i])


def mark_ties(queue: Queue, out: View, a: View, b: View) -> None:
    arrays = out, queue.aligned(a).flat("u1"), b.flat("u1")
    queue.run(compare, out.size, number_of(a.dtype), int(a.dtype == BOOL), *arrays)


def divide(queue: Queue, grad: View, counts: View) -> None:
    queue.run(divide_shares, grad.size, number_of(grad.dtype), grad.flat("u1"), counts)


def keep_ties(queue: Queue, grad: View, ties: View) -> None:
    queue.run(zero_losers, grad.size, grad.dtype.itemsize, grad.flat("u1"), ties)
