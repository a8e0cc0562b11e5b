import gc
import importlib.util
import os

import numba
import pytest
from hypothesis import HealthCheck, settings

from tests.devices import DEVICES

# Workers fill the cores, so a thread that spins takes its time from another test.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
gc.set_threshold(100_000)  # compilers make many objects that live long

# Paddle has no wheels for the newest Pythons.
collect_ignore = [] if importlib.util.find_spec("paddle") else ["test_paddle.py"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=DEVICES, ids=lambda device: device.name)
def device(request, monkeypatch, no_trials):
    """The CPU's plain loops, its tuned engine, its replayed calls, and CUDA's general kernels."""
    request.param.force_path(monkeypatch)
    return request.param


@pytest.fixture
def tune(monkeypatch):
    """Set thresholds of the CPU back end, to force a path on small arrays."""
    from fastgrad._cpu.fast import tuning
    from fastgrad._runtime import limits
    from fastgrad._runtime.plans import forget_plans

    def set_all(**thresholds):
        for name, value in thresholds.items():
            monkeypatch.setattr(limits if hasattr(limits, name) else tuning, name, value)
        forget_plans()

    yield set_all
    forget_plans()


@pytest.fixture
def pretend_threads(monkeypatch):
    """Numba runs as many as it has, in turn."""
    real = numba.get_num_threads()  # which starts them
    yield lambda count: monkeypatch.setattr(numba, "get_num_threads", lambda: count)
    numba.set_num_threads(real)  # a launch leaves its count behind


@pytest.fixture(autouse=True)
def no_trials(monkeypatch):
    """The path that a test takes must not depend on the calls of those before it."""
    from fastgrad._runtime import limits
    from fastgrad._runtime.plans import forget_calls

    monkeypatch.setattr(limits, "TRIAL_TOTAL", 0)
    monkeypatch.setattr(limits, "NEW_CALL", 0)
    monkeypatch.setattr(limits, "HABIT", 2000)
    forget_calls()


@pytest.fixture(autouse=True)
def threads_never_rest():
    """Other tests keep the machine busy, and the path that a test takes must not depend on that."""
    from fastgrad._runtime.pool import ledger

    with ledger.suspended():
        yield
