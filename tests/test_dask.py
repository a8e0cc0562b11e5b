"""Dask arrays, and xarray on top of NumPy or Dask."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback
from distributed import Client, LocalCluster

import fastgrad
from fastgrad._dask import groups, slices
from tests.arrays import Maker, assert_same
from tests.chunked import Chunked
from tests.processes import run
from tests.table import BY_NAME, noisy


@pytest.fixture(params=["whole slices", "passes"])
def strategy(request, monkeypatch):
    monkeypatch.setattr(slices, "_WORTH_COUNTING", 0 if request.param == "passes" else 2**60)
    monkeypatch.setattr(slices, "_FEW_QUANTILES", 16)
    monkeypatch.setattr(slices, "_SMALL_BYTES", 0)


@pytest.fixture
def nothing_is_small(monkeypatch):
    monkeypatch.setattr(slices, "_WORTH_COUNTING", 256)
    monkeypatch.setattr(slices, "_SMALL_BYTES", 0)


@pytest.mark.parametrize("name", ["median", "nanquantile"])
def test_order_statistics_on_the_table(strategy, name):
    row = BY_NAME[name]
    for args, kwargs in row.samples(Maker("f2")):
        Chunked(4).check(name, *args, **kwargs, computed=row.computed)
    for error, words, (args, kwargs) in row.errors:
        with pytest.raises(error, match=words):
            Chunked(1).call(name, *args, **kwargs)


@pytest.mark.parametrize("name", ["group_nanmedian", "group_nanquantile"])
def test_groups_on_the_table(name):
    def counted(args, kwargs):
        labels = args[1 + (name == "group_nanquantile")]
        return {"num_groups": max([-1, *labels.ravel().tolist()]) + 1} | kwargs

    row = BY_NAME[name]
    for args, kwargs in row.samples(Maker("f2")):
        Chunked(4).check(name, *args, **counted(args, kwargs), computed=True)
    for error, words, (args, kwargs) in row.errors:
        with pytest.raises(error, match=words):
            Chunked(1).call(name, *args, **{"num_groups": 2} | kwargs)


def test_groups_make_tasks_by_chunk():
    x = np.random.default_rng(0).random((730, 8, 8), "f4")
    lazy, days = da.from_array(x, (100, 4, 4)), np.arange(730)
    few, many = (fastgrad.group_nanquantile(lazy, 0.9, days % n, 0) for n in (2, 365))
    assert len(many.dask) == len(few.dask) < 8 * lazy.npartitions
    assert_same(many.compute(), fastgrad.group_nanquantile(x, 0.9, days % 365, 0))
    with pytest.raises(ValueError, match="pass num_groups"):
        fastgrad.group_nanmedian(lazy, da.from_array(days), 0)


@pytest.mark.parametrize("chunks", [1, 3, (2, 0, 5, 1, 16)])
@pytest.mark.parametrize(
    "labels",
    [
        np.arange(24) // 5,
        np.arange(24) % 6 * 2 + 1,
        np.r_[-(2**63), 3 - np.arange(23) // 5],
        np.full(24, -1),
    ],
    ids=["runs", "cycles with gaps", "falling and skipped", "none"],
)
def test_groups_that_share_no_chunk_are_taken_apart(monkeypatch, chunks, labels):
    monkeypatch.setattr(groups.arrays, "MERGED_BYTES", 100)
    make = Maker("f4")
    x = make.ordered(3, 24, 5)
    lazy = da.from_array(x, (2, chunks, 4))
    for where in (None, make.mask(3, 24, 5), make.mask(5), make.mask(24, 1)):
        options = {"num_groups": 14, "where": where}
        got = fastgrad.group_nanquantile(lazy, [0.5, 1], labels, 1, **options)
        assert_same(
            Chunked(1).get(got), fastgrad.group_nanquantile(x, [0.5, 1], labels, 1, **options)
        )
    with pytest.raises(IndexError, match="labels holds"):
        fastgrad.group_nanmedian(lazy, labels + 3, 1, num_groups=2).compute()


def test_a_month_reads_only_its_own_scenes():
    def scene(block, block_id):
        assert block_id[0] < 8
        return block

    x = da.ones((40, 1024, 1024), chunks=(1, -1, -1), dtype="i2").map_blocks(scene, dtype="i2")
    assert (fastgrad.group_nanmedian(x, np.arange(40) // 8, 0)[0] == 1).all().compute()


@pytest.mark.parametrize("method", ["hazen", "closest_observation", "averaged_inverted_cdf"])
def test_other_methods_in_passes(nothing_is_small, method):
    x = Maker("f4").ordered(40, 900)
    Chunked(300).check("nanquantile", x, [0, 0.5, 0.33], method=method, computed=True)


@pytest.mark.parametrize("dtype", ["?", "u2", ">f4", "f8", "i8", "u8", "M8[s]"])
def test_passes_over_long_slices(nothing_is_small, dtype):
    make = Maker(np.dtype(dtype).newbyteorder("="))
    x, where = make.ordered(3, 200, 300).astype(dtype), make.mask(300)
    device = Chunked(130)
    device.check("nanmedian", x, (1, 2), return_index=True, where=where, nodata=1)
    device.check("nanmedian", x)


@pytest.fixture
def nothing_fits_a_worker():
    with dask.config.set({"array.chunk-size": 1, "scheduler": "sync"}):
        yield


@pytest.mark.parametrize("name", ["nanmad", "trimmed_mean", "sigma_clipped_stats"])
def test_robust_statistics_on_the_table(name):
    row = BY_NAME[name]
    for args, kwargs in row.samples(Maker("f2")):
        Chunked(4).check(name, *args, **kwargs, computed=True)
    for error, words, (args, kwargs) in row.errors:
        with pytest.raises(error, match=words):
            Chunked(1).call(name, *args, **kwargs)


@pytest.mark.parametrize("dtype", ["u2", ">f4", "i8"])
def test_robust_statistics_in_passes(nothing_is_small, nothing_fits_a_worker, monkeypatch, dtype):
    monkeypatch.setattr(slices, "with_whole_slices", None)
    make = Maker(np.dtype(dtype).newbyteorder("="))
    plain, odd = noisy(make, 40, 2, 900).astype(dtype), make.ordered(40, 2, 900).astype(dtype)
    plain[:, 1] = 0
    masked = np.ma.masked_equal(plain, 0)
    clipping = {"maxiters": 2, "return_bounds": True}
    for x, name, options in [
        (odd, "nanmad", {"nodata": 0}),
        (masked, "nanmad", {"axis": (0, 2), "keepdims": True}),
        (odd, "trimmed_mean", {"trim": 0.3, "axis": (0, 2), "where": make.mask(900)}),
        (masked, "sigma_clipped_stats", {"axis": (0, 2), **clipping}),
        (plain, "sigma_clipped_stats", {"maxiters": 1, "stdfunc": "mad_std"}),
    ]:
        function = getattr(fastgrad, name)
        lazy, want = function(da.from_array(x, (30, 1, 900)), **options), function(x, **options)
        (got,) = dask.compute(lazy)
        assert_same(got, want)
        for one, wanted in zip(
            *[r if isinstance(r, tuple) else [r] for r in (got, want)], strict=True
        ):
            assert_same(np.ma.getmaskarray(one), np.ma.getmaskarray(wanted))


def test_uneven_and_empty_chunks(strategy):
    x = Maker("f4").ordered(9, 4)
    lazy = da.from_array(x, ((2, 0, 7), (1, 3, 0)))
    for axis in (0, 1, None):
        assert_same(fastgrad.nanmedian(lazy, axis).compute(), fastgrad.nanmedian(x, axis))


@pytest.mark.parametrize("chunks", [(0, 0, 0, 1), (1, 0), (0, 1, 0)])
def test_one_row_among_empty_chunks(strategy, chunks):
    row = np.array([[21, 22, 23]], "f4")
    x, index = (da.from_array(a, (chunks, (1, 2))) for a in (row, np.array([[2, 0, 1]])))
    assert fastgrad.nanmedian(x, 1).compute().tolist() == [22]
    assert fastgrad.nanmedian(x, 0).compute().tolist() == [21, 22, 23]
    where, rows = da.from_array(row > 21, x.chunks), da.from_array(row.repeat(4, 0), 1)
    assert fastgrad.nanmedian(rows, 1, where=where).compute().tolist() == [22.5] * 4
    assert fastgrad.take_along_axis(x, index).compute().tolist() == [[23, 21, 22]]
    assert fastgrad.take_along_axis(x, [[0, 0, 0]], 0).compute().tolist() == [[21, 22, 23]]


@pytest.mark.parametrize("least", [60, 20, 99])
def test_unknown_sizes_off_the_axis(strategy, least):
    x = np.arange(70, dtype="f4").reshape(10, 7)[:, ::-1]
    lazy, kept = da.from_array(x, 3), x[x[:, 0] > least]
    lazy = lazy[lazy[:, 0] > least]
    for where in (lambda x: None, lambda x: x % 3 > 0, lambda x: np.arange(7) > 1):
        options = {"return_index": True, "keepdims": True}
        got = fastgrad.nanquantile(lazy, [0.1, 0.5], 1, where=where(lazy), **options)
        want = fastgrad.nanquantile(kept, [0.1, 0.5], 1, where=where(kept), **options)
        assert_same(dask.compute(*got), want)
    for index in (lambda x: x.astype(int) % 5, lambda x: np.array([[6, 0]])):
        got = fastgrad.take_along_axis(lazy, index(lazy)).compute()
        assert_same(got, fastgrad.take_along_axis(kept, index(kept)))


def test_unknown_sizes_that_do_not_go_together():
    x = da.arange(12.0, chunks=6).reshape(4, 3)
    first, second = x[x[:, 0] != 0], x[x[:, 0] != 9]
    with pytest.raises(ValueError, match="x has chunks of unknown size along axis 0"):
        fastgrad.nanmedian(first, 1, where=np.ones((3, 3), bool))
    with pytest.raises(ValueError, match="index has chunks of unknown size along axis 0"):
        fastgrad.take_along_axis(x, first.astype(int))
    with pytest.raises(ValueError, match=r"call compute_chunk_sizes\(\) on both"):
        fastgrad.nanmedian(first, 1, where=second > 0).compute()


def declared_as(dtype, x):
    return da.from_array(x, 300).map_blocks(np.positive, meta=np.array((), dtype))


@pytest.mark.parametrize("declared", ["f8", "i2", "i8", ">f4"])
def test_chunks_that_lack_the_declared_dtype(strategy, declared):
    x = declared_as(declared, np.arange(100, 1101, dtype="f4"))
    assert dask.compute(*fastgrad.nanmedian(x, return_index=True))[1].tolist() == [500, 500]
    assert fastgrad.nanmedian(x).compute() == 600


def test_nodata_is_rounded_to_the_dtype_of_the_chunks(strategy):
    x = declared_as("f8", np.array([-999.9] * 700 + [5], "f4"))
    assert_same(fastgrad.nanmedian(x, nodata=-999.9).compute(), np.float64(5))


def test_packed_chunks_are_never_truncated(monkeypatch):
    x = declared_as("i2", np.arange(1001) / 8)
    assert fastgrad.nanmedian(x, mode="min").compute() == 62.5
    monkeypatch.setattr(slices, "_SMALL_BYTES", 0)
    monkeypatch.setattr(slices, "_WORTH_COUNTING", 0)
    with pytest.raises(TypeError, match=r'pass x.astype\("float64"\)'):
        fastgrad.nanmedian(x).compute()
    assert fastgrad.nanmedian(x.astype("float64")).compute() == 62.5


def test_masked_chunks(strategy):
    x = np.ma.masked_greater(np.arange(24, dtype="u1").reshape(3, 8), 11)
    got = fastgrad.nanmedian(da.from_array(x, 2), 1, mode="min").compute()
    assert got.tolist() == [3, 9, None]
    lazy = da.from_array(x, 2)
    assert fastgrad.nanmedian(lazy, where=lazy > 8).compute() == 10
    assert fastgrad.nanmedian(da.from_array(x.data, 2), where=x > 8).compute() == 10


def test_nothing_runs_before_compute(nothing_is_small):
    def fail(block):
        raise RuntimeError("computed")

    x = da.zeros((900, 900), chunks=300, dtype="f4").map_blocks(fail, meta=np.empty((0, 0), "f4"))
    for result in (fastgrad.nanmedian(x), fastgrad.nanquantile(x, [0.1], 0)):
        assert result.dtype == np.float32
        with pytest.raises(RuntimeError, match="computed"):
            result.compute()


def noise():
    return da.random.default_rng(0).random(2**23, "f4", chunks=2**17)


def stack_of_reads():
    read = dask.delayed(lambda seed: np.random.default_rng(seed).random((512, 512), "f4"))
    return da.stack([da.from_delayed(read(seed), (512, 512), "f4") for seed in range(24)])


@pytest.mark.parametrize(
    ("statistic", "make"),
    [
        (fastgrad.nanmedian, noise),
        (fastgrad.nanmedian, stack_of_reads),
        (fastgrad.nanmedian, lambda: noise()[1:]),
        (fastgrad.nanmedian, lambda: noise().reshape(-1, 2**10)),
        (fastgrad.nanmedian, lambda: da.concatenate([noise(), -noise()]).rechunk(2**18)),
        (lambda x: fastgrad.nanmedian(x, where=(x > 0.5)[::-1]), stack_of_reads),
        (fastgrad.nanmad, stack_of_reads),
        (lambda x: fastgrad.sigma_clipped_stats(x, maxiters=1).std, noise),
    ],
)
def test_a_long_slice_is_never_held_whole(nothing_fits_a_worker, statistic, make):
    x, held = make(), []

    def measure(key, result, graph, state, worker):
        held.append(sum(getattr(value, "nbytes", 0) for value in state["cache"].values()))

    with Callback(posttask=measure):
        result = statistic(x).compute(num_workers=2)
    assert result == statistic(x.compute())
    assert max(held) < x.nbytes / 3


def test_take_along_axis():
    row = BY_NAME["take_along_axis"]
    for args, kwargs in row.samples(Maker("f4")):
        Chunked(2).check(row.name, *args, **kwargs)
    for error, words, (args, kwargs) in row.errors:
        with pytest.raises(error, match=words):
            Chunked(2).call(row.name, *args, **kwargs)
    x = da.arange(6, chunks=2)
    assert fastgrad.take_along_axis(x, np.array([5, 0])).compute().tolist() == [5, 0]


def test_what_dask_arrays_cannot_do():
    x = da.arange(6, chunks=2)
    with pytest.raises(TypeError, match="gather_nd does not take Dask"):
        fastgrad.gather_nd(x, [0])
    with pytest.raises(TypeError, match="index is a Dask array"):
        fastgrad.take_along_axis(np.arange(6), x)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        fastgrad.nanmedian(x[x > 2])


def test_query_planning_is_refused_by_name():
    code = """
