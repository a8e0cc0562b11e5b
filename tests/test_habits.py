"""Calls that keep coming are replayed. The table checks their results, and this checks when."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.func import vmap
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import fastgrad
import fastgrad.numpy
import fastgrad.torch
from fastgrad._cpu import backend
from fastgrad._runtime import limits
from fastgrad.torch._operator import Operator
from tests.arrays import assert_same
from tests.paths import THREADS
from tests.torch_calls import every_call, leaf, value_and_grad

rng = np.random.default_rng(0)
INDEX, PAIRS = rng.integers(0, 8, (8, 16)), rng.integers(0, 8, (8, 2))
CALLS = {
    "nanmedian": lambda x: fastgrad.nanmedian(x),
    "numpy": lambda x: fastgrad.numpy.nanpercentile(x, [10, 90], 1),
    "positions": lambda x: fastgrad.nanquantile(x, [0.1, 0.9], axis=0, return_index=True),
    "where": lambda x: fastgrad.median(x, 1, where=x > 0.3, nodata=np.float32(0)),
    "nanmedian_grad": lambda x: fastgrad.nanmedian_grad(x[:, 0], PAIRS, (8, 16), 1),
    "clipping": lambda x: fastgrad.sigma_clipped_stats(x, sigma=1.5),
    "filter": lambda x: fastgrad.median_filter(x, 3),
    "take_along_axis": lambda x: fastgrad.take_along_axis(x, INDEX),
    "take_along_axis_grad": lambda x: fastgrad.take_along_axis_grad(x, INDEX, x.shape),
    "gather_nd": lambda x: fastgrad.gather_nd(x.T, [3, 1]),
    "gather_nd_grad": lambda x: fastgrad.gather_nd_grad(x, PAIRS[:, :1], x.shape),
    "meshgrid": lambda x: fastgrad.meshgrid(x[0], x[1, :3]),
    "meshgrid_grad": lambda x: fastgrad.meshgrid_grad([None, x[::-1]]),
    "set_value": lambda x: fastgrad.set_value(x, np.s_[::-2, None, 3:], 1.5),
    "set_value_grad": lambda x: fastgrad.set_value_grad(x, np.s_[:, 2:6], (4,)),
}


@pytest.fixture
def habit(monkeypatch, no_trials):
    """The second call of a kind is recorded. This lists the plans."""
    plans, record = [], backend.record
    monkeypatch.setattr(limits, "HABIT", 1)
    monkeypatch.setattr(backend, "record", lambda *a: plans.append(record(*a)) or plans[-1])
    return plans


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("threads", [{}, THREADS], ids=["small", "large"])
def test_a_replay_gives_the_first_calls_bits_on_new_arrays(habit, tune, threads, name):
    tune(**threads)
    call, (x, other) = CALLS[name], rng.random((2, 8, 16))
    want = call(x)
    call(other)
    earlier = call(x)
    kept = copy.deepcopy(earlier)
    call(other)
    needs_scratch = bool(threads) and name in ("nanmedian_grad", "gather_nd_grad")
    assert [plan is None for plan in habit] == [needs_scratch]
    assert type(earlier) is type(want)
    for each in earlier, kept:
        assert_same(each, want)


def test_options_that_are_equal_but_not_the_same_are_told_apart(habit):
    x = np.ones((2, 2))
    for _ in range(3):
        assert not np.signbit(fastgrad.set_value(x, 0, 0.0)).any()
        assert np.signbit(fastgrad.set_value(x, 0, -0.0)).sum() == 2
        assert fastgrad.nanmedian(x, 1).shape == (2,)
        with pytest.raises(TypeError, match="axis is True"):
            fastgrad.nanmedian(x, True)
        assert fastgrad.trimmed_mean(x, 0, 0).tolist() == [1, 1]
        with pytest.raises(ValueError, match=r"trim is 1\.0"):
            fastgrad.trimmed_mean(x, 1.0, 0)


def test_one_array_given_twice_is_later_two(habit):
    a, b = np.arange(3.0), np.arange(3.0) + 5
    for second in a, a, b:
        assert_same(fastgrad.meshgrid(a, second), tuple(np.meshgrid(a, second, indexing="ij")))
    assert habit[0]


def test_what_only_the_data_decides_still_does(habit):
    x, out = np.arange(4), np.zeros(4, int)
    for n in range(1, 5):
        assert fastgrad.take_along_axis(x, np.array([n - 1])) == n - 1
        assert len(fastgrad.group_nanmedian(x, x % n)) == n
        assert fastgrad.nanquantile(x, np.array(1 / n), method="lower") == 3 // n
        assert fastgrad.set_value(x + n, 0, 0, out=out) is out
        assert out[1] == 1 + n
        assert fastgrad.median(x, mode="min", nodata=3) == 1
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        fastgrad.take_along_axis(x, np.array([4]))
    with pytest.raises(ValueError, match="no values"):
        fastgrad.median(x * 0 + 3, mode="min", nodata=3)


def test_a_call_that_warns_goes_on_warning(habit):
    for _ in range(3):
        with pytest.warns(RuntimeWarning, match="overflow"):
            fastgrad.set_value(np.ones(2, "f2"), 0, 1e10)


def test_threads_share_the_scratch_of_replays(habit):
    def work(seed):
        arrays = np.random.default_rng(seed).random((300, 3001))
        return [fastgrad.nanmedian(x) for x in arrays] == np.median(arrays, 1).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))
    assert all(habit)


def test_a_new_size_spares_the_engine_its_planning(monkeypatch):
    monkeypatch.setattr(limits, "NEW_CALL", 2**13)
    asked, tuned = [], backend._tuned
    monkeypatch.setattr(backend, "_tuned", lambda name: asked.append(name) or tuned(name))
    for n in (1001, 1002, 1003):
        fastgrad.nanmedian(np.ones(n))
    assert not asked
    fastgrad.nanmedian(np.ones(1002))
    assert asked == ["select"]


@every_call
def test_tensors_get_the_operators_values_and_derivatives(habit, call):
    def derivatives():
        x = leaf()
        grad = torch.autograd.grad(call(x).pow(3).sum(), x, create_graph=True)[0]
        return value_and_grad(call, leaf()), torch.autograd.grad(grad.square().sum(), x)

    with torch.no_grad():
        assert_close([call(leaf()) for _ in range(3)], [call(leaf())] * 3, rtol=0, atol=0)
    limits.HABIT = 10**9
    want, limits.HABIT = derivatives(), 1
    for _ in range(2):
        assert_close(derivatives(), want, rtol=0, atol=0)


@pytest.mark.parametrize("module", [fastgrad, fastgrad.torch])
def test_a_habit_on_tensors_needs_no_operator(habit, monkeypatch, module):
    index = torch.tensor([[0, 2, 2]] * 4)

    def call(x):
        return module.nanmedian(module.take_along_axis(x, index, 1), 0, keepdims=True)

    def cpu_leaf():
        return leaf().detach().cpu().requires_grad_()

    want, _ = (value_and_grad(call, cpu_leaf()) for _ in range(2))
    assert_close(vmap(call)(torch.stack([cpu_leaf()] * 2))[1], want[0])
    recomputed = value_and_grad(lambda x: checkpoint(call, x, use_reentrant=False), cpu_leaf())
    assert_close(recomputed, want)
    with pytest.raises(IndexError, match="index 7"):
        module.take_along_axis(cpu_leaf(), index + 5, 1)
    monkeypatch.setattr(Operator, "compute", None)
    assert_close(value_and_grad(call, cpu_leaf()), want, rtol=0, atol=0)

    result = call(cpu_leaf())
    index.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_a_compiled_function_may_keep_calling_on_numpy_arrays(habit):
    @torch.compile(backend="eager")
    def medians(x):
        return torch.from_numpy(fastgrad.nanmedian(x.numpy(), 1)) * 2

    for x in torch.rand(4, 8, 17):
        assert torch.equal(medians(x), x.median(1).values * 2)
