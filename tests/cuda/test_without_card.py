"""Run the shared tests under the simulator, then compile each launch that they made."""

import re
from pathlib import Path

import pytest

import fastgrad
from tests.devices import SIMULATED
from tests.processes import output, run, start

pytest.importorskip("numba_cuda")
pytestmark = pytest.mark.skipif(SIMULATED, reason="this starts the simulated run")
SHARED = ["tests/test_table.py", "tests/test_known_values.py", "tests/test_out.py", "tests/cuda"]


def test_every_kernel_simulates_and_compiles(tmp_path):
    launches = str(tmp_path / "launches")
    arguments = ["-m", "pytest", "-q", "-p", "tests.cuda.simulation", *SHARED]
    assert " passed" in output(
        start(arguments, NUMBA_ENABLE_CUDASIM="1", FASTGRAD_LAUNCHES=launches)
    )

    compiled = output(start(["-m", "tests.cuda.compile_launches", launches])).split()
    sources = (Path(fastgrad.__file__).parent / "_cuda").rglob("*.py")
    kernels = re.findall(r"@cuda.jit\s+def (\w+)", "".join(map(Path.read_text, sources)))
    assert len(kernels) > 20
    assert set(kernels) <= set(compiled)


def test_a_typing_fault_fails_to_compile():
    code = """
from tests.cuda.compile_launches import build, cuda
@cuda.jit
def kernel(x, index):
    x[index[0] + 1] = 0
build(kernel, ["float32[]", "int64[]"])
try:
    build(kernel, ["float32[]", "float64[]"])
except Exception as error:
    print(type(error).__name__)
"""
    assert run(code) == "TypingError"
