"""What a block changes, for how long and for whom, and what it reports."""

import inspect
import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import bottleneck
import numba
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage, signal, stats
from scipy.ndimage import median_filter

import fastgrad
import fastgrad.numpy
from fastgrad._accelerate import blocks, gains, seams
from tests.processes import run

STACK = np.random.default_rng(0).standard_normal((25, 64, 128))
LINE = STACK.ravel()


def test_large_calls_are_taken_and_small_ones_left():
    with fastgrad.accelerate() as report:
        assert "no call" in str(report)
        found = np.nanmedian(STACK, 0), np.median(list(STACK), 0)
        np.median([1, 2])
        np.median([3, 4])
        np.median(LINE + 1j)
    np.testing.assert_array_equal(found, [np.median(STACK, 0)] * 2)
    assert report.taken == {"numpy.nanmedian": 1, "numpy.median": 1}
    assert report.left == {"numpy.median": 3}
    assert str(report).splitlines()[1].split(None, 3) == [
        "numpy.median",
        "1",
        "3",
        "too small to gain",
    ]


def test_an_unknown_name():
    with pytest.raises(ValueError, match="'polars'; expected one of 'numpy'"):
        fastgrad.accelerate("numpy", "polars")


def state():
    functions = np.median.__wrapped__, np.ma.median, median_filter, stats.median_abs_deviation
    loops = pd._libs.window.aggregations.roll_median_c, pd._libs.groupby.group_median_float64
    return [each.__code__ for each in functions], loops, bottleneck.median, list(sys.meta_path)


def test_all_is_as_it_was_after_an_error():
    before = state()
    with pytest.raises(ZeroDivisionError), fastgrad.accelerate():
        1 / (state() == before)
    assert state() == before


def test_nested_blocks_count_their_own_libraries_and_end_in_any_order():
    def work():
        return np.median(LINE), bottleneck.median(LINE)

    before, both = state(), [fastgrad.accelerate("numpy"), fastgrad.accelerate()]
    first = both[0].__enter__()
    work()
    second = both[1].__enter__()
    work()
    both[0].__exit__(None, None, None)
    work()
    both[1].__exit__(None, None, None)
    work()
    assert first.taken == {"numpy.median": 2}
    assert second.taken == {"numpy.median": 2, "bottleneck.median": 2}
    assert state() == before


def test_every_thread_is_in_the_block():
    with fastgrad.accelerate("numpy") as report, ThreadPoolExecutor(4) as pool:
        found = set(pool.map(np.median, [LINE, LINE[:1]] * 100))
    assert found == {np.median(LINE), LINE[0]}
    assert report.taken == report.left == {"numpy.median": 100}


def test_functions_look_and_pickle_as_their_own():
    functions = (
        np.nanquantile,
        np.ma.median,
        median_filter,
        signal.medfilt2d,
        stats.median_abs_deviation,
    )
    before = [(inspect.signature(f), inspect.getsource(f), pickle.dumps(f)) for f in functions]
    with fastgrad.accelerate() as report:
        assert [
            (inspect.signature(f), inspect.getsource(f), pickle.dumps(f)) for f in functions
        ] == before
        kept = bottleneck.nanmedian
        assert (kept.__name__, kept.__doc__) == ("nanmedian", bottleneck.reduce.nanmedian.__doc__)
    assert pickle.loads(pickle.dumps(kept)) is bottleneck.nanmedian
    assert b"fastgrad" not in pickle.dumps(kept)
    assert kept(LINE) == np.median(LINE)
    assert not report.taken


@pytest.mark.parametrize(
    ("module", "name", "changed", "key"),
    [
        (
            ndimage._filters,
            "median_filter",
            lambda input, size, more=0: 7,
            "scipy.ndimage.median_filter",
        ),
        (ndimage._filters, "rank_filter", None, "scipy.ndimage.rank_filter"),
        (
            pd._libs.window.aggregations,
            "roll_median_c",
            lambda values, end, start, minp: 7,
            "pandas.rolling.median",
        ),
        (np, "median", lambda a: 7, "numpy.median"),
    ],
)
def test_a_seam_that_has_changed_is_left_alone(monkeypatch, module, name, changed, key):
    monkeypatch.setattr(module, name, changed)
    code = changed and changed.__code__
    with fastgrad.accelerate() as report:
        assert getattr(module, name) is changed
        assert (changed and changed.__code__) is code
        np.nanmedian(LINE)
    assert report.taken == {"numpy.nanmedian": 1}
    assert [key, "0", "0", seams.CHANGED] in [
        row.split(None, 3) for row in str(report).splitlines()
    ]


