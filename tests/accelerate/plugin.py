"""With `pytest -p tests.accelerate.plugin`, a library's own tests run inside a block.

No call is too small there. A run in which none is taken fails.
"""

import pytest

import fastgrad
from fastgrad._accelerate import gains

gains.LEAST_WORK = 0
block = fastgrad.accelerate()
report = block.__enter__()  # before any test module binds one of bottleneck's functions


def pytest_sessionfinish(session):
    print(f"\n{report}")
    if not report.taken:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
