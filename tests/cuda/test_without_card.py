"""Compiling for a card where there is none. `.ci/step cuda` does that for every kernel."""

import pytest

from tests.devices import SIMULATED
from tests.processes import run

pytest.importorskip("numba_cuda")
pytestmark = pytest.mark.skipif(SIMULATED, reason="needs the real compiler")


def test_a_typing_fault_and_a_fused_product_are_caught():
    code = """
import numpy as np
from fastgrad._cuda.runtime.arguments import Words
from tests.cuda.compile_launches import cuda, pretend_there_is_a_card, rounds_unlike_the_cpu, to_ptx
pretend_there_is_a_card()
@cuda.jit
def kernel(x, index):
    x[index[0] + 1] = x[0] * x[1] + x[2]
floats, integers = (Words, 1, np.dtype("f8")), (Words, 1, np.dtype("i8"))
assert rounds_unlike_the_cpu(to_ptx(kernel, [floats, integers]))
try:
    to_ptx(kernel, [floats, floats])
except Exception as error:
    print(type(error).__name__)
"""
    assert run(code) == "TypingError"


def test_a_second_process_compiles_nothing(tmp_path):
    code = """
import numpy as np
from tests.cuda.compile_launches import pretend_there_is_a_card
from numba.cuda import dispatcher
from fastgrad._cuda.general.copy import _converter
from fastgrad._cuda.runtime.arguments import Words
from fastgrad._cuda.runtime.compiler import compile_kernel
pretend_there_is_a_card()
compiled, compile_cuda = [], dispatcher.compile_cuda
dispatcher.compile_cuda = lambda *a, **k: compiled.append(a) or compile_cuda(*a, **k)
forms = int, (tuple, 5, (tuple, 4, int)), (Words, 1, np.dtype("f4")), (Words, 1, np.dtype("u2"))
cubins = {bytes(compile_kernel(_converter("f4", half), forms).code) for half in ("f2", "bf2")}
print(len(cubins), bool(compiled))
"""
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path)) == "2 True"
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path)) == "2 False"


def test_a_broken_install_shows_its_error_and_fails_the_benchmark(tmp_path):
    (tmp_path / "numba_cuda.py").write_text("raise ImportError('the bindings are too old')")
    code = """
import contextlib, sys
from asv_bench import gpu
with contextlib.redirect_stderr(sys.stdout):
    print(gpu.main())
"""
    said = run(code, PYTHONPATH=str(tmp_path))
    assert said.endswith("ImportError: the bindings are too old\n1")
