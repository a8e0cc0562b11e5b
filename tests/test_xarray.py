"""`fastgrad.xarray`, beside xarray's own reductions."""

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback
from xarray.testing import assert_allclose, assert_equal, assert_identical

import fastgrad
import fastgrad.xarray as fx

pytestmark = pytest.mark.filterwarnings("ignore:All-NaN")
DIMS, NODATA = ("time", "y", "x"), -9999
KEEP = {"keep_attrs": True}


def scenes():
    """Raw int16 bands with a quality flag, and what else a real product holds."""
    rng, shape = np.random.default_rng(0), (40, 4, 4)
    bands = np.where(rng.random((2, *shape)) < 0.2, NODATA, rng.integers(0, 4000, (2, *shape)))
    bands[:, :, 0, 0] = NODATA
    return xr.Dataset(
        {
            "red": (DIMS, bands[0].astype("i2"), {"nodata": NODATA, "units": "1"}),
            "nir": (DIMS[::-1], bands[1].astype("i2").T, {"_FillValue": np.array([NODATA])}),
            "quality": (DIMS, rng.integers(0, 4, shape).astype("u1")),
            "sensor": ("time", ["a", "b"] * 20),
            "crs": ((), 0, {"epsg": 4326}),
        },
        {
            "time": pd.date_range("2023-11-01", periods=40, freq="11D"),
            "y": ("y", [30.0, 20.0, 10.0, 0.0], {"units": "degrees_north"}),
            "x": np.arange(4),
            "orbit": ("time", np.arange(40)),
            "tile": "32U",
        },
        {"title": "scenes"},
    )


@pytest.fixture(params=["memory", "dask"])
def raw(request):
    return scenes() if request.param == "memory" else scenes().chunk(time=7, y=3)


@pytest.fixture
def red(raw):
    return raw.red.where(raw.red != NODATA).astype("f8").assign_attrs(nodata=np.nan)


def test_it_has_every_statistic():
    statistics = {name for name in fastgrad.__all__ if "median" in name or "quantile" in name}
    statistics |= {"nanmad", "move_mad", "trimmed_mean", "sigma_clipped_stats"}
    assert set(fx.__all__) == {name for name in statistics if not name.endswith("_grad")}


@pytest.mark.parametrize("dim", ["time", ("x", "time"), None, ...])
def test_reductions_keep_coordinates_and_attributes(red, dim):
    own, known = ... if dim is None else dim, red.compute()
    assert_identical(fx.nanmedian(red, dim), known.median(own, **KEEP))
    assert (fx.nanmedian(red, dim).chunks is None) == (red.chunks is None)
    for q in (0.25, [0, 0.5]):
        want = known.quantile(q, own, **KEEP).assign_coords(tile="32U")
        assert_identical(fx.nanquantile(red, q, dim), want)
    assert_identical(
        fx.median(red, dim, keepdims=True), known.reduce(np.median, own, keepdims=True, **KEEP)
    )


def test_a_monthly_composite_in_one_line(raw):
    got = fx.group_nanmedian(raw, raw.time.dt.month, where=raw.quality > 0)
    assert dask.is_dask_collection(got) == dask.is_dask_collection(raw)
    assert (list(got), got.attrs) == (["red", "nir", "quality", "crs"], raw.attrs)
    np.testing.assert_equal(got.red.attrs, {"nodata": np.nan, "units": "1"})
    assert (got.red.dims, got.nir.dims) == (("month", "y", "x"), ("x", "y", "month"))
    assert_identical(got.crs, raw.crs)
    bands = raw[["red", "nir"]].compute()
    clear = bands.where((bands != NODATA) & (raw.quality > 0)).astype("f8").compute()
    want = clear.groupby("time.month").map(lambda group: group.median("time"))
    assert_equal(
        got[["red", "nir"]].transpose("month", "y", "x"), want.transpose("month", "y", "x")
    )


