"""`nodata`: several values, and each frame or column compared in its own dtype."""

from importlib import import_module
from importlib.util import find_spec

import dask.array as da
import jax
import netCDF4
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import fastgrad
import fastgrad.jax
import fastgrad.torch
from tests.arrays import Maker, assert_same
from tests.frame_calls import CALLS as ON_FRAMES

LABELS = np.array([0, 1, 0, 1, 1, 0])
CALLS = [
    lambda m, x, **more: m.median(x, 0, return_index=True, **more),
    lambda m, x, **more: m.nanquantile(
        x, 0.4, 0, method="inverted_cdf", weights=LABELS + 1, **more
    ),
    lambda m, x, **more: m.group_nanmedian(x, LABELS, 0, **more),
    lambda m, x, **more: m.move_median(x, 3, 1, 0, **more),
    lambda m, x, **more: m.nanmad(x, 0, **more),
    lambda m, x, **more: m.trimmed_mean(x, 0.2, 0, **more),
    lambda m, x, **more: tuple(m.sigma_clipped_stats(x, 0, **more)),
]
LIBRARIES = {
    "numpy": (fastgrad, np.array),
    "masked": (fastgrad, lambda x: np.ma.masked_equal(x, 4)),
    "dask": (fastgrad, lambda x: da.from_array(x, 4)),
    "torch": (fastgrad, torch.tensor),
    "jax": (fastgrad.jax, jax.numpy.array),
}
if find_spec("paddle"):
    LIBRARIES["paddle"] = import_module("fastgrad.paddle"), import_module("paddle").to_tensor


def arrays(found):
    return tuple(map(np.asarray, found)) if isinstance(found, tuple) else np.asarray(found)


@pytest.mark.parametrize("library", LIBRARIES)
def test_several_are_as_a_where(library):
    (module, adopt), make = LIBRARIES[library], Maker("f4")
    x, where = make.whole(6, 20), make.mask(20)
    for nodata in [0, 3, 0.5, 1e300], np.array([0, 3]), range(0, 99, 3), (), [3]:
        kept = ~np.isin(x.astype("f8"), list(nodata))
        for call in CALLS:
            for given, both in (None, kept), (where, kept & where):
                got = call(module, adopt(x), nodata=nodata, where=given)
                assert_same(arrays(got), arrays(call(module, adopt(x), where=both)), computed=True)


def test_several_on_frames_in_passes_and_in_gradients():
    x = Maker("f4").whole(6, 20, 20)
    options, kept = {"nodata": [0, 3]}, {"where": (x != 0) & (x != 3)}
    for call in ON_FRAMES[2:]:
        assert_same(call(fastgrad, list(x), **options), call(fastgrad, x, **kept))
    assert_same(fastgrad.nanmad_grad(1.0, x, **options), fastgrad.nanmad_grad(1.0, x, **kept))
    long = da.arange(2.0**22, chunks=2**19) % 5
    assert fastgrad.median(long, nodata=[0, 1]).compute() == 3
    assert fastgrad.median([1, np.nan, 3, 9], nodata=[9, np.nan]) == 2
    compiled = torch.compile(fastgrad.median, fullgraph=True, backend="aot_eager")
    for other, want in (7.0, [1, 0, 0]), (1.0, [0, 0, 1]):
        leaf = torch.tensor([1.0, 2, 7], requires_grad=True)
        compiled(leaf, nodata=[2, other]).backward()
        assert leaf.grad.tolist() == want


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("size", [2, 300])
def test_each_frame_is_compared_in_its_own_dtype(library, size):
    module, adopt = LIBRARIES[library]
    wide = "f4" if library == "jax" else "f8"
    narrow = "f2" if library in ("jax", "paddle") else "f4"
    frames = [adopt(np.full(size, *each)) for each in [(-9999.9, narrow)] * 2 + [(5, wide)]]
    for got in (
        module.nanmedian(frames, 0, nodata=-9999.9),
        module.nanmedian([frames, frames], (0, 1), nodata=-9999.9, where=np.ones(size, bool)),
        module.median_filter(frames, 3, axes=0, mode="wrap", nodata=-9999.9),
    ):
        assert (np.asarray(got) == 5).all()
        assert np.ma.isMA(got) == (library == "masked")


def test_what_only_promotion_makes_equal_is_kept():
    for size in 1, 300:
        frames = [np.full(size, 100, "i2"), np.full(size, 2, "f4")]
        assert (fastgrad.nanmedian(frames, 0, nodata=100.000001) == 51).all()
    assert fastgrad.nanmedian([np.float32(-9999.9), 5.0], nodata=-9999.9) == 5
    frames = [np.array([2**63 - 1]), np.ones(1)]
    assert fastgrad.nanmedian(frames, mode="min", nodata=2**63 - 1) == 1


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_each_column_is_compared_in_its_own_dtype(table):
    x = table({"a": np.array([-9999.9, -9999.9, 3], "f4"), "b": [-9999.9, 5.0, 7]})
    assert fastgrad.nanmedian(x, 0, nodata=-9999.9).tolist() == [3, 6]
    assert fastgrad.torch.nanmedian(x, 0, nodata=-9999.9, where=[True, False])[0] == 3
    assert fastgrad.nanmedian(pa.array([2**63 - 1, None, 4]), nodata=2**63 - 1) == 4
    with pytest.raises(TypeError, match="where has dtype"):
        fastgrad.nanmedian(x, nodata=0, where=[1.0, 0.0])


@pytest.mark.parametrize("masks", [True, False])
def test_a_variable_of_netcdf4(masks):
    with netCDF4.Dataset("in memory", "w", diskless=True) as file:
        variable = file.createVariable("v", "i2", [file.createDimension("t", 4)], fill_value=-9)
        variable[:] = [1, -9, 3, 8]
        variable.set_auto_mask(masks)
        assert fastgrad.nanmedian(variable, nodata=None if masks else -9) == 3
