"""The robust statistics: each tuned path, their accuracy, and astropy's and SciPy's results."""

import math
from fractions import Fraction

import astropy.stats
import astropy.units as u
import numpy as np
import pytest
import scipy.stats

import fastgrad
from tests.arrays import BFLOAT16, Maker, assert_same
from tests.costs import memory_of
from tests.devices import HOSTS, Host
from tests.paths import SELECTIONS, THREADS
from tests.table import ROBUST_ROWS, noisy

host = Host()
PATHS = {name: SELECTIONS[name] for name in ("lanes", "rows", "brackets", "narrow brackets")}
PATHS["one by one"] = {**PATHS["brackets"], "ALONE_LENGTH": 0}
CALLS = {
    "nanmad": {},
    "trimmed_mean": {"trim": 0.2},
    "sigma_clipped_stats": {"sigma": 2, "return_bounds": True},
}
on_both_hosts = pytest.mark.parametrize("device", HOSTS, ids=lambda d: d.name, indirect=True)


@pytest.fixture(params=PATHS)
def path(request, tune, monkeypatch):
    host.force_path(monkeypatch)
    tune(**PATHS[request.param], **THREADS)


def test_paths_on_the_table(path):
    for row in ROBUST_ROWS:
        for args, kwargs in row.samples(Maker("f4")):
            host.check(row.name, *args, **kwargs, computed=True)


@pytest.mark.parametrize("dtype", ["u2", BFLOAT16, ">f4", "f8", "u8"], ids=str)
def test_paths_on_longer_slices(path, dtype):
    make = Maker(np.dtype(dtype).newbyteorder("="))
    for shape, axis in [((11, 131), 1), ((300, 13), 0), ((3, 5, 70), (0, 2)), ((2, 2100), 1)]:
        plain, odd = noisy(make, *shape).astype(dtype), make.ordered(*shape).astype(dtype)
        for name, options in CALLS.items():
            host.check(name, plain.T[::-1].T, axis=axis, **options)
            host.check(name, odd, axis=axis, where=make.mask(*shape), nodata=0, **options)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", ">i2", "f2"])
def test_histograms(tune, dtype):
    tune(**PATHS["one by one"], **THREADS)
    make = Maker(np.dtype(dtype).newbyteorder("="))
    x, where = make.ordered(3, 40, 50).astype(dtype), make.mask(3, 1, 50)
    where[1] = False
    for name, options in CALLS.items():
        host.check(name, x, axis=(1, 2), where=where, nodata=1, **options)
    host.check("sigma_clipped_stats", x, stdfunc="mad_std", return_bounds=True)


def digested_samples():
    rng = np.random.default_rng(0)
    noise = rng.standard_normal(100_000)
    yield noise.astype("f4")
    yield np.sort(noise) + 1e6
    yield np.where(noise > 2.5, np.inf, noise)
    yield np.where(noise > -3.5, np.nan, noise)
    yield (noise * 3).round().astype("i4")
    yield np.zeros_like(noise)
    yield rng.standard_t(5, 100_000).astype("f4")
    yield -rng.exponential(1, 100_000)


def test_digests_give_the_bits_of_passes(tune):
    def results():
        return [
            fastgrad.sigma_clipped_stats(x, **options, return_bounds=True)
            for x in digested_samples()
            for options in (
                {},
                {"sigma": 2.7, "maxiters": None, "cenfunc": "mean"},
                {"sigma_lower": 2.6, "sigma_upper": 4, "stdfunc": "mad_std"},
                {"sigma_lower": 0.5, "sigma_upper": 4},
            )
        ]

    tune(ALONE_LENGTH=2**60)
    want = results()
    for sigmas in (4.0, 0.1):
        tune(ALONE_LENGTH=0, BRACKET_SIGMAS=sigmas)
        for got, wanted in zip(results(), want, strict=True):
            assert_same(got, wanted)


