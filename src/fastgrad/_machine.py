"""Describing the hardware, for figures that were measured on it."""

import importlib.util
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
