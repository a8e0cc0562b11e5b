"""The ten plain loops, on one thread and on all, beside NumPy and the engine.

`FASTGRAD_PLAIN_LOOPS` is read once, so each way is timed in a process of its own.
"""

import ast
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from . import copies, indexing, selection
from .contest import Contest, Workload, best_time, noise


def _median_grad(factor: int) -> Contest:
    """The gradient alone, from positions that are known."""
    shape = 4096 * factor, 1023
    index = np.repeat(np.random.default_rng(0).integers(0, shape[1], (shape[0], 1)), 2, 1)

    def with_numpy(np: Any, grad: Any, index: Any) -> Any:
        x_grad = np.zeros(shape, grad.dtype)
        x_grad[np.arange(len(grad)), index[:, 0]] = grad
        return x_grad

    spellings = {"fastgrad": lambda m, *arrays: m.nanmedian_grad(*arrays, shape, 1)}
    return Contest((noise(shape[0]), index), {**spellings, "numpy": with_numpy})


_WORKLOADS = [Workload("nanmedian_grad", "(4096, 1023), axis 1", _median_grad)]
_WORKLOADS += selection.WORKLOADS + indexing.WORKLOADS + copies.WORKLOADS
OPERATIONS = ("nanmedian", "meshgrid", "take_along_axis", "set_value", "gather_nd")
# The first workload of each function.
LOOPS = {
    name: next(workload for workload in _WORKLOADS if workload.function == name)
    for operation in OPERATIONS
    for name in (operation, f"{operation}_grad")
}
# The library that each way calls, and its environment.
WAYS = {
    "NumPy": ("numpy", {}),
    "loop on one thread": ("fastgrad", {"FASTGRAD_PLAIN_LOOPS": "1", "NUMBA_NUM_THREADS": "1"}),
    "loop on all threads": ("fastgrad", {"FASTGRAD_PLAIN_LOOPS": "1"}),
    "engine": ("fastgrad", {"FASTGRAD_PLAIN_LOOPS": "0"}),
}


def _seconds_here(library: str) -> dict[str, float]:
    times = {}
    for name, workload in LOOPS.items():
        contest = workload.build(1)
        call = contest.bind(library)
        assert library == "numpy" or contest.agrees(call()), name
        times[name] = best_time(call, 0.5)
    return times


def seconds(way: str) -> dict[str, float]:
    library, variables = WAYS[way]
    command = [sys.executable, "-m", "benchmarks.loops", library]
    options = {"cwd": Path(__file__).parents[1], "env": {**os.environ, **variables}}
    return ast.literal_eval(subprocess.check_output(command, text=True, **options))


class PlainLoops:
    timeout = 600

    def setup_cache(self) -> dict[str, dict[str, float]]:
        return {way: seconds(way) for way in WAYS}

    def track_call(self, times: dict[str, dict[str, float]], loop: str, way: str) -> float:
        return times[way][loop]

    track_call.params, track_call.param_names = (list(LOOPS), list(WAYS)), ("loop", "way")
    track_call.unit = "seconds"


if __name__ == "__main__":
    print(_seconds_here(sys.argv[1]))
