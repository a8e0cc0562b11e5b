"""Each CUDA kernel, forced on small arrays."""

from itertools import islice

import numpy as np
import pytest

from tests.arrays import Maker, assert_same
from tests.devices import DEVICES, SIMULATED, Host
from tests.table import ROWS, SELECTION_ROWS

cuda = DEVICES[-1]
pytestmark = pytest.mark.skipif(cuda.name != "cuda", reason="needs a card or the simulator")
SELECTIONS = {
    "threads": {},
    "blocks": {"NETWORK_BYTES": 0, "BUSY_BLOCKS": 0},
    "grids": {"NETWORK_BYTES": 0, "BLOCK_LENGTH": 1, "BUSY_BLOCKS": 12, "WIDE_DIGIT": 7},
}


@pytest.fixture(autouse=True)
def general_kernels(monkeypatch):
    cuda.force_path(monkeypatch)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_plain_kernels_on_the_table(tune, row):
    tune(PLAIN_ELEMENTS=2**10)
    for args, kwargs in [*row.samples(Maker("f4")), *islice(row.samples(Maker("f8")), 1)]:
        cuda.check(row.name, *args, **kwargs, computed=row.computed)
    for error, words, (args, kwargs) in row.errors:
        with pytest.raises(error, match=words):
            cuda.call(row.name, *args, **kwargs)


@pytest.mark.parametrize("path", SELECTIONS)
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8"])
def test_selection_paths(tune, path, dtype):
    tune(**SELECTIONS[path])
    make = Maker(dtype)
    cuda.check("nanmedian", make.ordered(2, 20), 1, return_index=True)
    x, where = make.ordered(12, 3), make.mask(12, 3)
    cuda.check("nanquantile", x, [0.3, 1], 0, where=where, return_index=True, computed=True)


@pytest.mark.parametrize("path", ["blocks", "grids"])
def test_radix_selection_edges(tune, path):
    tune(**{**SELECTIONS[path], "WIDE_DIGIT": 11})
    nan = np.nan
    x = np.array([[nan, nan, nan, nan], [1, nan, 2, 3]], "f4")
    cuda.check("nanmedian", x, 1, return_index=True)
    cuda.check("median", x[::-1], 1, return_index=True)
    cuda.check("nanmedian", np.arange(2100, dtype="u1") % 3, return_index=True, nodata=2)
    cuda.check("nanmedian", np.array([2**63 - 1, -(2**63)]), return_index=True)
    for row in SELECTION_ROWS if not SIMULATED else []:
        for args, kwargs in row.samples(Maker("f4")):
            cuda.check(row.name, *args, **kwargs, computed=row.computed)


@pytest.mark.parametrize(("dtype", "length"), [("f4", 60), ("f4", 65), ("f4", 128), ("f8", 50)])
def test_longer_networks(dtype, length):
    cuda.check("nanmedian", Maker(dtype).ordered(length, 3), 0, return_index=True)
    x = np.stack([np.arange(length), -np.arange(length), np.arange(length) % 7]).astype(dtype)
    cuda.check("quantile", x, np.linspace(0, 1, length), 1, method="nearest")


@pytest.mark.parametrize("path", SELECTIONS)
def test_more_quantiles_than_one_launch_takes(tune, path):
    tune(**SELECTIONS[path])
    x, q = Maker("u1").ordered(3, 30), np.linspace(0, 1, 19)
    cuda.check("nanquantile", x, q, 1, return_index=True, computed=True)
    cuda.check("nanquantile", x.T.copy(), q, 0, computed=True)


@pytest.mark.parametrize("sparse", [0, 2**30], ids=["hashed", "numbered"])
@pytest.mark.parametrize("dtype", ["f2", "f8", "i1", "u2", "i8", "u8"])
def test_scatters_that_meet_in_a_table(tune, dtype, sparse):
    tune(SPARSE_CLAIMS=sparse)
    make = Maker(dtype)
    x, values, rows = make.ordered(9, 2), make.ordered(24, 2), make.index((24, 1), 9)
    for reduce in [None, "min", "max", *["add"] * (dtype in ("i1", "u2"))]:
        cuda.check("scatter_nd", x, rows, values, reduce=reduce)
        cuda.check("put_along_axis", x.T, rows.T, values.T, 1, reduce=reduce)
    cuda.check("scatter_nd_grad", make.whole(9, 2), x, rows, values)


