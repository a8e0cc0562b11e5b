"""When the plain loops run. The table holds what they give."""

import ast
import re
from pathlib import Path

import pytest

import fastgrad
from fastgrad._cpu import loops
from tests.arrays import Maker
from tests.devices import Host
from tests.processes import run
from tests.table import BY_NAME

PACKAGE = Path(fastgrad.__file__).parent
OPERATIONS = [
    "nanmedian",
    "meshgrid",
    "take_along_axis",
    "set_value",
    "gather_nd",
    "quantile_filter",
]
host = Host(plain=True)

LARGE_CALLS = """
import warnings, dask, dask.array as da, numpy as np, fastgrad
x = np.random.default_rng(0).random((300, 250))
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    assert (fastgrad.nanmedian(x, 0) == np.median(x, 0)).all()
    assert (fastgrad.gather_nd(x, np.arange(300)[::-1, None]) == x[::-1]).all()
    assert fastgrad.scatter_nd(x, [[1], [1]], 1, reduce="add", out=x)[1].min() >= 2
    assert np.allclose(fastgrad.meshgrid_grad([x, None])[0], x.sum(1))
    with dask.config.set({"array.chunk-size": "64kB"}):
        assert fastgrad.nanmedian(da.from_array(x, 50)).compute() == np.median(x)
print([str(warning.message) for warning in caught])
"""


def decorated(file, decorator):
    return re.findall(rf"@{re.escape(decorator)}\s+def (\w+)", (PACKAGE / file).read_text())


@pytest.mark.parametrize("operation", OPERATIONS)
def test_each_operation_and_gradient_has_a_loop_and_a_twin(operation):
    names = decorated(f"_cpu/{operation}.py", "njit(parallel=True)")
    assert names[:2] == [operation, f"{operation}_grad"]
    assert names == decorated(f"_cuda/{operation}.py", "cuda.jit")


def test_each_robust_loop_has_a_twin():
    names = decorated("_cpu/robust.py", "njit(parallel=True)")
    names.remove("map_along_rows")  # which is `map_entries` in another order
    assert names == decorated("_cuda/robust.py", "cuda.jit") != []


@pytest.mark.parametrize("name", ["group_nanmedian", "quantile_filter", "weighted_quantile"])
def test_each_other_statistic_has_a_loop_and_a_twin(name):
    assert name in decorated(f"_cpu/{name}.py", "njit(parallel=True)")
    assert name in decorated(f"_cuda/{name}.py", "cuda.jit")


@pytest.mark.parametrize(
    "name",
    ["trimmed_mean", "trimmed_mean_grad", *OPERATIONS, *(f"{name}_grad" for name in OPERATIONS)],
)
def test_on_all_threads(name, tune, monkeypatch):
    if loops.threads_for(2**30) == 1:
        pytest.skip("needs two threads")
    tune(PARALLEL_LOOP_WORK=0, PARALLEL_WORK=0, SLOW_LAUNCH_WORK=0)
    host.force_path(monkeypatch)
    launches, run_parallel, row = [], loops.run_parallel, BY_NAME[name]
    monkeypatch.setattr(loops, "run_parallel", lambda *a: launches.append(a) or run_parallel(*a))
    for args, kwargs in row.samples(Maker("f4")):
        host.check(name, *args, **kwargs, computed=row.computed)
    assert launches


def test_the_variable_gives_large_calls_to_the_loops_on_all_threads():
    ten = """
import sys
from fastgrad._cpu import loops
x = np.random.default_rng(0).random((1200, 1000), "f4")
index = np.arange(1200)[::-1, None]
fastgrad.nanmedian_grad(*fastgrad.nanmedian(x, 1, return_index=True), x.shape, 1)
fastgrad.take_along_axis_grad(fastgrad.take_along_axis(x, x.argsort()), x.argsort(), x.shape)
fastgrad.gather_nd_grad(fastgrad.gather_nd(x, index), index, x.shape)
fastgrad.meshgrid_grad(fastgrad.meshgrid(x[0], x[:, 0]))
fastgrad.set_value_grad(fastgrad.set_value(x, np.s_[1:], x[1:]), np.s_[1:], x[1:].shape)
print(sorted({loop.__name__ for loop, parallel, *_ in loops._variants if parallel}))
print("fastgrad._cpu.fast" in sys.modules)
"""
    quiet = "from fastgrad._runtime.pool import ledger; ledger.suspensions = 1"
    printed = run(quiet + LARGE_CALLS + ten, FASTGRAD_PLAIN_LOOPS="1", NUMBA_NUM_THREADS="2")
    warned, on_threads, has_engine = map(ast.literal_eval, printed.splitlines())
    assert (warned, has_engine) == ([], False)
    assert on_threads == sorted(name + end for name in OPERATIONS[:5] for end in ("", "_grad"))


def test_large_calls_with_no_compiler():
    assert run(LARGE_CALLS, NUMBA_DISABLE_JIT="1") == "[]"


@pytest.mark.parametrize(
    "change",
    [
        "import sys; sys.modules['fastgrad._cpu.fast.pipeline'] = None",
        "import fastgrad._runtime.machine_code as m; m._Kernel = None",
    ],
    ids=["in an import", "in a compile"],
)
def test_a_numba_that_cannot_build_the_engine_costs_one_warning(change):
    (warning,) = ast.literal_eval(run(f"import numba\n{change}\n{LARGE_CALLS}"))
    assert "plain loops take over" in warning


def test_a_first_try_leaves_the_engine_alone_and_a_habit_loads_it():
    code = """
import sys, numpy as np, fastgrad
def loaded():
    return "fastgrad._cpu.fast" in sys.modules
x, index = np.ones((40, 50), "f4"), np.zeros((40, 50), int)
fastgrad.nanmedian_grad(*fastgrad.nanmedian(x, 0, return_index=True), x.shape, 0)
fastgrad.take_along_axis_grad(fastgrad.take_along_axis(x, index), index, x.shape)
fastgrad.gather_nd_grad(fastgrad.gather_nd(x, index[:, :1]), index[:, :1], x.shape)
fastgrad.meshgrid_grad(fastgrad.meshgrid(x[0], x[:, 0]))
fastgrad.set_value_grad(fastgrad.set_value(x, 0, 2), 0, ())
print(loaded())
for _ in range(3000):
    fastgrad.take_along_axis(x, index)
print(loaded())
"""
    assert run(code).split() == ["False", "True"]
