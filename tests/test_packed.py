"""Packed variables in `fastgrad.xarray`: decoding a result gives that of the decoded input."""

import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import fastgrad.xarray as fx

pytestmark = pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
CDF = {"method": "inverted_cdf"}
ZONES = xr.DataArray([0, 1, 1, 0, 2, 1, 0], dims="t", name="zone")
# Whether each would give other results if the order of the values were reversed.
CALLS = [
    (False, lambda x: fx.nanmedian(x, "t")),
    (True, lambda x: fx.nanmedian(x, "t", mode="min")),
    (True, lambda x: fx.nanquantile(x, [0.1, 0.9], "t", dtype="f4")),
    (True, lambda x: fx.nanquantile(x, 0.5, "t", weights=ZONES + 1, **CDF)),
    (True, lambda x: fx.nanquantile(x, 0.5, "t", return_index=True)),
    (False, lambda x: fx.group_nanmedian(x, ZONES)),
    (True, lambda x: fx.group_nanquantile(x, 0.5, ZONES, method="higher")),
    (True, lambda x: fx.median_filter(x, {"t": 2})),
    (False, lambda x: fx.quantile_filter(x, 0.5, {"t": 2})),
    (False, lambda x: fx.move_median(x, 3, 2, "t")),
    (True, lambda x: fx.move_quantile(x, 0.3, 3, 1, "t", method="lower")),
    (False, lambda x: fx.nanmad(x, "t")),
    (False, lambda x: fx.nanmedian(fx.nanmad(x, "t"))),
    (False, lambda x: fx.trimmed_mean(x, 1, "t")),
    (False, lambda x: fx.sigma_clipped_stats(x, "t", sigma=1.37)),
    (True, lambda x: fx.sigma_clipped_stats(x, "t", sigma_lower=1.37, return_bounds=True)),
]


def line(values, dtype, **attrs):
    return xr.DataArray(np.array(values, dtype), dims="t", attrs=attrs)


def decoded(array):
    """xarray does not read `nodata`, which GDAL's users write."""
    array = array.compute()
    if "nodata" in (attrs := dict(array.attrs)):
        attrs.setdefault("_FillValue", attrs.pop("nodata"))
    return xr.decode_cf(xr.Dataset({"v": (array.dims, array.data, attrs)})).v.astype("f8")


@st.composite
def packed_variables(draw):
    dtype = np.dtype(draw(st.sampled_from(["i1", "u1", "i2", "f4"])))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    # Medians and spreads of these are often equal to a sentinel.
    values = rng.choice([-3, -2, -1, 0, 1, 2, 3, 100, -100], (7, 12)).astype(dtype)
    attrs = {draw(st.sampled_from(["_FillValue", "nodata"])): values.flat[0]}
    attrs = attrs if draw(st.booleans()) else {}
    if draw(st.booleans()):
        attrs["missing_value"] = values[1, : draw(st.integers(1, 2))].squeeze().copy()[()]
    optional = {
        "scale_factor": st.sampled_from([0.25, -0.5, 3.0]),
        "add_offset": st.just(273.25),
        "valid_range": st.just(np.array([1, 2], dtype)),
    }
    if dtype.kind != "f":
        optional["_Unsigned"] = st.sampled_from(["true", "false"])
    attrs |= draw(st.fixed_dictionaries({}, optional=optional))
    if "_Unsigned" in attrs and "missing_value" in attrs:
        attrs["_FillValue"] = attrs.pop("nodata", attrs.get("_FillValue", values.flat[0]))
    x = xr.DataArray(values, dims=("t", "x"), attrs=attrs)
    x[:, 0] = attrs.get("_FillValue", attrs.get("nodata", 1))
    return x.chunk(x=6) if draw(st.integers(0, 9)) == 9 else x


@settings(max_examples=120)
@given(packed_variables())
def test_decoding_a_result_gives_the_result_of_the_decoded_input(x):
    for is_directed, call in CALLS:
        if is_directed and x.attrs.get("scale_factor", 1) < 0:
            with pytest.raises(ValueError, match="negative scale_factor"):
                call(x)
            continue
        results = [r if isinstance(r, tuple) else [r] for r in (call(x), call(decoded(x)))]
        for got, want in zip(*results, strict=True):
            np.testing.assert_allclose(decoded(got), want, rtol=1e-5, atol=1e-4)


