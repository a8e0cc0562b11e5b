"""Run each operation and gradient, check it against NumPy, and print the speed-ups."""

import functools
import importlib.util
import math
import platform
import re
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np

import fastgrad
from fastgrad._check.calls import Job, jobs


def describe_cpu() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return (
        f"{model[1] if model else platform.machine()} ({llvmlite.binding.get_host_cpu_name()}), "
        f"{numba.get_num_threads()} threads on {numba.threading_layer()}; {platform.system()}, "
        f"Python {platform.python_version()}, fastgrad {fastgrad.__version__}, "
        f"Numba {numba.__version__}, NumPy {np.__version__}"
    )


class NoCard(Exception):
    """The message says what is missing or broken."""


def describe_gpu() -> str:
    if importlib.util.find_spec("numba_cuda") is None:
        raise NoCard("the cuda extra is not installed")
    try:
        from fastgrad._cuda.driver import SIMULATED, cuda

        if SIMULATED:
            raise RuntimeError("NUMBA_ENABLE_CUDASIM is set")
        from numba.cuda.cudadrv.nvvm import NVVM

        NVVM()
        name = cuda.get_current_device().name
    except Exception as error:
        raise NoCard(f"{type(error).__name__}: {' '.join(str(error).split())}") from error
    return name.decode() if isinstance(name, bytes) else name


def map_arrays(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to the arrays, of any device, in nested lists, tuples and dicts."""
    if isinstance(value, dict):
        return {name: map_arrays(function, item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        make = getattr(value, "_make", type(value))  # a named tuple has its own way
        return make(map_arrays(function, item) for item in value)
    return function(value) if hasattr(value, "shape") and not np.isscalar(value) else value


def _equal(got: Any, want: Any) -> bool:
    if isinstance(got, tuple):
        return all(_equal(a, b) for a, b in zip(got, want, strict=True))
    return got is want or np.array_equal(got, want, equal_nan=True)


def _best_times(with_numpy: Callable[[], Any], calls: list[Callable[[], Any]]) -> list[float]:
    """Time them in turns, so that a busy moment hits all alike. A slow NumPy gets fewer turns."""
    best = [math.inf] * (1 + len(calls))
    for turn in range(10):
        for i, call in enumerate([with_numpy, *calls]):
            if i > 0 or turn < 2 or best[0] < 3 * best[1]:
                best[i] = min(best[i], timeit.timeit(call, number=1))
    return best


def _shape_of(job: Job) -> str:
    """Spell the shape of its largest array of floats, or the one that `x_shape` names."""
    shapes = [a for a in job.arguments if isinstance(a, tuple) and all(type(n) is int for n in a)]
    arrays: list[np.ndarray] = []
    map_arrays(arrays.append, job.arguments)
    shapes += [array.shape for array in arrays if array.dtype == np.float32]
    return " x ".join(map(str, max(shapes, key=math.prod)))


def _prepare(job: Job, device: str) -> tuple[Any, Callable[[], Any]]:
    """fastgrad's result, and the call to time. Transfers to and from a card are not timed."""
    function = functools.partial(getattr(fastgrad, job.name), **job.options or {})
    if device == "CPU":
        return function(*job.arguments), lambda: function(*job.arguments)
    from fastgrad._cuda.driver import cuda

    arguments = map_arrays(lambda array: cuda.to_device(array.copy()), job.arguments)
    result = map_arrays(lambda array: array.copy_to_host(), function(*arguments))
    return result, lambda: (function(*arguments), cuda.synchronize())


def check(side: int) -> int:
    """Return the exit status. The arrays are about as large as a square of this `side`."""
    try:
        gpu, devices = describe_gpu(), ["CPU", "GPU"]
    except NoCard as reason:
        gpu, devices = f"none in use ({reason})", ["CPU"]
    print(f"CPU: {describe_cpu()}\nGPU: {gpu}")
    print("A first run compiles each kernel, which takes a few seconds a row.")
    print("Speed-ups are over NumPy, whose nanquantile makes a Python call for each slice.\n")
    print(
        f"{'':25}{'float32 array':>16}{'NumPy ms':>10}"
        + "".join(f"{d + ' ms':>10}{'speed-up':>10}{'':7}" for d in devices)
    )
    wrong = 0
    for job in jobs(side):
        print(f"{job.name:25}{_shape_of(job):>16}", end="", flush=True)
        want = job.with_numpy()
        results, calls = zip(*[_prepare(job, device) for device in devices], strict=True)
        baseline, *times = _best_times(job.with_numpy, list(calls))
        print(f"{baseline * 1e3:10.2f}", end="")
        for got, seconds in zip(results, times, strict=True):
            right = _equal(got, want)
            wrong += not right
            verdict = "equal" if right else "WRONG"
            print(f"{seconds * 1e3:10.2f}{baseline / seconds:9.1f}x  {verdict}", end="", flush=True)
        print()
    print(f"\n{wrong} results differ from NumPy's." if wrong else "\nEvery result equals NumPy's.")
    return 1 if wrong else 0
