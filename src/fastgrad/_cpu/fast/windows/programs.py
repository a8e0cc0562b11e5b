"""Sorting networks for a run of neighbouring windows, as graphs that share what they can.

A value is one number for each column of the run. Neighbouring windows need the same values at a
shift, such as a sorted column of the window or two of them merged, so each is made once.

A window that is a single column shares nothing that way. A `group` of them, one below the other,
instead sorts their common cells once, drops what cannot reach the wanted ranks, and merges in the
rest by halves. So can a group of windows that are a single row, once that row's cells have been
dealt out to as many lines as the group has windows.

A graph runs as a program, a list of steps on buffers, so that no window needs a kernel of its own.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.vector import Integers, Pointer, Table
from fastgrad._cpu.fast.vector.pointers import shift
from fastgrad._cpu.fast.vector.simd import larger, load, smaller, store

READ, MIN, MAX, ADD = range(4)

Value: TypeAlias = tuple[int, int]  # a node, and how many columns to the right it is read
Join: TypeAlias = Callable[[list[Value], list[Value]], list[Value]]


class Node(NamedTuple):
    kind: int
    operands: tuple[Value, ...] = ()
    line: int = 0  # of the window, to READ


def _tree(join: Join, parts: list[list[Value]], evenly: bool = True) -> list[Value]:
    """Or else by powers of two, whose halves are the same values at a shift."""
    if len(parts) == 1:
        return parts[0]
    cut = (len(parts) + 1) // 2 if evenly else 1 << (len(parts) - 1).bit_length() - 1
    return join(_tree(join, parts[:cut], evenly), _tree(join, parts[cut:], evenly))


class Graph:
    """`group` is a power of two, and over 1 only for a full column or row that is as long."""

    def __init__(self, footprint: np.ndarray, group: int = 1) -> None:
        self.nodes: list[Node] = []
        self._numbers: dict[Node, int] = {}
        self._lines, self.group = footprint.reshape(-1, footprint.shape[-1]), group
        self.deals = group > 1 and len(self._lines) == 1

    def _number(self, node: Node) -> int:
        if node not in self._numbers:
            self._numbers[node] = len(self.nodes)
            self.nodes.append(node)
        return self._numbers[node]

    def cell(self, line: int, column: int = 0) -> Value:
        if self.deals:
            column, line = divmod(line, self.group)
        return self._number(Node(READ, line=line)), column

    def _apply(self, kind: int, a: Value, b: Value) -> Value:
        column = min(a[1], b[1])
        operands = sorted([(a[0], a[1] - column), (b[0], b[1] - column)])
        return self._number(Node(kind, tuple(operands))), column

    def merge(self, a: list[Value], b: list[Value]) -> list[Value]:
        """Batcher's odd-even merge, for any lengths."""
        if not a or not b:
            return a + b
        if len(a) == len(b) == 1:
            return [self._apply(MIN, a[0], b[0]), self._apply(MAX, a[0], b[0])]
        even, odd = self.merge(a[::2], b[::2]), self.merge(a[1::2], b[1::2])
        pairs = list(zip(odd, even[1:], strict=False))
        ordered = [self._apply(kind, *pair) for pair in pairs for kind in (MIN, MAX)]
        return [even[0], *ordered, *odd[len(pairs) :], *even[1 + len(pairs) :]]

    def _add(self, a: list[Value], b: list[Value]) -> list[Value]:
        return [self._apply(ADD, a[0], b[0])]

    def joined(self, join: Join, lines: Sequence[int], column: int = 0) -> list[Value]:
        return _tree(join, [[self.cell(line, column)] for line in lines])

    def _windows(self, join: Join, low: int, high: int) -> list[list[Value]]:
        """Join the cells of each window of the group, and return places `low` to `high` of each."""
        if self.group == 1:
            columns = np.flatnonzero(self._lines.any(0)).tolist()
            lines = [np.flatnonzero(self._lines[:, j]).tolist() for j in columns]
            parts = [self.joined(join, *each) for each in zip(lines, columns, strict=True)]
            return [_tree(join, parts, evenly=False)[low : high + 1]]
        height = self._lines.size

        def split(common: list[Value], dropped: int, first: int, count: int) -> list[list[Value]]:
            drops = max(low - (count - 1) - dropped, 0)
            common, dropped, half = common[drops : high + 1 - dropped], dropped + drops, count // 2
            if count == 1:
                return [common]
            above = self.joined(join, range(first + half - 1, first + count - 1))
            below = self.joined(join, range(first + height, first + height + half))
            upper = split(join(common, above), dropped, first, half)
            return upper + split(join(common, below), dropped, first + half, half)

        return split(self.joined(join, range(self.group - 1, height)), 0, 0, self.group)

    def ranks(self, wanted: Sequence[int]) -> list[Value]:
        """Return the keys at these ranks, for each window of the group in turn."""
        low = min(wanted)
        windows = self._windows(self.merge, low, max(wanted))
        return [keys[rank - low] for keys in windows for rank in wanted]

    def cells(self) -> list[Value]:
        """List them in C order, for each window of the group in turn."""
        if self.group == 1:
            return [self.cell(*place) for place in np.argwhere(self._lines).tolist()]
        return [self.cell(nth + at) for nth in range(self.group) for at in range(self._lines.size)]

    def totals(self) -> list[Value]:
        return [total for (total,) in self._windows(self._add, 0, 0)]

    def needed(self, outputs: Sequence[Value]) -> dict[int, int]:
        """List the nodes that `outputs` need, in order, each with its columns beyond the run's."""
        extra: dict[int, int] = {}
        for node, column in outputs:
            extra[node] = max(extra.get(node, 0), column)
        for node in reversed(range(len(self.nodes))):
            for operand, column in self.nodes[node].operands if node in extra else ():
                extra[operand] = max(extra.get(operand, 0), extra[node] + column)
        return dict(sorted(extra.items()))


