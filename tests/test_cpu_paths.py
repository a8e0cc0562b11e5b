"""Each tuned path, forced on arrays small enough for the reference, on one thread and on all."""

import numpy as np
import pytest

import fastgrad
from fastgrad._check import map_arrays
from fastgrad._cpu.fast.launch import Launch
from fastgrad._cpu.fast.move.scatter import strips
from fastgrad._cpu.fast.select import brackets
from tests.arrays import BFLOAT16, LAYOUTS, Maker, assert_same
from tests.devices import Host
from tests.paths import MOVERS, SELECTIONS, THREADS, hostile_rows
from tests.table import MOVER_ROWS, SELECTION_ROWS

host = Host()


@pytest.fixture(autouse=True)
def tuned_engine(monkeypatch):
    host.force_path(monkeypatch)


@pytest.fixture(params=["serial", "threads", "64 threads"])
def threads(request, tune, pretend_threads):
    if request.param != "serial":
        tune(**THREADS)
    if request.param == "64 threads":
        pretend_threads(64)
    return request.param


@pytest.mark.parametrize("path", SELECTIONS)
def test_selection_paths_on_the_table(tune, threads, path):
    tune(**SELECTIONS[path])
    for row in SELECTION_ROWS:
        for args, kwargs in row.samples(Maker("f4")):
            host.check(row.name, *args, **kwargs, computed=row.computed)


@pytest.mark.parametrize("path", SELECTIONS)
@pytest.mark.parametrize("dtype", ["u1", "i2", BFLOAT16, "i4", ">f4", "f8", "u8"], ids=str)
def test_selection_paths_on_longer_slices(tune, path, dtype):
    tune(**SELECTIONS[path], **THREADS)
    make = Maker(np.dtype(dtype).newbyteorder("="))
    for shape, axis in [((35, 131), 1), ((300, 41), 0), ((9, 5, 70), (0, 2)), ((4, 1500), 1)]:
        x = make.ordered(*shape).astype(dtype)
        host.check("nanmedian", x, axis, return_index=True)
        host.check("nanmedian", x.T[::-1].T, axis)
        missing = {"where": make.mask(*shape), "nodata": 0}
        q = [0.97, 0, 0.5, 0.51, 1]
        host.check("nanquantile", x, q, axis, return_index=True, **missing, computed=True)


@pytest.mark.parametrize("dtype", ["u1", "i4", "f4", "u8"])
def test_many_quantiles_share_a_scan_for_their_positions(dtype):
    make = Maker(dtype)
    for shape, axis in [((2, 1500), 1), ((70, 3), 0), ((3,), None)]:
        x, q = make.ordered(*shape), [1, *make.rng.random(60), 0, 0.5, 0.5]
        for name, missing in [("quantile", {}), ("nanquantile", {"where": make.mask(*shape)})]:
            host.check(name, x, q, axis, return_index=True, **missing, computed=True)


@pytest.mark.parametrize("path", ["lanes", "rows"])
def test_every_short_length(tune, path):
    tune(**SELECTIONS[path], FEW_QUANTILES=100)
    rng = np.random.default_rng(0)
    for n in [*range(1, 300), 511, 512, 513, 700, 1023, 1024]:
        x = rng.permuted(np.tile(np.arange(n, dtype="f4"), (9, 1)), axis=1)
        assert_same(fastgrad.nanmedian(x, 1), np.full(9, (n - 1) / 2, "f4"))
        q = np.linspace(0, 1, min(n, 100))
        want = np.quantile(x, q, 1, method="nearest")
        assert_same(fastgrad.nanquantile(x, q, 1, method="nearest"), want)