def test_sentinels():
    gapped = [-9999, -9999, -9999, 10, 20]
    assert fx.nanmedian(line(gapped, "i2", missing_value=-9999)) == 15
    assert fx.nanmedian(line([*gapped, 7, 8], "i2", missing_value=[7, 8], nodata=-9999)) == 15
    assert fx.nanmedian(line(gapped, "i2", _FillValue=-9999), nodata=()) == -9999
    assert fx.nanmedian(line([100, -56, -46], "i1", _Unsigned="true")) == 200
    assert fx.nanmedian(line([100, -56, -46], ">i2", _Unsigned="true"), nodata=-46) == 32790
    assert fx.median(line([1, np.nan, 3], "f8", _FillValue=np.nan)).isnull()
    assert fx.median(line([1, np.nan, 3], "f8", _FillValue=np.nan), nodata=np.nan) == 2


def test_a_sentinel_marks_the_gaps_of_a_result_and_nothing_else():
    x = line([-9, -9, 5], "i2", _FillValue=-9, missing_value=[-9, -8])
    for options, mark in [
        ({}, np.float64("nan")),
        ({"mode": "min"}, np.int16(-9)),
        ({"mode": "min", "nodata": 5}, np.int16(5)),
        ({"fill_value": -8}, np.float64(-8)),
        ({"fill_value": 0, "dtype": "f4"}, np.float32("nan")),
    ]:
        want = dict.fromkeys(x.attrs, mark)
        assert repr(fx.nanmedian(x, **options).attrs) == repr(want)
    assert fx.nanmedian(x, mode="min", nodata=()).attrs == {}


def test_a_spread_has_no_offset_and_no_range():
    x = line([100, 200, 400], "i2", scale_factor=-0.01, add_offset=273.15, valid_min=90, units="K")
    assert fx.nanmad(x).attrs == {"scale_factor": 0.01, "units": "K"}
    assert decoded(fx.nanmad(x)) == 1
    assert fx.nanmad(line([1, 2, 4], "i2", units="days since 2000-01-01")).units == "days"


def test_attributes_that_arithmetic_has_made_false():
    x = line([5, 5, 5, 8, 14], "u2", nodata=0, add_offset=2)
    with xr.set_options(keep_attrs=True):
        shifted, flags = x - 5.0, x > 6
    with pytest.raises(ValueError, match=r"nodata=0.*nodata=\(\)"):
        fx.nanmedian(shifted)
    assert (fx.nanmedian(shifted, nodata=()), fx.nanmedian(shifted, nodata=0)) == (0, 6)
    assert (fx.nanmedian(flags), fx.nanmedian(flags).attrs) == (0, {})


@pytest.mark.parametrize("chunks", [None, 2])
def test_labels_weights_and_flags_have_attributes_too(chunks):
    def lazy(*args, **attrs):
        return line(*args, **attrs).chunk(chunks) if chunks else line(*args, **attrs)

    x = lazy([1, 2, 3, 50], "f8")
    got = fx.group_nanmedian(x, lazy([7, 7, 9, 255], "u1", _FillValue=255, long_name="zone"))
    assert (got.to_series().to_dict(), got.group.attrs) == ({7: 1.5, 9: 3}, {"long_name": "zone"})
    got = fx.group_nanmedian(x, lazy([1, 1, 2, 2], "i2", scale_factor=-0.5))
    assert list(got.to_series().items()) == [(-1, 26.5), (-0.5, 1.5)]
    got = fx.group_nanmedian(x, lazy(["a", "a", "?", "b"], "U1", missing_value="?"))
    assert got.to_series().to_dict() == {"a": 1.5, "b": 50}

    weights = lazy([1, 1, 1, 65535], "u2", _FillValue=65535)
    for each in (weights, xr.decode_cf(weights.to_dataset(name="w")).w):
        assert fx.quantile(x.where(x < 50), 0.5, weights=each, **CDF) == 2
    assert fx.quantile(x, 0.5, weights=lazy([0, 0, 0, 1], "u1", add_offset=9), **CDF) == 3

    assert fx.median(x, where=lazy([0, 1, 1, -1], "i1", _FillValue=-1)) == 2.5
    with pytest.raises(TypeError, match="only 0 and 1"):
        fx.median(x, where=lazy([0, 1, 2, -1], "i1", _FillValue=-1)).compute()