def test_a_digest_spares_the_passes_of_later_rounds(monkeypatch):
    from fastgrad._cpu.fast.launch import Launch

    x, bodies, call = np.random.default_rng(0).standard_normal(2**20), [], Launch.__call__
    monkeypatch.setattr(
        Launch, "__call__", lambda self, *a: bodies.append(self.body.name) or call(self, *a)
    )
    fastgrad.sigma_clipped_stats(x)
    assert (bodies.count("sift"), bodies.count("tally_chunks")) == (1, 2)


def test_a_cut_is_bracketed_at_the_first_try(tune, monkeypatch):
    from fastgrad._cpu.fast.select import brackets

    monkeypatch.setattr(brackets.secrets, "randbits", None)
    x = np.random.default_rng(0).permutation(np.r_[0:200_000, [np.nan] * 100_000])
    for trim in (0.0, 0.1, 0.499, 3, 99_999):
        assert fastgrad.trimmed_mean(x, trim) == 99_999.5


@on_both_hosts
def test_means_and_stds_against_fractions(device):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal(3000)
    for x in [noise, noise + 1e15, noise * 1e300, noise * 1e-300, np.exp(20 * noise), noise[:7]]:
        values = list(map(Fraction, x))
        mean, size = sum(values) / len(x), sum(map(abs, values)) / len(x)
        variance = sum((value - mean) ** 2 for value in values) / len(x)
        got = fastgrad.sigma_clipped_stats(x, sigma=math.inf)
        assert abs(Fraction(got.mean) - mean) < size / 10**15
        assert abs(Fraction(got.std) ** 2 / variance - 1) < 1e-15
        kept = sorted(values)[2:-2]
        error = Fraction(fastgrad.trimmed_mean(x, 2)) - sum(kept) / len(kept)
        assert abs(error) < sum(map(abs, kept)) / len(kept) / 10**15


@on_both_hosts
def test_an_outlier_leaves_no_trace(device):
    x = np.random.default_rng(0).random(40)
    want = fastgrad.sigma_clipped_stats(x)
    assert fastgrad.sigma_clipped_stats(np.r_[x, 1e30]) == want
    assert fastgrad.trimmed_mean(np.r_[-1e300, x, 1e30], 1) == pytest.approx(want.mean, rel=1e-15)
    for value in (0.1, 1e308, 5e-324):
        assert fastgrad.sigma_clipped_stats([value] * 7) == (value, value, 0)
        assert fastgrad.trimmed_mean([value] * 7, 0.2) == value


@on_both_hosts
@pytest.mark.parametrize("cenfunc", ["median", "mean"])
@pytest.mark.parametrize("stdfunc", ["std", "mad_std"])
@pytest.mark.filterwarnings("ignore:Input data contains invalid")
def test_as_astropy(device, cenfunc, stdfunc):
    rng = np.random.default_rng(0)
    x = rng.standard_t(2, (30, 400))
    x[rng.random(x.shape) < 0.05] = np.nan
    x[0, :9] = np.inf
    for more in ({}, {"sigma_lower": 1, "sigma_upper": 2.5, "maxiters": None}, {"maxiters": 1}):
        options = {"axis": 0, "cenfunc": cenfunc, "stdfunc": stdfunc, **more}
        got = fastgrad.sigma_clipped_stats(x, **options, return_bounds=True)
        clipped, *bounds = astropy.stats.sigma_clip(x, **options, return_bounds=True)
        want = *astropy.stats.sigma_clipped_stats(x, **options), clipped.count(0), *bounds
        known = ~np.isnan(bounds[0])  # where a round drops all, astropy before 8 keeps all
        assert known.mean() > 0.9
        np.testing.assert_allclose(np.array(got)[:, known], np.array(want)[:, known], 1e-11, 1e-14)


