"""Grouped quantiles: each tuned path, what they cost, and pandas' and NumPy's results."""

import astropy.units as u
import numpy as np
import pandas as pd
import pytest

import fastgrad
from fastgrad._cpu.fast.launch import Launch
from tests import reference
from tests.arrays import BFLOAT16, LAYOUTS, Maker, assert_same, skip_if_numpy_differs
from tests.costs import memory_of, scratch_bytes
from tests.devices import Host
from tests.paths import ANY_NETWORK, NO_NETWORK, THREADS
from tests.table import GROUP_ROWS

host = Host()
PATHS = {
    "short": {**ANY_NETWORK, "BATCH_ROWS": 20, "PANEL_ROW_BYTES": 128},
    "long": {**NO_NETWORK, "BATCH_ROWS": 20},
    "dealt": {"DEALT_LENGTH": 0, "BATCH_ROWS": 20},
    "huge": {"DEALT_LENGTH": 0, "HUGE_GROUP": 0},
}


def skewed(rng, *shape, groups=6):
    """Some are skipped, and the last group but one is absent."""
    labels = rng.zipf(1.5, shape) % groups - (rng.random(shape) < 0.1)
    return np.where(labels == groups - 2, 0, labels)


@pytest.mark.parametrize("path", PATHS)
def test_paths_on_the_table(tune, path):
    tune(**PATHS[path], **THREADS, PLAIN_CALL=-1)
    for row in GROUP_ROWS:
        for args, kwargs in row.samples(Maker("f4")):
            host.check(row.name, *args, **kwargs, computed=row.computed)
        for error, words, (args, kwargs) in row.errors:
            with pytest.raises(error, match=words):
                host.call(row.name, *args, **kwargs)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("dtype", ["u1", BFLOAT16, ">f4", "i8", "M8[s]"], ids=str)
def test_paths_on_larger_groups(tune, path, dtype):
    tune(**PATHS[path], **THREADS, PLAIN_CALL=-1)
    make = Maker(np.dtype(dtype).newbyteorder("="))
    for shape, axes in [
        ((90, 70), (0,)),
        ((2, 60, 19), (1,)),
        ((9, 3, 40), (0, 2)),
        ((900,), (0,)),
    ]:
        x, labels = make.ordered(*shape).astype(dtype), skewed(make.rng, *[shape[a] for a in axes])
        host.check("group_nanmedian", x, labels, axes, return_index=True)
        host.check("group_nanmedian", x.T.copy().T, labels.astype("i1"), axes)
        options = {"where": make.mask(*shape), "nodata": 0, "return_index": True}
        x = LAYOUTS["reversed"](x)
        host.check("group_nanquantile", x, [0.9, 0, 0.5], labels, axes, **options, computed=True)


def test_every_short_size_beside_the_others():
    rng = np.random.default_rng(0)
    sizes = np.arange(450)
    order = rng.permutation(sizes.sum())
    labels, ranks = np.repeat(sizes, sizes)[order], np.concatenate([*map(np.arange, sizes)])[order]
    x, want = (
        np.add.outer(ranks, np.arange(9)).astype("f4"),
        np.add.outer((sizes - 1) / 2, range(9)),
    )
    want[0] = np.nan
    assert_same(fastgrad.group_nanmedian(x, labels, 0), want.astype("f4"), computed=True)


@pytest.mark.parametrize("groups", [12, 5000])
@pytest.mark.parametrize("method", ["linear", "lower", "higher", "midpoint"])
def test_equals_pandas(groups, method):
    rng = np.random.default_rng(0)
    x, labels = rng.integers(0, 4000, (30_000, 9)).astype("f8"), skewed(rng, 30_000, groups=groups)
    x[rng.random(x.shape) < 0.1] = np.nan
    frame = pd.DataFrame(x)
    grouped = frame[labels >= 0].groupby(labels[labels >= 0])
    want = grouped.quantile(0.25, method).reindex(range(groups)).to_numpy()
    how = {"method": method, "num_groups": groups}
    assert_same(fastgrad.group_nanquantile(frame, 0.25, labels, 0, **how), want, computed=True)
    flat = fastgrad.group_nanquantile(frame[0], 0.25, pd.Series(labels), **how)
    assert_same(flat, want[:, 0], computed=True)
    medians = fastgrad.group_nanmedian(x, labels, 0, num_groups=groups)
    assert_same(medians, grouped.median().reindex(range(groups)).to_numpy(), computed=True)


