"""Running a kernel over a range of units, on one thread or on all, each with its own scratch."""

import array
import ctypes
import functools
import itertools
import struct
from collections.abc import Callable
from contextvars import ContextVar
from typing import Annotated, Any, NamedTuple, TypeVar

import llvmlite.binding
import numpy as np

from fastgrad._core.records import tuple_like
from fastgrad._cpu.fast.compiler import inline, kernel
from fastgrad._cpu.fast.vector import Bytes, Integers
from fastgrad._cpu.fast.vector.pointers import VECTOR_BYTES, fetch_add, integers, opaque, ticks
from fastgrad._cpu.fast.vector.simd import fence
from fastgrad._cpu.fast.vector.structs import Compiled, FunctionType, Packed, StructType, call
from fastgrad._cpu.memory import LINE
from fastgrad._runtime import limits
from fastgrad._runtime.internals import address
from fastgrad._runtime.interrupts import rounds
from fastgrad._runtime.machine_code import CannotCompile
from fastgrad._runtime.pool import run_parallel, threads_for

_ARRAYS = 7  # the most that a kernel takes. As C allows, it is called with that many.
_Body = FunctionType(("integer", "integer", "pointer", *["integer"] * (1 + _ARRAYS)))
# The words of a thread's line: one for its share of the pieces, then its own.
_CLAIMED, _DONE, _TICKS, _FLAGS = range(4)
_LINE_WORDS = LINE // 8
_MILLION = 10**6


class Task(NamedTuple):
    """One call. `Launch` packs it by hand, since `Packed` would take longer than a small call."""

    body: Annotated[Any, _Body]
    job: int
    scratch_bytes: int
    first: int
    units: int
    threads: int
    pieces: int  # in each thread's share
    space: Bytes  # each thread's scratch, then a line for each, then one for `share_out`
    a: int  # the addresses of the arrays
    b: int
    c: int
    d: int
    e: int
    f: int
    g: int


# By the number of arrays that a kernel takes.
_PACKS = [struct.Struct(f"{8 + n}q{8 * (_ARRAYS - n)}x").pack for n in range(_ARRAYS + 1)]


@inline
def _run(task: Task, start: int, stop: int, scratch: Bytes) -> int:
    a, b, c, d, e, f, g = task.a, task.b, task.c, task.d, task.e, task.f, task.g
    start, stop = task.first + start, task.first + stop
    return call(task.body, start, stop, scratch, task.job, a, b, c, d, e, f, g)


@inline
def _line(task: Task, thread: int) -> Integers:
    return integers(task.space + task.threads * task.scratch_bytes) + thread * _LINE_WORDS


@kernel
def run_alone(task: Task) -> int:
    flags = _run(task, 0, task.units, task.space)
    fence()
    return flags


@kernel
def take_pieces(first: Integers, count: Integers, steps: int, task: Task) -> int:
    """Be threads `first[0]` on. Each starts on its own share, which its cache may still hold."""
    total = task.threads * task.pieces
    for thread in range(first[0], first[0] + count[0]):
        scratch, flags, done, began = task.space + thread * task.scratch_bytes, 0, 0, ticks()
        for turn in range(thread, thread + task.threads):
            share = turn if turn < task.threads else turn - task.threads
            while True:
                piece = share * task.pieces + fetch_add(_line(task, share) + _CLAIMED, 1)
                if piece >= (share + 1) * task.pieces:
                    break
                start, stop = task.units * piece // total, task.units * (piece + 1) // total
                flags |= _run(task, start, stop, scratch)
                done += 1
        line = _line(task, thread)
        line[_DONE], line[_TICKS], line[_FLAGS] = done, ticks() - began, flags
    fence()
    return 0


# Numba's `parallel_for`, which is under every `prange`. It cuts up the arrays of a ufunc:
# (function, addresses, lengths, strides, data, inner axes, arrays, threads)
_ParallelFor = FunctionType((*["integer"] * 4, StructType(Task).name, *["integer"] * 3))


class Pool(NamedTuple):
    parallel_for: Annotated[Any, _ParallelFor]
    take_pieces: int


@kernel
def share_out(task: Task, pool: Pool, team: int) -> int:
    """Return a flag in the low bit, under the speed-up over the quickest thread, in millionths."""
    for thread in range(task.threads):
        _line(task, opaque(thread))[_CLAIMED] = 0
    words = _line(task, task.threads)
    words[0], words[1], words[2] = 0, task.threads, 1  # an array at address 0, its length, its step
    began, at = ticks(), words.address
    call(pool.parallel_for, pool.take_pieces, at, at + 8, at + 16, task, 0, 1, team)
    elapsed, speedup, flags = ticks() - began, task.threads * _MILLION, 0
    for thread in range(task.threads):
        line = _line(task, opaque(thread))
        flags |= line[_FLAGS]
        if line[_DONE] and elapsed > 0:
            alone = line[_TICKS] / line[_DONE] * task.threads * task.pieces
            speedup = min(speedup, np.int64(alone / elapsed * _MILLION))
    return 2 * speedup + (flags != 0)