import dask.array as da, fastgrad, pytest
with pytest.raises(TypeError, match="nanmedian .* array.query-planning"):
    fastgrad.nanmedian(da.ones(4, chunks=2))
"""
    run(code, DASK_ARRAY__QUERY_PLANNING="True")


def test_on_a_cluster_of_two_processes(nothing_is_small):
    x = Maker("f4").ordered(6, 100, 200)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        lazy = da.from_array(x, (1, 100, 200))
        shuffled = da.from_array(x, (6, 20, 200)).rechunk((1, 100, 200), method="p2p")
        for data in (lazy, lazy.persist(), lazy.persist()[::-1][::-1], shuffled):
            for axis in (0, None):
                got = dask.compute(*fastgrad.nanmedian(data, axis, return_index=True))
                assert_same(got, fastgrad.nanmedian(x, axis, return_index=True))
        index = Maker("f4").index((3, 100, 200), 6)
        got = fastgrad.take_along_axis(lazy, index, 0).compute()
        assert_same(got, fastgrad.take_along_axis(x, index, 0))


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("chunks", [None, {"time": 7}], ids=["numpy", "dask"])
@pytest.mark.parametrize(
    "reduce",
    [
        lambda x, f: x.reduce(f, dim="time"),
        lambda x, f: x.reduce(f, dim=["time", "y"]),
        lambda x, f: x.reduce(f),
        lambda x, f: x.groupby("time.month").reduce(f),
        lambda x, f: x.resample(time="20D").reduce(f),
        lambda x, f: x.rolling(time=5, center=True, min_periods=1).reduce(f),
    ],
)
def test_xarray_reductions(chunks, reduce):
    values = Maker("f4").whole(40, 3, 4)
    values[values > 6] = np.nan
    times = pd.date_range("2024-01-01", periods=40, freq="3D")
    x = xr.DataArray(values, {"time": times}, ("time", "y", "x"), attrs={"units": "K"})
    got = reduce(x.chunk(chunks) if chunks else x, fastgrad.nanmedian)
    assert bool(got.chunks is not None) == bool(chunks)
    xr.testing.assert_identical(got.compute(), reduce(x, np.nanmedian))


def test_a_data_array_is_unwrapped():
    x = xr.DataArray(np.arange(6.0), dims="t", attrs={"units": "K"})
    assert type(fastgrad.take_along_axis(x, x.astype(int))) is np.ndarray
    assert isinstance(fastgrad.nanmedian(x.chunk(2)), da.Array)


def test_chunks_that_change_between_passes_are_refused():
    rng = np.random.default_rng(0)
    x = da.zeros(2**22, chunks=2**19).map_blocks(lambda z: rng.random(z.shape), name="noise")
    for statistic in fastgrad.median, fastgrad.nanmad:
        with pytest.raises(ValueError, match="persist"):
            statistic(x).compute()
