"""The public functions on tensors."""

import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import fastgrad
import fastgrad.torch
from fastgrad.torch._tensors import to_array, to_tensor
from tests.arrays import BFLOAT16, Maker, assert_same
from tests.devices import Host
from tests.table import ROWS
from tests.torch_calls import CALLS, DEVICE, INDEX, LABELS, POINTS, every_call, leaf, value_and_grad


class Tensors(Host):
    def put(self, array):
        return to_tensor(array.copy()).to(DEVICE)

    def get(self, result):
        return to_array(result.cpu()) if isinstance(result, torch.Tensor) else result


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_the_table(row):
    for args, kwargs in [*row.samples(Maker("f4")), *islice(row.samples(Maker(BFLOAT16)), 2)]:
        Tensors().check(row.name, *args, **kwargs, computed=row.computed)
    for error, words, (args, kwargs) in row.errors:
        with pytest.raises(error, match=words):
            Tensors().call(row.name, *args, **kwargs)


@every_call
def test_first_and_second_gradients(call):
    assert torch.autograd.gradcheck(call, leaf(), nondet_tol=1e-12, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(call, leaf(), nondet_tol=1e-12)


@every_call
def test_operators_pass_opcheck(call):
    seen = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op.namespace == "fastgrad":
                seen.append((op, [fresh(a) if torch.is_tensor(a) else a for a in args]))
            return op(*args, **kwargs or {})

    def fresh(tensor):
        return tensor.detach().nan_to_num().clone()

    with Recorder():
        value_and_grad(call, leaf())
    assert seen
    for op, (first, *rest) in seen:
        torch.library.opcheck(op, (first.requires_grad_(), *rest))


@every_call
def test_compiles_as_one_graph(call):
    torch.compiler.reset()
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(value_and_grad(compiled, leaf()), value_and_grad(call, leaf()))


def test_one_compiled_graph_serves_every_size():
    def model(x):
        rows = fastgrad.gather_nd(fastgrad.set_value(x, (slice(1, -1), 0), 2), POINTS[:, :1])
        grid, _ = fastgrad.meshgrid(fastgrad.nanmedian(x, 1), rows[0])
        return fastgrad.take_along_axis(grid, INDEX[:1], 1) * 2

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows in (7, 8, 11):
            x = leaf(rows=rows)
            torch.testing.assert_close(value_and_grad(compiled, x), value_and_grad(model, x))


def test_the_first_call_can_be_a_compiled_one():
    code = """
import torch, fastgrad
f = torch.compile(lambda x: fastgrad.nanmedian(x, 0), fullgraph=True, backend="eager")
assert f(torch.arange(4.0)) == 1.5
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@every_call
def test_bfloat16_results_can_be_changed_in_place(call):
    result, grad = value_and_grad(lambda x: call(x).mul_(2), leaf(torch.bfloat16))
    assert grad.dtype == torch.bfloat16
    assert grad.any()
    want = 2 * call(leaf(torch.bfloat16).float())
    torch.testing.assert_close(result.float(), want.float(), atol=0.05, rtol=0.02)


@every_call
def test_strided_and_expanded_tensors(call):
    for view in (leaf().T.contiguous().T, leaf()[:1].expand(4, 5), leaf(rows=8)[::2]):
        want = value_and_grad(call, view.contiguous())
        torch.testing.assert_close(value_and_grad(call, view), want)


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize(
    ("ours", "theirs"), [("add", "sum"), ("mean", "mean"), ("min", "amin"), ("max", "amax")]
)
def test_scatters_agree_with_scatter_reduce(ours, theirs, include_self):
    def put(x):
        how = {"reduce": ours, "include_self": include_self}
        return fastgrad.put_along_axis(x, INDEX, x[:, :3].flip(0) * 1.5, 1, **how)

    def scatter_reduce(x):
        how = {"reduce": theirs, "include_self": include_self}
        return x.scatter_reduce(1, INDEX % 5, x[:, :3].flip(0) * 1.5, **how)

    torch.testing.assert_close(value_and_grad(put, leaf()), value_and_grad(scatter_reduce, leaf()))


def test_traced_labels_need_their_count():
    x = leaf()

    def medians(labels):
        return fastgrad.group_nanmedian(x, labels, 1)

    assert medians(LABELS).shape == (4, 3)
    with pytest.raises(ValueError, match="pass num_groups"):
        torch.vmap(medians)(LABELS[None])


def test_conjugate_and_negative_views():
    x = torch.tensor([1 + 2j, 3 - 4j], device=DEVICE).conj()
    assert fastgrad.take_along_axis(x, [1]).item() == 3 + 4j
    assert fastgrad.nanmedian(x.imag).item() == 1


def test_an_unused_output_has_no_gradient():
    a, b = leaf()[0].detach().requires_grad_(), leaf()[1].detach().requires_grad_()
    fastgrad.meshgrid(a, b)[0].sum().backward()
    assert a.grad.tolist() == [5] * 5
    assert b.grad is None


@pytest.mark.parametrize(
    ("name", "elements"),
    [("nanmedian", 8), ("meshgrid", 0), ("set_value", 0), ("gather_nd", 6), ("scatter_nd add", 3)],
)
def test_saves_only_indices(name, elements):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        CALLS[name](leaf())
    assert sum(tensor.numel() for tensor in saved) == elements


def test_out_writes_in_place_and_autograd_notices():
    x, weight = torch.zeros(4, 5, device=DEVICE), leaf()
    product = (x * weight).sum()
    assert fastgrad.set_value(x, 1, 3, out=x) is x
    assert fastgrad.scatter_nd(x, POINTS, 1, reduce="add", out=x) is x
    assert x.sum() == 18
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


@pytest.mark.parametrize("watched", [False, True])
def test_an_out_that_repeats_elements(watched):
    value = torch.ones(4, requires_grad=watched)
    with pytest.raises(ValueError, match="expected elements that do not overlap"):
        fastgrad.set_value(torch.ones(3, 4), 0, value, out=torch.zeros(6).unfold(0, 4, 1))


def test_inputs_are_neither_copied_nor_frozen():
    x = torch.arange(6.0)
    assert to_array(x).ctypes.data == x.data_ptr()
    fastgrad.nanmedian(x)
    x.resize_(1000)


def test_other_arguments_follow_a_tensor():
    x = torch.arange(4.0)
    assert fastgrad.take_along_axis(x, np.array([0, 3], ">i4")[::-1]).tolist() == [3, 0]
    assert torch.is_tensor(fastgrad.meshgrid([1, 2], x)[0])
    assert fastgrad.quantile(x, torch.tensor([0.5])).tolist() == [1.5]
    with pytest.raises(
        TypeError, match=r"index is a PyTorch tensor.*main argument is a host array"
    ):
        fastgrad.take_along_axis(x.numpy(), torch.tensor([0]))
    with pytest.raises(TypeError, match="on meta"):
        fastgrad.take_along_axis(x, torch.tensor([0], device="meta"))
    with pytest.raises(TypeError, match="dense"):
        fastgrad.nanmedian(x.to_sparse())
    with pytest.raises(TypeError, match="float8"):
        fastgrad.nanmedian(x.to(torch.float8_e5m2))
    with pytest.raises(TypeError, match="q requires grad"):
        fastgrad.quantile(x, torch.tensor(0.5, requires_grad=True))


def test_the_deterministic_setting_reaches_the_kernels(monkeypatch):
    from fastgrad._ops import gathers

    seen, scatter = [], gathers.scatter_into
    monkeypatch.setattr(
        gathers, "scatter_into", lambda *a: seen.append(a[-1].deterministic) or scatter(*a)
    )
    for setting in (True, False):
        torch.use_deterministic_algorithms(setting)
        CALLS["gather_nd"](leaf()).sum().backward()
    assert seen == [True, False]


@pytest.mark.parametrize("early", [True, False], ids=["imported before", "imported in worker"])
def test_data_loader_workers_and_thread_count(early):
    code = f"""
import torch
torch.set_num_threads(3)
torch.ones(2000, 2000).exp().sum()
def medians(batch):
    import fastgrad
    return fastgrad.nanmedian(torch.ones(300, 3000) * batch[0], 1).mean()
if {early}:
    medians([1])
    assert torch.get_num_threads() == 3
loader = torch.utils.data.DataLoader([1, 2, 3], num_workers=2, collate_fn=medians, timeout=100)
assert [value.item() for value in loader] == [1, 2, 3]
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=200)