def _callable(compiled: Compiled) -> Callable[..., int]:
    """It takes a packed task and then integers, and releases the GIL."""
    integers = [ctypes.c_int64] * (len(compiled.type.kinds) - 1)
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, *integers)(compiled.address)


@functools.cache
def _serial() -> Callable[[bytes], int]:
    return _callable(run_alone.compile())


@functools.cache
def _parallel() -> Callable[[int, bytes], tuple[int, float]]:
    """Build the launcher, once the pool has started. A `prange` would compile more slowly."""
    parallel_for = llvmlite.binding.address_of_symbol("numba_parallel_for")
    if not parallel_for:
        raise CannotCompile("Numba's pool of threads has no numba_parallel_for")
    function = Compiled("parallel_for", parallel_for, _ParallelFor)
    pool = Packed(Pool(function, take_pieces.compile().address))
    run = _callable(share_out.compile())

    def launch(team: int, task: bytes) -> tuple[int, float]:
        outcome = run(task, pool.address, team)
        return outcome & 1, (outcome >> 1) / _MILLION

    return launch


# While `replay` makes a plan, launches are listed here and not run.
recorded: ContextVar[list[Any] | None] = ContextVar("recorded", default=None)


def _words(arguments: tuple[Any, ...], tables: list[Any]) -> list[int]:
    words = []
    for each in arguments:
        if isinstance(each, np.ndarray):
            each = address(each)
        elif type(each) is tuple:
            tables.append(array.array("q", _words(each, tables)))
            each = tables[-1].buffer_info()[0]
        words.append(each or 0)
    return words


class Launch:
    """A compiled `body(start, stop, scratch, job, *arrays)`, ready to run.

    It takes integers, arrays, None for the address 0, and tuples of those for structs.
    Units must be independent. Each thread has `scratch` bytes of its own.
    """

    def __init__(self, body: Compiled, job: Any, units: int, work: int, scratch: int = 0) -> None:
        self.body, self.job, self.units, self.work = body, job, units, work
        self.packed, self.scratch = Packed(job), scratch + -scratch % LINE
        expected = ("integer", "integer", "pointer", self.packed.kind)
        if body.type.kinds[:4] != expected:
            raise TypeError(f"{body.name} is a {body.type}; expected it to start with {expected}")
        pack = _PACKS[len(body.type.kinds) - 4]
        self._task = functools.partial(pack, body.address, self.packed.address, self.scratch)

    def __repr__(self) -> str:
        return f"{self.body.name} over {self.units} units of {self.job}"

    def __call__(self, *arguments: Any) -> bool:
        """Run the job, and say whether the body returned a flag for any unit."""
        if (steps := recorded.get()) is not None:
            steps.append((self, arguments))
            return False
        tables: list[Any] = []
        arrays, threads = _words(arguments, tables), threads_for(self.work)
        if self.work <= threads * limits.ROUND_WORK:
            return self._run(threads, 0, self.units, arrays)
        first = self.units * threads * limits.ROUND_WORK // self.work
        each = rounds(self.units, first, threads)
        return sum(self._run(threads, start, stop - start, arrays) for start, stop in each) > 0

    def pieces(self, threads: int, units: int) -> int:
        """Count those in each thread's share."""
        pieces = min(units, self.work // limits.PIECE_WORK) // threads
        return max(1, min(pieces, limits.PIECES_PER_THREAD))

    def _run(self, threads: int, first: int, units: int, arrays: list[int]) -> bool:
        if threads > 1 and units > 1:
            threads = min(threads, units)
            memory = np.empty(threads * (self.scratch + LINE) + 2 * LINE, np.uint8)
            space = (address(memory) + LINE - 1) & -LINE
            task = self._task(first, units, threads, self.pieces(threads, units), space, *arrays)
            if (flags := run_parallel(_parallel(), task)) is not None:
                return flags != 0
        space = 0
        if self.scratch:
            memory = np.empty(self.scratch + LINE, np.uint8)
            space = (address(memory) + LINE - 1) & -LINE
        return _serial()(self._task(first, units, 1, 1, space, *arrays)) != 0


Areas = TypeVar("Areas", bound=tuple[Any, ...])


def odd_lines(size: int) -> int:
    """Round up to an odd number of cache lines: rows that far apart do not evict each other."""
    return ((size + VECTOR_BYTES) // LINE + 1 | 1) * LINE


def lay_out(sizes: Areas) -> tuple[Areas, int]:
    """Turn a record of each area's bytes into one of where each starts, and add up the bytes.

    Every area starts on a cache line, and has at least a vector's room to spare.
    """
    *starts, total = itertools.accumulate(map(odd_lines, sizes), initial=0)
    return tuple_like(sizes, starts), total
