"""`min_count` and `return_count`, where the table's small arrays do not reach."""

import numpy as np
import pytest

import fastgrad
from tests.arrays import assert_same


@pytest.mark.parametrize("shape", [(300, 7), (40, 3000), (3, 300_000)], ids=str)
@pytest.mark.parametrize("axis", [0, 1])
def test_counts_are_exact_on_every_path(shape, axis):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(shape) < 0.3, np.nan, rng.random(shape)).astype("f4")
    want = (x == x).sum(axis, "i8")
    least = int(np.median(want)) + 1
    for function in fastgrad.nanmedian, fastgrad.nanmad:
        whole = function(x, axis)
        assert_same(function(x, axis, min_count=least), np.where(want < least, np.nan, whole))
    for function in fastgrad.median, fastgrad.nanmedian:
        assert_same(function(x, axis, return_count=True)[1], want)
    labels = np.arange(shape[axis]) % 2
    _, counts = fastgrad.group_nanmedian(x, labels, axis, return_count=True)
    assert_same(counts.sum(axis), want)


def test_a_nan_spoils_a_short_slice_too():
    x, how = [[1.0, np.nan, 2.0], [1.0, 2.0, 3.0]], {"min_count": 4, "fill_value": 7}
    assert_same(fastgrad.median(x, 1, **how), np.array([np.nan, 7]))
    found = fastgrad.quantile(x, 0.5, 1, method="inverted_cdf", weights=[1, 0, 1], **how)
    assert_same(found, np.array([np.nan, 7]))


def test_a_short_slice_is_masked_and_its_count_is_plain():
    frames = [np.ma.masked_equal(frame * 200, 0) for frame in ([1, 0], [3, 0], [5, 8])]
    for x in frames, np.ma.stack(frames):
        median, count = fastgrad.median(x, 0, mode="min", min_count=2, return_count=True)
        assert median[:2].tolist() == [3, None]
        assert_same(count, np.array([3, 1] * 200, "i8"))
        assert fastgrad.trimmed_mean(x, 0, 0, min_count=2)[:2].tolist() == [3, None]


def test_clipping_counts_no_infinity():
    x = [[1.0, 3.0, np.inf], [1.0, 3.0, 2.0]]
    found = fastgrad.sigma_clipped_stats(x, 1, min_count=3, return_bounds=True)
    assert found.count.tolist() == [0, 3]
    assert np.isnan([found.mean, found.lower, found.upper]).tolist() == [[True, False]] * 3
    assert fastgrad.nanmad(x, 1, min_count=3).tolist() == [2, 1]


def test_a_count_beyond_any_array_leaves_nothing():
    assert np.isnan(fastgrad.nanmedian([1.0, 2.0], min_count=10**30))
    assert not fastgrad.nanmad_grad(1.0, [1.0, 2.0, 4.0], min_count=10**30).any()


@pytest.mark.parametrize("name", ["nanmad", "trimmed_mean", "sigma_clipped_stats"])
def test_a_short_slice_gets_no_gradient(name):
    import torch

    x = torch.tensor([[1.0, 2, 7, torch.nan], [1, 2, 7, 9]], requires_grad=True)
    found = getattr(fastgrad, name)(x, *[0] * (name == "trimmed_mean"), 1, min_count=4)
    (found[0] if isinstance(found, tuple) else found).sum().backward()
    assert x.grad.abs().sum(1).sign().tolist() == [0, 1]
