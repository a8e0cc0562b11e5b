"""A pytest plugin for runs under the simulator: it shrinks launches, and records their types.

`compile_launches` then builds exactly those variants with the real compiler.
"""

import inspect
import json
import os
import sys
from pathlib import Path

import numpy as np

from fastgrad._cuda import backend, queue, tuning  # noqa: F401  (backend imports every kernel)

FACTORIES = {}
LAUNCHES = set()


def describe(argument):
    if isinstance(argument, tuple):
        return [describe(item) for item in argument]
    if hasattr(argument, "__cuda_ndarray__"):
        assert argument.size, "a card's launch needs an address"
        return f"{argument.dtype.name}[{',' * (argument.ndim - 1)}]"
    assert type(argument) in (int, float, bool), argument
    return np.asarray(argument).dtype.name


def remember(module, name, factory):
    def make(*arguments):
        kernel = factory(*arguments)
        FACTORIES[kernel] = module, name, arguments
        return kernel

    return make


def shared_array(self, shape, dtype):
    """The simulator's own looks up and then stores, so two threads can each get their own array."""
    caller = inspect.currentframe().f_back
    return self._allocations.setdefault((caller.f_code, caller.f_lineno), np.empty(shape, dtype))


def pytest_configure(config):
    from numba.cuda.simulator.kernelapi import FakeCUDAShared

    FakeCUDAShared.array = shared_array
    tuning.BLOCK, tuning.LEAST_BLOCKS, tuning.MOST_BLOCKS, tuning.SORT_CHUNK = 2, 1, 2, 4
    sys.setswitchinterval(1e-5)  # the simulator polls its threads at each barrier
    config.addinivalue_line("filterwarnings", "ignore:(overflow|invalid value):RuntimeWarning")
    for module_name, module in list(sys.modules.items()):
        if module_name.startswith("fastgrad._cuda."):
            for name, value in list(vars(module).items()):
                if name.startswith("_") and hasattr(value, "cache_info"):
                    setattr(module, name, remember(module_name, name, value))
    run_blocks = queue.Queue.run_blocks

    def recording(self, kernel, blocks, *arguments):
        source = FACTORIES.get(kernel, (kernel.__module__, kernel.__name__, None))
        LAUNCHES.add(json.dumps([*source, describe(tuple(map(queue._argument, arguments)))]))
        run_blocks(self, kernel, blocks, *arguments)

    queue.Queue.run_blocks = recording


def pytest_unconfigure():
    if path := os.environ.get("FASTGRAD_LAUNCHES"):
        Path(path).write_text("\n".join(sorted(LAUNCHES)))
