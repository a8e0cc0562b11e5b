"""Small inputs on which other libraries have gone wrong, with the right values written out."""

import math

import numpy as np
import pytest

import fastgrad
from tests.arrays import BFLOAT16, Maker, assert_same
from tests.devices import SIMULATED
from tests.reference import rounded

nan, inf, a = np.nan, np.inf, np.array


@pytest.mark.parametrize(
    ("values", "dtype", "want"),
    [
        ([40000], "f2", np.float16(40000)),
        ([40000, 60000], "f2", np.float16(50000)),
        ([3e38, 3e38], "f4", np.float32(3e38)),
        ([1.7e308, 1.7e308], "f8", 1.7e308),
        ([5e-324, 5e-324], "f8", 5e-324),
        ([2_000_000_000] * 2, "i4", 2e9),
        ([2**53 + 1, 2**53 + 3], "i8", float(2**53 + 2)),
        ([-(2**63), 2**63 - 1], "i8", -0.5),
        ([2**64 - 1] * 2, "u8", 2.0**64),
        ([True, False], "?", 0.5),
        ([inf, inf, inf], "f4", np.float32(inf)),
        ([4, nan, nan, inf], "f8", inf),
        ([-inf, inf], "f8", nan),
        ([-nan, 1, 2, 3], "f8", 2.0),
        ([-0.0], "f8", 0.0),
        ([-nan], "f2", np.float16(nan)),
    ],
)
def test_nanmedian(device, values, dtype, want):
    assert_same(device.call("nanmedian", a(values, dtype)), want)


def test_ties_break_as_in_a_stable_sort(device):
    got = device.call("nanmedian", a([5.0, 1, 5, 5, 9]), return_index=True)
    assert_same(got, (a(5.0), a([2, 2], "i8")))


def test_no_gradient_goes_to_missing_values(device):
    _, index = device.call("nanmedian", a([[nan, nan], [1, 3]]), 1, return_index=True)
    assert device.call("nanmedian_grad", np.ones(2), index, (2, 2), 1).tolist() == [
        [0, 0],
        [0.5, 0.5],
    ]


def test_an_integer_gradient_is_halved_toward_zero(device):
    got = device.call("nanmedian_grad", a([-3, 2**63 - 1]), a([[0, 1]] * 2), (2, 2), 1)
    assert got.tolist() == [[-1, -1], [2**62 - 1] * 2]


@pytest.mark.parametrize(
    ("values", "dtype", "q", "want"),
    [
        ([inf, 5, 4], "f8", 0.5, 5),
        ([inf, 5, 4], "f8", 0.6, inf),
        ([-inf, 5], "f8", 0.9, -inf),
        ([-inf, inf], "f8", 0.1, nan),
        ([-(2.0**1023), 2.0**1023], "f8", 0.75, 2.0**1022),
        ([-30000, 30000], "i2", 0.75, 15000),
    ],
)
def test_quantile(device, values, dtype, q, want):
    assert_same(device.call("quantile", a(values, dtype), q), np.float64(want), computed=True)


def test_ranks_are_not_held_in_float32():
    x = np.zeros(2**24 + 4, "f4")
    x[-1] = 1
    assert fastgrad.quantile(x, 1) == 1
    assert fastgrad.quantile(x, (x.size - 2) / (x.size - 1), method="lower") == 0


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "nearest"])
def test_float64_quantiles_have_numpys_bits(method):
    x, q = np.random.default_rng(0).normal(size=(50, 41)), np.linspace(0, 1, 81)
    assert_same(fastgrad.quantile(x, q, 1, method=method), np.quantile(x, q, 1, method=method))


def test_a_broadcast_x_sums_its_gradient(device):
    got = device.call("take_along_axis_grad", np.ones((2, 1)), a([[0], [0]]), (1, 3), 1)
    assert got.tolist() == [[2, 0, 0]]


def test_half_precision_sums_do_not_stall(device):
    got = device.call("gather_nd_grad", np.ones(4096, "f2"), np.zeros((4096, 1), int), (1,))
    assert_same(got, a([4096], "f2"))


def test_float32_sums_do_not_stall():
    total, unused = fastgrad.meshgrid_grad([np.ones((1, 2**25), "f4"), None])
    assert (total.tolist(), unused) == ([2**25], None)


