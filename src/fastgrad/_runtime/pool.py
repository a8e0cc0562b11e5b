"""Numba's pool of threads: how many of them a job gets, and resting them on a busy machine."""

import contextlib
import functools
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numba

from fastgrad._runtime import limits
from fastgrad._runtime.setup import uninterrupted
from fastgrad._runtime.threads import may_use_threads, thread_limit


class Ledger:
    """The time that threads have lately saved, against the calling thread alone.

    A launch ends only when every thread has run. Where other processes hold the cores, that takes
    a time slice of some milliseconds, however small the job. A rare stall is paid from savings;
    once those are spent, the threads rest for so long that the loss no longer matters.
    """

    def __init__(self) -> None:
        self.savings, self.rest_ends, self.suspensions = limits.MOST_SAVINGS, 0.0, 0

    def record(self, saved: float, now: float) -> None:
        self.savings = min(self.savings + saved, limits.MOST_SAVINGS)
        if self.savings < 0:
            self.savings = 0.0
            self.rest_ends = now + min(-saved * limits.REST_PER_STALL, limits.LONGEST_REST)

    def rests(self, work: int, now: float) -> bool:
        """A job that would outlast the rest does not sit it out."""
        return now + work / limits.FASTEST_WORK < self.rest_ends and not self.suspensions

    @contextlib.contextmanager
    def suspended(self) -> Iterator[None]:
        """Take the paths of a quiet machine, to compile or to test them."""
        self.suspensions += 1
        try:
            yield
        finally:
            self.suspensions -= 1


ledger = Ledger()
# The workqueue layer aborts the process if two threads launch at once. The second runs serially.
_launching = threading.Lock()


@functools.cache
def _start() -> str:
    """Start the pool and name its layer, leaving the process's settings as they were.

    Numba sets OpenMP's thread count, which PyTorch shares, but only for the thread that starts
    it. It also fixes the start method of `multiprocessing`.
    """

    def start() -> str:
        method = multiprocessing.get_start_method(allow_none=True)
        numba.get_num_threads()
        multiprocessing.set_start_method(method, force=True)
        return numba.threading_layer()

    return uninterrupted(start)


def _allowed(in_numba: int) -> int:
    """Numba's own settings win where they are given."""
    limit = thread_limit()
    if limit >= in_numba:
        return in_numba
    given = in_numba != numba.config.NUMBA_DEFAULT_NUM_THREADS or "NUMBA_NUM_THREADS" in os.environ
    return in_numba if given else limit


def threads_for(work: int) -> int:
    """Return how many threads should share a job that touches `work` bytes."""
    if work < limits.PARALLEL_WORK or not may_use_threads():
        return 1
    if ledger.rests(work, time.perf_counter()):
        return 1
    if _start() == "workqueue" and work < limits.SLOW_LAUNCH_WORK:
        return 1
    return min(_allowed(numba.get_num_threads()), max(2, work // limits.PIECE_WORK))


def run_parallel(launch: Callable[..., tuple[int, float]], *arguments: Any) -> int | None:
    """Run a parallel loop, or return None if another call has the threads.

    `launch(threads, *arguments)` returns the loop's result, and its speed-up over one thread.
    """
    in_numba = numba.get_num_threads()
    allowed = _allowed(in_numba)
    if _launching.locked():  # Ctrl-C could come between an `acquire` and its `try`
        return None
    with _launching:
        try:
            if allowed < in_numba:  # or the threads with no work would wake, and spin
                numba.set_num_threads(allowed)
            start = time.perf_counter()
            result, speedup = launch(allowed, *arguments)
            end = time.perf_counter()
            if allowed < in_numba:
                numba.set_num_threads(in_numba)
        except BaseException:  # unlike `finally`, this also covers the lines just above
            numba.set_num_threads(in_numba)
            raise
    ledger.record((end - start) * (speedup - 1), end)
    return result