@pytest.mark.parametrize("reduce", ["min", "max"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_first_zero_and_the_first_nan_win(dtype, reduce):
    word, loser = f"u{np.dtype(dtype).itemsize}", np.inf if reduce == "min" else -np.inf
    nans = (np.full(3, np.nan, dtype).view(word) + np.arange(3, dtype=word)).view(dtype)
    x = np.array([loser, loser, -0.0, 1, nans[0], loser], dtype)
    index = np.array([0, 0, 1, 1, 2, 3, 3, 3, 4, 5])
    values = np.array([0, -0.0, -0.0, 0, 0, nans[2], -loser, nans[1], nans[1], -loser], dtype)
    want = np.array([0, -0.0, -0.0, nans[2], nans[0], -loser], dtype)
    assert cuda.call("put_along_axis", x, index, values, reduce=reduce).tobytes() == want.tobytes()


@pytest.mark.parametrize("dtype", ["f2", "f4", "i2", "c8"])
def test_sums_in_parts(tune, dtype):
    tune(SUM_TERMS=1)
    for shape in [(2, 41), (41, 3)]:
        cuda.check("meshgrid_grad", [Maker(dtype).whole(*shape)] * 2, computed=True)


def test_sums_repeat_exactly(tune):
    tune(SUM_TERMS=1)
    grads = [Maker("f8").inexact(30, 20)] * 2
    assert_same(cuda.call("meshgrid_grad", grads), cuda.call("meshgrid_grad", grads))


def test_ordered_scatter_over_several_digits():
    make = Maker("f4")
    arguments = make.inexact(700), make.index((700, 1), 40) * 30, (1500,)
    want = Host().call("gather_nd_grad", *arguments)
    assert_same(cuda.call("gather_nd_grad", *arguments, deterministic=True), want)
    arguments = make.inexact(70, 2), make.index((70, 1), 2), (2, 2)
    want = Host().call("gather_nd_grad", *arguments)
    assert_same(cuda.call("gather_nd_grad", *arguments, deterministic=True), want)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_words_of_every_width(dtype):
    make = Maker(dtype)
    for width in (1, 2, 3, 4, 8, 16):
        x = make.bits(3, width)
        cuda.check("gather_nd", x, make.index((4, 1), 3))
        cuda.check("meshgrid", x[:, 0], x[0])


def test_many_axes_that_do_not_merge():
    make = Maker("f4")
    x = make.whole(*[3] * 6)[(slice(0, 2),) * 6]
    cuda.check("set_value", x, 0, x[1])
    cuda.check("nanmedian", x, (0, 1, 2, 3, 4), return_index=True)
    cuda.check("gather_nd", x, make.index((3, 5), 2))
    cuda.check("scatter_nd", x, make.index((3, 5), 2), x[0, 0, 0, 0, 0])


@pytest.mark.parametrize("path", ["blocks", "grids"])
def test_slices_of_several_axes(tune, path):
    tune(**SELECTIONS[path])
    cuda.check("nanmedian", Maker("f4").ordered(3, 2, 5), (0, 2), return_index=True)


def test_unaligned_arrays():
    from fastgrad._check import map_arrays
    from tests.arrays import LAYOUTS

    for row in ROWS:
        for sample in islice(row.samples(Maker("f4")), 2):
            args, kwargs = map_arrays(LAYOUTS["unaligned"], sample)
            cuda.check(row.name, *args, **kwargs, computed=row.computed)


@pytest.mark.parametrize("name", ["f2", "bf2"])
@pytest.mark.skipif(not SIMULATED, reason="calls device functions from Python")
def test_half_floats_convert_exactly(name):
    from fastgrad._cuda.general.formats import format_of
    from tests.arrays import BFLOAT16
    from tests.reference import rounded

    dtype, (_, read, write) = BFLOAT16 if name == "bf2" else np.dtype(name), format_of(name)
    halves = np.r_[0 : 2**16 : 61, 0x3FF, 0x400, 0x7BFF, 0x7C00, 0x7F7F, 0x7F80].astype("u2")
    singles = np.array([read.fn(bits) for bits in halves])
    assert_same(singles, halves.view(dtype).astype("f4"), computed=True)
    between = (singles.astype("f8") + (halves + 1).view(dtype).astype("f8")) / 2
    for doubles in (between, np.nextafter(between, 0), between * (1 + 2.0**-40)):
        got = np.array([write.fn(value) for value in doubles]).view(dtype)
        assert_same(got, rounded(doubles, dtype), computed=True)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_weights_in_parts(tune, dtype):
    tune(WEIGHED_PART=4)
    make = Maker(dtype)
    x, weights = make.ordered(3, 18), make.rng.integers(0, 3, (3, 18)) * np.c_[[1, 0, 1]]
    weights[0, 4:12] = 0
    how = {"method": "inverted_cdf", "fill_value": 1, "return_index": True}
    for each in (weights, weights / 10, np.full(18, 1 / 16), np.full(18, 0.01)):
        cuda.check("nanquantile", x, [0, 0.3, 0.5, 1], 1, weights=each, **how, computed=True)
    with pytest.raises(ValueError, match="overflows"):
        cuda.call("nanquantile", x, 0.5, 1, weights=np.full(18, 1e308), **how)


def test_windows_in_several_batches(tune):
    tune(WINDOW_BYTES=200)
    x = Maker("f4").ordered(3, 5)
    cuda.check("median_filter", x, 3, mode="shrink", min_count=5, fill_value=1, return_index=True)
