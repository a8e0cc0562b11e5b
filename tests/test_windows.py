"""The filters and moving statistics: each tuned path, the peers, and chunks."""

import math

import bottleneck
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import fastgrad
from tests.arrays import LAYOUTS, Maker, assert_same
from tests.chunked import Chunked
from tests.table import CROSS, FILTER_ROWS

MODES = ["reflect", "mirror", "nearest", "wrap", "constant", "shrink"]
SMALL_TILES = {"WINDOW_TILE_BYTES": 1, "TILE_ROW_BYTES": 1, "NETWORK_WORK_BYTES": 1}
SMALL_TILES |= {"HISTOGRAM_SIDE": 1, "LEAST_SIDE": 1, "LEAST_LINE": 1}
PATHS = {
    "networks": {**SMALL_TILES, "DEALING_STEPS": 0, "LOCATING_STEPS": 0},
    "others": {**SMALL_TILES, "NETWORK_CELLS": 0, "NARROW_WINDOW": 1},
    "leaps": {"NETWORK_CELLS": 0, "LEAP_CELLS": 0, "LEAST_LINE": 20_000},
}


@pytest.fixture
def same_on_both(tune):
    """The plain loop is held to the reference by the table, and is quick enough for whole tiles."""

    def check(*args, **kwargs):
        tune(PLAIN_CALL=math.inf)
        want = fastgrad.quantile_filter(*args, **kwargs)
        tune(PLAIN_CALL=-1)
        assert_same(fastgrad.quantile_filter(*args, **kwargs), want)

    return check


@pytest.mark.parametrize("path", ["networks", "others"])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_tuned_paths(tune, same_on_both, path, dtype):
    tune(**PATHS[path])
    make, picks = Maker(dtype), {"method": "higher"}
    for mode, nans in zip(MODES, [0, 0.01, 0.6, 0, 0, 0], strict=True):
        x = make.ordered(19, 300, nans=nans)
        for size in (3, 5, (4, 7), (9, 1), (1, 3), (1, 19)):
            same_on_both(x, 0.5, size, mode=mode, cval=3, **picks)
            same_on_both(x, 0.5, size, mode=mode, cval=3, return_index=True)
        same_on_both(x, 0.3, None, CROSS, mode=mode, origin=(-2, 1), min_count=4, fill_value=9)
        same_on_both(x[:9, :40].T, 0.9, (3, 2), mode=mode, return_index=True)
    same_on_both(make.ordered(5, 6, 70), 0.5, 3, **picks)
    for mode, nans in zip(MODES, [0, 0, 0.1] * 2, strict=True):
        colours = make.ordered(9, 40, 3, nans=nans)
        same_on_both(colours, 0.5, (5, 5, 1), mode=mode, **picks)
        same_on_both(colours, 0.5, (3, 3, 1), mode=mode, return_index=True)
        same_on_both(
            make.ordered(3, 4, 5, 21, nans=nans), 0.5, (2, 3, 2, 3), mode=mode, return_index=True
        )
        same_on_both(colours[:, ::2], 0.5, (2, 3, 1), mode=mode, **picks)
    same_on_both(LAYOUTS["reversed"](x), 0.4, (6, 3), where=make.mask(19, 1), nodata=0)


def disk(side, squared_radius):
    offsets = np.arange(side) - side // 2
    return offsets[:, None] ** 2 + offsets**2 <= squared_radius


def hostile_images(shape):
    rng, ramp = np.random.default_rng(0), np.arange(math.prod(shape), dtype="f4").reshape(shape)
    board = np.indices(shape).sum(0) % 2
    yield from (ramp, -ramp, 0 * ramp, np.float32(board), ramp * (2 * board - 1).astype("f4"))
    yield rng.choice(np.float32([-np.inf, -0.0, 0, 1e-45, np.inf, np.nan]), shape)
    yield np.where(ramp < ramp.mean(), np.float32(np.nan), rng.random(shape, "f4"))


@pytest.mark.parametrize("path", ["networks", "others"])
def test_hostile_images(tune, same_on_both, path):
    tune(**PATHS[path])
    sparse = np.zeros((15, 301), bool)
    sparse[::7, ::150] = True
    for x in hostile_images((31, 83)):
        for footprint in (np.ones((5, 6), bool), disk(7, 12), disk(7, 9), sparse):
            for q in (0, 0.5, 1):
                same_on_both(x, q, None, footprint, mode="shrink", min_count=3, return_index=True)
    # The largest integer has the key of what is skipped.
    x, kept = Maker("u1").rng.choice(np.uint8([0, 255]), (31, 83)), Maker("u1").mask(31, 83)
    same_on_both(x, 0.8, 5, where=kept, return_index=True)