def test_sums_are_within_a_rounding_of_exact():
    grad = Maker("f4").inexact(700, 300)
    for axis, got in enumerate(fastgrad.meshgrid_grad([grad, grad])):
        want = [math.fsum(row) for row in np.moveaxis(grad, axis, 0).tolist()]
        np.testing.assert_allclose(got, want, rtol=2**-24 * 1.001)


@pytest.mark.parametrize("dtype", [np.dtype("f2"), BFLOAT16], ids=str)
def test_every_half_float_is_read_and_rounded_exactly(dtype):
    halves = np.arange(2**16, dtype="u2").view(dtype)
    untouched = fastgrad.scatter_nd(halves, [0], 0, reduce="add")
    assert_same(untouched, halves)
    # Half a step on, and then a little more or less: rounding twice would lose the little.
    with np.errstate(invalid="ignore"):
        step = np.roll(halves, -1).astype("f8") - halves.astype("f8")
        for sign in (-1, 0, 1):
            terms = np.stack(
                [halves, (step / 2).astype(dtype), (sign * step / 2**20).astype(dtype)]
            )
            got = fastgrad.meshgrid_grad([None, terms])[1]
            assert_same(got, rounded(terms.astype("f8").sum(0), dtype), computed=True)


def test_offsets_beyond_32_bits():
    x = np.zeros((2**16, 2**15 + 1), "i1")  # never touched, so it takes no memory
    x[-1] = np.arange(x.shape[1])
    last = a([[2**16 - 1]], "i4")
    assert_same(fastgrad.gather_nd(x, last)[0], x[-1])
    assert fastgrad.take_along_axis(x.ravel(), [x.size - 2]) == x[-1, -2]
    assert fastgrad.nanmedian(x[:: 2**16 - 1, 5:7], 0).tolist() == [2.5, 3]
    assert fastgrad.scatter_nd(x, last, 1, reduce="add", out=x)[-1, 2] == 3


@pytest.mark.parametrize(
    ("key", "shape", "want"),
    [
        (np.s_[::-1], (3,), ([0, 0, 0], [3, 2, 1])),
        (np.s_[0:2, None], (2, 1), ([0, 0, 3], [[1], [2]])),
    ],
)
def test_set_value_grad(device, key, shape, want):
    got = device.call("set_value_grad", a([1.0, 2, 3]), key, shape)
    assert (got[0].tolist(), got[1].tolist()) == want


def test_tied_extremes_share_their_gradient(device):
    x, value = a([5.0, nan, 9]), a([5.0, 5, nan, 1])
    got = device.call(
        "put_along_axis_grad", a([3.0, 2, 1]), x, a([0, 0, 1, 2]), value, reduce="max"
    )
    assert_same(got, (a([1.0, 1, 1]), a([1.0, 1, 1, 0])))


@pytest.mark.parametrize(
    ("dtype", "values", "nodata", "want"),
    [
        ("f4", [0.1, 1, 3], 0.1, 2),
        ("f4", [-0.0, 1, 3], 0, 2),
        ("f4", [1, inf, inf], 1e300, inf),
        ("f4", [1, inf, inf], 10**400, inf),
        ("f4", [1, inf, inf], inf, 1),
        ("f4", [1, nan, 3], nan, 2),
        ("u1", [0, 0, 3], 256, 0),
        ("u1", [255, 255, 3], -1, 255),
        ("u1", [0, 0, 3], 0.5, 0),
        ("u1", [0, 0, 3], np.float32(0), 3),
        ("u8", [2**64 - 1, 2**64 - 1, 3], 2**64 - 1, 3),
        ("i8", [2**53 + 1, 2**53 + 1, 3], float(2**53), 2**53),
    ],
)
def test_nodata(device, dtype, values, nodata, want):
    assert device.call("median", a(values, dtype), nodata=nodata) == want


def test_any_byte_but_zero_is_true(device):
    """Pillow's mode "1" gives such bools."""
    x = a([255, 255, 0, 2, 1], "u1").view(bool)
    assert device.call("median", x[:3]) == 1
    assert device.call("median", x, nodata=True) == 0
    assert device.call("median", x, return_index=True)[1].tolist() == [1, 1]
    assert device.call("quantile", np.tile(x, 100), [0, 0.5, 1]).tolist() == [0, 1, 1]
    assert device.call("median", a([5, 1, 9, 2, 3], "f4"), where=x) == 2.5
    grads = device.call("put_along_axis_grad", np.ones(1), x[:1], [0] * 4, x[1:], reduce="max")
    assert [grad.tolist() for grad in grads] == [[0.25], [0.25, 0, 0.25, 0.25]]


