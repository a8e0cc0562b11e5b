"""First calls, caches and other CPUs, each in a process of its own."""

import compileall
import os
import shutil
import textwrap
from pathlib import Path

import pytest

import fastgrad
from fastgrad._runtime.machine_code import class_of, target
from tests.processes import WORK, output, run, start

COUNT_COMPILES = f"""
from numba.core import event
with event.install_recorder("numba:run_pass") as recorder:
    exec({WORK!r})
    assert work(0) and fastgrad.gather_nd(x, [[1, 1]]) == 3001
print(len(recorder.buffer))
"""
# Permissions do not stop root.
READ_ONLY = """
import errno, os, sys
def refuse(event, args):
    if event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR):
        raise OSError(errno.EROFS, "Read-only file system")
sys.addaudithook(refuse)
"""


def test_two_processes_fill_a_cache_and_later_ones_only_read_it(tmp_path):
    both = [start(["-c", COUNT_COMPILES], NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert sum(int(output(process)) for process in both) > 0
    assert run(COUNT_COMPILES, NUMBA_CACHE_DIR=str(tmp_path)) == "0"
    assert run(READ_ONLY + COUNT_COMPILES, NUMBA_CACHE_DIR=str(tmp_path)) == "0"


def test_damaged_files_are_replaced_and_those_of_other_builds_pruned(tmp_path):
    code = """
import fastgrad
for x in [5.0, 6.0], [5j, 6j], [True, False]:
    fastgrad.take_along_axis(x, [1])
print(fastgrad.gather_nd([5, 6], [[1]]))
"""
    run(code, NUMBA_CACHE_DIR=str(tmp_path))
    indexes, data = sorted(tmp_path.rglob("*.nbi")), sorted(tmp_path.rglob("*.nbc"))
    damage = {indexes[0]: b"", data[1]: data[1].read_bytes()[:999], data[2]: bytes(999)}
    build, variant = textwrap.wrap(data[0].name.split("-")[0][-32:], 16)
    stale = [
        data[0].with_name(name)
        for name in (f"a.b_{'0' * 16}-7.py311.nbi", data[0].name.replace(build, "0" * 16))
    ]
    others = [
        data[0].with_name(name)
        for name in ("a.b-7.py311.nbi", data[0].name.replace(variant, "0" * 16))
    ]
    for path in (*damage, *stale, *others):
        path.write_bytes(damage.get(path, b""))
    indexes[-1].unlink()  # since pruning waits for a kernel that is missing
    assert run(code, NUMBA_CACHE_DIR=str(tmp_path)) == "[6]"
    assert all(path.stat().st_size > len(content) for path, content in damage.items())
    assert {*tmp_path.rglob("*.nb?")} == {*indexes, *data, *others}


def test_an_edit_recompiles_only_the_kernels_that_can_see_it(tmp_path):
    package = shutil.copytree(Path(fastgrad.__file__).parent, tmp_path / "fastgrad")
    code = "import fastgrad; fastgrad.gather_nd([5], [[0]]); fastgrad.meshgrid([5, 6], [7, 8])"

    def compiled_after(edited):
        with (package / edited).open("a") as source:
            source.write("# an edit\n")
        before = {*tmp_path.rglob("*.nbc")}
        run(code, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path / "kernels"))
        return {path.name.split(".")[0] for path in {*tmp_path.rglob("*.nbc")} - before}

    assert compiled_after("_api/gathers.py") == {"gather_nd", "meshgrid"}
    assert compiled_after("_cpu/meshgrid.py") == {"meshgrid"}
    assert compiled_after("_cpu/fast/move/gather.py") == set()
    assert "gather_nd" in compiled_after("_math/positions.py")


# Runs `disturb` once, on whichever thread first comes to import the module, and then dawdles.
AT_IMPORT = """
import os, signal, sys, threading, time
class Hook:
    def find_spec(self, name, *rest):
        if name == {module!r}:
            sys.meta_path.remove(self)
            disturb()
            time.sleep(0.3)
sys.meta_path.insert(0, Hook())
"""
# In the import of Numba, in that of the engine, and as its threads start.
first_call_stages = pytest.mark.parametrize(
    "module", ["numba.core.cpu", "fastgrad._cpu.fast.select.lanes", "numba.np.ufunc.workqueue"]
)


@first_call_stages
def test_ctrl_c_during_a_first_call(module):
    code = f"""{WORK}{AT_IMPORT.format(module=module)}
signal.signal(signal.SIGINT, signal.default_int_handler)
def disturb():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
try:
    work(0)
except KeyboardInterrupt:
    print("interrupted", work(1))
"""
    assert run(code, NUMBA_THREADING_LAYER="workqueue") == "interrupted True"


@first_call_stages
def test_a_fork_during_the_first_call_of_another_thread(module):
    code = f"""{WORK}{AT_IMPORT.format(module=module)}
reached = threading.Event()
disturb = reached.set
threading.Thread(target=work, args=[0]).start()
assert reached.wait(600)
if not os.fork():
    signal.alarm(300)
    os._exit(0 if work(1) else 1)
print(os.wait()[1])
"""
    assert run(code, NUMBA_THREADING_LAYER="workqueue") == "0"


def test_a_first_call_as_python_exits():
    assert run(f"{WORK}import atexit; atexit.register(lambda: print(work(0)))") == "True"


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


@pytest.mark.parametrize("form", ["zip", "pyc"])
def test_a_package_with_no_sources_on_disk(tmp_path, form):
    folder = tmp_path / "site"
    shutil.copytree(
        Path(fastgrad.__file__).parent, folder / "fastgrad", ignore=lambda *_: ["__pycache__"]
    )
    if form == "zip":
        folder = shutil.make_archive(tmp_path / "packed", "zip", folder)
    else:
        compileall.compile_dir(folder, quiet=1, legacy=True)
        for source in list(folder.rglob("*.py")):
            source.unlink()
    code = f"""{COUNT_COMPILES}
assert fastgrad.median([1.0, 9, 2]) == 2 and fastgrad.__file__.startswith({str(folder)!r})
"""
    environment = {"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    counts = [run(code, **environment, PYTHONWARNINGS="error::UserWarning") for _ in range(2)]
    assert counts[0] != counts[1] == "0"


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


def test_warmup_leaves_nothing_ordinary_to_compile():
    code = """
import numba, numpy as np, fastgrad
from itertools import product
from fastgrad._runtime import cache, limits
fastgrad.warmup(["float32"])
cache._renamed = None
shapes, rng = [(5, 9), (40, 100), (25, 3000), (1500, 1500)], np.random.default_rng(0)
ways = [(limits.TRIAL_TOTAL, limits.HABIT), (0, limits.HABIT), (0, 0)]
limits.NEW_CALL = 0
for way, shape, threads in product(ways, shapes, [numba.get_num_threads(), 1]):
    limits.TRIAL_TOTAL, limits.HABIT = way
    numba.set_num_threads(threads)
    x, index = rng.random(shape, "f4"), rng.integers(0, 5, shape)
    for axis in 0, 1, None:
        fastgrad.nanmedian_grad(*fastgrad.nanmedian(x, axis, return_index=True), shape, axis)
        fastgrad.nanquantile(x, [0.25, 0.75], axis), fastgrad.median(x, axis)
        fastgrad.nanmad_grad(fastgrad.nanmad(x, axis), x, axis)
        fastgrad.trimmed_mean(x, 0.2, axis), fastgrad.sigma_clipped_stats(x, axis)
    for axis in 0, 1:
        fastgrad.take_along_axis_grad(fastgrad.take_along_axis(x, index, axis), index, shape, axis)
        fastgrad.put_along_axis(x, index, x, axis, reduce="max")
        fastgrad.move_median(x, 5, axis=axis), fastgrad.move_median(x, 101, 1, axis)
        fastgrad.group_nanmedian(x, index.take(0, 1 - axis), axis)
    fastgrad.median_filter(x, 3), fastgrad.median_filter(x, 9)
    fastgrad.quantile_filter_grad(*fastgrad.median_filter(x, 5, return_index=True))
    fastgrad.meshgrid_grad(fastgrad.meshgrid(x[0], x[1, :9]))
    fastgrad.set_value_grad(fastgrad.set_value(x, np.s_[1:], 0), np.s_[1:], ())
    fastgrad.gather_nd_grad(fastgrad.gather_nd(x, index[:, :1]), index[:, :1], shape)
    fastgrad.gather_nd_grad(x, np.arange(len(x))[:, None], shape)
    fastgrad.scatter_nd(x, index[:, :1], x, reduce="add")
"""
    run(code, PYTHONWARNINGS="error::UserWarning,error::RuntimeWarning")


def test_warmup_compiles_only_the_families_asked_for(tmp_path):
    run("import fastgrad; fastgrad.warmup('bool', ['meshgrid'])", NUMBA_CACHE_DIR=str(tmp_path))
    modules = {path.name.split(".")[0] for path in tmp_path.rglob("*.nbi")}
    assert "meshgrid" in modules
    assert modules <= {"meshgrid", "copy", "blocks", "launch", "replay"}
    with pytest.raises(ValueError, match="families is 'median'"):
        fastgrad.warmup(families=["median"])


@pytest.mark.skipif(not target()[1].startswith("x86-64-v"), reason="needs x86-64 with AVX2")
def test_a_cache_serves_other_cpus_of_its_level(tmp_path):
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CPU_FEATURES": "+avx2,+bmi2,+fma"}
    counts = [run(COUNT_COMPILES, NUMBA_CPU_NAME=cpu, **settings) for cpu in ("haswell", "znver3")]
    assert counts[0] != counts[1] == "0"


def test_a_cpu_that_would_lose_by_it_is_in_a_class_of_its_own():
    level_3, level_4 = "+avx2,+bmi2,+fma", ",+avx512bw,+avx512cd,+avx512dq,+avx512f,+avx512vl"
    cpus = [("haswell", level_3), ("znver2", level_3), ("znver4", level_3 + level_4)]
    assert len({class_of(*cpu) for cpu in cpus}) == 3
    for cpu in ("ivybridge", "+avx,-avx2"), ("haswell", f"{level_3},-movbe"), ("apple-m1", ""):
        assert class_of(*cpu) == cpu


def test_a_full_cache_spares_a_large_call_numbas_compiler():
    code = f"{WORK}import sys; print(work(0), 'numba.cpython.heapq' in sys.modules)"
    assert [run(code) for _ in range(2)][1] == "True False"


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compile_says_so_once_and_only_on_a_terminal(tmp_path, is_terminal):
    code = f"""
import io, sys, fastgrad
from fastgrad._runtime import notice
notice._PATIENCE = 0.01
sys.stderr = io.StringIO()
sys.stderr.isatty = lambda: {is_terminal}
fastgrad.take_along_axis([5, 6], [1]), fastgrad.meshgrid([5, 6], [1, 2])
print(sys.stderr.getvalue().count("fastgrad is compiling"))
"""
    counts = [int(run(code, NUMBA_CACHE_DIR=str(tmp_path))) for _ in range(2)]
    assert counts == [is_terminal, 0]
