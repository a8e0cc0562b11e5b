"""The axis sum: `meshgrid_grad`, and the gradient of a broadcast value.

Large sums go through partial ones, whose bounds depend on the shape and not on the threads.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import kind, sum_format
from fastgrad._core.records import Shape
from fastgrad._core.shapes import Dim, broadcast_strides, contiguous_strides, merge
from fastgrad._cpu.fast import tuning
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.vector import Bytes, Pointer
from fastgrad._cpu.fast.vector.pointers import opaque, prefetch, shift, widen
from fastgrad._cpu.fast.vector.simd import load, load_as, splat, store, total
from fastgrad._cpu.fast.vector.structs import call
from fastgrad._cpu.fast.walk import (
    Tiling,
    Walk,
    last_axis,
    offsets,
    run_length,
    split,
    tile_at,
    tiling,
    walk,
)
from fastgrad._runtime import limits
from fastgrad._runtime.plans import planner

_SHORT = 32  # a shorter axis does not fill the vectors
_WIDE = 2048
_AHEAD = 4096


class SumAxis(NamedTuple):
    length: int
    source: int = 0
    out: int = 0  # which is 0 along an axis that is summed


class Terms(NamedTuple):
    down: int  # the stride between the terms of one sum
    across: int  # and between neighbouring sums
    fold: int  # this many rows, end to end in memory, are added as one long row


@inline
def _add_four(source: Pointer, step: int, like: Pointer) -> float:
    first = widen(like, source[0]) + widen(like, shift(source, step)[0])
    second = widen(like, shift(source, 2 * step)[0]) + widen(like, shift(source, 3 * step)[0])
    return first + second


@kernel
def add_runs(sums: Pointer, source: Pointer, n: int, width: int, terms: Terms) -> int:
    """Add `n` terms to each of `width` sums, where the terms of one lie closest."""
    step, lanes = terms.down, sums.lanes
    for column in range(width):
        run, i = shift(source, column * terms.across), 0
        a = b = c = d = splat(sums, 0)
        while i + 4 * lanes <= n and step == source.itemsize:
            prefetch(shift(run + i, _AHEAD))
            a += load_as(run + i, sums, False)
            b += load_as(run + (i + lanes), sums, False)
            c += load_as(run + (i + 2 * lanes), sums, False)
            d += load_as(run + (i + 3 * lanes), sums, False)
            i = opaque(i + 4 * lanes)
        result = total((a + b) + (c + d))
        while i + 4 <= n:
            result += _add_four(shift(run, i * step), step, sums)
            i = opaque(i + 4)
        while i < n:
            result += widen(sums, shift(run, i * step)[0])
            i = opaque(i + 1)
        sums[column] += result
    return 0


@inline
def _add_long_rows(
    sums: Pointer, source: Pointer, rows: int, pitch: int, n: int, step: int
) -> None:
    """Four rows at a time, while the next four are fetched."""
    grouped, whole = rows & -4, n & -sums.lanes if step == source.itemsize else 0
    ahead = 4 * pitch * (1 + _AHEAD // (4 * n * source.itemsize + 1))
    for row in range(0, grouped, 4):
        top, i = shift(source, row * pitch), 0
        while i < whole:
            at = top + i
            prefetch(shift(at, ahead + (i >> 2 & 3) * pitch))
            first = load_as(at, sums, False) + load_as(shift(at, pitch), sums, False)
            second = load_as(shift(at, 2 * pitch), sums, False)
            second += load_as(shift(at, 3 * pitch), sums, False)
            store(sums + i, load(sums + i) + (first + second))
            i = opaque(i + sums.lanes)
        while i < n:
            sums[i] += _add_four(shift(top, i * step), pitch, sums)
            i = opaque(i + 1)
    for row in range(grouped, rows):
        for i in range(n):
            sums[i] += widen(sums, shift(source, row * pitch + i * step)[0])


@kernel
def add_rows(sums: Pointer, source: Pointer, n: int, width: int, terms: Terms) -> int:
    """Add as `add_runs` does, where neighbouring sums lie closest. Each has `fold` partial sums."""
    rows, rest = split(n, terms.fold)
    pitch = terms.fold * terms.down
    _add_long_rows(sums, source, rows, pitch, terms.fold * width, terms.across)
    for i in range(rest * width):
        sums[i] += widen(sums, shift(source, rows * pitch + i * terms.across)[0])
    return 0


class Sum(NamedTuple):
    kept: Tiling  # of source and out, in strips along the last kept axis
    summed: Walk
    terms: Terms
    add: Annotated[Any, add_runs]
    out_step: int
    parts: int
    part_stride: int


@kernel
def sum_strips(start: int, stop: int, sums: Pointer, job: Sum, source: Bytes, out: Pointer) -> int:
    """A unit adds one part of the summed axes for one strip of results, in `sums`."""
    summed, fold = job.summed, job.terms.fold
    for unit in range(start, stop):
        strip, part = split(unit, job.parts)
        _, width, in_source, in_out, _ = tile_at(job.kept, strip)
        for i in range(width * fold):
            sums[i] = 0
        at, end = summed.size * part // job.parts, summed.size * (part + 1) // job.parts
        while at < end:
            n, (in_terms, _, _) = run_length(summed, at, end), offsets(summed, at)
            call(job.add, sums, source + (in_source + in_terms), n, width, job.terms)
            at += n
        for i in range(width):
            result = sums[i]
            for row in range(1, fold):
                result += sums[row * width + i]
            shift(out, in_out + part * job.part_stride + i * job.out_step)[0] = result
    return 0


def _launch(
    dims: list[Dim], formats: tuple[str, str, str], size: int, parts: int, stride: int
) -> Launch:
    """Sum over the axes along which out has stride 0. Formats are of source, sums and out."""
    axes = [SumAxis(*dim) for dim in dims]
    *outer, kept = [SumAxis(1), *(axis for axis in axes if axis.out)]
    summed = [axis for axis in axes if not axis.out]
    run, along_runs = SumAxis(*last_axis(summed)), not axes[-1].out
    width = min(tuning.SUM_COLUMNS, tuning.SUM_PART // run.length if along_runs else 2**62)
    strips, fold = tiling(outer, (1,), kept, 1, width), 1
    if not along_runs and run.source == kept.length * kept.source and strips.across == 1:
        fold = max(1, min(_WIDE // kept.length, run.length // 64))
    source, sums, out = formats
    add = (add_runs if along_runs else add_rows).compile(sums=sums, source=source)
    terms = Terms(run.source, kept.source, fold)
    job = Sum(strips, walk(summed), terms, add, kept.out, parts, stride)
    work = math.prod(axis.length for axis in axes) * size
    body = sum_strips.compile(sums=sums, out=out)
    return Launch(body, job, strips.tiles * parts, work, 8 * fold * strips.tile_columns)


class InOrder(NamedTuple):
    kept: Walk
    summed: Walk


@kernel
def sum_in_order(
    start: int, stop: int, like: Pointer, job: InOrder, source: Pointer, out: Pointer
) -> int:
    """Add in the plain loop's order, which decides the bits of a small sum."""
    n, step = job.summed.size, job.summed.axes[1]
    for unit in range(start, stop):
        first, place, _ = offsets(job.kept, unit)
        result, i = widen(like, 0), 0
        while i < n:
            run = shift(source, first + offsets(job.summed, i)[0])
            length = run_length(job.summed, i, n)
            for j in range(length):
                result += widen(like, shift(run, opaque(j) * step)[0])
            i += length
        shift(out, place)[0] = result
    return 0


