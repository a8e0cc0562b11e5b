"""A pytest plugin for runs under the simulator: it shrinks launches, and records their types.

`compile_launches` then builds exactly those variants with the real compiler.
"""

import inspect
import os
import pickle
import threading
from pathlib import Path

import numpy as np

from fastgrad._cuda import tuning
from fastgrad._cuda.runtime import runtime
from fastgrad._cuda.runtime.arguments import Words, flatten

LAUNCHES = set()


def check_argument(argument):
    """A card reads each number as 8 bytes, and each tuple as if its items were like its first."""
    if type(argument) is Words:
        is_left_out = argument.shape in ((0, 0), (0, 0, 0))  # and has another array's address
        assert is_left_out or 0 not in argument.shape, "a card's launch needs an address"
        assert argument.pointer % argument.dtype.itemsize == 0, "a card faults on this address"
    elif isinstance(argument, tuple):
        assert len({flatten([item])[0] for item in argument}) == 1, argument
        for item in argument:
            check_argument(item)
    else:
        assert type(argument) is float or (type(argument) is int and -(2**63) <= argument < 2**63)


def shared_array(self, shape, dtype):
    """The simulator's own looks up and then stores, so two threads can each get their own array."""
    caller = inspect.currentframe().f_back
    return self._allocations.setdefault((caller.f_code, caller.f_lineno), np.empty(shape, dtype))


def quickened(call):
    """Before each device function, the simulator replaces `cuda` in its module. Few need that."""

    def quick(self, *arguments):
        if self._device and "cuda" not in self.fn.__code__.co_names:
            return self.fn(*arguments)
        return call(self, *arguments)

    return quick


def is_alive_after_a_wait(thread):
    """The simulator asks this in a busy loop, which would take the GIL from the threads."""
    if not thread.syncthreads_blocked:
        thread.join(1e-4)
    return threading.Thread.is_alive(thread)


def pytest_configure(config):
    from numba.cuda.simulator.kernel import BlockThread, FakeCUDAKernel
    from numba.cuda.simulator.kernelapi import FakeCUDAShared

    BlockThread.is_alive = is_alive_after_a_wait
    FakeCUDAShared.array = shared_array
    FakeCUDAKernel.__call__ = quickened(FakeCUDAKernel.__call__)
    tuning.BLOCK, tuning.MOST_BLOCKS, tuning.SORT_CHUNK = 2, 2, 4
    config.addinivalue_line("filterwarnings", "ignore:(overflow|invalid value):RuntimeWarning")
    launch = runtime.launch

    def recording(device, stream, kernel, blocks, threads, arguments):
        for argument in arguments:
            check_argument(argument)
        made_by = getattr(kernel, "variant", None) or kernel.__name__
        LAUNCHES.add((kernel.__module__, made_by, flatten(arguments)[0]))
        launch(device, stream, kernel, blocks, threads, arguments)

    runtime.launch = recording


def pytest_unconfigure():
    if folder := os.environ.get("FASTGRAD_LAUNCHES"):
        Path(folder, f"{os.getpid()}.pickle").write_bytes(pickle.dumps(LAUNCHES))
