"""Calling fastgrad from a user's own compiled code."""

import numpy as np
import pytest
from numba import njit
from numba.core.errors import TypingError

import fastgrad
from fastgrad import gather_nd, gather_nd_grad, take_along_axis, take_along_axis_grad
from tests.arrays import Maker, assert_same
from tests.processes import output, start


@njit(fastmath=True)
def statistics(x, q):
    medians = fastgrad.median(x), fastgrad.nanmedian(x)
    return (np.array((*medians, fastgrad.quantile(x, q), fastgrad.nanquantile(x, q))),)


@njit
def along(x, index, axis):
    out = take_along_axis(x, index, axis)
    return out, take_along_axis_grad(out, index, x.shape, axis=axis)


@njit
def by_rows(x, index, batch_dims):
    out = gather_nd(x, index, batch_dims)
    return out, gather_nd_grad(out, index, x.shape, batch_dims=batch_dims)


def assert_as_in_python(function, *args):
    try:
        want = function.py_func(*args)
    except (ValueError, IndexError) as error:
        with pytest.raises(type(error)):
            function(*args)
        return "raised"
    assert_same(tuple(map(np.asarray, function(*args))), tuple(map(np.asarray, want)), True)
    return "returned"


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u8", "?"])
def test_medians_and_quantiles(dtype):
    make = Maker(dtype)
    for n in (0, 1, 2, 7, 100, 1001):
        x = make.ordered(n, 4)[:, ::2]
        for data in (x, np.nan_to_num(x.repeat(2, 1))[:, ::2]):
            for q in (0.0, 0.3, 0.5, 1.0):
                assert assert_as_in_python(statistics, data, q) == "returned"
    for q in (-0.1, 1.1, np.nan):
        assert assert_as_in_python(statistics, x, q) == "raised"


def test_take_along_axis_on_any_shapes():
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(600):
        x = rng.random(rng.choice([0, 1, 3, 3, 3], 3), "f4")
        index = rng.integers(-3, 3 + (rng.random() < 0.1), rng.choice([0, 1, 2, 3, 3, 3], 3))
        outcomes.append(assert_as_in_python(along, x, index, int(rng.integers(-4, 4))))
    assert min(map(outcomes.count, ("raised", "returned"))) > 100


def test_gather_nd_on_any_shapes():
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(1000):
        x = rng.random(rng.choice([0, 1, 3, 3, 3, 3, 3], 3), "f4")
        index = rng.integers(-3, 3 + (rng.random() < 0.1), rng.choice([0, 1, 2, 3, 3, 4], 3))
        outcomes.append(assert_as_in_python(by_rows, x, index, int(rng.integers(-1, 4))))
    assert min(map(outcomes.count, ("raised", "returned"))) > 100


def test_using_the_result_of_gather_nd():
    @njit
    def use(x, index):
        out, whole = gather_nd(x, index), np.zeros((2, 2, 3))
        whole[1] = out
        return whole, out[1, -1], out.sum(), out.size, out.ndim, out.reshape((3, 2)), out.ravel()

    assert (
        assert_as_in_python(use, np.arange(12.0).reshape(4, 3), np.array([[3], [1]])) == "returned"
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda x: fastgrad.nanmedian(x, 0),
        lambda x: fastgrad.median(x, keepdims=True),
        lambda x: fastgrad.nanquantile(x, x),
        lambda x: fastgrad.quantile(x, 0.5, method="lower"),
        lambda x: take_along_axis(x, x),
        lambda x: gather_nd(x, x),
    ],
)
def test_other_options_are_typing_errors(call):
    with pytest.raises(TypingError, match="in compiled code, fastgrad supports"):
        njit(call)(np.ones(3))


def test_inside_a_prange_and_from_the_cache(tmp_path):
    code = """
import numpy as np
from tests.compiled_caller import row_medians
x, index = np.random.default_rng(0).random((500, 40)), np.arange(500 * 9).reshape(500, 9) % 37
assert (row_medians(x, index) == np.median(np.take_along_axis(x, index, 1), 1)).all()
print(len(row_medians.stats.cache_hits))
"""
    settings = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_THREADING_LAYER": "workqueue"}
    assert [output(start(["-c", code], **settings)) for _ in range(2)] == ["0", "1"]