def test_labels_keep_their_type():
    x = line([1, 2, 3, 50], "f8")
    days = pd.date_range("2024-01-01", periods=4, freq="12h", tz="Asia/Tokyo").floor("D")
    levels = pd.Categorical(["mid", "low", "high", None], ["low", "mid", "high"])
    for labels, want in (days, [1.5, 26.5]), (levels, [2, 1, 3]):
        got = fx.group_nanmedian(x.assign_coords(by=("t", labels)), "by").to_series()
        pd.testing.assert_index_equal(
            got.index, pd.Index(labels, name="by").dropna().unique().sort_values()
        )
        assert got.tolist() == want
    pairs = pd.MultiIndex.from_arrays([[2, 1, 2, 1], list("aaab")], names=["year", "site"])
    got = fx.group_nanmedian(
        x.assign_coords(xr.Coordinates.from_pandas_multiindex(pairs, "t")), "t"
    )
    assert list(got.to_series().items()) == [((1, "a"), 2), ((1, "b"), 50), ((2, "a"), 2)]
    assert got.sel(year=1, site="b") == 50


def test_variables_of_pandas_dtypes():
    columns = {
        "whole": pd.array([1, None, 4], "Int64"),
        "coded": pd.Categorical([5, 9, 5]),
        "words": pd.Categorical(list("abc")),
    }
    x = xr.Dataset({name: ("t", column) for name, column in columns.items()})
    assert fx.nanmedian(x).to_pandas().to_dict() == {"whole": 2.5, "coded": 5}
    assert fx.median(x.coded, where=xr.DataArray(pd.array([None, True, False]), dims="t")) == 9
    assert fx.quantile(x.coded, 1, weights=x.whole, **CDF) == 5


def test_through_netcdf(tmp_path):
    rng = np.random.default_rng(0)
    kelvin = xr.DataArray(rng.normal(280, 5, (7, 40)), dims=("t", "x"), name="v")
    kelvin = kelvin.where(rng.random((7, 40)) < 0.7).where(kelvin.x > 0)
    kelvin.encoding = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280, "_FillValue": 0}
    kelvin.to_netcdf(tmp_path / "in.nc", engine="netcdf4")
    raw, plain = (xr.load_dataarray(tmp_path / "in.nc", mask_and_scale=m) for m in (False, True))
    for _, call in CALLS:
        results = [r if isinstance(r, tuple) else [r] for r in (call(raw), call(plain))]
        for got, want in zip(*results, strict=True):
            got.to_netcdf(tmp_path / "out.nc", engine="netcdf4")
            np.testing.assert_allclose(xr.load_dataarray(tmp_path / "out.nc"), want, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_through_geotiff(tmp_path):
    scenes = np.array(
        [[[0, 5, 7], [0, 0, 9]], [[0, 5, 3], [0, 4, 1]], [[0, 5, 2], [0, 0, 2]]], "u2"
    )
    raster = xr.DataArray(scenes, {"band": [1, 2, 3], "y": [15, 5], "x": [5, 15, 25]})
    raster.rio.write_crs(32632).rio.write_nodata(0).rio.to_raster(tmp_path / "in.tif")
    with rioxarray.open_rasterio(tmp_path / "in.tif") as raw:
        for result, want in [
            (fx.nanmedian(raw, "band"), [[None, 5, 3], [None, 4, 2]]),
            (fx.nanmedian(raw, "band", mode="min"), [[None, 5, 3], [None, 4, 2]]),
            (fx.nanmad(raw, "band"), [[None, 0, 1], [None, 0, 1]]),
        ]:
            result.rio.to_raster(tmp_path / "out.tif")
            with rasterio.open(tmp_path / "out.tif") as file:
                assert (file.read(1, masked=True).tolist(), file.crs.to_epsg()) == (want, 32632)
