"""Exported programs hold the operators' names and schemas, so those can never change."""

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


def test_the_released_schemas_stand():
    schemas = (FOLDER / "schemas.txt").read_text().splitlines()
    names = [schema.removeprefix("fastgrad::").split("(")[0] for schema in schemas]
    assert len(names) >= 23
    assert [str(getattr(torch.ops.fastgrad, name).default._schema) for name in names] == schemas


@pytest.mark.skipif(torch.__version__ < "2.13", reason="PyTorch 2.13 wrote the archives")
@pytest.mark.parametrize("release", exported.RELEASES)
def test_a_program_exported_with_a_release_runs(release):
    got = results_and_grad(torch.export.load(FOLDER / f"{release}.pt2").module())
    assert_close(got, results_and_grad(exported.RELEASES[release]()), rtol=0, atol=0)


def test_a_program_exported_now_holds_the_operators(tmp_path):
    model = exported.LaterModel()
    program = torch.export.export(model, exported.inputs())
    assert all(
        f"torch.ops.fastgrad.{each.name}.default" in str(program.graph) for each in PRIMITIVES
    )
    torch.export.save(program, tmp_path / "now.pt2")
    got = results_and_grad(torch.export.load(tmp_path / "now.pt2").module())
    assert_close(got, results_and_grad(model), rtol=0, atol=0)


def test_transforms_of_an_exported_program():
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

    assert_close(transforms(torch.export.export(model, (x, index)).module()), transforms(model))


def test_forward_mode_through_a_bare_operator():
    def median(x):
        return torch.ops.fastgrad.select(
            x, None, [0.5], False, None, False, 3, False, None, False, False
        )[0]

    assert jvp(median, (torch.tensor([1.0, 2, 7]),), (torch.tensor([3.0, 4, 5]),)) == (2, 4)
