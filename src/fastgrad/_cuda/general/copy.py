"""The strided copy: `meshgrid`, `set_value`, and both halves of its gradient."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import number_format, word_format
from fastgrad._core.records import Key
from fastgrad._core.shapes import Dim, broadcast_strides, merge
from fastgrad._cuda.decorators import variants
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.general.formats import format_of
from fastgrad._cuda.intrinsics import move
from fastgrad._cuda.queue import Queue
from fastgrad._cuda.views import WIDEST_WORD, Layout, View
from fastgrad._cuda.walk import Walk, first_item, grid_step, offsets, walk
from fastgrad._runtime.plans import planner


@cuda.jit
def copy_words(count: int, places: Walk, out: Any, source: Any) -> None:
    for i in range(first_item(), count, grid_step()):
        a, b, _ = offsets(places, i)
        move(out, a, source, b)


@cuda.jit
def repeat_words(count: int, places: Walk, out: Any, source: Any, ones: int) -> None:
    """Fill 8 bytes at a time with a narrower word: `ones` has a 1 wherever a copy starts."""
    for i in range(first_item(), count, grid_step()):
        a, b, _ = offsets(places, i)
        out[a] = np.uint64(source[b]) * np.uint64(ones)


@variants
def _converter(out_format: str, source_format: str) -> Any:
    read, write = format_of(source_format).read, format_of(out_format).write

    @cuda.jit
    def convert(count: int, places: Walk, out: Any, source: Any) -> None:
        for i in range(first_item(), count, grid_step()):
            a, b, _ = offsets(places, i)
            out[a] = write(read(source[b]))

    return convert


def in_words(dims: list[Dim], byte: Dim, others: Sequence[int]) -> tuple[list[Dim], int]:
    """Recast a loop over elements as one over the widest words that every address allows.

    `byte` is the axis over the bytes of an element; `others` are the phases and further strides
    of the arrays that it moves through.
    """
    *outer, run = merge([*dims, byte]) or [byte]
    if run[1:] != byte[1:]:
        outer, run = [*outer, run], byte
    moved = [dim[i] for dim in outer for i in range(1, len(byte)) if byte[i]]
    word = math.gcd(WIDEST_WORD, run[0], *moved, *others)
    return [*outer, (run[0] // word, *(step * word for step in byte[1:]))], word


class _Plan(NamedTuple):
    kernel: Any
    places: Walk
    out_word: Any
    source_word: Any
    more: tuple[int, ...] = ()


def _fills_wide_words(dims: list[Dim], out: Layout, source: Layout) -> bool:
    size = out.itemsize
    if size >= 8 or not dims or dims[-1][1:] != (size, 0) or not source.aligned:
        return False
    return math.gcd(out.phase, dims[-1][0] * size, *(dim[1] for dim in dims[:-1])) % 8 == 0


@planner
def _plan(out: Layout, source: Layout) -> _Plan:
    steps = broadcast_strides(source.shape, source.strides, out.ndim)
    dims = merge(sorted(zip(out.shape, out.strides, steps, strict=True), key=lambda d: -abs(d[1])))
    size, origins = out.itemsize, (out.origin, source.origin)
    if out.dtype != source.dtype:
        to, of = number_format(out.dtype), number_format(source.dtype)
        places = walk(dims, (size, source.itemsize), origins)
        return _Plan(_converter(to, of), places, format_of(to).stored, format_of(of).stored)
    if _fills_wide_words(dims, out, source):
        places = walk([*dims[:-1], (dims[-1][0] * size // 8, 8, 0)], (8, size), origins)
        ones = (2**64 - 1) // (2 ** (8 * size) - 1)
        return _Plan(repeat_words, places, "u8", f"u{size}", (ones,))
    dims, word = in_words(dims, (size, 1, 1), (out.phase, source.phase))
    name = word_format(word)
    return _Plan(copy_words, walk(dims, (word, word), origins), name, name)


def copy(queue: Queue, out: View, source: View) -> None:
    if not out.size:
        return
    if out.dtype != source.dtype and not out.layout.aligned:
        converted = queue.empty(out.shape, out.dtype)
        copy(queue, converted, source)
        source = converted
    elif out.dtype != source.dtype:
        source = queue.aligned(source)
    kernel, places, out_word, source_word, more = _plan(out.layout, source.layout)
    queue.run(kernel, places[0][0], places, out.flat(out_word), source.flat(source_word), *more)


def set_value(queue: Queue, out: View, x: View, key: Key, value: View) -> None:
    copy(queue, out, x)
    copy(queue, out[key], value)


def set_value_grad(queue: Queue, x_grad: View, out_grad: View, key: Key) -> View:
    set_value(queue, x_grad, out_grad, key, queue.constant(0, x_grad.dtype))
    return out_grad[key]