def test_windows_where_peers_go_wrong(device):
    def filtered(name, x, *args, **kwargs):
        return device.call(name, np.array(x), *args, **kwargs).tolist()

    spoilt = filtered("median_filter", [np.nan, 1, 2, 3, 4, 5], 3, method="midpoint")
    assert spoilt == [1, 1.5, 2, 3, 4, 5]
    assert filtered("median_filter", [[2**53 + 1] * 3] * 2, 3) == [[2**53 + 1] * 3] * 2
    assert filtered("median_filter", [1, 9, 2, 8, 3], None, [1, 0, 1, 0, 1]) == [2, 8, 2, 8, 3]
    assert filtered("move_median", [1, np.inf, 3, 2, 5], 3, 1) == [1, np.inf, 3, 3, 3]
    assert filtered("move_median", [4.0, 1, 2], 10**15, 1) == [4, 2.5, 2]


def test_a_fill_value_is_only_for_no_values(device):
    x = np.array([[np.nan, np.nan], [np.nan, 1], [-np.inf, np.inf]])
    assert_same(device.call("nanmedian", x, 1, fill_value=7), [7, 1, np.nan], computed=True)
    assert_same(device.call("median", x, 1, fill_value=7), [np.nan] * 3, computed=True)
    with pytest.raises(ValueError, match="fill_value is 100000"):
        device.call("median", x, dtype="f2", fill_value=100_000)


def test_robust_statistics_where_peers_go_wrong(device):
    halves = a([1, 2, 3] * 4 + [900], "f2")
    mean, median, _, count, *_ = device.call("sigma_clipped_stats", halves, return_bounds=True)
    assert (mean, median, count) == (2, 2, 12)
    ties = a([1, 5, 5, 5, 9, np.nan], "f8")
    assert device.call("trimmed_mean", ties, 1) == 5
    grad = device.call("trimmed_mean_grad", np.ones(()), ties, 1)
    assert grad.tolist() == [0, 1 / 3, 1 / 3, 1 / 3, 0, 0]


def test_an_absent_label_has_no_value(device):
    got = device.call("group_nanmedian", a([2, 4, 9]), a([1, 1, 2]), num_groups=4)
    assert_same(got, [nan, 3, 9, nan], computed=True)


def test_weights_along_one_axis(device):
    x, how = a([[3, 5, 8], [9, nan, 1]]), {"method": "inverted_cdf"}
    assert device.call("nanquantile", x, 0.5, 1, weights=a([1, 1, 5]), **how).tolist() == [8, 1]
    spoilt = device.call("quantile", x, 0, 1, weights=a([0, 0, 1]), **how)
    assert_same(spoilt, [8, nan], computed=True)
    assert device.call("nanquantile", x[1], 1, weights=a([1, -1, 1]), **how) == 9


def test_a_mean_of_half_floats_counts_and_sums_in_more_bits(device):
    count = 350 if SIMULATED else 35_000
    values, rows = a([0.5, 1.5], "f2").repeat(count), np.zeros((2 * count, 1), int)
    how = {"reduce": "mean", "include_self": False}
    assert device.call("scatter_nd", a([7, 7], "f2"), rows, values, **how).tolist() == [1, 7]


def test_times_round_down_and_never_overflow(device):
    assert device.call("median", a([-3, 0], "m8[s]")) == np.timedelta64(-2, "s")
    assert device.call("quantile", a([0, 10], "m8[s]"), 0.29) == np.timedelta64(2, "s")
    assert device.call("median", a([2**63 - 1, 2**63 - 3], "M8[ns]")).view("i8") == 2**63 - 2
    assert device.call("median", a([1 - 2**63, 2**63 - 1], "M8[ns]")).view("i8") == 0


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("columns", [1, 20])
def test_a_long_mean_adds_in_float64(device, dtype, columns):
    n = 40 if SIMULATED else 10**7 // columns
    x, values = np.zeros((2, columns), dtype), np.full((n, columns), 288.15, dtype)
    how = {"reduce": "mean", "include_self": False}
    means = device.call("scatter_nd", x, np.zeros((n, 1), "i1"), values, **how)
    assert_same(means, np.stack([values[0], x[1]]))
