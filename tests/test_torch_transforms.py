"""`torch.func`'s transforms, eager and compiled."""

import pytest
import torch
from torch.func import functionalize, grad, hessian, jacfwd, jacrev, jvp, vmap
from torch.testing import assert_close

import fastgrad
from fastgrad.torch._operator import Operator
from tests.torch_calls import DEVICE, INDEX, POINTS, every_call, leaf, value_and_grad


def loss(call):
    return lambda x: call(x).square().sum()


def batch():
    return leaf(rows=12).detach().reshape(3, 4, 5)


def groups(x, labels, axis, **options):
    return fastgrad.group_nanmedian(x, labels, axis, num_groups=5, fill_value=0, **options)


def weighted(x, axis, weights):
    return fastgrad.quantile(x, 0.4, axis, weights=weights + 1, method="inverted_cdf")


@every_call
def test_derivatives_agree_with_autograd(call):
    x = leaf().detach()
    assert_close(grad(loss(call))(x), value_and_grad(call, leaf())[1])
    jacobian = torch.autograd.functional.jacobian(call, x)
    assert_close(jacfwd(call)(x), jacobian)
    assert_close(jacrev(call)(x), jacobian)

    def curved(x):
        return loss(call)(x * x)

    want = torch.autograd.functional.hessian(curved, x)
    assert_close(hessian(curved)(x), want)  # which is jacfwd of jacrev
    for outer, inner in (jacfwd, jacfwd), (jacrev, jacfwd), (jacrev, jacrev):
        assert_close(outer(inner(curved))(x), want)


@every_call
def test_vmap_is_the_loop(call):
    xs = batch()
    for function in call, grad(loss(call)), lambda x: jvp(call, (x,), (x * x,))[1]:
        assert_close(vmap(function, 2)(xs.movedim(0, 2)), torch.stack([function(x) for x in xs]))
    assert_close(grad(loss(vmap(call)))(xs), vmap(grad(loss(call)))(xs))


@every_call
def test_transforms_compile_as_one_graph(call):
    def transforms(xs):
        x, tangent = xs[0].clone(), xs[1].clone()  # PyTorch cannot compile the jvp of a view
        return grad(loss(call))(x), jvp(call, (x,), (tangent,)), vmap(grad(loss(call)))(xs)

    torch.compiler.reset()
    compiled = torch.compile(transforms, fullgraph=True, backend="aot_eager")
    assert_close(compiled(batch()), transforms(batch()))


@pytest.mark.parametrize(
    ("call", "other"),
    [
        (lambda x, i: fastgrad.take_along_axis(x, i, 1), INDEX),
        (lambda x, i: fastgrad.take_along_axis(x, i.ravel(), None), INDEX),
        (lambda x, i: fastgrad.take_along_axis(x, i[:1], 1), INDEX),
        (lambda x, i: fastgrad.gather_nd(x, i), POINTS),
        (lambda x, i: fastgrad.gather_nd(x, i[..., None], 1), INDEX),
        (lambda x, i: fastgrad.put_along_axis(x, i, x[0, 0], 1, reduce="max"), INDEX),
        (lambda x, i: fastgrad.scatter_nd(x, i, x[0, :3]), POINTS),
        (lambda x, i: fastgrad.set_value(x, (..., slice(3)), i), INDEX),
        (lambda x, i: fastgrad.nanquantile(x[:, :3], [0.2, 1], 1, where=i[0] != 2), INDEX),
        (lambda x, i: groups(x[:, :3], i[:, 0], 0), INDEX),
        (lambda x, i: groups(x[:, :3], i, None, return_index=True)[0], INDEX),
        (lambda x, i: weighted(x[:, :3], 1, i[0]), INDEX),
        (lambda x, i: weighted(x[:, :3], (1, 0), i), INDEX),
    ],
)
@pytest.mark.parametrize("x_axis", [0, None])
def test_vmap_over_the_other_arguments(call, other, x_axis):
    xs, others = batch(), torch.stack([other, other.flip(0), other // 2])
    for function in call, grad(lambda x, i: call(x, i).square().sum()):
        want = [function(xs[n if x_axis == 0 else 0], others[n]) for n in range(3)]
        got = vmap(function, (x_axis, 0))(xs if x_axis == 0 else xs[0], others)
        assert_close(got, torch.stack(want))


@every_call
def test_a_batch_takes_as_many_calls_as_one_row(call, monkeypatch):
    calls, compute = [], Operator.compute
    monkeypatch.setattr(Operator, "compute", lambda *a: calls.append(a) or compute(*a))
    xs = torch.rand(256, 4, 5, dtype=torch.float64, device=DEVICE, requires_grad=True)
    call(xs[0])
    alone = len(calls)
    vmap(call)(xs)
    assert len(calls) == 2 * alone > 0


@every_call
def test_functionalize(call):
    x = leaf().detach()
    assert_close(functionalize(call)(x), call(x))
    assert_close(functionalize(grad(loss(call)))(x), grad(loss(call))(x))


@pytest.mark.parametrize("dynamic", [None, True])
def test_a_compiled_q_may_change(dynamic):
    def quantiles(x, q):
        return (
            fastgrad.quantile(x, q),
            fastgrad.quantile(x, [q, 1]),
            fastgrad.move_quantile(x, q, 2, 1),
        )

    torch.compiler.reset()
    compiled, x = (
        torch.compile(quantiles, fullgraph=True, dynamic=dynamic, backend="aot_eager"),
        leaf(),
    )
    for q in 0.9, 0.95:
        assert_close(compiled(x, q), quantiles(x, q))


def test_each_array_of_a_batch_has_its_own_windows():
    def moving(x, by, labels):
        return fastgrad.move_mad(x, 4, axis=0, by=by) + fastgrad.move_median(
            x, 3, 1, 0, labels=labels
        )

    xs, steps = torch.rand(3, 9, 2, device=DEVICE), torch.randint(3, (3, 9), device=DEVICE)
    batch = xs, steps.cumsum(1), steps
    for call in moving, grad(lambda *arrays: moving(*arrays).square().sum()):
        assert_close(vmap(call)(*batch), torch.stack(list(map(call, *batch))))
