"""Copying one strided block of rows and columns: the step that every other mover builds on."""

import numpy as np

from fastgrad._cpu.compiler import inline, kernel
from fastgrad._cpu.ir.pointers import VECTOR_BYTES, Pointer, opaque, prefetch
from fastgrad._cpu.ir.simd import load, mover, repeat, store, stream, transpose
from fastgrad._cpu.memory import LINE
from fastgrad._dtypes import number_format, word_format

_move1, _move2, _move4, _move8, _move16, _move32 = (mover(2**n) for n in range(6))
_FEW_COLUMNS = 8
_ROWS_AHEAD = 8
_COLUMNS_AHEAD = 16


@inline
def copy_bytes(out: Pointer, source: Pointer, size: int) -> None:
    """In the widest moves that fit, of which the last may overlap the one before."""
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
def stream_bytes(out: Pointer, source: Pointer, size: int) -> None:
    """Write whole lines without first reading them."""
    i = 0
    while i < size:
        stream(out + i, load(source + i))
        stream(out + (i + VECTOR_BYTES), load(source + (i + VECTOR_BYTES)))
        i = opaque(i + LINE)


@inline
def whole_lines(out: Pointer, size: int) -> bool:
    return (out.address | size) % LINE == 0


@inline
def prefetch_bytes(source: Pointer, size: int) -> None:
    """In a number of steps that does not depend on the address, and so is predicted."""
    i = 0
    while i < size - 1:
        prefetch(source + i)
        i = opaque(i + LINE)
    prefetch(source + (size - 1))


@kernel
def copy_block(
    out: Pointer,
    out_pitch: int,
    out_step: int,
    source: Pointer,
    pitch: int,
    step: int,
    rows: int,
    columns: int,
    converts: bool,
    streams: bool,
) -> int:
    size, half = out.itemsize, out.lanes // 2
    if columns == 1 or (out_step != size and out_pitch == size):
        rows, columns, pitch, step = columns, rows, step, pitch
        out_pitch, out_step = out_step, out_pitch
    dense = out_step == size

    if dense and step == source.itemsize and converts:
        for row in range(rows):
            to, origin = out + row * out_pitch, source + row * pitch
            for column in range(columns):
                to[column] = origin[column]
    elif dense and step == size and not converts:
        length = columns * size
        for row in range(rows):
            to, origin = out + row * out_pitch, source + row * pitch
            if row + _ROWS_AHEAD < rows and abs(pitch) > 2 * length:
                prefetch_bytes(origin + _ROWS_AHEAD * pitch, min(length, 16 * LINE))
            head = -to.address % LINE
            body = (length - head) & -LINE
            if streams and body > 0 and (body == length or body >= 16 * LINE):
                stream_bytes(to + head, origin + head, body)
                if head:
                    copy_bytes(to, origin, head)
                if head + body < length:
                    copy_bytes(to + (head + body), origin + (head + body), length - head - body)
            else:
                copy_bytes(to, origin, length)
    elif dense and step == 0 and columns >= out.lanes and not converts:
        length = columns * size
        for row in range(rows):
            to, vector = out + row * out_pitch, repeat(source + row * pitch)
            i = 0
            if streams and length >= 16 * LINE and to.address % size == 0:
                store(to, vector)
                store(to + VECTOR_BYTES, vector)
                i = -to.address % LINE
                while i <= length - LINE:
                    stream(to + i, vector)
                    stream(to + (i + VECTOR_BYTES), vector)
                    i = opaque(i + LINE)
            while i < length - VECTOR_BYTES:
                store(to + i, vector)
                i = opaque(i + VECTOR_BYTES)
            store(to + (length - VECTOR_BYTES), vector)
    elif dense and pitch == size and rows >= half and columns >= 2 * half and not converts:
        for first in range(0, columns, 2 * half):
            column = min(first, columns - 2 * half)
            to, origin = out + column * size, source + column * step
            if abs(step) > 2 * rows * size:
                for ahead in range(
                    _COLUMNS_AHEAD, min(_COLUMNS_AHEAD + 2 * half, columns - column)
                ):
                    prefetch_bytes(origin + ahead * step, min(rows * size, 16 * LINE))
            for start in range(0, rows, half):
                row = min(start, rows - half)
                transpose(to + row * out_pitch, out_pitch, origin + row * size, step)
    else:
        if columns < _FEW_COLUMNS < rows:
            rows, columns, pitch, step = columns, rows, step, pitch
            out_pitch, out_step = out_step, out_pitch
        for row in range(rows):
            to, origin = out + row * out_pitch, source + row * pitch
            for column in range(columns):
                (to + column * out_step)[0] = (origin + column * step)[0]
    return 0


def block_copier(out: np.dtype, source: np.dtype | None = None, streams: bool = False) -> int:
    if source is not None and source != out:
        formats = number_format(out), number_format(source)
        return copy_block.compile(out=formats[0], source=formats[1], converts=True, streams=False)
    word = word_format(out.itemsize)
    return copy_block.compile(out=word, source=word, converts=False, streams=streams)
