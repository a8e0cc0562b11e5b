"""The axis sum: `meshgrid_grad`, and the gradient of a broadcast value.

Large sums go through partial ones, whose bounds depend on the shape and not on the threads.
"""

import math
from typing import NamedTuple

import numpy as np

from fastgrad._backend import Shape
from fastgrad._cpu import tuning
from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.ir.pointers import Pointer, opaque, prefetch, widen
from fastgrad._cpu.ir.simd import load, load_as, splat, store, total
from fastgrad._cpu.memory import address
from fastgrad._cpu.runtime import Launch, planner
from fastgrad._cpu.walk import (
    NO_DIM,
    Tiling,
    Walk,
    offsets,
    run_length,
    split,
    tile_at,
    tiling,
    walk,
)
from fastgrad._dtypes import kind, sum_format
from fastgrad._shapes import Dim, broadcast_strides, contiguous_strides, merge

_SHORT = 32  # a shorter axis does not fill the vectors
_WIDE = 2048
_AHEAD = 4096


class Sum(NamedTuple):
    kept: Tiling  # of source and out, in strips along the last kept axis
    summed: Walk
    parts: int
    part_stride: int
    fold: int  # this many rows, end to end in memory, are added as one long row


@inline
def _add_four(source: Pointer, step: int, like: Pointer) -> float:
    first = widen(like, source[0]) + widen(like, (source + step)[0])
    return first + (widen(like, (source + 2 * step)[0]) + widen(like, (source + 3 * step)[0]))


@inline
def _add_run(source: Pointer, n: int, step: int, like: Pointer) -> float:
    a = b = c = d = splat(like, 0)
    size, i = like.lanes * source.itemsize, 0
    while i + 4 * like.lanes <= n and step == source.itemsize:
        at = source + i * source.itemsize
        prefetch(at + _AHEAD)
        a += load_as(at, like, False)
        b += load_as(at + size, like, False)
        c += load_as(at + 2 * size, like, False)
        d += load_as(at + 3 * size, like, False)
        i = opaque(i + 4 * like.lanes)
    result = total((a + b) + (c + d))
    while i + 4 <= n:
        result += _add_four(source + i * step, step, like)
        i = opaque(i + 4)
    while i < n:
        result += widen(like, (source + i * step)[0])
        i = opaque(i + 1)
    return result


