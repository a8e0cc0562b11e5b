"""`fastgrad.paddle`, beside Paddle's own operations and beside `fastgrad.torch`."""

from itertools import islice

import numpy as np
import paddle
import pytest
import torch

import fastgrad.paddle
import fastgrad.torch
from fastgrad.paddle._operators import to_array
from tests.arrays import BFLOAT16, Maker, assert_same
from tests.framework_calls import CALLS, INDEX, POINTS, X
from tests.table import ROWS

FORWARD = [row for row in ROWS if not row.name.endswith("_grad")]
HOLES = np.where(np.eye(4, 5), np.nan, 0)


def value_and_grad(call, x=X):
    leaf = paddle.to_tensor(x, stop_gradient=False)
    result = call(leaf)
    (result * result).sum().backward()
    return to_array(result), to_array(leaf.grad)


def assigned(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def test_it_has_every_forward_function():
    assert set(fastgrad.paddle.__all__) == {"slice_key", *(row.name for row in FORWARD)}


@pytest.mark.parametrize("row", FORWARD, ids=lambda row: row.name)
def test_the_table(row):
    for args, kwargs in [*row.samples(Maker("f4")), *islice(row.samples(Maker(BFLOAT16)), 1)]:
        got, want = (getattr(m, row.name)(*args, **kwargs) for m in (fastgrad.paddle, fastgrad))
        if isinstance(got, tuple):
            assert_same(tuple(map(to_array, got)), tuple(want))
        else:
            assert_same(to_array(got), want)


@pytest.mark.parametrize(
    "call",
    [
        lambda m, x: m.nanmedian(x + paddle.to_tensor(HOLES), 1),
        lambda m, x: m.nanmedian(x, (0, 1)),
        lambda m, x: m.nanmedian(x, mode="min"),
        lambda m, x: sum(k * grid for k, grid in enumerate(m.meshgrid(x[0], x[:, 1], x[2]), 1)),
        lambda m, x: m.take_along_axis(x, paddle.to_tensor(INDEX % 5), 1),
        lambda m, x: m.gather_nd(x, paddle.to_tensor(POINTS)),
        lambda m, x: (assigned if m is paddle else m.set_value)(x, np.s_[::2, 1:4], x[1, :3] * 2),
    ],
)
def test_the_five_operations_agree_with_paddles_own(call):
    got, want = (value_and_grad(lambda x, m=m: call(m, x)) for m in (fastgrad.paddle, paddle))
    for pair in zip(got, want, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-14, strict=True)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_first_and_second_gradients_are_those_in_pytorch(call):
    def derivatives(module, grad, x):
        value = call(module, x * x)
        (first,) = grad((value * value).sum(), x, create_graph=True)
        return [t.tolist() for t in (value, first, *grad((first * first).sum(), x))]

    got = derivatives(fastgrad.paddle, paddle.grad, paddle.to_tensor(X, stop_gradient=False))
    want = derivatives(fastgrad.torch, torch.autograd.grad, torch.tensor(X, requires_grad=True))
    for pair in zip(got, want, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-9, atol=1e-12)


def test_views_half_floats_and_unused_results():
    x = paddle.to_tensor(X)
    assert_same(to_array(fastgrad.paddle.median(x.T[1:], 1)), np.median(X.T[1:], 1))
    leaf = paddle.to_tensor([1.0, 2.0, 7.0]).astype("bfloat16").detach()
    leaf.stop_gradient = False
    fastgrad.paddle.median(leaf, dtype=paddle.float32).backward()
    assert to_array(leaf.grad).tolist() == [0, 1, 0]
    _, grad = value_and_grad(lambda x: fastgrad.paddle.sigma_clipped_stats(x).median)
    assert np.count_nonzero(grad) == 2


def test_no_gradient_is_kept_unless_it_is_needed():
    x = paddle.to_tensor(X, stop_gradient=False)
    median, index = fastgrad.paddle.median(x, return_index=True)
    assert (median.stop_gradient, index.stop_gradient) == (False, True)
    with paddle.no_grad():
        assert fastgrad.paddle.median(x).stop_gradient


def test_writes_in_place():
    def in_place(x):
        y = x * 1
        assert fastgrad.paddle.put_along_axis(y, INDEX, 0.5, reduce="max", out=y) is y
        return y

    want = value_and_grad(lambda x: fastgrad.paddle.put_along_axis(x, INDEX, 0.5, reduce="max"))
    assert_same(value_and_grad(in_place), want)
    x = paddle.to_tensor(X, stop_gradient=False) * 1
    spread = fastgrad.paddle.nanmad(x)
    x[0] = 9.0
    with pytest.raises(Exception, match="x was changed in place"):
        spread.backward()


def test_errors():
    x = paddle.to_tensor(X)
    with pytest.raises(IndexError, match="index 9"):
        fastgrad.paddle.gather_nd(x, [9])
    with pytest.raises(TypeError, match="uint16"):
        fastgrad.paddle.median(np.ones(2, "u2"))
    with pytest.raises(TypeError, match="out has dtype"):
        fastgrad.paddle.set_value(x, 0, 1, out=x.astype("float32"))


def test_meshgrid_takes_a_list_as_paddles_does():
    lines = [paddle.arange(2.0), paddle.arange(3.0)]
    got, want = fastgrad.paddle.meshgrid(lines), paddle.meshgrid(lines)
    assert [grid.tolist() for grid in got] == [grid.tolist() for grid in want]
    assert fastgrad.paddle.meshgrid([1, 2])[0].tolist() == [1, 2]


def test_an_option_that_needs_a_gradient_is_refused():
    with pytest.raises(TypeError, match="scale requires grad"):
        fastgrad.paddle.nanmad(X, scale=paddle.to_tensor(2.0, stop_gradient=False))
