"""A graph as a list of steps on buffers, so that no window needs a kernel of its own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.vector.pointers import Pointer, Table, shift
from fastgrad._cpu.fast.vector.simd import larger, load, smaller, store
from fastgrad._cpu.fast.windows.graphs import ADD, MAX, MIN, READ, Graph, Value

# An operand is two words: an offset in scratch, and -1 if it moves with the run, or else 0.
OPERAND = 2
_A, _B, _LOW, _HIGH, _EXTRA, _ACTION, _WORDS = 0, OPERAND, *range(2 * OPERAND, 2 * OPERAND + 5)
_BOTH = -1  # a minimum and its maximum


class Buffers(NamedTuple):
    start: int  # in scratch
    pitch: int
    key_size: int


class Program(NamedTuple):
    steps: Table
    length: int
    outputs: Table  # an operand for each
    buffers: int


def program_for(
    graph: Graph, outputs: Sequence[Value], lines: Sequence[int], buffers: Buffers
) -> Program:
    """`lines` are where those of the run's first window lie in scratch."""
    extra = graph.needed(outputs)
    grouped: dict[tuple[bool, tuple[Value, ...]], list[int]] = {}
    for node in extra:
        kind, operands, _ = graph.nodes[node]
        if kind != READ:
            grouped.setdefault((kind == ADD, operands), []).append(node)
    last_use = {node: nth for nth, (_, operands) in enumerate(grouped) for node, _ in operands}
    last_use.update({node: len(grouped) for node, _ in outputs})

    held: dict[int, int] = {}
    free: list[int] = []
    steps, count = [], 0

    def words(value: Value) -> tuple[int, int]:
        kind, _, line = graph.nodes[value[0]]
        place, moves = (lines[line], -1) if kind == READ else (held[value[0]], 0)
        return place + value[1] * buffers.key_size, moves

    for nth, ((_, (a, b)), nodes) in enumerate(grouped.items()):
        sources = *words(a), *words(b)
        # A step reads ahead of where it writes, so it may write over what it is the last to read.
        free += [held.pop(node) for node in {a[0], b[0]} if last_use[node] == nth and node in held]
        for node in nodes:
            if not free:
                free, count = [buffers.start + count * buffers.pitch], count + 1
            held[node] = free.pop()
        action = _BOTH if len(nodes) == 2 else graph.nodes[nodes[0]].kind
        reach = max(extra[node] for node in nodes)
        steps.append((*sources, held[nodes[0]], held[nodes[-1]], reach, action))
    found = np.array(list(map(words, outputs)), np.int64)
    return Program(np.array(steps, np.int64), len(steps), found, count)


@inline
def operand(scratch: Pointer, words: Table, at: int) -> Pointer:
    return shift(scratch, words[0] + (at & words[1]))


@kernel
def run_program(program: Program, scratch: Pointer, at: int, n: int) -> int:
    """On `n` windows, the first of which starts `at` bytes into the tile."""
    lanes = scratch.lanes
    for nth in range(program.length):
        step = program.steps + nth * _WORDS
        a, b = operand(scratch, step + _A, at), operand(scratch, step + _B, at)
        low, high = shift(scratch, step[_LOW]), shift(scratch, step[_HIGH])
        action, stop = step[_ACTION], n + step[_EXTRA]
        if action == _BOTH:
            for i in range(0, stop, 2 * lanes):  # a cache line at a time
                x, y, z, w = load(a + i), load(b + i), load(a + i + lanes), load(b + i + lanes)
                store(low + i, smaller(x, y))
                store(low + i + lanes, smaller(z, w))
                store(high + i, larger(x, y))
                store(high + i + lanes, larger(z, w))
        elif action == MIN:
            for i in range(0, stop, lanes):
                store(low + i, smaller(load(a + i), load(b + i)))
        elif action == MAX:
            for i in range(0, stop, lanes):
                store(low + i, larger(load(a + i), load(b + i)))
        else:
            for i in range(0, stop, lanes):
                store(low + i, load(a + i) + load(b + i))
    return 0
