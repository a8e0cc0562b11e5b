"""How many threads a call gets: limits, a busy machine, and other threads and processes."""

import sys

import numba
import numpy as np
import pytest

import fastgrad
from fastgrad._cpu.fast import launch
from fastgrad._runtime import limits, pool
from tests.processes import WORK, output, run, start

several_cores = pytest.mark.skipif(
    numba.config.NUMBA_DEFAULT_NUM_THREADS < 2, reason="one core has nothing to limit"
)
# `threads()` gives the size of Numba's team, and how many of it have work. It pretends 4 cores.
COUNT_THREADS = f"""
import os
os.sched_getaffinity, os.cpu_count = lambda pid: range(4), lambda: 4
{WORK}
def threads(call=lambda: work(0)):
    from fastgrad._runtime import pool
    from fastgrad._cpu.fast import launch
    loop, seen = launch._parallel, []
    def spy(team, task):
        seen.append((team, launch.Task(*memoryview(task).cast("q")).threads))
        return loop()(team, task)
    launch._parallel = lambda: spy
    with pool.ledger.suspended():
        call()
    launch._parallel = loop
    return max(seen, default=(1, 1))
"""


def run_counting(code, **environment):
    unset = {"OMP_NUM_THREADS": None, "NUMBA_NUM_THREADS": None}
    run(COUNT_THREADS + code, **unset | environment)


def test_omp_num_threads_unless_numba_is_told_otherwise():
    code = """
assert threads() == (2, 2)
import numba
assert numba.get_num_threads() == 4
numba.set_num_threads(3)
assert threads() == (3, 3)
"""
    run_counting(code, OMP_NUM_THREADS="2,1")
    run_counting("assert threads() == (4, 4)", OMP_NUM_THREADS="1", NUMBA_NUM_THREADS="4")


def test_threadpoolctl_even_before_the_first_call():
    code = """
from threadpoolctl import threadpool_limits
with threadpool_limits(1):
    assert threads() == (1, 1)
assert threads() == (4, 4)
with threadpool_limits(2, user_api="openmp"):
    assert threads() == (2, 2)
with threadpool_limits(1, user_api="blas"):
    assert threads() == (4, 4)
"""
    run_counting(code, OMP_NUM_THREADS="nonsense")


def test_tensors_follow_pytorch_and_no_setting_changes():
    code = """
import multiprocessing, torch
tensor, environment = torch.from_numpy(x), dict(os.environ)
torch.set_num_threads(2)
assert threads() == (4, 4)
assert (torch.get_num_threads(), dict(os.environ)) == (2, environment)
multiprocessing.set_start_method("spawn")  # which raises if one has been chosen
assert threads(lambda: fastgrad.nanmedian(tensor, 1)) == (2, 2)
torch.set_num_threads(1)
assert threads(lambda: fastgrad.set_value(tensor, ..., 1, out=tensor)) == (1, 1)
"""
    run_counting(code)


def test_a_rare_stall_is_paid_from_savings():
    ledger, stall = pool.Ledger(), 0.4 * limits.MOST_SAVINGS
    for now in range(10):
        ledger.record(-stall, now)
        assert not ledger.rests(0, now)
        ledger.record(stall, now)


def test_threads_rest_in_proportion_to_a_stall():
    ledger, stall = pool.Ledger(), 1.5 * limits.MOST_SAVINGS
    ledger.record(1000, 0)  # a quiet past does not count for long
    ledger.record(-stall, 0)
    rest = stall * limits.REST_PER_STALL
    assert ledger.rests(2**20, 0.9 * rest)
    assert not ledger.rests(2**20, 1.1 * rest)
    assert not ledger.rests(2**40, 0)
    ledger.record(-3600, 10)  # the process was stopped
    assert not ledger.rests(0, 10 + limits.LONGEST_REST)


@several_cores
def test_a_launch_that_stalls_keeps_the_next_call_on_its_thread(monkeypatch):
    pool._start()
    x, loop, speedups = np.ones((1000, 1000), "f4"), launch._parallel(), []

    def stalling(*arguments):
        flags, speedup = loop(*arguments)
        speedups.append(speedup)
        return flags, -1e9

    monkeypatch.setattr(numba, "get_num_threads", lambda: 2)
    monkeypatch.setattr(pool, "thread_limit", lambda: 2)
    monkeypatch.setattr(pool, "ledger", pool.Ledger())
    monkeypatch.setattr(limits, "LONGEST_REST", 3600)
    monkeypatch.setattr(launch, "_parallel", lambda: stalling)
    for _ in range(3):
        assert (fastgrad.nanmedian(x, 1) == 1).all()
    assert len(speedups) == 1
    assert 0 < speedups[0] <= 2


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
