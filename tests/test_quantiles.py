"""Methods, weights and times: NumPy's results, and each tuned path for weights."""

import astropy.units as u
import numpy as np
import pandas as pd
import pytest

import fastgrad
from tests import reference
from tests.arrays import BFLOAT16, LAYOUTS, Maker, assert_same, skip_if_numpy_differs
from tests.devices import Host
from tests.paths import THREADS
from tests.table import QUANTILE_ERRORS, weighted_samples

host = Host()
PATHS = {
    "narrow": {"PANEL_BYTES": 2**9, "NARROWED_QUANTILES": 99},
    "sorted": {"NARROWED_QUANTILES": 0},
    "shared": {"SHARED_LENGTH": 0, "WEIGHED_BITS": 3},
}
CDF = {"method": "inverted_cdf"}
Q = [0, 0.001, 0.25, 0.5, 0.7, 1]


@pytest.mark.parametrize("method", reference.METHODS)
def test_every_method_equals_numpy(method):
    skip_if_numpy_differs(method)
    q = np.r_[np.arange(41) / 40, 1 / 3, 0.001]
    for n in range(1, 42):
        x = np.random.default_rng(n).permutation(n) * 1.0
        got, want = fastgrad.quantile(x, q, method=method), np.quantile(x, q, method=method)
        np.testing.assert_allclose(got, want, rtol=1e-14)
    picks = {"lower", "higher", "nearest", "inverted_cdf", "closest_observation"}
    got = fastgrad.quantile(np.arange(5, dtype="i2"), 0.3, method=method)
    assert got.dtype == ("i2" if method in picks else "f8")


@pytest.mark.parametrize("path", PATHS)
def test_weighted_paths_on_the_table(tune, path):
    tune(**PATHS[path], **THREADS, PLAIN_SUM=-1)
    for name in ("quantile", "nanquantile"):
        for args, kwargs in weighted_samples(Maker("f4")):
            host.check(name, *args, **kwargs, computed=True)
        for error, words, (args, kwargs) in QUANTILE_ERRORS:
            with pytest.raises(error, match=words):
                host.call(name, *args, **kwargs)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("dtype", ["u1", BFLOAT16, ">f4", "f8", "u8", "m8[s]"], ids=str)
def test_weighted_paths_on_longer_slices(tune, path, dtype):
    tune(**PATHS[path], **THREADS, PLAIN_SUM=-1)
    make = Maker(np.dtype(dtype).newbyteorder("="))
    for shape, axis in [((3, 2500), 1), ((70, 11), 0), ((9, 2, 30), (2, 0))]:
        x, weights = make.ordered(*shape).astype(dtype), make.rng.integers(0, 4, shape)
        host.check("nanquantile", x, Q, axis, weights=weights, return_index=True, **CDF)
        missing = {"where": make.mask(*shape), "nodata": 0, "return_index": True}
        weights = LAYOUTS["reversed"](weights.astype(">f4"))
        host.check("nanquantile", x, 0.5, axis, weights=weights, **missing, **CDF)


@pytest.mark.parametrize("n", [5000, 200_001])
def test_whole_weights_count_as_repeats(n):
    """With ties, and with clusters that are too tight for one histogram."""
    rng, ramp = np.random.default_rng(0), np.arange(n, dtype="f8")
    clustered = np.where(ramp % 50 == 0, 1e300, 1 + rng.random(n) * 1e-9)
    weights = rng.integers(0, 4, n)
    for x in (ramp, -ramp, ramp * 0, ramp % 2, clustered, 2.0 ** (ramp % 1000)):
        got, index, _ = fastgrad.quantile(x, Q, weights=weights, return_index=True, **CDF)
        repeated = np.repeat(np.arange(n, dtype="i8"), weights)
        want, at, _ = fastgrad.quantile(x[repeated], Q, return_index=True, **CDF)
        assert_same((got, index), (want, repeated[at]), computed=True)


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy has weights from 2.0 on")
@pytest.mark.parametrize(
    ("shape", "axis"), [((7,), 0), ((300, 200), 1), ((25, 30, 20), (2, 0)), ((300_000,), None)]
)
def test_weights_equal_numpy(shape, axis):
    rng = np.random.default_rng(0)
    x, weights, q = rng.standard_normal(shape), rng.random(shape), [0.01, 0.5, 0.9]
    for each in (weights, weights[:, 0].T if x.ndim == 3 else weights.reshape(-1, shape[-1])[0]):
        want = np.quantile(x, q, axis, weights=each, **CDF)
        assert_same(fastgrad.quantile(x, q, axis, weights=each, **CDF), want)


