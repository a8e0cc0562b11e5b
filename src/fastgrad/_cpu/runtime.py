"""Running a kernel over a range of units, on one thread or on all."""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import prange

from fastgrad._cpu import tuning
from fastgrad._cpu.cache import compile_cached
from fastgrad._cpu.compiler import inline
from fastgrad._cpu.ir.pointers import fetch_add, integers, pointer_to, ticks
from fastgrad._cpu.ir.simd import fence
from fastgrad._cpu.ir.structs import Packed, call
from fastgrad._cpu.memory import LINE, address
from fastgrad._cpu.pool import run_parallel, threads_for

Planner = TypeVar("Planner", bound=Callable[..., Any])

_ARRAYS = 7  # the most that a kernel takes
_NO_ARRAYS = (0,) * _ARRAYS
_Words = numba.types.UniTuple(numba.int64, 4 + _ARRAYS)
_SERIAL = numba.int64(_Words)
_PARALLEL = (_Words, numba.int64, numba.int64, numba.int64)
_CLAIMED, _DONE, _TICKS = range(3)  # the words of a thread's line: its share's, then its own
_planners: list[Any] = []
# The workqueue layer aborts the process if two threads launch at once. The second runs serially.
_launching = threading.Lock()


def _run_serial(words: Any) -> int:
    body, units, scratch_bytes, job = words[:4]
    scratch = np.empty(scratch_bytes + LINE, np.uint8)
    aligned = (np.int64(scratch.ctypes.data) + LINE - 1) & -LINE
    flags = call(body, (0, units, aligned, job) + words[4:])
    scratch[0] = 0  # or Numba would free it before the call
    fence()
    return flags


@inline
def _take_pieces(words: Any, thread: int, threads: int, pieces: int, space: int) -> int:
    """A thread starts on its own share, which its cache may still hold, and then helps others."""
    body, units, scratch_bytes, job = words[:4]
    scratch, total, flags = space + threads * LINE + thread * scratch_bytes, threads * pieces, 0
    done, began = 0, ticks()
    for turn in range(thread, thread + threads):
        share = turn % threads
        while True:
            piece = share * pieces + fetch_add(pointer_to(space + share * LINE + 8 * _CLAIMED), 1)
            if piece >= (share + 1) * pieces:
                break
            start, stop = units * piece // total, units * (piece + 1) // total
            flags |= call(body, (start, stop, scratch, job) + words[4:])
            done += 1
    line = integers(pointer_to(space + thread * LINE))
    line[_DONE], line[_TICKS] = done, ticks() - began
    fence()
    return flags


def _run_parallel(words: Any, threads: int, pieces: int, space: int) -> tuple[int, float]:
    """`space` holds a line for each thread, then each one's scratch.

    The speed-up is over the quickest thread doing every piece: the others may have been held up.
    """
    flags, began = 0, ticks()
    for thread in prange(threads):
        flags += _take_pieces(words, np.int64(thread), threads, pieces, space)
    elapsed = ticks() - began
    speedup = float(threads)
    for other in range(threads):
        line = integers(pointer_to(space + other * LINE))
        if line[_DONE] and elapsed > 0:
            speedup = min(speedup, line[_TICKS] / line[_DONE] * threads * pieces / elapsed)
    return flags, speedup


@functools.cache
def _serial() -> Any:
    return compile_cached(numba.njit, _run_serial, _SERIAL, nogil=True)


@functools.cache
def _parallel() -> Any:
    return compile_cached(numba.njit, _run_parallel, _PARALLEL, nogil=True, parallel=True)


class Launch:
    """A compiled `body(start, stop, scratch, job, *arrays)`, ready to run on addresses.

    Units must be independent. Each thread has `scratch` bytes of its own.
    """

    def __init__(
        self, body: int, job: tuple[Any, ...], units: int, work: int, scratch: int = 0
    ) -> None:
        self.units, self.work = units, work
        self._job = Packed(job)
        self._scratch = scratch + -scratch % LINE
        self._words = (body, units, self._scratch, self._job.address)
        self._small = units < 2 or work < tuning.PARALLEL_WORK
        self._serial = _serial().get_overload(_SERIAL)  # which skips the dispatch on types

    def __call__(self, *arrays: int) -> bool:
        """Whether the body returned a flag for any unit."""
        words = self._words + arrays + _NO_ARRAYS[len(arrays) :]
        if self._small:
            return self._serial(words) != 0
        threads = min(threads_for(self.work), self.units)
        if threads == 1 or not _launching.acquire(blocking=False):
            return self._serial(words) != 0
        try:
            pieces = min(self.units, self.work // tuning.PIECE_WORK) // threads
            pieces = max(1, min(pieces, tuning.PIECES_PER_THREAD))
            space = np.empty(LINE + threads * (LINE + self._scratch), np.uint8)
            space[: LINE + threads * LINE] = 0
            aligned = (address(space) + LINE - 1) & -LINE
            return run_parallel(_parallel(), words, threads, pieces, aligned) != 0
        finally:
            _launching.release()


def planner(plan: Planner, remembered: int = 256) -> Planner:
    """Remember the launches for recent layouts: planning takes longer than a tiny call."""
    _planners.append(functools.lru_cache(remembered)(plan))
    return cast(Planner, _planners[-1])


def forget_plans() -> None:
    for plan in _planners:
        plan.cache_clear()
