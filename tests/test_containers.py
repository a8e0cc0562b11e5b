"""Other libraries' containers: no mask, unit, null, name or digit is lost at the door."""

import warnings
from collections import UserList, deque

import astropy.units as u
import dask.array as da
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pytest
import torch
import xarray as xr
from astropy.nddata import CCDData
from astropy.table import Column, MaskedColumn
from astropy.utils.masked import Masked

import fastgrad
from tests.arrays import assert_same
from tests.processes import run

Q = pint.UnitRegistry().Quantity
B = 1_700_000_000_000_000_001  # a time in nanoseconds, which float64 cannot hold
FRAMES = [np.ma.masked_equal(frame, -999) for frame in ([1, -999], [3, -999], [5, 8])]
VALUES, MASK = np.array([7.0, -999, 1, 4]), np.array([False, True, False, False])
GAPPED = np.ma.array(VALUES, mask=MASK)


class Frames:
    """A sequence by its methods alone, as readers of image files are."""

    def __init__(self, frames):
        self.frames = frames

    def __len__(self):
        return len(self.frames)

    def __getitem__(self, i):
        return self.frames[i]


class Variable:
    """As netCDF4's, whose `mask` only says that its array will have one."""

    mask = True

    def __array__(self, dtype=None, copy=None):
        return GAPPED


def kind_of(value):
    return type(value).__name__


@pytest.mark.parametrize(
    "x",
    [
        MaskedColumn(VALUES, mask=MASK),
        Masked(VALUES, MASK),
        CCDData(VALUES, mask=MASK, unit="adu"),
        CCDData(GAPPED, unit="adu"),
        Variable(),
        [7, np.ma.masked, 1, 4],
    ],
    ids=kind_of,
)
def test_masked_containers(x):
    got = fastgrad.nanmedian(x, keepdims=True)
    assert (type(got), got.tolist()) == (np.ma.MaskedArray, [4])
    assert fastgrad.quantile(x, 0.5, ()).tolist() == [7, None, 1, 4]
    with pytest.raises(TypeError, match=r"(mask|unit) would be dropped; pass its plain"):
        fastgrad.take_along_axis(x, [0])


@pytest.mark.parametrize("sequence", [list, tuple, deque, UserList, Frames])
@pytest.mark.parametrize(
    "wrap",
    [np.ma.array, da.from_array, Masked, lambda frame: CCDData(frame, unit="adu"), list],
    ids=["numpy", "dask", "Masked", "CCDData", "list"],
)
def test_a_sequence_is_its_stack(sequence, wrap):
    frames = sequence([wrap(frame) for frame in FRAMES])
    got = fastgrad.nanmedian(frames, 0)
    assert (type(got), got.tolist()) == (np.ma.MaskedArray, [3, 8])
    assert fastgrad.median([frames, frames], (0, 1), mode="min").tolist() == [3, 8]
    with pytest.raises(TypeError, match="would be dropped"):
        fastgrad.set_value(np.zeros((3, 2)), ..., frames)


def test_a_list_of_tensors_gives_a_tensor_only_where_numpy_cannot_read_it():
    frames = [torch.tensor([1.0, 9.0]), torch.tensor([3.0, 5.0])]
    assert_same(fastgrad.median(frames, 0), np.array([2, 7], "f4"))
    fastgrad.median([frames[0].requires_grad_(), frames[1]], 0).sum().backward()
    assert frames[0].grad.tolist() == [0.5, 0.5]
    with pytest.raises(TypeError, match=r"join them with torch\.stack"):
        fastgrad.gather_nd(frames, [0])


@pytest.mark.parametrize("quantity", [u.Quantity, Q], ids=["astropy", "pint"])
def test_a_quantity_gives_a_quantity(quantity):
    x = quantity(np.array([[1, 2], [3, 8]], "f4"), "m")
    got, index, weight = fastgrad.nanquantile(x, [0.5], 0, return_index=True)
    assert type(got) is type(x)
    assert got.dtype == np.float32
    assert (got == quantity([[2, 5]], "m")).all()
    assert type(index) is type(weight) is np.ndarray
    assert fastgrad.median(x, where=x > quantity(1, "m")) == quantity(3, "m")

    got = fastgrad.median(deque([x[0], quantity([300, 800], "cm")]), 0)
    assert str(got) == str(quantity([2.0, 5.0], "m"))
    with pytest.raises(TypeError, match="mixes items with a unit and without"):
        fastgrad.median([np.ones(2), x[0]])
    with pytest.raises((TypeError, ValueError), match=r"not convertible|Cannot convert"):
        fastgrad.median([x[0], quantity([1, 2], "s")])
    for call in (fastgrad.meshgrid, lambda x: fastgrad.quantile([1], x)):
        with pytest.raises(TypeError, match="unit would be dropped"):
            call(x[0])