@pytest.mark.parametrize("missing", [0, 0.5, 0.999])
@pytest.mark.parametrize("n", [5000, 300_001])
def test_patterns_in_long_slices(missing, n):
    ramp = np.arange(n, dtype="f4")
    organ_pipe = np.minimum(ramp, ramp[::-1])
    x = np.stack([ramp, ramp[::-1], ramp * 0, organ_pipe, ramp % 2, ramp % 64, ramp // (n // 2)])
    x[np.random.default_rng(0).random(x.shape) < missing] = np.nan
    host.check("nanmedian", x, 1, return_index=True)
    host.check("median", x.T.copy(), 0, return_index=True)


@pytest.mark.parametrize("path", ["counted lanes", "rows", "bins"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "f4", "f8", "u8"])
def test_hostile_slices(tune, threads, path, dtype):
    tune(**SELECTIONS[path])
    for n in (131, 1000):
        x = np.stack([*hostile_rows(dtype, n)])
        kept = Maker(dtype).mask(*x.shape)
        host.check("nanmedian", x, 1, return_index=True)
        for q in (0, 0.3, 1, [0.2, 0.7]):
            host.check("nanquantile", x, q, 1, where=kept, return_index=True, computed=True)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_a_ladder_of_quantiles_at_the_real_thresholds(dtype):
    q = np.linspace(0, 1, 101)
    for x in hostile_rows(dtype, 2**20 + 5):
        want = np.nanquantile(x, q, method="lower") + x.dtype.type(0)
        assert_same(fastgrad.nanquantile(x, q, method="lower"), want)


def test_a_missed_bracket_is_drawn_again(tune, monkeypatch):
    tune(**SELECTIONS["narrow brackets"])
    seeds = []
    monkeypatch.setattr(brackets.secrets, "randbits", lambda bits: seeds.append(bits) or 1)
    host.check("nanmedian", np.random.default_rng(0).random((20, 5000), "f4"), 1)
    assert seeds


@pytest.mark.parametrize("path", MOVERS)
def test_mover_paths_on_the_table(tune, threads, path):
    tune(**MOVERS[path])
    for row in MOVER_ROWS:
        for sample in row.samples(Maker("f4")):
            for args, kwargs in (sample, map_arrays(LAYOUTS["reversed"], sample)):
                host.check(row.name, *args, **kwargs, computed=row.computed)
        for error, words, (args, kwargs) in row.errors:
            with pytest.raises(error, match=words):
                host.call(row.name, *args, **kwargs)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c16"])
@pytest.mark.parametrize("streams", [False, True])
def test_vector_copies(tune, dtype, streams):
    tune(**MOVERS["streams"] if streams else {})
    make = Maker(dtype)
    for width in [1, 2, 3, 5, 8, 17, 33, 64, 70, 1100]:
        x = make.bits(67, width)
        host.check("set_value", x, np.s_[1:], x[:0:-1])
        host.check("set_value", x.T, np.s_[::2], x[0, 0])
        host.check("meshgrid", x[:, 0], x[0])
        host.check("gather_nd", x, make.index((600, 1), 67))
        host.check("scatter_nd_grad", x, x, make.index((67, 1), 67), x)
    host.check("meshgrid", *map(make.bits, (41, 37, 5, 3)))


@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
def test_streamed_fills_from_every_address(tune, dtype):
    tune(**MOVERS["streams"])
    x, column = Maker(dtype).bits(3, 1100), Maker(dtype).bits(3, 1)
    for offset in range(65):
        out = np.empty(offset + x.nbytes, np.uint8)[offset:].view(dtype).reshape(x.shape)
        out[...], want = x, x.copy()
        want[:, 1:-1] = column
        assert_same(fastgrad.set_value(out, np.s_[:, 1:-1], column, out=out), want)


@pytest.mark.parametrize("dtype", ["f2", "f4", "i2", "c8"])
def test_large_sums(dtype):
    for shape in [(300, 1001), (70001, 3), (3, 70001), (41, 43, 7, 5, 3), (40, 5000)]:
        grad = Maker(dtype).whole(*shape)
        for layout in (np.asarray, LAYOUTS["fortran"], LAYOUTS["strided"]):
            host.check("meshgrid_grad", [layout(grad)] * len(shape), computed=True)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("reduce", ["add", "min", "max"])
def test_vector_reductions(dtype, reduce):
    make = Maker(dtype)
    x, value = make.ordered(5, 71), make.ordered(600, 71, nans=0.002)
    host.check("scatter_nd", x, make.index((600, 1), 5), value, reduce=reduce)
    host.check("scatter_nd", x, make.index((7, 1), 5), value[:7], reduce=reduce)
    if x.dtype.kind == "f":
        host.check(
            "scatter_nd_grad", x, x, make.index((600, 1), 5), value, reduce=reduce, computed=True
        )


@pytest.mark.parametrize(
    ("dtype", "reduce"),
    [("f4", "add"), ("f2", "add"), ("c8", "add"), ("f4", "min"), ("i2", "max"), ("c16", None)],
)
def test_scatters_by_destination(tune, threads, monkeypatch, dtype, reduce):
    tune(**MOVERS["by destination"], STREAM_BYTES=0)
    # To 64 threads every tile is hot, and half floats are widened first and added in place.
    if reduce is None or (threads != "64 threads" and dtype != "f2"):
        monkeypatch.delattr(strips, "plan")
    make = Maker(dtype)
    numbers = {None: make.bits, "add": make.inexact}.get(reduce, make.ordered)
    for depth, rows, width in [(301, 700, 3), (999, 130, 32), (259, 520, 27)]:
        x, value = numbers(depth, width), numbers(rows, width + 1)[::-1, 1:]
        index = make.rng.permutation(max(rows, depth))[:rows, None] % depth - depth // 2
        host.check("scatter_nd", x, index, value, reduce=reduce, computed=bool(reduce))
        host.check("scatter_nd", x, index, value[0], reduce=reduce, computed=bool(reduce))
        if reduce == "add":
            host.check("gather_nd_grad", value, index, x.shape, computed=True)


@pytest.mark.parametrize(("dtype", "width"), [("f4", 1), ("f8", 4), ("f2", 5)])
def test_long_runs_of_narrow_blocks(tune, threads, dtype, width):
    """The short cut must hand over wherever the first negative or bad position is."""
    tune(NARROW_COUNT=0, FAR_BYTES=0, CACHED_BYTES=0, SHARED_REACH=0)
    make = Maker(dtype)
    x, grad = make.bits(50, width), make.inexact(203, width)
    for at in (0, 3, 101, 170, 202):
        index = make.rng.integers(0, 50, (203, 1))
        index[at] = -1
        host.check("gather_nd", x, index)
        host.check("gather_nd_grad", grad, index, x.shape, computed=True)
        host.check("take_along_axis", x.T.copy(), index[:60].T, 1)
        index[at] = 50
        with pytest.raises(IndexError, match="index 50"):
            fastgrad.gather_nd(x, index)
        with pytest.raises(IndexError, match="index 50"):
            fastgrad.gather_nd_grad(grad, index, x.shape)


def test_points_in_batches(tune, threads):
    tune(NARROW_COUNT=0, CACHED_BYTES=0)
    make = Maker("f4")
    x, value = make.whole(2, 6, 7, 3), make.whole(2, 90, 3)
    index = make.index((2, 90, 2), (6, 7))
    host.check("gather_nd", x, index, 1)
    host.check("gather_nd", x.reshape(-1, 2, 3).repeat(3, 0), make.rng.integers(0, 2, (126, 1)), 1)
    host.check("scatter_nd_grad", x, x, index, value, 1)
    for reduce in (None, "max"):
        host.check("scatter_nd", x, index, value, 1, reduce=reduce, computed=True)


def large_calls():
    make = Maker("f4")
    x, grad = make.inexact(700, 300), make.inexact(900, 300)
    yield "take_along_axis", x, make.index((900, 300), 700), 0
    yield "take_along_axis_grad", grad, make.index((900, 300), 700), x.shape, 0
    yield "take_along_axis_grad", grad, make.index((900, 300), 50), (900, 50), 1
    yield "gather_nd_grad", grad, make.index((900, 1), 3), x.shape
    yield "gather_nd_grad", grad[:, 0].repeat(50), make.index((45000, 2), x.shape), x.shape
    yield "gather_nd_grad", grad, np.zeros((900, 1), int), x.shape
    yield "put_along_axis_grad", x, x, make.index((900, 300), 700), grad, 0
    hubs = make.rng.zipf(1.3, (900, 1))
    yield "gather_nd_grad", grad, hubs % 15000, (15000, 300)
    yield "scatter_nd", x, hubs % 700, grad
    yield "scatter_nd_grad", x, x, hubs % 700, grad
    yield "put_along_axis", x, make.index((900, 300), 700), grad, 0
    yield "set_value", x, np.s_[5:600, 7::2], x[0, 7::2]
    yield "nanmedian", x, 0
    yield "nanmedian", x, None


def test_large_calls_at_the_real_thresholds():
    for name, *args in large_calls():
        host.check(name, *args, computed=name.endswith("grad"))


def test_same_bits_on_any_number_of_threads(pretend_threads):
    grad = Maker("f8").inexact(90, 70, 50)
    for name, *args in [*large_calls(), ("meshgrid_grad", [grad] * 3)]:
        results = []
        for count in (1, 2, 3, 5, 7, 12, 64):
            pretend_threads(count)
            results.append(host.call(name, *args))
            assert_same(results[-1], results[0])


@pytest.mark.parametrize(
    "call",
    [
        lambda x, i: fastgrad.nanmedian(x),
        lambda x, i: fastgrad.nanmedian(x, 0),
        lambda x, i: fastgrad.nanmedian(x.reshape(-1, 8), 1),
        lambda x, i: fastgrad.nanmedian(x.reshape(4, -1), 1),
        lambda x, i: fastgrad.take_along_axis(x, i, 0),
        lambda x, i: fastgrad.take_along_axis(x.ravel(), i.ravel()),
        lambda x, i: fastgrad.take_along_axis_grad(x.ravel(), i.ravel(), x.size),
        lambda x, i: fastgrad.gather_nd_grad(x, i[:, :1], (1, 2048)),
        lambda x, i: fastgrad.gather_nd_grad(x, np.arange(4096)[:, None], x.shape),
        lambda x, i: fastgrad.scatter_nd(x, i[:, :1], x),
        lambda x, i: fastgrad.set_value(x.ravel(), np.s_[::2], 0),
        lambda x, i: fastgrad.meshgrid_grad([x.reshape(1, -1), None]),
    ],
)
def test_large_work_splits_for_64_threads(monkeypatch, pretend_threads, call):
    launches, run = [], Launch.__call__
    pretend_threads(64)
    monkeypatch.setattr(Launch, "__call__", lambda self, *a: launches.append(self) or run(self, *a))
    call(np.zeros((4096, 2048), "f4"), np.zeros((4096, 2048), "i8"))
    assert max(launches, key=lambda launch: launch.work).units >= 64
