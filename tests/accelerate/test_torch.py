"""PyTorch's dispatcher serves more than eager calls on plain tensors."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import ndimage
from torch.autograd import forward_ad

import fastgrad
from fastgrad._accelerate import gains
from tests.processes import run

X = torch.from_numpy(np.random.default_rng(0).standard_normal((4, 9)))


@pytest.fixture(autouse=True)
def any_size(monkeypatch):
    monkeypatch.setattr(gains, "LEAST_WORK", 0)


def job(x):
    picked = x.median(-1).values + x.kthvalue(2).values + x.topk(2).values[..., 0]
    return (picked + x.quantile(0.3, -1) * x.nanmedian()).square().sum()


def second_gradient():
    x = X.clone().requires_grad_()
    return torch.autograd.grad(torch.autograd.grad(job(x), x, create_graph=True)[0].sum(), x)[0]


def tangent():
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(job(forward_ad.make_dual(X, X.cos()))).tangent


class Subclass(torch.Tensor):
    pass


class Model(torch.nn.Module):
    forward = staticmethod(job)


def filtered(x):
    y = ndimage.median_filter(x.numpy(), 3) + pd.DataFrame(x.numpy()).rolling(2, 1).median().values
    return torch.from_numpy(y + np.median(x.numpy()))


TAKEN = {
    "inference": torch.inference_mode()(lambda: job(X)),
    "parameter": lambda: job(torch.nn.Parameter(X)),
    "thread": lambda: ThreadPoolExecutor(1).submit(job, X).result(),
    "second gradient": second_gradient,
    "tangent": tangent,
}
LEFT = {
    "subclass": lambda: job(X.as_subclass(Subclass)),
    "compile": lambda: torch.compile(job, backend="aot_eager", fullgraph=True)(X),
    "compiled scipy": lambda: torch.compile(filtered, backend="eager")(X),
}
EITHER = {
    "grad": lambda: torch.func.grad(job)(X),
    "vmap": lambda: torch.func.vmap(job)(X),
    "functionalize": lambda: torch.func.functionalize(job)(X),
    "trace": lambda: torch.jit.trace(job, X.cos())(X),
    "export": lambda: torch.export.export(Model(), (X.cos(),)).module()(X),
    "meta": lambda: torch.tensor(job(X.to("meta")).ndim),
}


@pytest.mark.parametrize("name", TAKEN | LEFT | EITHER)
def test_ways_to_call(name):
    call = (TAKEN | LEFT | EITHER)[name]
    with fastgrad.accelerate() as report:
        inside = call()
    torch.compiler.reset()
    outside = call()
    assert type(inside) is type(outside)
    assert torch.equal(inside, outside)
    assert name in EITHER or len(report.taken) == 5 * (name in TAKEN), report


def test_ranks_are_rounded_in_float32():
    x, q = torch.randperm(2 * 1001).float().reshape(2, -1), torch.arange(1, 100) / 100
    x[0, :500] = torch.nan
    methods = "linear", "lower", "higher", "nearest", "midpoint"
    outside = [x.nanquantile(q, 1, interpolation=each) for each in methods]
    with fastgrad.accelerate("torch") as report:
        for method, expected in zip(methods, outside, strict=True):
            assert torch.equal(x.nanquantile(q, 1, interpolation=method), expected)
    assert report.taken == {"torch.nanquantile": 5}


def test_tensors_can_still_be_resized_and_nothing_warns_or_stays():
    x, kernels = X[0].clone(), torch._C._dispatch_dump_table("aten::quantile")
    with warnings.catch_warnings(), fastgrad.accelerate("torch") as report:
        warnings.simplefilter("error")
        for tensor in (*x.topk(2), *x.median(0), x.median(), x.quantile(0.5), x):
            assert tensor.resize_(99).shape == (99,)
    assert report.taken.total() == 4
    assert torch._C._dispatch_dump_table("aten::quantile") == kernels


def test_blocks_may_end_under_the_calls_of_other_threads():
    code = """
import concurrent.futures, time, torch, fastgrad
x = torch.arange(9.0)
with concurrent.futures.ThreadPoolExecutor(3) as pool:
    found = [pool.submit(lambda: {x.topk(1).values.item() for _ in range(20_000)}) for _ in "abc"]
    while not all(each.done() for each in found):
        with fastgrad.accelerate("torch"):
            time.sleep(1e-4)
print(*[each.result() for each in found])
"""
    assert run(code, 300) == "{8.0} {8.0} {8.0}"
