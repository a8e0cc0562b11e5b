"""Compile the launches that a simulated run recorded, with the real compiler and no card.

python -m tests.cuda.compile_launches LAUNCHES
"""

import gc
import importlib
import json
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from fastgrad._cuda.driver import cuda

ARCHITECTURES = [(7, 5), (8, 0), (9, 0)]


def numba_type(description):
    types = cuda.types
    if isinstance(description, list):
        return types.BaseTuple.from_types([numba_type(item) for item in description])
    name, is_array, commas = description.partition("[")
    scalar = getattr(types, name.replace("bool", "boolean"))
    return types.Array(scalar, commas.count(",") + 1, "C") if is_array else scalar


def build(kernel, arguments):
    """Return the PTX, after making a cubin for each architecture."""
    from numba.cuda import codegen, dispatcher
    from numba.cuda.cudadrv import driver

    oldest = SimpleNamespace(compute_capability=ARCHITECTURES[0])
    dispatcher.get_current_device = lambda: oldest
    codegen.CUDACodeLibrary._ensure_cc = lambda self, cc: cc or oldest.compute_capability
    types = tuple(map(numba_type, arguments))
    library = dispatcher._Kernel(kernel.py_func, types, **kernel.targetoptions)._codelibrary
    # The newest is linked as a launch would be. The others are assembled from one PTX, in a
    # fraction of the time.
    ptx, cubins = library.get_asm_str(ARCHITECTURES[0]), [library.get_cubin(ARCHITECTURES[-1])]
    for architecture in ARCHITECTURES[:-1]:
        linker = driver._Linker(cc=architecture, lto=False)
        linker.add_ptx(ptx.encode())
        cubins.append(linker.complete())
    assert all(bytes(getattr(cubin, "code", cubin)).startswith(b"\x7fELF") for cubin in cubins)
    return ptx


def compile_launch(line):
    module, name, factory_arguments, arguments = json.loads(line)
    kernel = getattr(importlib.import_module(module), name)
    if factory_arguments is not None:
        kernel = kernel(*factory_arguments)
    ptx = build(kernel, arguments)
    # A fused product rounds unlike the CPU's. In the midpoints it is by a power of two, and exact.
    fused = [step for step in ptx.splitlines() if "fma.rn.f" in step and "0d" not in step]
    assert not fused, (name, fused)
    # Mixing uint64 with int64 gives a float, which compiles and which the simulator does not do.
    if not re.search(r'float|complex|"b?f\d', line):
        assert ".f64" not in ptx, name
    return kernel.py_func.__name__


def main(path):
    gc.set_threshold(100_000)  # as in conftest.py
    lines = Path(path).read_text().splitlines()
    with ProcessPoolExecutor(2) as pool:
        names = set(pool.map(compile_launch, lines))
    print(f"compiled {len(lines)} variants of: {' '.join(sorted(names))}")


if __name__ == "__main__":
    main(sys.argv[1])
