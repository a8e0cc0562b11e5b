"""Calls that must end soon and in little memory: each runs in a process that has a cap on both."""

import signal
import sys

import numpy as np
import pytest

import fastgrad
from fastgrad._cpu import backend
from tests.arrays import Maker
from tests.devices import HOSTS
from tests.paths import THREADS
from tests.processes import WORK, run
from tests.table import BY_NAME

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and timers")

# The cap is on top of what a process that has compiled its kernels holds.
CAPPED = """
import resource, signal, numpy as np, pytest, fastgrad
def cap(gigabytes, seconds):
    held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, [held + int(gigabytes * 2**30), -1])
    signal.alarm(seconds)
"""
# Ctrl-C after so many seconds. The process is killed if it works on for long.
INTERRUPTED = """
import signal, numpy as np, pytest, fastgrad
def interrupt(call, after, within):
    def handler(*_):
        raise KeyboardInterrupt
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_PROF, within)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, after)
        while True:
            call()
    signal.setitimer(signal.ITIMER_PROF, 0)
"""


def test_a_window_far_larger_than_the_data_is_refused_at_once():
    code = f"""{CAPPED}
import dask.array as da
x = np.arange(10.0)
fastgrad.median_filter(da.from_array(x), 3).compute()
cap(0.2, 60)
for each in x, da.from_array(x, 3):
    with pytest.raises(ValueError, match="at most 4194304 cells"):
        fastgrad.median_filter(each, 5 * 10**7)
    with pytest.raises(ValueError, match="at most 4194304 cells"):
        fastgrad.median_filter(each.reshape(2, 5), 2049)
print(fastgrad.median_filter(x, 5 * 10**7, mode="shrink")[0], fastgrad.move_median(x, 2**40, 1)[2])
"""
    assert run(code) == "5.0 1.0"


def test_many_empty_groups_need_little_but_their_result():
    code = f"""{CAPPED}
fastgrad.group_nanmedian([1.0, 2.0], [0, 10**4])
cap(5 * 10**7 * (8 + 16) / 2**30, 120)
print(fastgrad.group_nanmedian([1.0, 2.0], [0, 5 * 10**7])[[0, 1, -1]])
"""
    assert run(code) == "[ 1. nan  2.]"


@pytest.mark.parametrize(
    ("shape", "size"), [((4, 4, 4, 4), 41), ((60, 1500, 1500), 31)], ids=["plain", "tuned"]
)
def test_ctrl_c_ends_a_call_of_minutes(shape, size):
    code = f"""{INTERRUPTED}
x = np.random.default_rng(0).random({shape}, "f4")
fastgrad.median_filter(x[:4, :40, :40], {min(size, 31)} if x.ndim == 3 else 15)
interrupt(lambda: fastgrad.median_filter(x, {size}), after=1, within=20)
"""
    run(code)


def test_ctrl_c_leaves_the_threads_to_later_calls():
    """Python acts on a signal as a C function returns. This interrupts each of those in turn."""
    code = f"""{WORK}
import itertools, sys, numba
from fastgrad._runtime import pool
def interrupted(nth):
    returns = itertools.count()
    def profile(frame, event, function):
        if event == "c_return" and next(returns) == nth:
            raise KeyboardInterrupt
    try:
        sys.setprofile(profile)
        fastgrad.nanmedian(x, 1)
        sys.setprofile(None)
    except KeyboardInterrupt:
        return True
threads = numba.get_num_threads()
with pool.ledger.suspended():
    assert work(0)
    for nth in itertools.takewhile(interrupted, itertools.count()):
        assert not pool._launching.locked() and numba.get_num_threads() == threads
    assert nth > 10 and work(1)
"""
    run(code)


def test_ctrl_c_waits_for_a_write_to_out(monkeypatch):
    x, out, copy = np.arange(4.0), np.zeros(4), backend.copy
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr(backend, "copy", lambda *a: [signal.raise_signal(signal.SIGINT), copy(*a)])
    try:
        with pytest.raises(KeyboardInterrupt):
            fastgrad.set_value(x, 0, 9, out=out)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert out.tolist() == [9, 1, 2, 3]


@pytest.mark.parametrize("device", HOSTS, ids=lambda device: device.name, indirect=True)
@pytest.mark.parametrize(
    "name", ["nanquantile", "quantile_filter", "group_nanmedian", "nanmad", "scatter_nd"]
)
def test_rounds_give_the_same_bits(tune, device, name):
    tune(ROUND_WORK=1, **THREADS)
    for args, kwargs in BY_NAME[name].samples(Maker("f4")):
        device.check(name, *args, **kwargs, computed=BY_NAME[name].computed)
