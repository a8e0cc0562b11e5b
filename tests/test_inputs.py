"""Host arrays as users have them: lists, files, tables, masks and units."""

import tracemalloc

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.io import fits
from astropy.nddata import CCDData
from astropy.utils.masked import Masked
from numpy.exceptions import AxisError
from numpy.lib.stride_tricks import sliding_window_view

import fastgrad
from tests.arrays import Maker, assert_same
from tests.devices import Host

MASKED = np.ma.masked_greater(np.arange(10), 4)


def test_lists_scalars_and_tables():
    assert type(fastgrad.nanmedian([1, 2])) is np.float64
    assert type(fastgrad.nanquantile(np.float32(3), 0.5)) is np.float32
    table = pd.DataFrame({"unit": [1.0, 3.0], "mask": [2.0, np.nan]}, index=[5, 2])
    assert_same(fastgrad.nanmedian(table, 0), np.array([2.0, 2.0]))
    assert_same(fastgrad.take_along_axis(table["unit"], pd.Series([1])), np.array([3.0]))
    assert fastgrad.take_along_axis([1, 2], []).shape == (0,)
    assert fastgrad.meshgrid() == fastgrad.meshgrid_grad([]) == ()


@pytest.mark.parametrize("x", [["a"], [None], np.ones(2, np.longdouble), np.zeros(2, "i4,i4")])
def test_other_dtypes_are_refused(x):
    with pytest.raises(TypeError, match="x has dtype"):
        fastgrad.take_along_axis(x, [0])


def test_ragged_and_endless_lists():
    endless = []
    endless.append(endless)
    for x in ([[1], [2, 3]], endless):
        with pytest.raises(ValueError, match="x cannot be read as an array"):
            fastgrad.nanmedian(x)


@pytest.mark.parametrize(
    "x",
    [
        [1.0, 2.0] * u.m,
        CCDData(np.ones((2, 2)), unit="adu"),
        Masked(np.ones(2), mask=[True, False]),
        [MASKED, MASKED],
        [[1.0, np.ma.masked]],
        [np.ones(1), [2.0] * u.m],
        np.ma.masked_array([1.0] * u.m),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_mask_or_unit_is_never_dropped(x):
    with pytest.raises(TypeError, match="would be dropped; pass"):
        fastgrad.nanmedian(x)


def test_masked_arrays():
    assert fastgrad.nanmedian(MASKED) == 2.0
    assert fastgrad.median(MASKED, where=np.arange(10) > 1, nodata=4) == 2.5
    assert fastgrad.nanmedian(MASKED[5:]) is np.ma.masked
    got, index = fastgrad.nanmedian(MASKED.reshape(2, 5), 1, mode="min", return_index=True)
    assert (got.tolist(), got.dtype) == ([2, None], MASKED.dtype)
    assert type(index) is np.ndarray
    assert index.tolist() == [[2, 2], [-1, -1]]
    floats = np.ma.array([[np.nan, 1], [np.nan, 2], [np.nan, 3]], mask=[[1, 0], [0, 0], [0, 1]])
    assert fastgrad.nanquantile(floats, [0, 1], 1).tolist() == [[1, 2, None]] * 2
    assert not fastgrad.median(floats, 1).mask.any()
    assert np.isnan(fastgrad.median(floats, 1).data).tolist() == [False, True, True]
    for call in (
        lambda: fastgrad.gather_nd(MASKED, [0]),
        lambda: fastgrad.set_value([1], 0, MASKED),
    ):
        with pytest.raises(TypeError, match="mask would be dropped"):
            call()


def test_the_highest_rank():
    rank = 32 if np.__version__ < "2" else 64
    x = np.arange(4.0).reshape(2, *[1] * (rank - 2), 2)
    assert fastgrad.nanmedian(x, (0, 5)).ravel().tolist() == [1, 2]
    assert fastgrad.take_along_axis(x, np.ones(x.shape, int)).ravel().tolist() == [1, 1, 3, 3]
    assert fastgrad.set_value_grad(x, 1, ())[1] == 5


def test_overlapping_and_broadcast_views():
    x = Maker("f4").ordered(30, 40)
    Host().check("nanmedian", sliding_window_view(x, (5, 3)), (2, 3), return_index=True)
    Host().check("nanmedian", np.broadcast_to(x[:, None], (30, 20, 40)), (1, 2), return_index=True)


def scratch_bytes(call):
    call()
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - result.nbytes


@pytest.mark.parametrize("axis", [0, None])
def test_files_are_read_where_they_lie(tmp_path, axis):
    cube = np.random.default_rng(0).integers(0, 30000, (25, 512, 512)).astype("f4")
    np.save(tmp_path / "cube.npy", cube.astype("u2"))
    fits.writeto(tmp_path / "cube.fits", cube)
    with fits.open(tmp_path / "cube.fits", memmap=True) as file:
        for x in (np.load(tmp_path / "cube.npy", mmap_mode="r"), file[0].data):
            assert np.array_equal(fastgrad.nanmedian(x, axis), np.median(cube, axis))
            assert scratch_bytes(lambda x=x: fastgrad.nanmedian(x, axis, nodata=0)) < x.nbytes / 4


def test_windows_are_not_copied():
    windows = sliding_window_view(np.ones((600, 600), "f4"), (5, 5))
    assert scratch_bytes(lambda: fastgrad.nanmedian(windows, (2, 3))) < windows.nbytes / 10


def test_slice_key():
    key = fastgrad.slice_key((4, 5, 6), [-1, 0], [9, -1], [-99, 99], [-2, 1], [0], [7, 1, 0, 1])
    assert key == (None, 3, None, None, slice(None), slice(9, -99, -2), None)
    assert fastgrad.slice_key((1,), [], [], [], decrease_axes=[0]) == (0,)


@pytest.mark.parametrize(
    ("error", "words", "lists"),
    [
        (ValueError, "lengths", ([0], [0, 1], [1])),
        (ValueError, "repeated", ([0, -2], [0, 0], [1, 1])),
        (ValueError, "no zero", ([0], [0], [1], [0])),
        (ValueError, "selects 2", ([0], [0], [2], [1], [0])),
        (AxisError, "axes", ([2], [0], [1])),
        (AxisError, "none_axes", ([], [], [], None, [], [-3])),
        (TypeError, "starts", ([0], [0.5], [1])),
    ],
)
def test_slice_key_errors(error, words, lists):
    with pytest.raises(error, match=words):
        fastgrad.slice_key((4, 5), *lists)
