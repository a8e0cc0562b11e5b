"""`gain` and `offset`, beyond the table: each path, lists of frames, memory and xarray."""

import numpy as np
import pytest
import xarray as xr

import fastgrad
import fastgrad.xarray as fx
from tests import reference
from tests.arrays import BFLOAT16, Maker, assert_same
from tests.costs import memory_of
from tests.devices import Host
from tests.paths import SELECTIONS

host = Host()


@pytest.fixture(autouse=True)
def tuned_engine(monkeypatch):
    host.force_path(monkeypatch)


def check(function, x, axis, stack=None, **options):
    gain, offset = Maker("f8").inexact(2, np.shape(x)[axis])
    skips = options.pop("where", None), options.pop("nodata", None)
    floats, kept, _ = reference.scaled(x if stack is None else stack, axis, *skips, gain, offset)
    got = function(x, axis, gain=gain, offset=offset, where=skips[0], nodata=skips[1], **options)
    assert_same(got, function(floats, axis, where=kept, **options), True)


@pytest.mark.parametrize("path", SELECTIONS)
@pytest.mark.parametrize("dtype", [">u2", "f8"])
def test_every_path_scales_as_it_reads(tune, path, dtype):
    tune(**SELECTIONS[path])
    make = Maker(np.dtype(dtype).newbyteorder("="))
    x = make.ordered(70, 333).astype(dtype)
    for axis in 0, 1:
        check(fastgrad.nanmedian, x, axis, nodata=0, where=make.mask(333), return_index=True)
        check(fastgrad.median, x[::-1, ::2], axis)


@pytest.mark.parametrize("shape", [(9, 40, 300), (3000, 40), (300_000, 2)])
@pytest.mark.parametrize("function", [fastgrad.nanmad, fastgrad.sigma_clipped_stats])
def test_robust_statistics_of_short_and_long_slices(shape, function):
    check(function, Maker("u2").ordered(*shape), 0, nodata=0)


@pytest.mark.parametrize("function", [fastgrad.nanmedian, fastgrad.sigma_clipped_stats])
def test_frames_are_not_stacked(function):
    frames = list(np.random.default_rng(0).integers(0, 999, (40, 500, 600), "u2"))
    for some in frames[:5], [frames[0].T.copy().T, *frames[1:5]]:
        check(function, some, 0, np.stack(some), nodata=7)
    call = lambda: function(frames, 0, gain=np.linspace(1, 2, 40), offset=3)  # noqa: E731
    assert memory_of(call)[0] < 10 * frames[0].nbytes


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", BFLOAT16, "u4", "u8"], ids=str)
def test_dtypes(dtype):
    check(fastgrad.nanmedian, Maker(dtype).ordered(7, 50), 0)


def test_masks_apply_to_x_itself():
    x = np.ma.MaskedArray([[1, 2], [5, 6], [9, 9]], [[0, 1], [0, 1], [1, 1]])
    assert fastgrad.nanmedian(x, 0, gain=[2, 1, 0]).tolist() == [3.5, None]


def test_times_are_refused():
    with pytest.raises(TypeError, match="gain or offset"):
        fastgrad.nanmedian(np.zeros(3, "m8[s]"), gain=2)


def test_xarray_matches_by_name():
    x = xr.DataArray([[1, 0], [3, 8], [9, 6]], {"t": [1, 2, 3]}, ("t", "x"), attrs={"nodata": 0})
    gain = xr.DataArray([0.5, 1, 2], {"t": [3, 2, 1]}, "t")
    for data in x, x.chunk(t=1):
        assert fx.nanmedian(data, "t", gain=gain, mode="min").values.tolist() == [3, 3]
    with pytest.raises(ValueError, match="expected reduced ones"):
        fx.nanmedian(x, "x", gain=gain)
    with pytest.raises(ValueError, match="scale_factor"):
        fx.nanmedian(x.assign_attrs(scale_factor=2), "t", offset=1)