@inline
def _add_rows(sums: Pointer, source: Pointer, rows: int, pitch: int, n: int, step: int) -> None:
    """Four rows at a time, while the next four are fetched."""
    grouped, whole = rows & -4, n & -sums.lanes if step == source.itemsize else 0
    ahead = 4 * pitch * (1 + _AHEAD // (4 * n * source.itemsize + 1))
    for row in range(0, grouped, 4):
        i = 0
        while i < whole:
            at, to = source + (row * pitch + i * source.itemsize), sums + i * sums.itemsize
            prefetch(at + (ahead + (i >> 2 & 3) * pitch))
            first = load_as(at, sums, False) + load_as(at + pitch, sums, False)
            second = load_as(at + 2 * pitch, sums, False) + load_as(at + 3 * pitch, sums, False)
            store(to, load(to) + (first + second))
            i = opaque(i + sums.lanes)
        while i < n:
            sums[i] += _add_four(source + (row * pitch + i * step), pitch, sums)
            i = opaque(i + 1)
    for row in range(grouped, rows):
        for i in range(n):
            sums[i] += widen(sums, (source + (row * pitch + i * step))[0])


@kernel
def sum_strips(
    start: int, stop: int, sums: Pointer, job: Sum, source: Pointer, out: Pointer, along_runs: bool
) -> int:
    """A unit adds one part of the summed axes for one strip of results, in `sums`."""
    summed, pitch, across, fold = job.summed, job.summed.run.a, job.kept.columns, job.fold
    for unit in range(start, stop):
        strip, part = split(unit, job.parts)
        _, width, a, b, _ = tile_at(job.kept, strip)
        for i in range(width * fold):
            sums[i] = 0
        at, end = summed.size * part // job.parts, summed.size * (part + 1) // job.parts
        while at < end:
            n, run = run_length(summed, at, end), source + (a + offsets(summed, at)[0])
            if along_runs:
                for i in range(width):
                    sums[i] += _add_run(run + i * across.a, n, pitch, sums)
            else:
                rows, rest = split(n, fold)
                _add_rows(sums, run, rows, fold * pitch, fold * width, across.a)
                _add_rows(sums, run + rows * fold * pitch, 1, 0, rest * width, across.a)
            at += n
        for row in range(1, fold):
            for i in range(width):
                sums[i] += sums[row * width + i]
        for i in range(width):
            (out + (b + part * job.part_stride + i * across.b))[0] = sums[i]
    return 0


def _launch(dims: list[Dim], formats: dict[str, str], size: int, parts: int, stride: int) -> Launch:
    """Sum over the axes along which the result has stride 0."""
    *outer, kept = [NO_DIM, *(dim for dim in dims if dim[2])]
    summed = walk([dim for dim in dims if not dim[2]])
    along_runs = not dims[-1][2]
    width = tuning.SUM_COLUMNS
    if along_runs:
        width = min(width, tuning.SUM_PART // summed.run.length)
    strips = tiling(outer, NO_DIM, kept, 1, width)
    fold = 1
    if not along_runs and summed.run.a == kept[0] * kept[1] and strips.across == 1:
        fold = max(1, min(_WIDE // kept[0], summed.run.length // 64))
    body = sum_strips.compile(**formats, along_runs=along_runs)
    work = math.prod(dim[0] for dim in dims) * size
    job = Sum(strips, summed, parts, stride, fold)
    return Launch(body, job, strips.tiles * parts, work, 8 * fold * strips.tile_columns)


@planner
def _plan(
    out_shape: Shape, shape: Shape, strides: Shape, dtype: np.dtype
) -> tuple[Launch, Launch | None, int]:
    """One launch, or two and the bytes of the partial sums between them."""
    size = dtype.itemsize
    out_strides = broadcast_strides(out_shape, contiguous_strides(out_shape, size), len(shape))
    dims: list[Dim] = list(zip(shape, strides, out_strides, strict=True))
    format = sum_format(dtype)
    if kind(dtype) == "c":
        size //= 2
        dims, format = [*dims, (2, size, size)], f"f{size}"
    wide = "i8" if kind(dtype) in "iu" else "f8"
    dims = merge(sorted(dims, key=lambda dim: -abs(dim[1]) or -math.inf))

    # A short summed axis at the end is left for the second launch, where little remains of it.
    outer_terms = math.prod(dim[0] for dim in dims[:-1] if not dim[2])
    late = not dims[-1][2] and dims[-1][0] < _SHORT <= outer_terms
    remaining = [bool(dim[2]) for dim in dims[:-1]] + [late or bool(dims[-1][2])]
    lengths = tuple(dim[0] if remains else 1 for dim, remains in zip(dims, remaining, strict=True))
    results, count = math.prod(lengths), math.prod(dim[0] for dim in dims)
    width = tuning.SUM_COLUMNS if remaining[-1] else max(1, tuning.SUM_PART // dims[-1][0])
    strips = -(-results // min(width, tuning.SUM_COLUMNS))
    parts = min(count // (tuning.SUM_PART * strips), count // results // _SHORT, -(-256 // strips))
    if parts < 2 and not late:
        return _launch(dims, {"sums": wide, "source": format, "out": format}, size, 1, 0), None, 0

    parts = max(parts, 1)
    steps = broadcast_strides(lengths, contiguous_strides(lengths, 8), len(dims))
    first = merge((dim[0], dim[1], step) for dim, step in zip(dims, steps, strict=True))
    second: list[Dim] = [
        (n, step, dim[2]) for n, step, dim in zip(lengths, steps, dims, strict=True)
    ]
    second = merge([(parts, 8 * results, 0), *second])
    return (
        _launch(first, {"sums": wide, "source": format, "out": wide}, size, parts, 8 * results),
        _launch(second, {"sums": wide, "source": wide, "out": format}, 8, 1, 0),
        8 * results * parts,
    )


def sum_axes(out: np.ndarray, source: np.ndarray) -> None:
    first, second, size = _plan(out.shape, source.shape, source.strides, source.dtype)
    if second is None:
        first(address(source), address(out))
    else:
        partial = np.empty(size, np.uint8)
        first(address(source), address(partial))
        second(address(partial), address(out))
