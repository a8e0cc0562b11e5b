"""The axis sum: `meshgrid_grad`, and the gradient of a broadcast value.

Blocks add in a fixed tree, with no atomics, so a sum repeats exactly.
"""

import functools
import math
from typing import Any

import numpy as np

from fastgrad._core.dtypes import kind, sum_format
from fastgrad._core.shapes import Dim, broadcast_strides, merge
from fastgrad._cuda import tuning
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.formats import format_of
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.tuning import MOST_THREADS
from fastgrad._cuda.views import View
from fastgrad._cuda.walk import Walk, offsets, power_of_two, seat, split, walk


@functools.cache
def _summer(source_format: str, wide_format: str, out_format: str) -> Any:
    read, write = format_of(source_format).read, format_of(out_format).write
    wide = np.dtype(wide_format).type

    @cuda.jit
    def sum_in_blocks(
        kept: Walk, summed: Walk, parts: int, group: int, across: int, source: Any, out: Any
    ) -> None:
        """A block adds one part of the terms of `group` results."""
        sums = cuda.shared.array(MOST_THREADS, wide)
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
                out[part * results + b] = write(sums[mine])
            cuda.syncthreads()

    return sum_in_blocks


def _sum(
    queue: Queue, out: View, source: View, dims: list[Dim], formats: tuple[str, str, str]
) -> None:
    """`dims` has the source's strides in bytes, and the result's in words."""
    stored = [format_of(name).stored for name in formats]
    words = stored[0].itemsize, 1
    kept = walk([dim for dim in dims if dim[2]], words, [source.origin])
    summed = walk([dim for dim in dims if not dim[2]], words)
    results, terms, across = kept[0][0], summed[0][0], bool(dims[-1][2])
    places = min(tuning.BLOCK, power_of_two(terms // tuning.SUM_TERMS))
    if across:
        places = min(places, max(1, tuning.BLOCK // min(32, power_of_two(dims[-1][0]))))
    group = tuning.BLOCK // places
    groups = math.ceil(results / group)
    parts = min(tuning.BUSY_BLOCKS // groups, terms // (2 * places * tuning.SUM_TERMS))

    target, target_format = (out, formats[2])
    if parts > 1:
        target, target_format = queue.empty((parts, results), stored[1]), formats[1]
    parts = max(parts, 1)
    arrays = (source, stored[0]), (target, format_of(target_format).stored)
    kernel = _summer(*formats[:2], target_format)
    queue.run_blocks(kernel, groups * parts, kept, summed, parts, group, int(across), *arrays)
    if parts > 1:
        dims = merge([(parts, 8 * results, 0), (results, 8, 1)])
        _sum(queue, out, target, dims, (formats[1], *formats[1:]))


def sum_axes(queue: Queue, out: View, source: View) -> None:
    source, name = queue.aligned(source), sum_format(out.dtype)
    size = out.dtype.itemsize
    word = size // 2 if out.dtype.kind == "c" else size
    steps = [step // word for step in broadcast_strides(out.shape, out.strides, source.ndim)]
    dims: list[Dim] = [
        *zip(source.shape, source.strides, steps, strict=True),
        (size // word, word, 1),
    ]
    name = f"f{word}" if out.dtype.kind == "c" else name
    dims = merge(sorted(dims, key=lambda dim: -abs(dim[1]) or -math.inf))
    _sum(queue, out, source, dims, (name, "u8" if kind(out.dtype) in "iu" else "f8", name))
