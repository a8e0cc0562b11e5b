"""The elementwise steps of a scatter: dividing, and finding and paying the values that won."""

from typing import NamedTuple

import numpy as np

from fastgrad._core.dtypes import number_format
from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.vector import Bytes, Pointer
from fastgrad._cpu.fast.vector.pointers import retype


class Elementwise(NamedTuple):
    """A unit is one element of each contiguous array."""

    run: int  # elements of the first array for each of the last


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
    start: int,
    stop: int,
    scratch: Bytes,
    job: Elementwise,
    out: Pointer,
    source: Pointer,
    counts: Pointer,
) -> int:
    # Told that they are one array, LLVM need not fear that they overlap.
    source = retype(out, source) if out.itemsize == source.itemsize else source
    for i in range(start, stop if job.run == 1 else start):
        out[i] = source[i] / np.float64(counts[i])
    for nth in range(start // job.run, -(-stop // job.run) if job.run > 1 else 0):
        count = np.float64(counts[nth])
        for i in range(max(nth * job.run, start), min((nth + 1) * job.run, stop)):
            out[i] = source[i] / count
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
    first, *_, last = arrays.values()
    job = Elementwise(first.size // last.size)
    launch = Launch(body.compile(**formats), job, first.size, 16 * first.size)
    launch(*arrays.values())


def mark_ties(out: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    _run(compare_bools if a.dtype == bool else compare, out=out, a=a, b=b)


def divide(out: np.ndarray, source: np.ndarray, counts: np.ndarray) -> None:
    _run(divide_shares, out=out, source=source, counts=counts)


def keep_ties(grad: np.ndarray, ties: np.ndarray) -> None:
    _run(zero_losers, bits=grad.view(f"i{grad.itemsize}"), ties=ties)
