"""Other libraries' containers: no mask, unit, null, name or digit is lost at the door."""

import functools
import warnings
from collections import UserList, deque
from datetime import datetime
from decimal import Decimal
from importlib.util import find_spec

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
from scipy import sparse

import fastgrad
import fastgrad.torch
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


def kind_of(value):
    return type(value).__name__


@pytest.mark.parametrize(
    "x",
    [
        MaskedColumn(VALUES, mask=MASK),
        Masked(VALUES, MASK),
        CCDData(VALUES, mask=MASK, unit="adu"),
        CCDData(GAPPED, unit="adu"),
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


@pytest.mark.parametrize("sequence", [list, tuple, deque, UserList])
@pytest.mark.parametrize("trains", [False, True])
def test_a_sequence_of_tensors_gives_a_tensor(sequence, trains):
    frames = sequence([torch.tensor([1.0, 9.0], requires_grad=True), torch.tensor([3.0, 5.0])])
    with torch.set_grad_enabled(trains):
        for got, want in [
            (fastgrad.median(frames, 0, where=np.ones(2, bool)), [2, 7]),
            (fastgrad.sigma_clipped_stats(x=[frames, frames], axis=(0, 1)).mean, [2, 7]),
            (fastgrad.move_median(frames, 2, 1)[0], [1, 5]),
            (fastgrad.gather_nd(frames, [0]), [1, 9]),
            (fastgrad.set_value(frames, 1, 0)[1], [0, 0]),
        ]:
            assert (type(got), got.requires_grad, got.tolist()) == (torch.Tensor, trains, want)


def test_tensors_of_two_dtypes_take_numpys_common_one():
    frames = [torch.tensor([70_001], dtype=torch.int32)] * 2 + [torch.ones(1, dtype=torch.float16)]
    assert fastgrad.median(frames).item() == 70_001


def test_an_option_that_needs_a_gradient_is_refused():
    x, number = torch.arange(4.0), torch.nn.Parameter(torch.tensor(0.25))
    for name, call in {
        "fill_value": lambda number: fastgrad.median(x, fill_value=number),
        "cval": lambda number: fastgrad.median_filter(x, 3, mode="constant", cval=number),
        "scale": lambda number: fastgrad.nanmad(x, scale=number),
        "trim": lambda number: fastgrad.trimmed_mean(x, number),
        "sigma": lambda number: fastgrad.sigma_clipped_stats(x, sigma=number * 8).mean,
        "q": lambda number: fastgrad.quantile(x, [number, 1]),
    }.items():
        assert call(number.detach()).equal(call(0.25))
        with pytest.raises(TypeError, match=f"{name} requires grad"):
            call(number)
        with pytest.raises(TypeError, match=f"{name} requires grad"):
            torch.func.jvp(call, (number.detach(),), (torch.ones(()),))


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


def test_a_spread_is_in_the_unit_of_a_difference():
    values = np.array([10.0, 11, 13])
    assert fastgrad.nanmad(Q(values, "degC")).to("K") == Q(1, "K")
    stats = fastgrad.sigma_clipped_stats(Q(values, "degF"), return_bounds=True)
    units = [
        str(getattr(result, "units", "")).removesuffix("degree_Fahrenheit") for result in stats
    ]
    assert units == ["", "", "delta_", "", "", ""]
    assert fastgrad.nanmad(Q(values, "dBm")) == Q(1, "dB")
    assert fastgrad.nanmad(values * u.ABmag).unit == u.mag
    assert fastgrad.trimmed_mean(values * u.ABmag, 1) == 11 * u.ABmag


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


def test_the_nulls_of_a_dictionary():
    coded = pa.chunked_array([pa.array([1, None, None, None, 3, 100]).dictionary_encode()])
    for x in coded, pa.table({"a": coded}), pd.Series(pd.arrays.ArrowExtensionArray(coded)):
        assert fastgrad.nanmedian(x) == 3


def test_times_with_a_zone_are_read_as_utc():
    times = pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo").insert(1, pd.NaT)
    arrow = pa.array(times)
    for x in (
        *(times, times.array, pd.Series(times), pd.Categorical(times), xr.DataArray(times)),
        pd.DataFrame({"a": times, "b": times.tz_convert("UTC")}),
        *(arrow, pd.arrays.ArrowExtensionArray(arrow), pl.DataFrame({"a": arrow})),
    ):
        assert fastgrad.nanmedian(x) == np.datetime64("2024-01-01T15:00")


@every_table
def test_times_are_never_read_as_numbers(table):
    with pytest.raises(TypeError, match="no other columns beside its times"):
        fastgrad.nanmedian(table({"a": [datetime(2024, 1, 1)], "b": [1]}))


def test_decimals_and_sparse_matrices_are_named():
    numbers = [Decimal(1), Decimal(2)]
    for x in (
        numbers,
        pd.Series(numbers),
        pa.array(numbers),
        pl.DataFrame({"a": numbers, "b": [1, 2]}),
    ):
        with pytest.raises(TypeError, match="x holds Decimals"):
            fastgrad.median(x)
    for axis in None, 0:
        with pytest.raises(TypeError, match=r"x is a sparse matrix \(csr_matrix\)"):
            fastgrad.median(sparse.csr_matrix(np.eye(20)), axis)
    assert fastgrad.median(sparse.csr_array([[1, 0, 3]])) == 1


@every_table
def test_a_moving_statistic_of_a_table_needs_an_axis(table):
    x = table({"a": [1.0, 2, 3], "b": [10.0, 20, 30]})
    for call in (fastgrad.move_median, lambda x, n: fastgrad.torch.move_quantile(x, 0.5, n)):
        with pytest.raises(TypeError, match="pass axis=0"):
            call(x, 2)
    assert fastgrad.move_median(x, 2, axis=0)[2].tolist() == [2.5, 25]
    assert fastgrad.move_median(x, 2, 1, -1)[2].tolist() == [3, 16.5]
    assert fastgrad.move_median(x["a"], 2)[2] == 2.5


def test_labels_that_are_masked_or_null_are_skipped():
    x, codes = np.array([1.0, 2, 50, 4]), [0, 0, None, 1]
    masked = np.ma.masked_equal(np.array([0, 0, 255, 1], "u1"), 255)
    for labels in (
        masked,
        pd.array(codes, "UInt8"),
        pd.Categorical(codes),
        pa.array(codes),
        pl.Series(codes),
    ):
        for each in x, torch.tensor(x), da.from_array(x, 2):
            assert np.asarray(fastgrad.group_nanmedian(each, labels)).tolist() == [1.5, 4]
    lazy = fastgrad.group_nanmedian(da.from_array(x), da.from_array(masked, 2), num_groups=2)
    assert lazy.compute().tolist() == [1.5, 4]


@pytest.mark.parametrize("module", [fastgrad, fastgrad.torch])
def test_labels_weights_and_frames_are_matched_by_name(module):
    x = xr.DataArray(np.arange(27.0).reshape(3, 3, 3) ** 2, dims=("t", "y", "x"))
    zones = xr.DataArray(np.triu(np.ones((3, 3), int)), dims=("y", "x"))

    def same(call, named, plain):
        np.testing.assert_array_equal(call(named), call(plain))

    for each in x, list(x):
        same(lambda labels: module.group_nanmedian(each, labels, (2, 1)), zones.T, zones.values)  # noqa: B023
        same(lambda where: module.nanmedian(each, 1, where=where), zones.T > 0, zones.values > 0)  # noqa: B023
    spread = np.broadcast_to(zones.values, x.shape)
    for axis in (1, 2), (2, 1), 0, (2, 1, 0):
        weighted = functools.partial(module.nanquantile, x, 0.5, axis, method="inverted_cdf")
        same(lambda weights: weighted(weights=weights), zones.T + 1, spread + 1)  # noqa: B023
    for axis in 0, 1:
        same(lambda frames: module.median(frames, axis), [x[0], x[1].T, x[2].T], x.values)  # noqa: B023
    same(lambda frames: module.median(frames, 0), [[x[0]], [x[1].T]], x.values[:2, None])
    with pytest.raises(ValueError, match="labels has the dimensions"):
        module.group_nanmedian(x, zones, 1)
    with pytest.raises(ValueError, match="expected only those of the first"):
        module.median([x[0], x[1].rename(x="band")], 0)


def test_labels_and_weights_with_no_names_go_with_the_reduced_axes():
    x, numbers = xr.DataArray([[1.0, 2], [3, 9]]), xr.DataArray([0, 1])
    assert fastgrad.group_nanmedian(x, numbers, 1).tolist() == x.values.tolist()
    assert fastgrad.group_nanmedian(list(x), numbers, 0).tolist() == x.values.tolist()
    assert fastgrad.quantile(x, 0, 1, method="inverted_cdf", weights=numbers).tolist() == [2, 9]


def test_an_index_in_another_order_is_refused():
    x = pd.DataFrame({"a": [1.0, 2, 9], "b": [4.0, 5, 6]}, list("pqr"))
    labels = pd.Series([0, 0, 1], x.index)
    cdf = {"method": "inverted_cdf"}
    for call in (
        lambda: fastgrad.group_nanmedian(x.a, labels[::-1]),
        lambda: fastgrad.group_nanmedian(x, labels[::-1], 0),
        lambda: fastgrad.quantile(x, 0.5, 0, weights=labels[::-1], **cdf),
        lambda: fastgrad.median(x, where=x[["b", "a"]] > 1),
        lambda: fastgrad.median([x.a, x.b[::-1]], 0),
        lambda: fastgrad.median(x.a.to_xarray(), where=x.a.to_xarray()[::-1] > 1),
    ):
        with pytest.raises(ValueError, match=r"has the index of .* in another order"):
            call()
    for each in labels, labels.reset_index(drop=True):
        assert fastgrad.group_nanmedian(x.a, each).tolist() == [1.5, 9]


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


@pytest.mark.skipif(not find_spec("paddle"), reason="needs Paddle")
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
