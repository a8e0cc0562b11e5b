"""Windows by coordinate and by label, and the moving MAD, beyond the table."""

import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from xarray import groupers
from xarray.testing import assert_allclose, assert_identical

import fastgrad
import fastgrad.xarray as fx
from tests.arrays import Maker, assert_same
from tests.chunked import Chunked
from tests.costs import memory_of
from tests.devices import Host
from tests.paths import THREADS, hostile_rows
from tests.table import BY_NAME

host, rng = Host(), np.random.default_rng


@pytest.fixture(autouse=True)
def tuned_engine(monkeypatch):
    host.force_path(monkeypatch)


def readings(n):
    """Gappy values, at times that come in bursts."""
    gaps = np.where(np.arange(n) // 700 % 3, rng(1).integers(0, 3, n), rng(2).zipf(1.5, n) % 9999)
    values = np.where(rng(3).random(n) < 0.1, np.nan, rng(4).normal(size=n))
    return pd.Series(values, gaps.cumsum().astype("M8[s]"))


@pytest.mark.parametrize("closed", ["right", "left", "both", "neither"])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("seconds", [8, 600, 10**6])
def test_windows_by_time_equal_pandas(tune, pretend_threads, closed, center, seconds):
    tune(**THREADS, LEAP_CELLS=999)
    pretend_threads(3)
    series, how = readings(20_000), {"closed": closed, "center": center}
    window = datetime.timedelta(seconds=seconds)
    want = series.rolling(window, min_periods=2, **how).median().to_numpy()
    assert_same(fastgrad.move_median(series, window, 2, by=series.index, **how), want, True)


@pytest.mark.parametrize("spread", [1, 2**55])
def test_windows_by_label_equal_pandas(spread):
    series, labels = readings(9000), rng(5).zipf(1.3, 9000) % 200 * spread
    table = pd.DataFrame({"x": series.to_numpy(), "t": series.index.tz_localize("UTC")})
    groups, back = table.groupby(labels), np.argsort(np.argsort(labels, kind="stable"))
    want = groups.rolling(6, 2, center=True)["x"].median().to_numpy()[back]
    assert_same(fastgrad.move_median(table.x, 6, 2, labels=labels, center=True), want, True)
    want = groups.rolling("5min", on="t")["x"].quantile(0.3, "lower").to_numpy()[back]
    got = fastgrad.move_quantile(
        table.x, 0.3, pd.Timedelta("5min"), by=table.t, labels=labels, method="lower"
    )
    assert_same(got, want, True)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u2"])
@pytest.mark.parametrize("window", [2, 7, 20, 64, 301])
def test_the_moving_mad_has_the_bits_of_nanmad(tune, dtype, window):
    tune(LEAP_CELLS=999)
    for row in hostile_rows(dtype, 1500):
        want = fastgrad.nanmad(sliding_window_view(row, window), 1, scale="normal")
        for series in {}, {"labels": np.zeros(len(row), int)}:
            got = fastgrad.move_mad(row, window, 1, scale="normal", **series)
            assert_same(got[window - 1 :], want, True)


@pytest.mark.parametrize("closed", ["right", "left"])
def test_both_ways_to_a_mad_agree_on_bursts(tune, closed):
    series, found = readings(9000), []
    times = series.index.to_numpy().astype("M8[s]").view("i8")
    for longest in 0, 200:
        tune(SORTED_SPAN=longest, LEAST_SPAN=5)
        found.append(fastgrad.move_mad(series.to_numpy().round(1), 9, by=times, closed=closed))
    assert_same(*found, True)


def test_times_that_are_wrong():
    x, days = np.ones(3), np.arange(3).astype("M8[D]")
    for error, words, window, by in [
        (TypeError, "expected a timedelta", 2, days),
        (TypeError, "fixed length", np.timedelta64(1, "M"), days),
        (ValueError, "positive length", np.timedelta64("NaT", "s"), days),
        (ValueError, "holds a NaT", np.timedelta64(1, "D"), np.array(["NaT", 1, 2], "M8[D]")),
    ]:
        with pytest.raises(error, match=words):
            fastgrad.move_median(x, window, by=by)
    with pytest.raises(TypeError, match="by has dtype object"):
        fastgrad.move_median(x, datetime.timedelta(1), by=days.tolist())
    unlabelled = fastgrad.move_median(x, 2, by=[5, np.nan, 6], labels=[0, -1, 0])
    assert_same(unlabelled, np.array([1, np.nan, 1]), True)


def test_masked_arrays_get_masked_windows():
    x = np.ma.MaskedArray([1, 9, 2, 7, 3], [0, 1, 0, 0, 1])
    assert fastgrad.move_median(x, 2, 1, labels=[0, 1, 0, 1, 2]).tolist() == [1, None, 1.5, 7, None]
    assert fastgrad.move_mad(x, 2).tolist() == [None, None, None, 2.5, None]
    assert fastgrad.move_quantile(x, [0, 1], 2)[:, 3].tolist() == [2, 7]


def test_missing_labels_have_no_values():
    for labels in np.ma.masked_equal([1, 2, 1], 2), pd.array([1, None, 1], "Int64"):
        assert_same(
            fastgrad.move_median([1, 9, 2], 2, 1, labels=labels), np.array([1, np.nan, 1.5])
        )


def test_a_habit_sees_its_times_change():
    x, by = rng(0).normal(size=3000), np.arange(3000)
    for step in [1] * 40 + [2]:
        by[:] = np.arange(3000) * step
        assert_same(fastgrad.move_mad(x, 6, by=by), fastgrad.move_mad(x, 6 // step, 1), True)


@pytest.mark.parametrize("name", ["move_median", "move_quantile", "move_mad"])
def test_on_dask(name):
    for args, options in BY_NAME[name].samples(Maker("f4")):
        Chunked(2).check(name, *args, **options, computed=True)


@pytest.fixture
def daily():
    time = pd.date_range("2001-01-01", "2004-12-31")
    time = time[(time.month != 3) | (time.year != 2002)]
    station = ("time", rng(1).choice(["b", "a", "c"], len(time)))
    return xr.DataArray(
        rng(0).normal(size=(len(time), 3)), {"time": time, "station": station}, ("time", "x")
    )


def test_xarray_takes_names(daily):
    week, table = np.timedelta64(7, "D"), daily.to_pandas()
    assert_identical(
        fx.move_median(daily, week, dim="time"), daily.copy(data=table.rolling("7D").median())
    )
    want = table.groupby(daily.station.values).rolling("7D").median().droplevel(0).sort_index()
    got = fx.move_quantile(daily.chunk(time=99), [0.5], week, by="time", labels="station")
    assert_allclose(got.sel(quantile=0.5, drop=True), daily.copy(data=want))


def test_xarray_counts_time_in_its_calendar():
    pytest.importorskip("cftime")
    time = xr.date_range("2000-02-27", periods=3, calendar="noleap", use_cftime=True)
    got = fx.move_median(xr.DataArray([1, 9, 2], {"time": time}), datetime.timedelta(2))
    assert got.values.tolist() == [1, 5, 5.5]


GROUPERS = {
    "months": lambda: {"time": groupers.TimeResampler("MS")},
    "unique": lambda: {"time.month": groupers.UniqueGrouper()},
    "bins": lambda: {"time.dayofyear": groupers.BinGrouper([5, 50, 300, 400, 500])},
    "seasons": lambda: {"time": groupers.SeasonGrouper(["DJFM", "MAMJ", "JJAS", "SOND"])},
    "each season": lambda: {"time": groupers.SeasonResampler(["DJF", "MAM", "JJA", "SON"])},
}


@pytest.mark.parametrize("name", GROUPERS)
@pytest.mark.parametrize("chunks", [None, 200])
def test_groupers_equal_xarray(daily, name, chunks):
    if "season" in name and not hasattr(groupers, "SeasonGrouper"):
        pytest.skip("needs xarray 2025.6")
    got = fx.group_nanmedian(daily.chunk(time=chunks) if chunks else daily, GROUPERS[name]())
    with xr.set_options(use_flox=False, use_numbagg=False, use_bottleneck=False):
        assert_identical(got, daily.groupby(GROUPERS[name]()).median().transpose(*got.dims))


@pytest.mark.parametrize("window", [1, 4, 31])
def test_groups_with_a_window_equal_xarray(daily, window):
    kept = daily.station != "c"
    windows = daily.where(kept).rolling(time=window, center=True).construct("w")
    want = windows.groupby("time.dayofyear").quantile(0.9, ["time", "w"])
    assert_allclose(
        fx.group_nanquantile(daily, 0.9, "time.dayofyear", window=window, where=kept), want
    )


def test_groups_with_a_window_copy_nothing():
    time = pd.date_range("2001-01-01", periods=3650)
    x = xr.DataArray(rng(0).random((3650, 2000), "f4"), {"time": time}, ("time", "x"))
    assert memory_of(lambda: fx.group_nanmedian(x, "time.dayofyear", window=31))[0] < x.nbytes / 2