@pytest.mark.parametrize("side", [127, 181, 183, 259])
def test_windows_that_outgrow_narrow_numbers(side):
    """Counts pass 15 bits, and a tile's rows and columns pass 8."""
    x = Maker("u1").rng.integers(0, 256, (150, 170), "u1")
    padded = np.pad(x, side // 2, "symmetric")
    for footprint in (np.ones((side, side), bool), disk(side, (side // 2) ** 2)):
        got = fastgrad.quantile_filter(x, 0.9, None, footprint, method="lower")
        floats = fastgrad.quantile_filter(np.float32(x), 0.9, None, footprint, method="lower")
        assert_same(floats, np.float32(got))
        for i, j in np.ndindex(2, 2):
            i, j = 149 * i, 169 * j
            window = padded[i : i + side, j : j + side][footprint]
            assert got[i, j] == np.quantile(window, 0.9, method="lower")


@pytest.mark.parametrize("kind", ["random", "close", "sorted", "constant", "split"])
def test_long_windows(tune, kind):
    """Close values tie in their leading bits, and split ones make the cursor cross its tile."""
    tune(**PATHS["leaps"])
    n, rng = 30_000, np.random.default_rng(0)
    x = {
        "random": rng.normal(size=n),
        "close": np.where(rng.random(n) < 0.1, 1e300, 1 + rng.integers(0, 999, n) * 2.0**-50),
        "sorted": np.arange(n) / 7,
        "constant": np.ones(n),
        "split": np.where(np.arange(n) < 9000, (-1) ** np.arange(n) * 9.0, rng.random(n)),
    }[kind]
    got, index, _ = fastgrad.move_median(x, 1001, 1, return_index=True)
    assert_same(got, bottleneck.move_median(x, 1001, 1))
    for i in (0, 1000, 9500, n - 1):
        start = max(i - 1000, 0)
        assert index[i, 0] == start + np.argsort(x[start : i + 1], kind="stable")[(i - start) // 2]


@pytest.mark.parametrize("mode", MODES[:5])
def test_equals_scipy(mode):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 99, (13, 40)).astype("f4")
    for shape in [(3, 3), (4, 5), (2, 1), (12, 13)]:
        for origin in {(0, 0), tuple(-(n // 2) for n in shape), tuple((n - 1) // 2 for n in shape)}:
            for footprint in (np.ones(shape), np.indices(shape).sum(0) % 3 != 1):
                options = {"footprint": footprint, "mode": mode, "cval": 50, "origin": origin}
                assert_same(
                    fastgrad.median_filter(x, **options), ndimage.median_filter(x, **options)
                )


def test_equals_bottleneck_and_pandas():
    x = np.random.default_rng(0).integers(0, 99, (70, 50)).astype("f8")
    x[x < 9] = np.nan
    for window, min_count in [(1, None), (4, None), (7, 3), (50, 1)]:
        for axis in (0, 1):
            want = bottleneck.move_median(x, window, min_count, axis)
            assert_same(fastgrad.move_median(x, window, min_count, axis), want, computed=True)
        want = pd.DataFrame(x).rolling(window, min_count, center=True).median()
        assert_same(fastgrad.move_median(x, window, min_count, 0, center=True), want, computed=True)


def test_masks_and_units():
    from astropy import units

    x = np.ma.masked_equal(np.array([5, 0, 0, 0, 7], "u1"), 0)
    assert fastgrad.median_filter(x, 3, mode="nearest").tolist() == [5, 5, None, 7, 7]
    filled = fastgrad.median_filter(x, 3, fill_value=9)
    assert (filled.data[2], filled.mask[2]) == (9, True)
    assert fastgrad.move_median([1, 5] * units.m, 2)[1] == 3 * units.m


@pytest.mark.parametrize("row", FILTER_ROWS, ids=lambda row: row.name)
def test_the_table_in_chunks(row):
    for args, kwargs in row.samples(Maker("f4")):
        Chunked(2).check(row.name, *args, **kwargs, computed=row.computed)
    for error, words, (args, kwargs) in row.errors:
        with pytest.raises(error, match=words):
            Chunked(1).call(row.name, *args, **kwargs)


@pytest.mark.parametrize("mode", MODES)
def test_chunks_give_the_values_in_memory(mode):
    x, where = Maker("u1").ordered(11, 14), np.arange(14) % 7 > 0
    options = {"mode": mode, "origin": (1, -2), "where": where, "min_count": 2}
    chunked = da.from_array(x, ((4, 1, 6), (5, 5, 4)))
    got = fastgrad.median_filter(chunked, (3, 4), **options, fill_value=1, return_index=True)
    want = fastgrad.median_filter(x, (3, 4), **options, fill_value=1, return_index=True)
    assert got[0].chunks == chunked.chunks
    assert_same(tuple(array.compute() for array in got), want)
    masked = np.ma.masked_greater(x, 20)
    got = fastgrad.median_filter(da.from_array(masked, 4), 2, mode=mode).compute()
    assert got.tolist() == fastgrad.median_filter(masked, 2, mode=mode).tolist()


def test_a_halo_is_not_an_empty_window_and_other_axes_may_be_unsized():
    x = da.from_array(np.array([[1, 0, 0, 2, 0, 0, 3]] * 4, "u1"), (2, 3))
    x = x[da.from_array(np.array([True, False, True, True]), 2)]
    got = fastgrad.median_filter(x, (1, 3), mode="shrink", nodata=0).compute()
    assert got.tolist() == [[1, 1, 2, 2, 2, 3, 3]] * 3
