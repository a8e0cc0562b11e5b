"""The elementwise steps by which a scatter's gradient finds, and pays, the values that won."""

from typing import NamedTuple

import numpy as np

from fastgrad._core.dtypes import number_format
from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.vector.pointers import Bytes, Pointer
from fastgrad._cpu.memory import address


class Elementwise(NamedTuple):
    """These kernels need no description: a unit is one element of each contiguous array."""


@kernel
def compare(
    start: int, stop: int, scratch: Bytes, job: Elementwise, out: Pointer, a: Pointer, b: Pointer
) -> int:
    for i in range(start, stop):
        out[i] = 1 if (a[i] == b[i]) | ((a[i] != a[i]) & (b[i] != b[i])) else 0
    return 0


@kernel
def compare_bools(
    start: int, stop: int, scratch: Bytes, job: Elementwise, out: Pointer, a: Pointer, b: Pointer
) -> int:
    """Any byte but 0 is true."""
    for i in range(start, stop):
        out[i] = 1 if (a[i] == 0) == (b[i] == 0) else 0
    return 0


@kernel
def divide_shares(
    start: int, stop: int, scratch: Bytes, job: Elementwise, grad: Pointer, counts: Pointer
) -> int:
    for i in range(start, stop):
        grad[i] = grad[i] / np.float64(counts[i])
    return 0


@kernel
def zero_losers(
    start: int, stop: int, scratch: Bytes, job: Elementwise, bits: Pointer, ties: Pointer
) -> int:
    for i in range(start, stop):
        bits[i] &= -ties[i]
    return 0


def _run(body: kernel, **arrays: np.ndarray) -> None:
    formats = {name: number_format(array.dtype) for name, array in arrays.items()}
    size = next(iter(arrays.values())).size
    Launch(body.compile(**formats), Elementwise(), size, 16 * size)(*map(address, arrays.values()))


def mark_ties(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    _run(compare_bools if a.dtype == bool else compare, out=out, a=a, b=b)


def divide(grad: np.ndarray, counts: np.ndarray) -> None:
    _run(divide_shares, grad=grad, counts=counts)


def keep_ties(grad: np.ndarray, ties: np.ndarray) -> None:
    _run(zero_losers, bits=grad.view(f"i{grad.itemsize}"), ties=ties)
