"""Each way in, as the first call of a new process. A warm process hides what set-up can break."""

import pytest

from tests.processes import run

IN_PASSES = "da.ones(2**22, chunks=2**19)"  # one slice, too large to be joined
STACK = "da.ones((8, 4), chunks=(2, 4))"
ON_DASK = {
    "whole slices": f"fastgrad.nanmedian({STACK}, 0)",
    "passes": f"fastgrad.nanmedian({IN_PASSES})",
    "robust passes": f"fastgrad.trimmed_mean({IN_PASSES}, 0.1)",
    "groups": f"fastgrad.group_nanmedian({STACK}, np.arange(8) % 2, 0)",
    "cohorts": f"fastgrad.group_nanmedian({IN_PASSES}, np.arange(2**22) >> 20)",
    "weights": f"fastgrad.quantile({STACK}, 0.5, 0, method='inverted_cdf', weights=np.ones(8))",
    "windows": f"fastgrad.median_filter({STACK}, 3)",
    "gather": f"fastgrad.take_along_axis({STACK}, np.zeros((1, 4), int), 0)",
}
# Each leaves an array of ones in `found`.
DOORS = {
    "numpy": "import fastgrad.numpy; found = fastgrad.numpy.median(np.ones((300, 4000)), 0)",
    "njit": "import numba; found = numba.njit(lambda x: fastgrad.nanmedian(x))(np.ones(9))",
    **{
        f"dask, {way}": f"import dask.array as da; found = {call}.compute()"
        for way, call in ON_DASK.items()
    },
    "xarray": f"""
import dask.array as da, xarray, fastgrad.xarray
found = fastgrad.xarray.nanmedian(xarray.DataArray({IN_PASSES})).values""",
    "torch": """
import torch
x = torch.ones(1, requires_grad=True)
fastgrad.nanmedian(x).backward()
found = x.grad""",
    "jax": """
import jax, fastgrad.jax
found = jax.jit(jax.grad(fastgrad.jax.nanmedian))(jax.numpy.ones(1))""",
    "paddle": """
import paddle, fastgrad.paddle
x = paddle.to_tensor([1.0], stop_gradient=False)
fastgrad.paddle.nanmedian(x).backward()
found = x.grad""",
}


@pytest.mark.parametrize("door", DOORS)
def test_a_first_call_returns(door):
    if door == "paddle":
        pytest.importorskip("paddle")
    code = f"import numpy as np, fastgrad\n{DOORS[door]}\nprint(np.unique(np.asarray(found)))"
    assert run(code, timeout=300) == "[1.]"


def test_a_step_of_set_up_may_start_another():
    code = "from fastgrad._runtime.setup import *; print(uninterrupted(lambda: load('math').pi))"
    assert run(code, timeout=60).startswith("3.14")
