"""Copying a run of bytes, or a strided block of rows and columns. Every other mover builds on this.

The planner knows the strides, and picks one of these kernels.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastgrad._core.dtypes import number_format, word_format
from fastgrad._core.shapes import Dim
from fastgrad._cpu.fast.compiler import Constant, inline, kernel
from fastgrad._cpu.fast.vector import Bytes, Pointer
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, as_bytes, opaque, prefetch, shift
from fastgrad._cpu.fast.vector.simd import load, mover, repeat, store, stream, transpose
from fastgrad._cpu.fast.vector.structs import Compiled, call
from fastgrad._cpu.memory import LINE

_move1, _move2, _move4, _move8, _move16, _move32 = (mover(2**n) for n in range(6))


@inline
def copy_bytes(out: Bytes, source: Bytes, size: int) -> None:
    """Use the widest moves that fit, of which the last may overlap the one before."""
    if size >= 32:
        i = 0
        while i < size - 32:
            _move32(out + i, source + i)
            i = opaque(i + 32)
        _move32(out + (size - 32), source + (size - 32))
    elif size >= 16:
        _move16(out, source)
        _move16(out + (size - 16), source + (size - 16))
    elif size >= 8:
        _move8(out, source)
        _move8(out + (size - 8), source + (size - 8))
    elif size >= 4:
        _move4(out, source)
        _move4(out + (size - 4), source + (size - 4))
    elif size >= 2:
        _move2(out, source)
        _move2(out + (size - 2), source + (size - 2))
    elif size:
        _move1(out, source)


@inline
def stream_line(out: Bytes, source: Bytes) -> None:
    """Write a whole cache line without first reading it."""
    stream(out, load(source))
    stream(out + VECTOR_BYTES, load(source + VECTOR_BYTES))


@inline
def prefetch_bytes(source: Bytes, size: int) -> None:
    """Take a number of steps that does not depend on the address, and so is predicted."""
    i = 0
    while i < size - 1:
        prefetch(source + i)
        i = opaque(i + LINE)
    prefetch(source + (size - 1))


_FEW_COLUMNS = 8
_ROWS_AHEAD = 8
_COLUMNS_AHEAD = 16
_LONG_RUN = 16 * LINE


class CopyAxis(NamedTuple):
    length: int
    out: int = 0
    source: int = 0


@inline
def _one_by_one(
    out: Pointer, source: Pointer, rows: int, columns: int, down: CopyAxis, across: CopyAxis
) -> None:
    for row in range(rows):
        to, origin = shift(out, row * down.out), shift(source, row * down.source)
        for column in range(columns):
            shift(to, column * across.out)[0] = shift(origin, column * across.source)[0]


@kernel
def copy_elements(
    out: Pointer, source: Pointer, rows: int, columns: int, down: CopyAxis, across: CopyAxis
) -> int:
    _one_by_one(out, source, rows, columns, down, across)
    return 0


@kernel
def convert_rows(
    out: Pointer, source: Pointer, rows: int, columns: int, down: CopyAxis, across: CopyAxis
) -> int:
    for row in range(rows):
        to, origin = shift(out, row * down.out), shift(source, row * down.source)
        for column in range(columns):
            to[column] = origin[column]
    return 0


@kernel
def copy_rows(
    out: Bytes,
    source: Bytes,
    rows: int,
    columns: int,
    down: CopyAxis,
    across: CopyAxis,
    streams: Constant,
) -> int:
    """If it `streams`, it does so where a row has nothing but whole lines, or many of them."""
    size = columns * across.out
    ahead = _ROWS_AHEAD if abs(down.source) > 2 * size else rows
    for row in range(rows):
        to, origin = out + row * down.out, source + row * down.source
        if row + ahead < rows:
            prefetch_bytes(origin + ahead * down.source, min(size, _LONG_RUN))
        head = -to.address % LINE
        body, i = (size - head) & -LINE, 0
        if streams and (body == size or body >= _LONG_RUN):
            i = head
            while i < head + body:
                stream_line(to + i, origin + i)
                i = opaque(i + LINE)
            copy_bytes(to, origin, head)
        copy_bytes(to + i, origin + i, size - i)
    return 0


@kernel
def fill_rows(
    out: Pointer,
    source: Pointer,
    rows: int,
    columns: int,
    down: CopyAxis,
    across: CopyAxis,
    streams: Constant,
) -> int:
    if columns < out.lanes:
        _one_by_one(out, source, rows, columns, down, across)
        return 0
    size = columns * out.itemsize
    for row in range(rows):
        to, vector, i = as_bytes(out) + row * down.out, repeat(shift(source, row * down.source)), 0
        if streams and size >= _LONG_RUN and to.address % out.itemsize == 0:
            store(to, vector)
            store(to + VECTOR_BYTES, vector)
            i = -to.address % LINE
            while i <= size - LINE:
                stream(to + i, vector)
                stream(to + (i + VECTOR_BYTES), vector)
                i = opaque(i + LINE)
        while i < size - VECTOR_BYTES:
            store(to + i, vector)
            i = opaque(i + VECTOR_BYTES)
        store(to + (size - VECTOR_BYTES), vector)
    return 0


@kernel
def transpose_tiles(
    out: Pointer, source: Pointer, rows: int, columns: int, down: CopyAxis, across: CopyAxis
) -> int:
    """The source is dense down the rows. Tiles at the edges overlap their neighbours."""
    height, width, size = out.lanes // 2, out.lanes, rows * out.itemsize
    if rows < height or columns < width:
        _one_by_one(out, source, rows, columns, down, across)
        return 0
    ahead = _COLUMNS_AHEAD if abs(across.source) > 2 * size else columns
    for left in range(0, columns, width):
        column = min(left, columns - width)
        to, origin = out + column, shift(source, column * across.source)
        for later in range(ahead, min(ahead + width, columns - column)):
            prefetch_bytes(as_bytes(origin) + later * across.source, min(size, _LONG_RUN))
        for top in range(0, rows, height):
            row = min(top, rows - height)
            transpose(shift(to, row * down.out), down.out, origin + row, across.source)
    return 0


class Block(NamedTuple):
    copy: Annotated[Any, copy_elements]
    down: CopyAxis
    across: CopyAxis
    turned: bool  # the kernel's rows are the caller's columns


@inline
def copy_block(block: Block, out: Bytes, source: Bytes, rows: int, columns: int) -> None:
    if block.turned:
        rows, columns = columns, rows
    call(block.copy, out, source, rows, columns, block.down, block.across)


def _vector_kernel(down: CopyAxis, across: CopyAxis, size: int, streams: bool) -> Compiled | None:
    words, lanes = dict.fromkeys(("out", "source"), word_format(size)), VECTOR_BYTES // size
    if across.out != size:
        return None
    if across.source == size:
        return copy_rows.compile(streams=streams)
    if across.source == 0 and across.length >= lanes:
        return fill_rows.compile(**words, streams=streams)
    if down.source == size and down.length >= lanes // 2 and across.length >= lanes:
        return transpose_tiles.compile(**words)
    return None


def block(
    rows: Dim,
    columns: Dim,
    dtype: np.dtype,
    source_dtype: np.dtype | None = None,
    streams: bool = False,
) -> Block:
    """Plan for blocks with these strides, and mostly of these lengths."""
    down, across, size = CopyAxis(*rows), CopyAxis(*columns), dtype.itemsize
    turned = across.length == 1 or (across.out != size and down.out == size)
    if turned:
        down, across = across, down
    if source_dtype is None or source_dtype == dtype:
        formats = dict.fromkeys(("out", "source"), word_format(size))
        body = _vector_kernel(down, across, size, streams)
    else:
        formats = {"out": number_format(dtype), "source": number_format(source_dtype)}
        dense = (across.out, across.source) == (size, source_dtype.itemsize)
        body = convert_rows.compile(**formats) if dense else None
    if body is None and across.length < _FEW_COLUMNS < down.length:
        down, across, turned = across, down, not turned
    return Block(body or copy_elements.compile(**formats), down, across, turned)
