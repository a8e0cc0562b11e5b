"""Compile the launches that a simulated run recorded, with the real compiler and no card.

python -m tests.cuda.compile_launches FOLDER
"""

import gc
import importlib
import pickle
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from fastgrad import _cuda
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.ranges import with_own_range
from fastgrad._cuda.runtime.compiler import numba_type, options_of

ARCHITECTURES = [(7, 5), (8, 0), (9, 0)]
MOST_REGISTERS = 128  # so that two blocks fit on a multiprocessor
ONLY_INTEGERS = ("copy_words", "repeat_words", "gather_words", "check_rows", "claim_blocks")
ONLY_INTEGERS += ("write_last", "fold_terms", "settle_folds", "count_parts", "list_rows")


def assemble(ptx, architecture):
    """Return what the assembler says of the cubin."""
    from cuda.core import Linker, LinkerOptions, ObjectCode

    options = LinkerOptions(arch="sm_{}{}".format(*architecture), verbose=True, no_cache=True)
    linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=options)
    assert bytes(linker.link("cubin").code).startswith(b"\x7fELF")
    return linker.get_info_log()


def pretend_there_is_a_card():
    """The oldest, whose PTX all others can assemble too. A kernel is linked, but not loaded."""
    from numba.cuda import codegen, dispatcher

    oldest = SimpleNamespace(compute_capability=ARCHITECTURES[0])
    cuda.get_current_device = dispatcher.get_current_device = lambda: oldest
    codegen.JITCUDACodegen.magic_tuple = lambda self: ()
    codegen.CUDACodeLibrary._ensure_cc = lambda self, cc: oldest.compute_capability
    codegen.CUDACodeLibrary.get_cufunc = codegen.CUDACodeLibrary.get_cubin
    dispatcher._Kernel.bind = lambda self: self.library.get_cubin()


def to_ptx(kernel, forms):
    from numba.cuda.dispatcher import _Kernel

    function, types = with_own_range(kernel.py_func), tuple(map(numba_type, forms))
    return _Kernel(function, types, **options_of(kernel)).library.get_asm_str()


def rounds_unlike_the_cpu(ptx):
    """Products that are fused, or that the assembler may fuse. Those by constants are exact."""
    return [
        step
        for step in re.findall(r"(?:fma\.rn|mul)\.f\d\d.*", ptx)
        if not re.search(", 0[df]", step)
    ]


def compile_launch(launch):
    module, made_by, forms = launch
    names = vars(importlib.import_module(module))
    kernel = names[made_by] if isinstance(made_by, str) else names[made_by[0]](*made_by[1:])
    name, ptx = kernel.py_func.__name__, to_ptx(kernel, forms)
    assert not rounds_unlike_the_cpu(ptx), launch
    # Mixing uint64 with int64 gives a float, which compiles and which the simulator does not do.
    integers = name in ONLY_INTEGERS or re.search(r"'u\d'", repr(made_by))
    assert not (integers and re.search(r"cvt\S*\.f64", ptx)), launch
    registers = 0
    for architecture in ARCHITECTURES:
        report = assemble(ptx, architecture)
        registers = max(registers, int(re.search(r"[Uu]sed (\d+) registers", report)[1]))
        spills = re.findall(r"(\d+) bytes spill", report)
        assert set(spills) == {"0"}, (launch, report)
    assert registers <= MOST_REGISTERS, (launch, registers)
    return name, registers


def kernel_names():
    sources = Path(_cuda.__file__).parent.rglob("*.py")
    return set(re.findall(r"@cuda.jit\s+def (\w+)", "".join(map(Path.read_text, sources))))


def main(folder):
    gc.set_threshold(100_000)  # as in conftest.py
    recorded = [pickle.loads(file.read_bytes()) for file in Path(folder).glob("*.pickle")]
    launches, most = sorted(set().union(*recorded), key=repr), {}
    with ProcessPoolExecutor(2, initializer=pretend_there_is_a_card) as pool:
        for name, registers in pool.map(compile_launch, launches):
            most[name] = max(registers, most.get(name, 0))
    print(f"compiled {len(launches)} variants; the most registers of each kernel:")
    for name, registers in sorted(most.items()):
        print(name, registers)
    assert len(kernel_names()) > 20
    assert not (missing := kernel_names() - set(most)), f"no test launched {missing}"


if __name__ == "__main__":
    main(sys.argv[1])