def test_an_integer_result_marks_its_gaps_with_nodata(raw):
    got = fx.nanmedian(raw.red, "time", mode="min").compute()
    assert (got.dtype, got[0, 0], got.nodata) == ("i2", NODATA, NODATA)
    assert fx.nanmedian(raw.red, "time", mode="min", fill_value=0)[0, 0] == 0
    assert fx.nanmedian(raw.red, "time", nodata=0)[0, 0] == NODATA
    assert fx.nanmedian(raw.red, "time", dtype="f4")[0, 0].isnull()


def test_a_day_of_year_percentile(red):
    red = red.assign_coords(time=pd.date_range("2000-01-01", periods=40, freq="QS"))
    got = fx.group_nanquantile(red, [0.1, 0.9], "time.dayofyear")
    assert got.dims == ("quantile", "dayofyear", "y", "x")
    want = red.compute().groupby("time.dayofyear").map(lambda g: g.quantile([0.1, 0.9], "time"))
    assert_allclose(got.drop_vars("tile"), want.transpose(*got.dims), rtol=1e-15)


def test_zonal_medians_by_any_sortable_labels(red):
    names = np.array([["sea", "land", None, "ice"]] * 2 + [["land"] * 4] * 2, object)
    zones = xr.DataArray(names, {"y": red.y, "x": red.x}, name="zone")
    got = fx.group_nanmedian(red, zones.T.sortby("y"))
    assert (got.dims, got.zone.values.tolist()) == (("time", "zone"), ["ice", "land", "sea"])
    for zone in got.zone.values:
        want = red.where(zones == zone).compute().median(("y", "x"))
        assert_equal(got.sel(zone=zone, drop=True), want)
    overall = fx.group_nanmedian(red, -red.x.rename(None) // 2, ...)
    assert overall.group.values.tolist() == [-2, -1, 0]
    assert overall[0] == red[..., 3].compute().median()


def test_labels_that_are_a_variable_or_name_their_dimension(raw):
    assert list(fx.group_nanmedian(raw, "sensor")) == ["red", "nir", "quality", "crs"]
    years = raw.time.astype("M8[s]").copy(data=raw.time.values.astype("M8[Y]").astype("M8[s]"))
    assert fx.group_nanmedian(raw.red, years).time.dt.year.values.tolist() == [2023, 2024, 2025]


@pytest.mark.parametrize("dim", [("x", "y"), "y", "time", None])
def test_area_weighted_quantiles(red, dim):
    area = np.cos(np.deg2rad(red.y))
    got = fx.nanquantile(red, 0.4, dim, weights=area[::-1], method="inverted_cdf")
    axis, weights = dim and red.get_axis_num(dim), area.broadcast_like(red).transpose(*DIMS).values
    want = fastgrad.nanquantile(red.values, 0.4, axis, weights=weights, method="inverted_cdf")
    np.testing.assert_array_equal(got, want, strict=True)


def test_weights_follow_their_names_and_not_the_order_of_dim(red):
    image, weights = red[0], xr.DataArray(np.arange(16).reshape(4, 4) ** 3, dims=("y", "x"))
    want = fastgrad.nanquantile(image.values, 0.4, weights=weights.values, method="inverted_cdf")
    for x in image, image.expand_dims("band"):
        assert fx.nanquantile(x, 0.4, ("x", "y"), weights=weights.T, method="inverted_cdf") == want


def test_where_is_matched_by_name_and_coordinate(raw, red):
    land = red.y + 10 * red.x > 20
    want = red.where(land).compute().median("x", **KEEP)
    for where in (land, land.T, land[::-1], land.chunk(), land.variable, land.values):
        assert_identical(fx.nanmedian(red, "x", where=where), want)
    assert_identical(fx.nanmedian(red[:, 1:], "x", where=land), want[:, 1:])
    bands = raw[["red", "nir"]]
    assert (fx.quantile(bands, 0, where=bands > 1000).to_dataarray() > 1000).all()


def test_windows(red):
    got = fx.median_filter(red, {"x": 3, "time": 2}, origin={"x": 1})
    want = fastgrad.median_filter(red.values, (2, 1, 3), origin=(0, 0, 1))
    assert_identical(got, red.copy(data=want))
    cross = xr.DataArray([[0, 1, 0], [1, 1, 0]], dims=("x", "y"))
    want = fastgrad.quantile_filter(red.values, 0.3, None, cross.values, axes=(2, 1))
    assert_identical(fx.quantile_filter(red, 0.3, footprint=cross), red.copy(data=want))
    assert_identical(fx.median_filter(red, 3, dim="y"), fx.median_filter(red, {"y": 3}))
    want = red.compute().rolling(time=5, min_periods=2, center=True).median(**KEEP)
    assert_identical(fx.move_median(red, 5, 2, "time", center=True), want)
    assert_identical(fx.move_quantile(red, 0.5, 2), fx.move_median(red, 2, dim="x"))


def test_several_results(raw, red):
    got = fx.sigma_clipped_stats(raw[["red"]], "time", sigma=1, return_bounds=True)
    want = fastgrad.sigma_clipped_stats(red.values, 0, sigma=1, return_bounds=True)
    for dataset, array in zip(got, want, strict=True):
        np.testing.assert_array_equal(dataset.red, array, strict=True)
    np.testing.assert_equal((got.std.red.attrs, got.count.red.attrs), (red.attrs, {}))
    _, index = fx.nanmedian(red, "time", return_index=True)
    assert index.dims == ("y", "x", "end")
    np.testing.assert_array_equal(fx.nanmad(red, "y"), fastgrad.nanmad(red.values, 1))
    np.testing.assert_array_equal(fx.trimmed_mean(red, 1), fastgrad.trimmed_mean(red.values, 1))


def test_errors_name_their_cause():
    raw = scenes()
    red, month = raw.red, raw.time.dt.month
    for error, words, call in [
        (TypeError, "x is a ndarray", lambda: fx.median(red.values)),
        (TypeError, "axis", lambda: fx.median(red, axis=0)),
        (ValueError, "dim has .'band',.", lambda: fx.median(red, "band")),
        (ValueError, "coordinate 'y'", lambda: fx.median(red, where=red[:, 1:] > 0)),
        (ValueError, "length 2 along 'x'", lambda: fx.median(red, where=xr.Variable("x", [1, 1]))),
        (ValueError, "where has", lambda: fx.median(red[0], where=red > 0)),
        (ValueError, "no variable 'nir'", lambda: fx.median(raw, where=raw[["red"]] > 0)),
        (ValueError, "no variable of numbers", lambda: fx.median(raw[["sensor"]])),
        (TypeError, "labels is a ndarray", lambda: fx.group_nanmedian(red, month.values)),
        (ValueError, "all of labels'", lambda: fx.group_nanmedian(red, month, "x")),
        (ValueError, "rename it", lambda: fx.group_nanmedian(red, month.rename("x"))),
        (ValueError, "already", lambda: fx.median_filter(red, {"x": 3}, dim="x")),
        (ValueError, "origin has", lambda: fx.median_filter(red, {"x": 3}, origin={"y": 1})),
        (ValueError, "expected one of the", lambda: fx.move_median(raw, 3)),
    ]:
        with pytest.raises(error, match=words):
            call()


@pytest.mark.parametrize("labels", [[1, 1, 2], list("aab")], ids=["numbers", "strings"])
def test_lazy_labels_are_computed_once(labels):
    computed = []
    lazy = xr.DataArray(labels, dims="t").chunk()
    with Callback(start=computed.append):
        got = fx.group_nanmedian(xr.DataArray([1.0, 3, 9], dims="t"), lazy)
    assert (got.values.tolist(), len(computed)) == ([2, 9], 1)


def test_counts_have_no_dimension_for_q_and_no_attributes(raw, red):
    values, count = fx.nanquantile(raw.red, [0.1, 0.9], "time", min_count=33, return_count=True)
    assert_identical(count, red.count("time", keep_attrs=False))
    assert_allclose(values, red.quantile([0.1, 0.9], "time").where(count >= 33))
    assert 0 < (count >= 33).sum() < count.size - 1
    *_, count = fx.group_nanquantile(raw, [0.5], "time.month", return_index=True, return_count=True)
    assert_equal(count.red, red.groupby("time.month").count())