def test_masks_and_units_survive():
    units, masked = (
        pytest.importorskip("astropy.units"),
        pytest.importorskip("astropy.utils.masked"),
    )
    mask = STACK > 0
    arrays = masked.Masked(STACK, mask), np.ma.masked_array(STACK, mask), STACK * units.m
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        outside = [repr(np.median(x, 0)) for x in arrays]
        with fastgrad.accelerate("numpy") as report:
            assert [repr(np.median(x, 0)) for x in arrays] == outside
    assert report.taken["numpy.median"] == 1


def test_numba_and_fastgrad_itself_are_left():
    with fastgrad.accelerate() as report:
        assert numba.njit(lambda x: np.median(x))(LINE) == fastgrad.numpy.median(LINE)
    assert not report.taken


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_xarray_through_whichever_library_it_prefers(monkeypatch):
    monkeypatch.setattr(gains, "LEAST_WORK", 2**13)  # without flox, each month is a call
    times = pd.date_range("2020", periods=100)
    x = xr.DataArray(
        np.where(LINE > 1, np.nan, LINE).reshape(100, -1), {"time": times}, ["time", "x"]
    )
    jobs = [
        lambda: x.median("time"),
        lambda: x.quantile([0.25, 0.9], "time"),
        lambda: x.rolling(time=5, min_periods=2, center=True).median(),
        lambda: x.resample(time="MS").median(),
    ]
    for job in jobs:
        outside = job()
        with fastgrad.accelerate() as report:
            xr.testing.assert_identical(job(), outside)
        assert report.taken, report


@pytest.mark.parametrize("seed", range(4))
def test_any_rising_windows_of_pandas(seed):
    """Long enough for the engine, with windows that are empty, far apart or away from their row."""
    rng, n = np.random.default_rng(seed), 40_000
    ends = np.sort(rng.choice(rng.integers(0, n + 1, 10 ** (1 + seed)), (2, n)))

    class Listed(pd.api.indexers.BaseIndexer):
        def get_window_bounds(self, num_values, min_periods, center, closed, step):
            return ends.min(0), ends.max(0)

    windows = pd.Series(np.where(LINE > 1, np.nan, LINE)[:n]).rolling(Listed(), min_periods=2)
    outside = windows.median(), windows.quantile(0.7)
    with fastgrad.accelerate("pandas") as report:
        np.testing.assert_array_equal((windows.median(), windows.quantile(0.7)), outside)
    assert report.taken.total() == 2


def test_libraries_may_be_imported_inside_the_block():
    code = f"""
import sys, numpy as np, fastgrad
assert not [name for name in sys.modules if name.startswith("fastgrad._accelerate")]
x, before = np.arange(3e5).reshape(500, 600), set(sys.modules)
with fastgrad.accelerate() as report:
    np.median([1, 2])
    assert not {{"numba", *{list(blocks.LIBRARIES)}}} & set(sys.modules) - before
    from bottleneck import median
    from scipy.ndimage import median_filter
    import pandas, xarray
    xarray.set_options(use_bottleneck=True)
    median(x), median_filter(x, 3), pandas.Series(x.ravel()).rolling(9).median()
    xarray.DataArray(x).rolling(dim_0=5).median()
assert type(pandas.__loader__) is type(pandas.__spec__.loader) is type(np.__loader__)
median(x), xarray.DataArray(x).rolling(dim_0=5).median()
print(*sorted(report.taken.elements()))
"""
    assert run(code, 300).split() == [
        "bottleneck.median",
        "bottleneck.move_median",
        "pandas.rolling.median",
        "scipy.ndimage.median_filter",
    ]
