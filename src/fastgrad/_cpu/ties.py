"""The elementwise steps by which a scatter's gradient finds, and pays, the values that won."""

import numpy as np

from fastgrad._cpu.compiler import kernel
from fastgrad._cpu.ir.pointers import Integers, Pointer
from fastgrad._cpu.memory import optional_address
from fastgrad._cpu.runtime import Launch
from fastgrad._dtypes import number_format, word_format


@kernel
def number(start: int, stop: int, scratch: Pointer, job: int, out: Integers) -> int:
    for i in range(start, stop):
        out[i] = i
    return 0


@kernel
def compare(
    start: int, stop: int, scratch: Pointer, job: int, out: Integers, a: Pointer, b: Pointer
) -> int:
    for i in range(start, stop):
        out[i] = 1 if (a[i] == b[i]) | ((a[i] != a[i]) & (b[i] != b[i])) else 0
    return 0


@kernel
def divide(
    start: int,
    stop: int,
    scratch: Pointer,
    job: int,
    grad: Pointer,
    ties: Integers,
    counts: Integers,
) -> int:
    for i in range(start, stop):
        if not ties[i]:
            grad[i] = 0
        elif counts.address:
            grad[i] = grad[i] / np.float64(counts[i])
    return 0


def _run(body: int, *arrays: np.ndarray | None) -> None:
    assert arrays[0] is not None
    size = arrays[0].size
    Launch(body, (), size, 16 * size)(*map(optional_address, arrays))


def arange(out: np.ndarray) -> None:
    _run(number.compile(), out)


def mark_ties(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    _run(compare.compile(a=number_format(a.dtype), b=number_format(b.dtype)), out, a, b)


def share(grad: np.ndarray, ties: np.ndarray, counts: np.ndarray | None) -> None:
    format = word_format(grad.itemsize) if counts is None else number_format(grad.dtype)
    _run(divide.compile(grad=format), grad, ties, counts)
