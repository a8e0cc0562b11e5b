import pytest
from hypothesis import HealthCheck, settings

from tests.devices import DEVICES

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=DEVICES, ids=lambda device: device.name)
def device(request):
    return request.param


@pytest.fixture
def tune(monkeypatch):
    """Set thresholds of the CPU back end, to force a path on small arrays."""
    from fastgrad._cpu import runtime, tuning

    def set_all(**thresholds):
        for name, value in thresholds.items():
            monkeypatch.setattr(tuning, name, value)
        runtime.forget_plans()

    yield set_all
    runtime.forget_plans()


@pytest.fixture(autouse=True)
def threads_never_rest():
    """Other tests keep the machine busy, and the path that a test takes must not depend on that."""
    from fastgrad._cpu.pool import ledger

    with ledger.suspended():
        yield
