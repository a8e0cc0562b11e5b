"""`fastgrad.numpy`, under the installed NumPy's own tests and beside NumPy itself."""

import importlib
import inspect
import itertools
import pickle
import types
import warnings
from unittest import mock

import numpy as np
import pytest

import fastgrad.numpy

NAMES = fastgrad.numpy.__all__
OURS = {name: getattr(fastgrad.numpy, name) for name in NAMES}


def numpys_tests(name):
    """That module of NumPy's, where `np.median` and the other five are ours."""
    with mock.patch.multiple(np, **OURS):  # for what it keeps as parameters
        module = importlib.import_module(f"numpy.lib.tests.{name}")
    module.np = types.ModuleType("numpy")
    vars(module.np).update(vars(np), **OURS)
    return module


_base, _nan = numpys_tests("test_function_base"), numpys_tests("test_nanfunctions")
TestMedian, TestNanMedian = _base.TestMedian, _nan.TestNanFunctions_Median
TestPercentile, TestNanPercentile = _base.TestPercentile, _nan.TestNanFunctions_Percentile
TestQuantile, TestNanQuantile = _base.TestQuantile, _nan.TestNanFunctions_Quantile
TestSignatureMatch = _nan.TestSignatureMatch


@pytest.fixture
def answered(monkeypatch):
    """The results that the kernels gave, and NumPy did not."""
    results, deliver = [], fastgrad.numpy._answers._delivered

    def noting(*arguments):
        results.append(deliver(*arguments))
        return results[-1]

    monkeypatch.setattr(fastgrad.numpy._answers, "_delivered", noting)
    return results


def outcome(function, *args, **kwargs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            return type(error), str(error)
    return result, [str(warning.message) for warning in caught]


def assert_as_numpy(name, *args, **kwargs):
    (got, said), (want, expected) = (
        outcome(f, *args, **kwargs) for f in (OURS[name], vars(np)[name])
    )
    assert (type(got), said) == (type(want), expected)
    if isinstance(want, type):
        assert got is want
    elif np.asarray(want).dtype.kind == "f":
        assert (got.dtype.name, got.shape) == (want.dtype.name, want.shape)
        np.testing.assert_allclose(got, want, rtol=1e-6)
    else:
        assert repr(got) == repr(want)


def cube(dtype):
    x = np.random.default_rng(0).integers(0, 100, (3, 4, 6)).astype(dtype)
    if x.dtype.kind == "f":
        x[1, 2, 3] = x[2, :, 1] = x[0, 0] = np.nan
    return x


def test_numpys_tests_reach_the_kernels(answered):
    TestMedian().test_basic()
    TestNanQuantile().test_basic()
    assert len(answered) > 8


@pytest.mark.parametrize("name", NAMES)
def test_signatures_and_pickles(name):
    assert inspect.signature(OURS[name]) == inspect.signature(vars(np)[name])
    assert pickle.loads(pickle.dumps(OURS[name])) is OURS[name]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["i2", "f4", ">f8"])
def test_dtypes_shapes_and_warnings(answered, name, dtype):
    qs = [0.25, 1, np.float32(0.75), [0, 1], [0.5, 0.125]]
    options = [{"q": q, "method": method} for q in qs for method in ("linear", "inverted_cdf")]
    calls = [*itertools.product([{}] if "median" in name else options, [None, 1, (0, 2), -1])]
    for i, (more, axis) in enumerate(calls):
        assert_as_numpy(name, a=cube(dtype), axis=axis, keepdims=i % 3 == 0, **more)
    assert len(answered) >= 0.9 * len(calls)


@pytest.mark.parametrize("name", ["median", "nanmedian", "quantile", "nanpercentile"])
def test_what_goes_to_numpy(answered, name):
    class Subclass(np.ndarray):
        pass

    x, q = cube("f8")[1], () if "median" in name else (0.5,)
    for a in (x.view(Subclass), np.ma.masked_less(x, 30), x[:0], x[0] + 1j, "text", [[1], [1, 2]]):
        assert_as_numpy(name, a, *q)
    for dtype in ("m8[s]", "O", "g" if np.dtype("g") != "f8" else "c8"):
        assert_as_numpy(name, cube("i8").astype(dtype), *q, axis=0)
    for options in ({"axis": 2}, {"axis": (0, 0)}, {"out": np.empty(9)}, {"where": True}):
        assert_as_numpy(name, x, *q, **options)
    assert not answered


def test_bad_quantiles_and_weights_raise_numpys_errors():
    x = [1.0, np.nan, 3.0]
    for name in NAMES[2:]:
        for q in (-1, 101, np.nan, [], [[0.5]], [[[0.5]]], "half", None):
            assert_as_numpy(name, x, q)
        assert_as_numpy(name, x, 0.5, method="mean")
        for weights in ([1, 1, 3], [1, -1, 1], [0, 0, 0], [1, 1], [1, 1, np.inf]):
            assert_as_numpy(name, x, 0.5, method="inverted_cdf", weights=weights)
        assert_as_numpy(name, x, 0.5, weights=[1, 1, 1])


def test_out_and_overwrite_input(answered, tmp_path):
    np.save(tmp_path / "x.npy", np.array([[1, 2**-30], [3, 1]], "f4"))
    x, out = np.load(tmp_path / "x.npy", mmap_mode="r"), np.empty(2)
    assert fastgrad.numpy.median(x, 0, out, True) is out
    assert out.tolist() == [2, 0.5 + 2**-31]
    assert fastgrad.numpy.nanpercentile(x, 25, 0, out) is out
    assert out[0] == 1.5
    assert len(answered) == 2


def test_values_differ_only_where_numpy_goes_wrong():
    assert fastgrad.numpy.median(np.full(2, 3e38, "f4")) == np.float32(3e38)
    assert fastgrad.numpy.quantile([1, np.inf], 0.5) == np.inf
    assert fastgrad.numpy.percentile(np.array([-100, 100], "i1"), 50) == 0


def test_a_sea_of_nans_does_not_take_a_warning_each():
    _, said = outcome(fastgrad.numpy.nanmedian, np.full((3, 5000), np.nan), 0)
    assert said == ["All-NaN slice encountered"] * 1000


@pytest.mark.skipif(np.__version__ < "2", reason="the tests' astropy needs NumPy 2")
@pytest.mark.parametrize("axis", [None, 0])
def test_as_astropys_cenfunc(answered, axis):
    import astropy.units as u
    from astropy.stats import sigma_clip

    x = np.random.default_rng(0).standard_t(2, (40, 30)) * u.m
    got, want = (
        sigma_clip(x, axis=axis, cenfunc=f, masked=False)
        for f in (fastgrad.numpy.nanmedian, np.nanmedian)
    )
    assert got.unit == u.m
    np.testing.assert_array_equal(got, want)
    assert {result.unit for result in answered} == {u.m}


@pytest.mark.parametrize("a", [np.array(8.0), np.array(8), 8.0], ids=repr)
def test_an_array_with_no_axes(a):
    for keepdims in False, True:
        for name in "median", "nanmedian":
            assert_as_numpy(name, a, keepdims=keepdims)
        for name in "quantile", "nanpercentile":
            assert_as_numpy(name, a, 0.5, keepdims=keepdims)


def test_closest_observation_is_that_of_the_installed_numpy():
    assert_as_numpy("quantile", np.arange(4.0), np.arange(9) / 8, method="closest_observation")
