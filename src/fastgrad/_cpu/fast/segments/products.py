"""The gradient of the weights: for each term, its row of `x` times its group's gradient."""

from typing import Any

import numpy as np

from fastgrad._core.backend import Edges, Ties
from fastgrad._core.dtypes import number_format
from fastgrad._cpu.fast.compiler import Choice, inline, kernel
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move.actions import blocks_ahead
from fastgrad._cpu.fast.move.blocks import prefetch_bytes
from fastgrad._cpu.fast.segments.terms import Arrays, Mode, Shape, add, arrays_of, if_tied, mode_of
from fastgrad._cpu.fast.vector import Floats, Pointer, Table, Vector
from fastgrad._cpu.fast.vector.pointers import as_bytes, opaque
from fastgrad._cpu.fast.vector.simd import splat, store, total
from fastgrad._cpu.fast.vector.terms import load_some
from fastgrad._cpu.memory import LINE
from fastgrad._runtime.plans import planner


@inline
def _products(like: Floats, grad: Pointer, x: Pointer, data: Arrays, at: Any, mode: Mode) -> Vector:
    in_x, in_grad, _, k, n = at
    share = load_some(grad + (in_grad + k), like, n)
    share = if_tied(like, share, x, data, at, mode) if mode.tied else share
    return share * load_some(x + (in_x + k), like, n)


@kernel
def multiply_rows(
    start: int,
    stop: int,
    like: Floats,
    job: Shape,
    out: Pointer,
    grad: Pointer,
    x: Pointer,
    rows: Table,
    data: Arrays,
    ahead: int,
    mode: Choice,
) -> int:
    """The edges are turned: `rows` are their groups, and their source has the labels."""
    heads, width, n, columns = job.heads, job.width, like.lanes, job.heads * job.width
    for term in range(start, stop):
        row, group, own = rows[term], data.source[term], term * heads
        later, size = min(term + ahead, stop - 1), min(columns * x.itemsize, 16 * LINE)
        prefetch_bytes(as_bytes(x + rows[later] * columns), size)
        prefetch_bytes(as_bytes(grad + data.source[later] * columns), size)
        if mode.tied:
            prefetch_bytes(data.results + data.source[later] * columns * x.itemsize, size)
        if not (0 <= row < job.groups and 0 <= group < job.rows):
            for head in range(heads):
                out[own + opaque(head)] = 0.0
        elif mode.by_element:
            for k in range(0, heads, n):
                at = row * heads, group * heads, own, k, min(n, heads - k)
                store(like, splat(like, 0) + _products(like, grad, x, data, at, mode))
                for i in range(at[4]):
                    out[own + k + i] = like[opaque(i)]
        else:
            for head in range(heads):
                place = row * columns + head * width, group * columns + head * width, own + head
                (in_x, in_grad, weight), sums = place, splat(like, 0)
                for k in range(0, width - n + 1, n):
                    sums += _products(like, grad, x, data, (in_x, in_grad, weight, k, n), mode)
                if width % n:
                    at = in_x, in_grad, weight, width & -n, width % n
                    sums += _products(like, grad, x, data, at, mode)
                out[weight] = total(sums)
    return 0


@planner
def _plan(shape: Shape, dtype: np.dtype, mode: Mode) -> Launch:
    formats = dict.fromkeys(("out", "grad", "x"), number_format(dtype))
    work = 2 * shape.terms * max(shape.heads * shape.width * dtype.itemsize, LINE)
    return Launch(multiply_rows.compile(**formats, mode=mode), shape, shape.terms, work, LINE)


def weights_grad(
    out: np.ndarray, grad: np.ndarray, x: np.ndarray, turned: Edges, ties: Ties | None
) -> None:
    shape = Shape(len(out), len(x), len(grad), *x.shape[1:])
    mode, ahead = mode_of(add, x.shape[1:], turned, ties), blocks_ahead(2 * x[0].nbytes)
    _plan(shape, x.dtype, mode)(out, grad, x, turned.groups.labels, arrays_of(turned, ties), ahead)