@planner
def _plan(
    out_shape: Shape, shape: Shape, strides: Shape, dtype: np.dtype
) -> tuple[Launch, Launch | None, int]:
    """Return one launch, or two and the bytes of the partial sums between them."""
    size = dtype.itemsize
    out_strides = broadcast_strides(out_shape, contiguous_strides(out_shape, size), len(shape))
    dims: list[Dim] = list(zip(shape, strides, out_strides, strict=True))
    format = sum_format(dtype)
    if kind(dtype) == "c":
        size //= 2
        dims, format = [*dims, (2, size, size)], f"f{size}"
    wide = "i8" if kind(dtype) in "iu" else "f8"
    if math.prod(shape) <= limits.PLAIN_SUM:
        job = InOrder(*(walk([d for d in dims if bool(d[2]) == is_kept]) for is_kept in (1, 0)))
        body = sum_in_order.compile(like=wide, source=format, out=format)
        return Launch(body, job, job.kept.size, size * math.prod(shape)), None, 0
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
        return _launch(dims, (format, wide, format), size, 1, 0), None, 0

    parts = max(parts, 1)
    steps = broadcast_strides(lengths, contiguous_strides(lengths, 8), len(dims))
    first = merge((dim[0], dim[1], step) for dim, step in zip(dims, steps, strict=True))
    second: list[Dim] = [
        (n, step, dim[2]) for n, step, dim in zip(lengths, steps, dims, strict=True)
    ]
    second = merge([(parts, 8 * results, 0), *second])
    partial = _launch(first, (format, wide, wide), size, parts, 8 * results)
    return partial, _launch(second, (wide, wide, format), 8, 1, 0), 8 * results * parts


def sum_axes(out: np.ndarray, source: np.ndarray) -> None:
    first, second, size = _plan(out.shape, source.shape, source.strides, source.dtype)
    if second is None:
        first(source, out)
    else:
        partial = np.empty(size, np.uint8)
        first(source, partial)
        second(partial, out)