@pytest.mark.parametrize("weight", [0.01, 0.1, 1 / 3, 7, 1e300, 1e-310, 5e-324])
@pytest.mark.parametrize(("rows", "n"), [(1, 100), (30, 100), (2, 140_000)])
def test_equal_weights_pick_as_ones(weight, rows, n):
    x = np.tile(np.arange(float(n)), (rows, 1))
    for q in ([0.7], np.linspace(0, 1, 11), np.linspace(0, 1, 41)):
        want = np.searchsorted(np.arange(1, n + 1) / n, q)
        assert (want == fastgrad.quantile(x, q, 1, weights=np.full(n, weight), **CDF).T).all()


def awkward_weights(rng, n):
    counts = rng.integers(0, 4, n) + (np.arange(n) == 0)
    yield from (counts / counts.sum(), counts / 10, counts * 5e-324, counts * 2.0**43 + 1)
    yield from (np.exp(rng.normal(0, 30, n)), np.full(n, 1 / n), np.ones(n), rng.random(n, "f4"))
    yield np.where(np.arange(n) == n // 3, 1e200, counts * 1e-200)


@pytest.mark.parametrize("path", [*PATHS, "plain"])
@pytest.mark.parametrize("n", [3, 64, 250, 2500])
def test_a_pick_on_a_step_is_the_same_on_every_path(tune, path, n):
    tune(**PATHS.get(path, {}), **THREADS, PLAIN_CALL=np.inf if path == "plain" else -1)
    rng = np.random.default_rng(n)
    x = rng.permutation(n).astype("f4")
    for weights in awkward_weights(rng, n):
        sums = np.cumsum(weights[x.argsort()], dtype="f8")
        steps = rng.choice(sums / sums[-1], 4)
        q = [0, 1, *steps, *np.nextafter(steps, 1), *steps - steps * (steps - 1) * 2.0**-43]
        host.check("quantile", x, q, weights=weights, **CDF)


def test_the_plain_loop_sorts_large_arrays_by_halves(tune, monkeypatch):
    tune(PLAIN_CALL=np.inf)
    monkeypatch.setattr("fastgrad._cpu.weighted_quantile._SORTED_AT_ONCE", 9)
    make = Maker("f4")
    x, weights = make.ordered(5, 77), make.rng.integers(0, 4, 77)
    host.check("nanquantile", x, Q, 1, weights=weights, return_index=True, **CDF)


def test_shares_of_a_whole_pick_as_their_counts(device):
    counts, q = np.array([[2, 3, 5, 0], [1, 2, 3, 4], [3, 3, 1, 3]]), np.arange(11) / 10
    x = np.tile(np.arange(4.0), (3, 1))
    want = device.call("quantile", x, q.tolist(), 1, weights=counts, **CDF)
    assert want[:, 0].tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 2]
    assert_same(device.call("quantile", x, q.tolist(), 1, weights=counts / 10, **CDF), want)


def test_whole_weights_are_exact_up_to_the_last_unit(device):
    x, weights = np.arange(4.0), np.array([2**52 - 2, 1, 1, 2**52 - 1])
    q = (np.cumsum(weights) / weights.sum()).tolist()
    assert device.call("quantile", x, q, weights=weights, **CDF).tolist() == [0, 1, 2, 3]


def test_weights_with_masks_and_units():
    x = np.ma.masked_greater([[1.0, 2.0, 99.0], [99.0, 99.0, 99.0]], 50)
    assert fastgrad.quantile(x, 0.5, 1, weights=[1, 2, -1], **CDF).tolist() == [2, None]
    assert fastgrad.quantile([1, 2] * u.m, 0.5, weights=[1, 2], **CDF) == 2 * u.m


@pytest.mark.parametrize("method", ["lower", "higher", "nearest", "inverted_cdf"])
def test_times_equal_numpy(method):
    ticks = np.random.default_rng(0).integers(-(10**17), 10**17, (50, 3000))
    for x in (ticks.view("m8[ns]"), ticks.view("M8[ns]")):
        want = np.quantile(ticks, Q, 0, method=method).view(x.dtype)
        assert_same(fastgrad.quantile(x, Q, 0, method=method), want)


def test_times_equal_pandas():
    days = pd.Series(pd.to_datetime(["2024-01-01", None, "2024-01-04", "2024-03-01", "2024-01-02"]))
    assert fastgrad.nanmedian(days) == days.median()
    assert fastgrad.nanquantile(days - days[0], 0.25) == (days - days[0]).quantile(0.25)
    assert np.isnat(fastgrad.median(days))
    labels = np.array([0, 0, 1, 1, 0])
    want = days.groupby(labels).agg(pd.Series.median)  # before pandas 3, its own counts a NaT
    assert_same(fastgrad.group_nanmedian(days, labels), want.to_numpy())
