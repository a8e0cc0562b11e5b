"""Exported programs hold the operators' schemas, so those can only grow at their ends."""

from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, jvp, vmap
from torch.testing import assert_close

import fastgrad.torch  # noqa: F401
from fastgrad._ops.primitive import PRIMITIVES
from tests import exported

FOLDER = Path(exported.__file__).parent


def results_and_grad(model):
    x, index = exported.inputs()
    results = model(x.requires_grad_(), index)
    return results, torch.autograd.grad(sum(result.square().sum() for result in results), x)


RELEASED = [
    torch._C.parse_schema(line) for line in (FOLDER / "schemas.txt").read_text().splitlines()
]
needs_archives = pytest.mark.skipif(torch.__version__ < "2.13", reason="PyTorch 2.13 wrote them")


def operators_in(program):
    targets = [str(node.target) for node in program.graph.nodes]
    return {target.split(".")[1] for target in targets if target.startswith("fastgrad.")}


def load(release):
    return torch.export.load(FOLDER / f"{release}.pt2")


@pytest.mark.parametrize("old", RELEASED, ids=lambda schema: schema.name)
def test_a_released_schema_has_only_gained_defaults_and_results(old):
    now = getattr(torch.ops.fastgrad, old.name.removeprefix("fastgrad::")).default._schema
    (before, results), (after, results_now) = (str(each).split(") -> ") for each in (old, now))
    assert after == before or after.startswith(f"{before}, ")
    assert all(each.has_default_value() for each in now.arguments[len(old.arguments) :])
    assert results_now == results or results_now.startswith(results.replace(")", ", "))


@needs_archives
def test_the_last_archive_holds_every_released_operator():
    assert operators_in(load("0.2.0")) == {old.name.removeprefix("fastgrad::") for old in RELEASED}
    assert len(RELEASED) == 24


@needs_archives
@pytest.mark.parametrize("release", exported.RELEASES)
def test_a_program_exported_with_a_release_runs(release, tmp_path):
    want, program = results_and_grad(exported.RELEASES[release]()), load(release)
    torch.export.save(program, tmp_path / "again.pt2")
    for each in (program, program.run_decompositions(), torch.export.load(tmp_path / "again.pt2")):
        assert_close(results_and_grad(each.module()), want, rtol=0, atol=0)


def test_a_program_exported_now_holds_the_operators(tmp_path):
    model = exported.PresentModel()
    program = torch.export.export(model, exported.inputs())
    assert operators_in(program) == set(PRIMITIVES)
    torch.export.save(program, tmp_path / "now.pt2")
    got = results_and_grad(torch.export.load(tmp_path / "now.pt2").module())
    assert_close(got, results_and_grad(model), rtol=0, atol=0)


@pytest.mark.parametrize("release", ["now", pytest.param("0.2.0", marks=needs_archives)])
def test_transforms_of_an_exported_program(release):
    x, index = exported.inputs()
    model = exported.LaterModel()

    def transforms(module):
        def call(x):
            return module(x, index)

        with forward_ad.dual_level():
            duals = [
                forward_ad.unpack_dual(result).tangent
                for result in call(forward_ad.make_dual(x, x * x))
            ]
        loss = grad(lambda x: sum(result.square().sum() for result in call(x)))
        return duals, jvp(call, (x,), (x * x,)), loss(x), vmap(call)(torch.stack([x, 1 - x]))

    program = torch.export.export(model, (x, index)) if release == "now" else load(release)
    assert_close(transforms(program.module()), transforms(model))


def test_forward_mode_through_a_bare_operator():
    def median(x):
        return torch.ops.fastgrad.select(
            x, None, [0.5], False, None, False, 3, False, None, False, False
        )[0]

    assert jvp(median, (torch.tensor([1.0, 2, 7]),), (torch.tensor([3.0, 4, 5]),)) == (2, 4)
