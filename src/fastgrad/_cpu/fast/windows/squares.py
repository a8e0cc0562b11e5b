"""The medians of 3 x 3 and 5 x 5 windows, whose networks are short enough to run in registers."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba.core import types

from fastgrad._cpu.fast.compiler import Choice, kernel
from fastgrad._cpu.fast.vector import Pointer
from fastgrad._cpu.fast.vector.pointers import PointerType, shift
from fastgrad._cpu.fast.vector.primitives import I64, Builder, Definition, primitive
from fastgrad._cpu.fast.vector.simd import larger, load, smaller, store
from fastgrad._cpu.fast.vector.structs import Compiled
from fastgrad._cpu.fast.windows.programs import MIN, Graph, Value

SIDES = (3, 5)


def _in_registers(graph: Graph, inputs: list[Value], outputs: list[Value], name: str) -> Any:
    """Make a primitive that finds one vector of each output.

    Inputs and outputs each lie in rows. Pitches, and how far columns are `apart`, are in bytes.
    """
    row_of = {node: row for row, (node, _) in enumerate(inputs)}

    def run(
        out: PointerType, out_pitch: Any, source: PointerType, pitch: Any, apart: Any
    ) -> Definition:
        vector, read = load(source)

        def emit(b: Builder, p: Any, out_pitch: Any, q: Any, pitch: Any, apart: Any) -> None:
            @functools.cache
            def value(node: int, column: int) -> Any:
                if node in row_of:
                    at = b.add(b.mul(pitch, I64(row_of[node])), b.mul(apart, I64(column)))
                    return read(b, b.gep(q, [at]))
                kind, operands, _ = graph.nodes[node]
                _, choose = (smaller if kind == MIN else larger)(vector, vector)
                return choose(b, *[value(other, column + by) for other, by in operands])

            for row, found in enumerate([value(*output) for output in outputs]):
                store(out, vector)[1](b, b.gep(p, [b.mul(out_pitch, I64(row))]), found)

        return types.none, emit

    run.__qualname__ = name  # which tells the kernel's variants apart
    return primitive(PointerType, types.Integer, PointerType, types.Integer, types.Integer)(run)


class Square(NamedTuple):
    side: int
    sort_column: Any
    select: Any


@functools.cache
def _square(side: int) -> Square:
    graph = Graph(np.ones((side, side), bool))
    cells = [graph.cell(line) for line in range(side)]
    column = graph.joined(graph.merge, range(side))
    middle = graph.ranks([side * side // 2])
    sort = _in_registers(graph, cells, column, f"sort{side}")
    return Square(side, sort, _in_registers(graph, column, middle, f"select{side}"))


@kernel
def square_medians(
    out: Pointer, out_pitch: int, keys: Pointer, pitch: int, channels: int, n: int, square: Choice
) -> int:
    """Take the medians of `n` windows. The rows after `out` get their sorted columns."""
    columns = shift(out, out_pitch)
    for i in range(0, n + (square.side - 1) * channels, keys.lanes):
        square.sort_column(columns + i, out_pitch, keys + i, pitch, 0)
    for i in range(0, n, keys.lanes):
        square.select(out + i, 0, columns + i, out_pitch, channels * keys.itemsize)
    return 0


def compiled_for(side: int, key_format: str) -> Compiled:
    return square_medians.compile(out=key_format, keys=key_format, square=_square(side))
