"""Threads, processes, caches and other CPUs, each in a process of its own."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fastgrad

ROOT = Path(__file__).parents[1]
WORK = """
import numpy as np, fastgrad
x = np.arange(3e6, dtype="f4").reshape(1000, 3000)
def work(shift):
    return bool((fastgrad.nanmedian(x + shift, 1) == x[:, 1499] + (shift + 0.5)).all())
"""
COUNT_COMPILES = f"""
from numba.core import event
with event.install_recorder("numba:run_pass") as recorder:
    exec({WORK!r})
    assert work(0) and fastgrad.gather_nd(x, [[1, 1]]) == 3001
print(len(recorder.buffer))
"""


def start(arguments, **environment):
    environment = {**os.environ, **environment}
    return subprocess.Popen(
        [sys.executable, *arguments], cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True
    )


def output(process):
    try:
        text = process.communicate(timeout=1500)[0]
    finally:
        process.kill()
    assert process.returncode == 0, text
    return text.strip()


def run(code, **environment):
    return output(start(["-c", code], **environment))


@pytest.mark.parametrize("layer", ["omp", "workqueue", "tbb"])
def test_threads_and_pools_after_a_parallel_call(tmp_path, layer):
    # TBB's wheel puts its library where the loader does not look.
    environment = {"NUMBA_THREADING_LAYER": layer, "LD_LIBRARY_PATH": f"{sys.prefix}/lib"}
    if start(["-c", "import numba; numba.get_num_threads()"], **environment).wait():
        pytest.skip(f"{layer} is not installed")
    script = tmp_path / "pools.py"
    script.write_text(f"""{WORK}
if __name__ == "__main__":
    import multiprocessing, numba
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    assert work(0)
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(64)))
    for method in {{"fork", "spawn"}} & set(multiprocessing.get_all_start_methods()):
        with ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
            assert all(pool.map(work, range(4)))
    print(numba.threading_layer())
""")
    assert output(start([script], **environment)).endswith(layer)


def test_two_processes_fill_a_cache_and_a_third_compiles_nothing(tmp_path):
    both = [start(["-c", COUNT_COMPILES], NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert sum(int(output(process)) for process in both) > 0
    assert run(COUNT_COMPILES, NUMBA_CACHE_DIR=str(tmp_path)) == "0"


def test_no_cache_folder_is_writable(tmp_path):
    # Files stand where the folders would go, since permissions do not stop root.
    package = shutil.copytree(
        Path(fastgrad.__file__).parent, tmp_path / "fastgrad", ignore=lambda *_: ["__pycache__"]
    )
    for source in list(package.rglob("__init__.py")):
        (source.parent / "__pycache__").touch()
    blocked = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)
    code = "import fastgrad; print(fastgrad.take_along_axis([5, 6], [1]), fastgrad.__file__)"
    assert run(code, PYTHONPATH=str(tmp_path), **blocked) == f"[6] {package / '__init__.py'}"
    assert not list(tmp_path.rglob("*.nbi"))


def test_no_framework_is_imported_unasked():
    code = f"""{WORK}
import sys
assert "numba" not in sys.modules and work(0)
print([name for name in ("torch", "dask", "xarray", "fastgrad._cuda") if name in sys.modules])
"""
    assert run(code) == "[]"


def test_a_cuda_array_without_the_extra_says_what_to_install():
    code = """
import sys, types, fastgrad
sys.modules["numba_cuda"] = None
try:
    fastgrad.nanmedian(types.SimpleNamespace(__cuda_array_interface__={}))
except ImportError as error:
    print(error)
"""
    assert "[cuda] extra" in run(code)


def test_warmup_leaves_nothing_common_to_compile():
    code = """
import numpy as np, fastgrad
from fastgrad._cpu import compiler
fastgrad.warmup(["float32"])
compiler.compile_cached = None
for shape in (5, 9), (25, 3000), (3000, 3000):
    x, index = np.ones(shape, "f4"), np.zeros(shape, int)
    for axis in 0, 1, None:
        fastgrad.nanmedian_grad(*fastgrad.nanmedian(x, axis, return_index=True), shape, axis)
    for axis in 0, 1:
        fastgrad.take_along_axis_grad(fastgrad.take_along_axis(x, index, axis), index, shape, axis)
    fastgrad.meshgrid_grad(fastgrad.meshgrid(x[0], x[:, 0]))
    fastgrad.set_value_grad(fastgrad.set_value(x, np.s_[1:], 0), np.s_[1:], ())
    fastgrad.gather_nd_grad(fastgrad.gather_nd(x, index[:, :1]), index[:, :1], shape)
    fastgrad.gather_nd_grad(x, np.arange(len(x))[:, None], shape)
"""
    run(code)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 features")
def test_vector_code_on_a_cpu_without_avx():
    chosen = "(longer_slices and (lanes or rows) and (f4 or f8)) or (vector_copies and f4)"
    arguments = ["-m", "pytest", "-q", "tests/test_cpu_paths.py", "-k", chosen]
    assert " passed" in output(start(arguments, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=""))
