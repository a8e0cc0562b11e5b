"""A busy machine: the mean time of a call beside a busy loop on every core."""

import contextlib
import functools
import os
import subprocess
import sys
import time
from collections.abc import Iterator

import numba
import numpy as np

import fastgrad
from fastgrad._runtime import limits

from .contest import Call, noise

SIZES = {"100 kB": 10**5, "1 MB": 10**6, "10 MB": 10**7, "100 MB": 10**8}
CALLS = {
    "nanmedian of a stack": lambda x, i: fastgrad.nanmedian(x.reshape(25, -1), 0),
    "nanmedian of all": lambda x, i: fastgrad.nanmedian(x),
    "take_along_axis": lambda x, i: fastgrad.take_along_axis(x, i, 1),
    "gather_nd_grad": lambda x, i: fastgrad.gather_nd_grad(x, i[:, :1], x.shape),
    "meshgrid": lambda x, i: fastgrad.meshgrid(x[:, 0], x[0]),
    "set_value_grad": lambda x, i: fastgrad.set_value_grad(x, np.s_[::2], ()),
}
# It ends with its parent, however that ends.
_BUSY_LOOP = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**5))"


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    loops = [subprocess.Popen([sys.executable, "-c", _BUSY_LOOP]) for _ in range(os.cpu_count())]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def _mean_time(call: Call, threads: int, seconds: float) -> float:
    numba.set_num_threads(threads)
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        call()
        count += 1
    return elapsed / count


def slowdown(name: str, size: str) -> float:
    """The mean time on all threads, over that on one. The two take turns, for a like load."""
    rows = SIZES[size] // (4 * 125)
    x, index = noise(rows, 125), np.random.default_rng(0).integers(0, 125, (rows, 125))
    call, counts = functools.partial(CALLS[name], x, index), (1, numba.get_num_threads())
    for _ in range(1 + limits.TRIAL_TOTAL // x.size):  # until the plain loops have handed over
        call()
    for threads in counts:
        _mean_time(call, threads, 0.01)  # which compiles
    with busy_cores():
        turns = [[_mean_time(call, threads, 0.5) for threads in counts] for _ in range(3)]
    alone, together = np.mean(turns, axis=0)
    return together / alone


class BusyMachine:
    params, param_names, timeout = (list(CALLS), list(SIZES)), ("call", "input"), 300

    def track_slowdown(self, name: str, size: str) -> float:
        return slowdown(name, size)

    track_slowdown.unit = "times one thread's time"