@pytest.mark.parametrize(
    "x",
    [
        Masked(VALUES * u.m, MASK),
        np.ma.array(VALUES * u.m, mask=MASK),
        MaskedColumn(VALUES, mask=MASK, unit="m"),
        [Masked(value * u.m, masked) for value, masked in zip(VALUES, MASK, strict=True)],
    ],
    ids=kind_of,
)
def test_a_mask_and_a_unit_together(x):
    assert fastgrad.median(x) == 4 * u.m
    got = fastgrad.median(x, ())
    assert (got.unit, got.mask.tolist()) == (u.m, MASK.tolist())
    assert fastgrad.median(x, where=False).mask


def test_units_of_other_containers():
    assert fastgrad.median(Column([1, 2, 7], unit="s")) == 2 * u.s
    assert fastgrad.median([1, 2, 7] * u.ABmag) == 2 * u.ABmag
    assert fastgrad.median(u.Quantity([B, 0, B + 2], "ns", int), mode="min").value == B
    assert fastgrad.median(xr.DataArray(Q(np.array([1, 2, 7]), "s"))) == Q(2, "s")
    assert fastgrad.median(Q(GAPPED, "s")) == Q(4, "s")
    lazy = fastgrad.median(Q(da.arange(5.0), "s"))
    assert isinstance(lazy.magnitude, da.Array)
    assert lazy.compute() == Q(2, "s")
    frames = [CCDData([1.0], unit="m"), CCDData([300.0], unit="cm")]
    assert fastgrad.median(frames, 0).tolist() == [2]
    with pytest.raises(TypeError, match="chunks of Quantity"):
        fastgrad.median(da.from_array([1.0, 2.0] * u.m, asarray=False))


def test_an_unknown_mask_or_unit_is_refused():
    for extra in ("mask", "units"):
        x = np.ones(2).view(type("Foreign", (np.ndarray,), {extra: np.ones(2, bool)}))
        with pytest.raises(TypeError, match=f"{extra[:4]} would be dropped"):
            fastgrad.median([x])


TABLES = {
    "pandas": lambda columns: pd.DataFrame({k: pd.array(v) for k, v in columns.items()}),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
}
every_table = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)


@every_table
def test_nulls_are_nans(table):
    x = table({"a": [7, None, 1], "b": [2, 8, 5]})
    assert_same(fastgrad.nanmedian(x, 0), np.array([4.0, 5]))
    assert_same(fastgrad.median(x, 0), np.array([np.nan, 5]))
    assert_same(fastgrad.nanmedian([x["a"], x["b"]], 1), np.array([4.0, 5]))
    assert_same(fastgrad.gather_nd(x, [1]), np.array([np.nan, 8]), computed=True)
    mixed = table({"a": [True, None, True], "b": [0.5, None, 1.5]})
    assert_same(fastgrad.nanmedian(mixed, 0), np.array([1.0, 1]))
    assert fastgrad.nanmedian(mixed["a"]) == 1
    assert fastgrad.median([5, 0, 7], where=mixed["a"]) == 6
    with pytest.raises(ValueError, match="value has nulls, and is cast to a dtype with no NaN"):
        fastgrad.set_value(np.zeros(3, int), ..., x["a"])
    with pytest.raises(TypeError, match="x has dtype"):
        fastgrad.nanmedian(table({"a": [7, None], "b": ["2", "8"]}))