@pytest.mark.parametrize("method", reference.METHODS)
def test_equals_numpy_by_every_method(method):
    skip_if_numpy_differs(method)
    rng, q = np.random.default_rng(0), [0, 0.1, 0.25, 0.5, 0.77, 1]
    x, labels = rng.random((3, 200)), rng.permutation(np.arange(200) ** 2 // 4000)
    want = np.stack([np.quantile(x[:, labels == g], q, 1, method=method) for g in range(10)], -1)
    got = fastgrad.group_nanquantile(x, q, labels, 1, method=method)
    np.testing.assert_allclose(got, want, rtol=1e-14)


def test_masks_units_and_categories():
    x, labels = np.ma.masked_greater([1.0, 2.0, 4.0, 99.0], 50), [0, 0, 0, 1]
    assert fastgrad.group_nanmedian(x, labels).tolist() == [2, None]
    assert (fastgrad.group_nanmedian(x.data * u.m, labels) == [2, 99] * u.m).all()
    codes = pd.Categorical(["b", None, "b", "a"]).codes
    assert fastgrad.group_nanmedian(x.data, codes).tolist() == [99, 2.5]


def one_huge_among_tiny(n):
    labels = np.random.default_rng(0).permutation(np.maximum(np.arange(-n // 2, n // 2), 0))
    return np.random.default_rng(1).random(n, "f4"), labels


@pytest.mark.parametrize("columns", [1, 16])
def test_memory_follows_the_data(columns):
    x, labels = one_huge_among_tiny(2**21 // columns)
    x = np.repeat(x[:, None], columns, 1)
    peak, _, medians = memory_of(lambda: fastgrad.group_nanmedian(x, labels, 0))
    assert peak < 6 * (x.nbytes + labels.nbytes)
    assert_same(medians[0], np.median(x[labels == 0], 0))
    assert_same(medians[labels[labels > 0]], x[labels > 0])


def test_one_huge_group_is_shared_among_threads(pretend_threads, monkeypatch):
    pretend_threads(2)
    launches, run = [], Launch.__call__
    monkeypatch.setattr(Launch, "__call__", lambda self, *a: launches.append(self) or run(self, *a))
    x, labels = one_huge_among_tiny(2**22)
    fastgrad.group_nanmedian(x, labels // 2)
    assert min(launch.units for launch in launches if launch.work >= x.nbytes // 2) > 1
    (tiny,) = [launch for launch in launches if launch.body.name == "select_long_groups"]
    assert tiny.job.tiles.longest < np.count_nonzero(labels // 2 == 0)


@pytest.mark.parametrize("columns", [(), (9,)])
@pytest.mark.parametrize("dtype", ["f4", "u1", "M8[s]"])
def test_groups_that_no_label_names(columns, dtype):
    make = Maker(dtype)
    x, labels = make.ordered(2, 300, *columns), make.rng.choice([-7, 3, 4, 5000, 5001], 300)
    how = {"method": "lower", "fill_value": 1, "return_index": True}
    for each in (labels, -abs(labels)):
        host.check("group_nanquantile", x, [0, 0.6], each, 1, num_groups=5003, **how, computed=True)
    assert fastgrad.group_nanmedian(np.ma.array(x), labels, 1, mode="min").mask[:, 5:5000].all()
    with pytest.raises(IndexError, match="holds 5001"):
        fastgrad.group_nanmedian(x, labels, 1, num_groups=5001)


@pytest.mark.parametrize("n", [2, 2**18])
def test_a_group_with_nothing_in_it_costs_at_most_16_bytes(n):
    x, labels = np.ones(n), np.arange(n) % 2 * 2**21
    assert scratch_bytes(lambda: fastgrad.group_nanmedian(x, labels)) < 16 * 2**21


def test_short_groups_across_many_columns():
    got = fastgrad.group_nanmedian(np.ones((25, 8192), "f4"), np.arange(25) % 5, 0)
    assert_same(got, np.ones((5, 8192), "f4"))
