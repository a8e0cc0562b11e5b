"""What a gather or a scatter does at a place that the index names: one table, and its helpers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.backend import UNWRITE
from fastgrad._core.dtypes import number_format, sum_format, word_format
from fastgrad._cpu.fast.compiler import inline
from fastgrad._cpu.fast.move.blocks import copy_bytes, prefetch_bytes, stream_line
from fastgrad._cpu.fast.vector import Bytes, Pointer
from fastgrad._cpu.fast.vector.pointers import as_bytes, opaque, prefetch, shift
from fastgrad._cpu.fast.vector.simd import extreme, load, load_as, splat, store
from fastgrad._cpu.memory import LINE

LINES_AHEAD = 32


class LookupAxis(NamedTuple):
    length: int
    x: int = 0
    index: int = 0  # type: ignore[assignment]
    values: int = 0


class Action(NamedTuple):
    on_element: Callable[..., None]  # (x, value)
    on_vector: Callable[..., None] | None  # (x, values)
    on_few: Callable[..., None]  # (action, x, values, n): on less than a line of adjacent elements
    format: str  # in which dtypes share a kernel: "word", "sum" or "number"
    reads_values: bool = True
    copies: bool = False  # so that it can take any dtype a vector at a time
    streams: bool = False


@inline
def _gather(x: Pointer, value: Pointer) -> None:
    value[0] = x[0]


@inline
def _gather_vector(x: Pointer, values: Pointer) -> None:
    store(values, load(x))


@inline
def _gather_few(action: Action, x: Pointer, values: Pointer, n: int) -> None:
    copy_bytes(as_bytes(values), as_bytes(x), n * x.itemsize)


@inline
def _write(x: Pointer, value: Pointer) -> None:
    x[0] = value[0]


@inline
def _write_vector(x: Pointer, values: Pointer) -> None:
    store(x, load(values))


@inline
def _write_few(action: Action, x: Pointer, values: Pointer, n: int) -> None:
    copy_bytes(as_bytes(x), as_bytes(values), n * x.itemsize)


@inline
def _take(x: Pointer, value: Pointer) -> None:
    value[0], x[0] = x[0], 0


@inline
def _take_vector(x: Pointer, values: Pointer) -> None:
    store(values, load(x))
    store(x, splat(x, 0))


@inline
def _add(x: Pointer, value: Pointer) -> None:
    x[0] += value[0]


@inline
def _add_vector(x: Pointer, values: Pointer) -> None:
    store(x, load(x) + load_as(values, x, False))


@inline
def _lower(x: Pointer, value: Pointer) -> None:
    old, new = x[0], value[0]
    x[0] = old if (old <= new) | (old != old) else new


@inline
def _lower_vector(x: Pointer, values: Pointer) -> None:
    store(x, extreme(x, load(x), load(values), False))


@inline
def _raise(x: Pointer, value: Pointer) -> None:
    old, new = x[0], value[0]
    x[0] = old if (old >= new) | (old != old) else new


@inline
def _raise_vector(x: Pointer, values: Pointer) -> None:
    store(x, extreme(x, load(x), load(values), True))


@inline
def _number(x: Pointer, value: Pointer) -> None:
    value[0] = x.address


@inline
def _nothing(x: Pointer, value: Pointer) -> None:
    pass


@inline
def _each(action: Action, x: Pointer, values: Pointer, n: int) -> None:
    for i in range(n):
        action.on_element(x + i, values + i)


@inline
def _vector_then_each(action: Action, x: Pointer, values: Pointer, n: int) -> None:
    if values.plain:
        if n >= x.lanes:
            action.on_vector(x, values)  # type: ignore[misc]
            x, values = x + x.lanes, values + x.lanes
        n &= x.lanes - 1
    _each(action, x, values, n)


GATHER = Action(_gather, _gather_vector, _gather_few, "word", reads_values=False, copies=True)
STREAM = GATHER._replace(streams=True)  # gathers past the caches
WRITE = Action(_write, _write_vector, _write_few, "word", copies=True)
TAKE = Action(_take, _take_vector, _vector_then_each, "word")  # leaves a zero behind
ADD = Action(_add, _add_vector, _vector_then_each, "sum")
MIN = Action(_lower, _lower_vector, _vector_then_each, "number")
MAX = Action(_raise, _raise_vector, _vector_then_each, "number")
# These two touch no x, and take single elements alone. NUMBER records the place itself.
NUMBER = Action(_number, None, _each, "word", reads_values=False)
CHECK = NUMBER._replace(on_element=_nothing)

BY_REDUCE = {None: WRITE, UNWRITE: TAKE, "add": ADD, "min": MIN, "max": MAX}
_FORMATS: dict[str, Any] = {
    "word": lambda dtype: word_format(dtype.itemsize),
    "sum": sum_format,
    "number": number_format,
}


def formats_for(action: Action, x: np.dtype, index: np.dtype, values: np.dtype) -> dict[str, str]:
    name = _FORMATS[action.format]
    return {"x": name(x), "index": number_format(index), "values": name(values)}


def blocks_ahead(size: int) -> int:
    """Return how far ahead to prefetch blocks of `size` bytes."""
    return max(1, min(LINES_AHEAD, 2 * LINES_AHEAD * LINE // max(size, 1)))


@inline
def act_on_block(
    action: Action,
    x: Pointer,
    values: Pointer,
    columns: int,
    across: LookupAxis,
    later_x: Bytes,
    later_values: Bytes,
) -> None:
    """Meanwhile prefetch what will be read of a later block.

    There is one prefetch for each line done: in bursts, they take a quarter longer.
    """
    size = columns * x.itemsize
    prefetch(later_x + (columns - 1) * across.x)
    if action.reads_values:
        prefetch(later_values + (columns - 1) * across.values)
    if across.x != x.itemsize or across.values != values.itemsize:
        prefetch(later_x)
        prefetch(later_values)
        for column in range(columns):
            action.on_element(shift(x, column * across.x), shift(values, column * across.values))
    elif action.copies or values.plain:
        streams, at = action.streams & ((values.address | size) % LINE == 0), 0
        while at < size:
            in_values = at >> 1 if values.itemsize < x.itemsize else at  # float32 into float64
            prefetch(later_x + at)
            if action.reads_values:
                prefetch(later_values + in_values)
            line, line_values = shift(x, at), shift(values, in_values)
            if size - at < LINE:
                action.on_few(action, line, line_values, (size & (LINE - 1)) // x.itemsize)
            elif streams:
                stream_line(as_bytes(line_values), as_bytes(line))
            else:
                action.on_vector(line, line_values)  # type: ignore[misc]
                action.on_vector(line + x.lanes, line_values + x.lanes)  # type: ignore[misc]
            at = opaque(at + LINE)
    else:
        prefetch_bytes(later_x, min(size, 8 * LINE))
        prefetch_bytes(later_values, min(columns * values.itemsize, 8 * LINE))
        _each(action, x, values, columns)
