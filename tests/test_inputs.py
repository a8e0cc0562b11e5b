"""Arguments as users have them: lists, files, views, flags and attributes."""

from fractions import Fraction
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.exceptions import AxisError
from numpy.lib.stride_tricks import sliding_window_view

import fastgrad
from fastgrad._cpu import backend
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
    endless, masked = [], [MASKED]
    endless.append(endless)
    masked.append(masked)
    for x in ([[1], [2, 3]], endless, masked, [MASKED, MASKED[1:]]):
        with pytest.raises(ValueError, match="x cannot be read as an array"):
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


@pytest.mark.parametrize(
    "nodata",
    [np.array([-999]), np.array([[-999]], ">f4"), [-999.0], np.int16(-999), Fraction(-999)],
    ids=repr,
)
def test_nodata_as_files_hold_it(nodata):
    assert fastgrad.median([-999, 1, 3], nodata=nodata) == 2


@pytest.mark.parametrize("nodata", [[[1, 2]], np.ones((2, 2)), np.array(["1"]), 1j], ids=repr)
def test_nodata_is_numbers(nodata):
    with pytest.raises(TypeError, match="expected one real number"):
        fastgrad.median([1, 3], nodata=nodata)


@pytest.mark.parametrize("adopt", [np.asarray, torch.as_tensor], ids=["numpy", "torch"])
@pytest.mark.parametrize(
    ("name", "arguments", "flag"),
    [
        ("nanmedian", (0,), "keepdims"),
        ("median", (0,), "return_index"),
        ("nanquantile", (0.5,), "return_index"),
        ("quantile", (0.5,), "keepdims"),
        ("take_along_axis", ([[0]],), "broadcast"),
        ("take_along_axis_grad", ([[0, 0]] * 2, (2, 2)), "broadcast"),
        ("take_along_axis_grad", ([[0, 0]] * 2, (2, 2)), "deterministic"),
        ("gather_nd_grad", ([[0], [0]], (2, 2)), "deterministic"),
        ("put_along_axis", ([[0]], 1), "deterministic"),
        ("scatter_nd", ([[0]], 1), "deterministic"),
    ],
)
def test_not_any_object_is_a_flag(adopt, name, arguments, flag):
    call = partial(getattr(fastgrad, name), adopt(np.ones((2, 2), "f4")), *arguments)
    for value in (np._NoValue, "False", np.str_("no"), [False], np.ones(2, bool)):
        with pytest.raises(TypeError, match=f"(?s){flag} is .*; expected True or False"):
            call(**{flag: value})
    for value in (0, 1, None, np.True_, np.array(False)):
        assert_same(call(**{flag: value}), call(**{flag: bool(value)}))


@pytest.mark.parametrize(
    "adopt", [np.asarray, torch.as_tensor, da.from_array], ids=["numpy", "torch", "dask"]
)
def test_advice_is_in_the_words_of_the_function(adopt):
    x = adopt(np.ones(2, "i4"))
    with pytest.raises(ValueError, match=r'or mode="avg"$'):
        np.asarray(fastgrad.median(x, mode="min", nodata=1))
    with pytest.raises(ValueError, match='or method="linear"'):
        np.asarray(fastgrad.quantile(x, 0.5, method="lower", nodata=1))


def test_a_pair_that_is_mended_after_the_kernel_saw_it(monkeypatch):
    index, kernel = np.array([[0, 0], [9, 9], [1, 1]]), backend.select_grad

    def as_another_thread_would(*arguments):
        passed = kernel(*arguments)
        index[1] = 0
        return passed

    monkeypatch.setattr(backend, "select_grad", as_another_thread_would)
    with pytest.raises(IndexError, match="median_index was changed while it was being read"):
        fastgrad.nanmedian_grad(np.ones(3), index, (3, 2), 1)


def test_the_highest_rank():
    rank = 32 if np.__version__ < "2" else 64
    x = np.arange(4.0).reshape(2, *[1] * (rank - 2), 2)
    assert fastgrad.nanmedian(x, (0, 5)).ravel().tolist() == [1, 2]
    assert fastgrad.take_along_axis(x, np.ones(x.shape, int)).ravel().tolist() == [1, 1, 3, 3]
    assert fastgrad.set_value_grad(x, 1, ())[1] == 5


@pytest.mark.parametrize("reduce", [None, "add"])
def test_a_large_index_of_the_highest_rank(reduce):
    ones = [1] * (30 if np.__version__ < "2" else 62)
    index, rows = np.arange(20_000) % 7, Maker("f4").whole(20_000, 64)
    x, deep = np.zeros((7, 64), "f4"), rows.reshape(-1, *ones, 64)
    got = fastgrad.scatter_nd(x, index.reshape(-1, *ones, 1), deep, reduce=reduce)
    assert_same(got, fastgrad.scatter_nd(x, index[:, None], rows, reduce=reduce))
    got = fastgrad.gather_nd_grad(deep, index.reshape(-1, *ones, 1), x.shape)
    assert_same(got, fastgrad.gather_nd_grad(rows, index[:, None], x.shape))


def test_overlapping_and_broadcast_views():
    x = Maker("f4").ordered(30, 40)
    Host().check("nanmedian", sliding_window_view(x, (5, 3)), (2, 3), return_index=True)
    Host().check("nanmedian", np.broadcast_to(x[:, None], (30, 20, 40)), (1, 2), return_index=True)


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