def test_a_tensor_that_needs_no_gradient_goes_round_autograd(monkeypatch):
    monkeypatch.delattr(torch.autograd.Function, "apply")
    monkeypatch.delattr(torch._ops.OpOverload, "__call__")
    for call in CALLS.values():
        assert call(leaf().detach()).grad_fn is None
        with torch.no_grad():
            assert call(leaf()).grad_fn is None


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_the_torch_module_always_returns_tensors(row):
    for args, kwargs in islice(row.samples(Maker("f4")), 4):
        got, want = (getattr(m, row.name)(*args, **kwargs) for m in (fastgrad.torch, fastgrad))
        for tensor, array in zip(*map(tree_leaves, (got, want)), strict=True):
            assert tensor is None or torch.is_tensor(tensor)
            assert_same(to_array(tensor), array, computed=True)


def test_the_torch_module_stacks_a_list_of_tensors():
    assert set(fastgrad.torch.__all__) == set(fastgrad.__all__) - {"accelerate", "warmup"}
    x = leaf()
    want = value_and_grad(lambda x: fastgrad.nanmedian(x, 0), x)
    got = value_and_grad(lambda x: fastgrad.torch.nanmedian(list(x), axis=0), x)
    torch.testing.assert_close(got, want)


def test_a_slice_of_lazy_zeros_has_no_memory_to_read():
    lazy = torch._efficientzerotensor(5)[2:]
    assert fastgrad.set_value(lazy, 1, 4).tolist() == [0, 4, 0]


@pytest.mark.skipif(not hasattr(torch.Tag, "cudagraph_unsafe"), reason="needs PyTorch 2.8")
def test_operators_that_wait_stay_out_of_cuda_graphs():
    from fastgrad._ops.primitive import PRIMITIVES

    fastgrad.median(torch.ones(1))
    tags = {name: getattr(torch.ops.fastgrad, name).default.tags for name in PRIMITIVES}
    safe = {name for name in tags if torch.Tag.cudagraph_unsafe not in tags[name]}
    assert safe == {
        "set_value",
        "set_value_grad",
        "meshgrid",
        "meshgrid_grad",
        "select_top",
        "scale_entries",
    }


def test_a_compiled_filter_sees_its_footprint_change():
    torch.compiler.reset()
    compiled = torch.compile(fastgrad.median_filter, backend="aot_eager")
    x, footprint = leaf(), np.ones((1, 3), bool)
    for footprint[0, 0] in (True, False):
        want = fastgrad.median_filter(x, None, footprint)
        torch.testing.assert_close(compiled(x, None, footprint), want)
        torch.testing.assert_close(compiled(x, None, footprint.tolist()), want)