def test_an_entry_comes_back_when_the_last_bounds_hold_it():
    """As astropy's along an axis. Without one, astropy leaves it out."""
    x, options = np.array([0.0, 1, 6, 7, 8, 8, 17]), {"sigma_lower": 0.5, "sigma_upper": 3}
    got = fastgrad.sigma_clipped_stats(x, **options)
    assert got.mean == (6 + 7 + 8 + 8 + 17) / 5
    np.testing.assert_allclose(got, astropy.stats.sigma_clipped_stats(x, axis=0, **options))
    assert astropy.stats.sigma_clipped_stats(x, **options)[0] == (7 + 8 + 8 + 17) / 4


@on_both_hosts
def test_as_scipy_and_as_two_medians(device):
    x = np.random.default_rng(0).standard_t(2, (37, 50))
    for trim in (0.0, 0.1, 0.25, 0.49):
        want = scipy.stats.trim_mean(x, trim, 0)
        np.testing.assert_allclose(fastgrad.trimmed_mean(x, trim, 0), want, 1e-12, 1e-15)
    want = scipy.stats.median_abs_deviation(x, 1, scale="normal")
    assert_same(fastgrad.nanmad(x, 1, scale="normal"), want)
    times = 1_700_000_000_000_000_001 + np.random.default_rng(0).integers(0, 3000, (4, 200))
    for y in (x.astype("f4"), times):
        deviations = abs(y - fastgrad.nanmedian(y, 0, keepdims=True))
        assert_same(fastgrad.nanmad(y, 0), fastgrad.nanmedian(deviations, 0))


@on_both_hosts
def test_masked_arrays(device):
    x = np.ma.masked_equal([[1, 2, 7, -9], [-9, -9, -9, -9], [-9, 3, -9, 5]], -9)
    assert fastgrad.nanmad(x, 1).tolist() == [1, None, 1]
    assert fastgrad.nanmad(x[1]) is np.ma.masked
    assert fastgrad.trimmed_mean(x, 1, 1).tolist() == [2, None, None]
    found = fastgrad.sigma_clipped_stats(x, 1, where=x != 7, return_bounds=True)
    assert [each.tolist() for each in found[:3]] == [[1.5, None, 4]] * 2 + [[0.5, None, 1]]
    assert_same(
        found[3:], (np.array([2, 0, 2], "i8"), np.array([0, np.nan, 1]), np.array([3, np.nan, 7]))
    )
    assert type(found.count) is type(found.lower) is np.ndarray
    grad = fastgrad.trimmed_mean_grad(np.ones(3), x.astype("f4"), 0, 1)
    assert_same(grad[1:], np.array([[0, 0, 0, 0], [0, 0.5, 0, 0.5]], "f4"))
    opposite = np.ma.array([-np.inf, np.inf])  # they have values, though no median
    assert np.isnan(fastgrad.nanmad(opposite))


def test_quantities():
    x = [1, 3] * 6 * u.m
    assert (fastgrad.nanmad(x), fastgrad.trimmed_mean(x, 1)) == (1 * u.m, 2 * u.m)
    found = fastgrad.sigma_clipped_stats(x, return_bounds=True)
    assert found == (2 * u.m, 2 * u.m, 1 * u.m, 12, -1 * u.m, 5 * u.m)
    grad = fastgrad.sigma_clipped_stats_grad((6.0, None, None), x, found.lower, 200 * u.cm)
    assert_same(grad, np.array([1.0, 0] * 6))


def test_times_are_refused():
    with pytest.raises(TypeError, match="x has dtype timedelta64"):
        fastgrad.nanmad(np.ones(3, "m8[s]"))


@pytest.mark.parametrize("dtype", [">f4", "u2"])
@pytest.mark.parametrize("axis", [0, 2, None])
def test_scratch_is_small(dtype, axis):
    x = np.random.default_rng(0).integers(0, 30000, (16, 1024, 4096), "u2").astype(dtype)
    for name, options in CALLS.items():
        peak, kept, _ = memory_of(lambda: getattr(fastgrad, name)(x, axis=axis, **options))  # noqa: B023
        assert peak - kept < x.nbytes / 20
