"""Exported programs hold the operators' names and schemas, so those can never change."""

from pathlib import Path

import pytest
import torch

import fastgrad.torch  # noqa: F401
from tests import exported

FOLDER = Path(exported.__file__).parent


def results_and_grad(model):
    x, index = exported.inputs()
    results = model(x.requires_grad_(), index)
    return results, torch.autograd.grad(sum(result.square().sum() for result in results), x)


def test_the_released_schemas_stand():
    schemas = (FOLDER / "schemas.txt").read_text().splitlines()
    names = [schema.removeprefix("fastgrad::").split("(")[0] for schema in schemas]
    assert len(names) >= 8
    assert [str(getattr(torch.ops.fastgrad, name).default._schema) for name in names] == schemas


@pytest.mark.skipif(torch.__version__ < "2.13", reason="PyTorch 2.13 wrote the archive")
def test_a_program_exported_with_the_first_release_runs():
    got = results_and_grad(torch.export.load(FOLDER / "0.1.1.pt2").module())
    torch.testing.assert_close(got, results_and_grad(exported.Model()), rtol=0, atol=0)


def test_a_program_exported_now_holds_the_operators(tmp_path):
    program = torch.export.export(exported.Model(), exported.inputs())
    assert "torch.ops.fastgrad.select.default" in str(program.graph)
    torch.export.save(program, tmp_path / "now.pt2")
    got = results_and_grad(torch.export.load(tmp_path / "now.pt2").module())
    torch.testing.assert_close(got, results_and_grad(exported.Model()), rtol=0, atol=0)