# An operand is two words: an offset, and which of some `starts` it counts from. The first of those
# is that of the buffers, and the others those of the window's lines. So a program fits any tile.
OPERAND = 2
_A, _B, _LOW, _HIGH, _EXTRA, _ACTION, _WORDS = 0, OPERAND, *range(2 * OPERAND, 2 * OPERAND + 5)
_BOTH = -1  # a minimum and its maximum


class Program(NamedTuple):
    steps: Table
    length: int
    outputs: Table  # an operand for each
    buffers: int


def program_for(graph: Graph, outputs: Sequence[Value], pitch: int, key_size: int) -> Program:
    """The buffers lie `pitch` bytes apart."""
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
        start, line = (0, 1 + line) if kind == READ else (held[value[0]], 0)
        return start + value[1] * key_size, line

    for nth, ((_, (a, b)), nodes) in enumerate(grouped.items()):
        sources = *words(a), *words(b)
        # A step reads ahead of where it writes, so it may write over what it is the last to read.
        free += [held.pop(node) for node in {a[0], b[0]} if last_use[node] == nth and node in held]
        for node in nodes:
            if not free:
                free, count = [count * pitch], count + 1
            held[node] = free.pop()
        action = _BOTH if len(nodes) == 2 else graph.nodes[nodes[0]].kind
        reach = max(extra[node] for node in nodes)
        steps.append((*sources, held[nodes[0]], held[nodes[-1]], reach, action))
    found = np.array(list(map(words, outputs)), np.int64)
    return Program(np.array(steps, np.int64), len(steps), found, count)


@inline
def operand(scratch: Pointer, words: Table, starts: Integers) -> Pointer:
    return shift(scratch, words[0] + starts[words[1]])


@kernel
def run_program(program: Program, scratch: Pointer, starts: Integers, n: int) -> int:
    """Run it on `n` windows. The buffers lie at the start of the scratch."""
    lanes = scratch.lanes
    for nth in range(program.length):
        step = program.steps + nth * _WORDS
        a, b = operand(scratch, step + _A, starts), operand(scratch, step + _B, starts)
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
