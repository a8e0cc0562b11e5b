"""Describing the hardware, for figures that were measured on it."""

import platform
import re
from pathlib import Path

import llvmlite.binding
import numba
import numpy as np

import fastgrad


def describe_cpu() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return (
        f"{model[1] if model else platform.machine()} ({llvmlite.binding.get_host_cpu_name()}), "
        f"{numba.get_num_threads()} threads on {numba.threading_layer()}; {platform.system()}, "
        f"Python {platform.python_version()}, fastgrad {fastgrad.__version__}, "
        f"Numba {numba.__version__}, NumPy {np.__version__}"
    )


def describe_gpu() -> str | None:
    """None unless there is both a card and the `cuda` extra."""
    try:
        from fastgrad._cuda.driver import SIMULATED, cuda
    except ImportError:
        return None
    if SIMULATED or not cuda.is_available():
        return None
    name = cuda.get_current_device().name
    return name.decode() if isinstance(name, bytes) else name
