"""The axis sum: `meshgrid_grad`, and the gradient of a broadcast value.

Blocks add in a fixed tree, with no atomics, so a sum repeats exactly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import kind, part_dtype, sum_format
from fastgrad._core.shapes import Dim, broadcast_strides, merge
from fastgrad._cuda import tuning
from fastgrad._cuda.decorators import variants
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.formats import Number, format_of, number_of, store_float
from fastgrad._cuda.intrinsics import device, store
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.tuning import MOST_THREADS
from fastgrad._cuda.views import Layout, View
from fastgrad._cuda.walk import Walk, offsets, power_of_two, seat, split, walk
from fastgrad._runtime.plans import planner

_WIDE = {"i": np.dtype("u8"), "u": np.dtype("u8"), "f": np.dtype("f8"), "c": np.dtype("c16")}


class _Shares(NamedTuple):
    parts: int
    group: int
    across: int


@device
def _store_integer(memory: Any, i: int, number: Number, total: Any) -> None:
    store(memory, i, number.size, np.int64(total))


@variants
def _summer(source_format: str) -> Any:
    read, floats = format_of(source_format).read, "f" in source_format
    wide, write = (np.float64, store_float) if floats else (np.uint64, _store_integer)

    @cuda.jit
    def sum_in_blocks(
        kept: Walk, summed: Walk, shares: _Shares, number: Number, source: Any, out: Any
    ) -> None:
        """A block adds one part of the terms of `group` results."""
        sums = cuda.shared.array(MOST_THREADS, wide)
        parts, group, across = shares
        member, place, places = seat(group, across)
        results, terms, mine = kept[0][0], summed[0][0], place * group + member
        groups = (results + group - 1) // group
        for unit in range(cuda.blockIdx.x, groups * parts, cuda.gridDim.x):
            part, first = split(unit, groups)
            result, total = first * group + member, wide(0)
            a, b, _ = offsets(kept, min(result, results - 1))
            for i in range(terms * part // parts + place, terms * (part + 1) // parts, places):
                total += wide(read(source[a + offsets(summed, i)[0]]))
            sums[mine] = total
            half = places >> 1
            while half:
                cuda.syncthreads()
                if place < half:
                    sums[mine] += sums[mine + half * group]
                half >>= 1
            if place == 0 and result < results:
                write(out, part * results + b, number, sums[mine])
            cuda.syncthreads()

    return sum_in_blocks


@planner
def _plan(out: Layout, source: Layout) -> tuple[Walk, Walk, _Shares, int]:
    """Return the walks over the results and over one's terms, how to share them, and the blocks."""
    word, out_word = number_of(source.dtype).size, number_of(out.dtype).size
    steps = [step // out_word for step in broadcast_strides(out.shape, out.strides, source.ndim)]
    halves = (source.itemsize // word, word, 1)  # of a complex number
    dims: list[Dim] = [*zip(source.shape, source.strides, steps, strict=True), halves]
    dims = merge(sorted(dims, key=lambda dim: -abs(dim[1]) or -math.inf))
    kept = walk([dim for dim in dims if dim[2]], (word, 1), [source.origin])
    summed = walk([dim for dim in dims if not dim[2]], (word, 1))
    results, terms, across = kept[0][0], summed[0][0], bool(dims[-1][2])
    places = min(tuning.BLOCK, power_of_two(terms // tuning.SUM_TERMS))
    if across:
        places = min(places, max(1, tuning.BLOCK // min(32, power_of_two(dims[-1][0]))))
    group = tuning.BLOCK // places
    groups = math.ceil(results / group)
    parts = max(1, min(tuning.BUSY_BLOCKS // groups, terms // (2 * places * tuning.SUM_TERMS)))
    return kept, summed, _Shares(parts, group, int(across)), groups * parts


def sum_axes(queue: Queue, out: View, source: View) -> None:
    """`source` has the dtype of `out`, or the wide one in which that is added."""
    source = queue.aligned(source)
    kept, summed, shares, blocks = _plan(out.layout, source.layout)
    name = sum_format(part_dtype(source.dtype))
    target = out
    if shares.parts > 1:
        target = queue.empty((shares.parts, *out.shape), _WIDE[kind(out.dtype)])
    arrays = source.flat(format_of(name).stored), target.flat("u1")
    queue.run_blocks(_summer(name), blocks, kept, summed, shares, number_of(target.dtype), *arrays)
    if target is not out:
        sum_axes(queue, out, target)