@every_table
def test_integers_in_a_table_are_never_rounded(table):
    x = table({"a": [B, None, B + 2, B + 4], "b": [B] * 4, "c": [2**60, None, 0, 0]})
    for given in (x, x["a"], [x["a"]]):
        for call in (fastgrad.nanmedian, lambda x: fastgrad.gather_nd(x, [0])):
            with pytest.raises(ValueError, match=f"has nulls.*would round its integer {B}"):
                call(given)
    assert fastgrad.nanquantile(x["c"], 1) == 2**60
    whole = table({"a": [B, B + 2, B + 4], "b": [1, 2, 3]})
    assert_same(fastgrad.nanmedian(whole, 0, mode="min"), np.array([B + 2, 2]))
    with pytest.raises(ValueError, match=f"mixes dtypes.*would round its integer {B}"):
        fastgrad.nanmedian(table({"a": [B], "b": [0.5]}), 0, mode="min")


@pytest.mark.parametrize(
    "x",
    [[B, np.nan], [2**64 - 1, -1], [np.array([B]), np.ones(1, "u8")], [[np.int64(B)], [0.5]]],
    ids=str,
)
def test_integers_in_a_list_are_rounded_only_where_the_result_is(x):
    for call in (lambda x: fastgrad.nanmedian(x, mode="min"), lambda x: fastgrad.gather_nd(x, [0])):
        with pytest.raises(ValueError, match="x mixes dtypes, but float64 would round"):
            call(x)
    assert_same(fastgrad.nanmedian(x), fastgrad.nanmedian(np.array(x)))
    assert fastgrad.nanmedian([2**60, 1e300, 0.5], mode="min") == 2**60


def test_a_masked_where_skips_what_is_masked():
    x = np.ma.masked_greater([1.0, 4, 6, 900], 100)
    assert fastgrad.nanmedian(x, where=x > 3) == 5
    assert fastgrad.nanmedian(x.data, where=Masked(x) > 3) == 5
    assert fastgrad.nanmedian([x.data], where=[x > 3]) == 5
    assert fastgrad.nanmedian(torch.from_numpy(x.data), where=x > 3) == 5


@pytest.mark.parametrize("lazy", [False, True])
def test_where_is_matched_by_name(lazy):
    x = xr.DataArray(np.arange(27.0).reshape(3, 3, 3), dims=("t", "y", "x"))
    x = x.chunk(2) if lazy else x
    for where in (x.t > 0, (x % 4 > 0).T, (x.x > x.t), (x.y > 0).variable, x.sum() > 0):
        want = x.where(where).transpose(*x.dims).compute().median("t")
        assert_same(np.asarray(fastgrad.nanmedian(x, 0, where=where)), want, computed=True)
    with pytest.raises(ValueError, match=r"dimensions \('band',\); expected only those of x"):
        fastgrad.nanmedian(x, where=xr.DataArray([True] * 3, dims="band"))


def test_where_by_position_warns_if_it_could_go_another_way():
    where = xr.DataArray([False, True, True], dims="t")
    x = xr.DataArray(np.arange(9.0).reshape(3, 3), dims=("t", "x"))
    with pytest.warns(UserWarning, match="by position") as caught:
        assert fastgrad.nanmedian(x.data, 1, where=where).tolist() == [1.5, 4.5, 7.5]
    assert caught[0].filename == __file__
    with pytest.warns(UserWarning, match="by position"):
        x.reduce(fastgrad.nanmedian, "t", where=x > 0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert fastgrad.nanmedian(x.data[:2], 1, where=where).tolist() == [1.5, 4.5]
        assert fastgrad.nanmedian(x[:2], 1, where=xr.DataArray(where.data)).tolist() == [1.5, 4.5]


def test_paddle_tensors():
    """In a process of its own: importing Paddle changes the environment."""
    run("""
import warnings, fastgrad, paddle, pytest
x = paddle.to_tensor([1.0, 2.0, 7.0])
for half in (x.astype("bfloat16"), [x.astype("bfloat16")]):
    got = fastgrad.nanmedian(half)
    assert (got, got.dtype.name) == (2, "bfloat16")
assert fastgrad.set_value([0.0] * 3, ..., x.astype("bfloat16")).tolist() == [1, 2, 7]
with pytest.raises(TypeError, match="expected a float of 16 bits or more"):
    fastgrad.nanmedian(x.astype("float8_e4m3fn"))
x.stop_gradient = False
for call in (fastgrad.nanmedian, fastgrad.meshgrid, lambda x: fastgrad.median([x, x])):
    with pytest.warns(UserWarning, match="the gradient stops here"):
        call(x)
warnings.simplefilter("error")
fastgrad.nanmedian(x.detach())
with paddle.no_grad():
    fastgrad.nanmedian(x)
""")
