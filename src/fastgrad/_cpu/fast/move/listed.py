"""Copying rows that a table lists: the frames of a sequence, or the members of a group."""

from typing import NamedTuple

import numpy as np

from fastgrad._cpu.fast.compiler import kernel
from fastgrad._cpu.fast.launch import odd_lines
from fastgrad._cpu.fast.move.blocks import Block, block, copy_block, prefetch_bytes
from fastgrad._cpu.fast.vector import Bytes, Table

ROWS_AHEAD = 8  # a table is read so far past the last row that is copied
_TILE_ROWS = 32


class Listed(NamedTuple):
    step: int  # the bytes that a number in the table counts
    fetched: int  # bytes to prefetch for each column
    pitch: int  # between rows of the copy, in bytes
    row: Block
    tile_pitch: int = 0  # Only rows at one stride can be transposed, so they stop in a tile.
    turn: Block = None  # type: ignore[assignment]


@kernel
def copy_listed(
    job: Listed, out: Bytes, source: Bytes, rows: Table, n: int, columns: int, tile: Bytes
) -> int:
    for top in range(0, n, _TILE_ROWS):
        height, to = min(_TILE_ROWS, n - top), out + top * job.pitch
        target, pitch = (tile, job.tile_pitch) if job.tile_pitch else (to, job.pitch)
        for i in range(height):
            prefetch_bytes(source + rows[top + i + ROWS_AHEAD] * job.step, columns * job.fetched)
            copy_block(job.row, target + i * pitch, source + rows[top + i] * job.step, 1, columns)
        if job.tile_pitch:
            copy_block(job.turn, to, tile, height, columns)
    return 0


def tile_bytes(columns: int, itemsize: int) -> int:
    return _TILE_ROWS * odd_lines(columns * itemsize)


def listed(
    dtype: np.dtype, step: int, between: int, columns: int, pitch: int, column_pitch: int
) -> Listed:
    """Plan for up to so many `columns`, `between` bytes apart. The pitches count elements."""
    size = dtype.itemsize
    row = block((1, 0, 0), (columns, size, between), dtype)
    plain = Listed(step, size * (between == size), pitch * size, row)
    if column_pitch == 1:
        return plain
    tile_pitch = odd_lines(columns * size)
    down, across = (_TILE_ROWS, pitch * size, tile_pitch), (columns, column_pitch * size, size)
    turn = block(down, across, dtype)
    return plain._replace(tile_pitch=tile_pitch, turn=turn)
