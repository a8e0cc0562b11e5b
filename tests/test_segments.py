"""`segment_reduce`, its gradient and `topk`, beyond the table: each tuned path, and memory."""

import numpy as np
import pytest

import fastgrad
from fastgrad._cpu.fast import top
from fastgrad._cpu.fast.launch import Launch, _words
from fastgrad._cpu.fast.segments import by_group, in_turn
from tests.arrays import BFLOAT16, LAYOUTS, Maker
from tests.costs import memory_of
from tests.devices import Host
from tests.paths import THREADS, hostile_rows

host = Host()


@pytest.fixture(autouse=True)
def tuned_engine(monkeypatch):
    host.force_path(monkeypatch)


@pytest.fixture(params=[1, 3, 64])
def threads(request, tune, pretend_threads):
    tune(**THREADS)
    pretend_threads(request.param)


def labels_of(rng, n, groups):
    """In any order, sorted, with a hub, and all in one group."""
    spread = rng.integers(-1, groups, n)
    yield from (spread, np.sort(abs(spread)), rng.zipf(1.3, n) % groups, np.full(n, groups - 1))


def check_both_ways(make, x, labels, reduce, **options):
    host.check("segment_reduce", x, labels, reduce, num_groups=30, **options, computed=True)
    grad = make.inexact(30, *x.shape[1:])
    host.check("segment_reduce_grad", grad, x, labels, reduce, **options, computed=True)


@pytest.mark.parametrize("reduce", ["add", "mean", "max"])
def test_groups_in_registers(threads, monkeypatch, tune, reduce):
    tune(UNSORTED_ROW_BYTES=0)
    monkeypatch.delattr(in_turn, "plan")
    make = Maker("f4")
    numbers = make.whole if reduce == "max" else make.inexact
    for labels in labels_of(make.rng, 400, 30):
        for row, lead in [((1,), 1), ((109,), 1), ((3, 43), 2), ((5, 7), 3)]:
            edges = {"source": make.index(400, 50), "weights": numbers(*(400, *row)[:lead])}
            check_both_ways(make, numbers(50, *row), labels, reduce, **edges)


@pytest.mark.parametrize("dtype", ["f4", BFLOAT16, "f8"], ids=str)
def test_narrow_rows_in_turn(monkeypatch, dtype):
    monkeypatch.delattr(by_group, "plan")
    make = Maker(dtype)
    for labels in labels_of(make.rng, 203, 30):
        edges = {"source": make.index(203, 50), "weights": make.inexact(203, 2)}
        host.check("segment_reduce", make.inexact(50, 2), labels, "mean", **edges, computed=True)
        host.check("segment_reduce", make.ordered(203), labels, "min", computed=True)


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16], ids=str)
def test_every_half_float_is_rounded_before_it_is_added(device, dtype):
    x = np.arange(2**16, dtype="u2").view(dtype).reshape(-1, 64)
    for weight in (1 / 3, 3e-3, 1.5, 777):
        weights, labels = np.full(len(x), weight), np.arange(len(x)) // 2
        device.check("segment_reduce", x, labels, weights=weights, computed=True)


def test_all_threads_share_a_hub(monkeypatch, pretend_threads):
    """Each of 16 stretches of the line of work writes its own columns."""
    launches, run = [], Launch.__call__
    pretend_threads(16)
    monkeypatch.setattr(Launch, "__call__", lambda *a: launches.append(a) or run(*a))
    out = fastgrad.segment_reduce(np.ones((4096, 256), "f4"), np.zeros(4096, int))
    (launch, written, *others), tables = launches[-1], []
    for nth in range(16):
        out[:], units = 0, launch.units
        first, stop = units * nth // 16, units * (nth + 1) // 16
        launch._run(1, first, stop - first, _words((written, *others), tables))
        assert np.flatnonzero(out[0]).tolist() == [*range(16 * nth, 16 * nth + 16)]


@pytest.mark.parametrize("reduce", ["add", "mean", "max"])
def test_the_terms_take_no_memory(reduce):
    make, edges = Maker("f4"), 100_000
    x, (labels, source) = make.inexact(200, 128), make.rng.integers(0, 200, (2, edges))
    options = {"source": source, "weights": make.inexact(edges)}

    def both_ways():
        out = fastgrad.segment_reduce(x, labels, reduce, **options)
        fastgrad.segment_reduce_grad(out, x, labels, reduce, **options)

    assert memory_of(both_ways)[0] < 8 * x.nbytes + 3 * 8 * edges
    median = memory_of(lambda: fastgrad.group_nanmedian(x, labels, 0, source=source))[0]
    assert median < 8 * x.nbytes + 3 * 8 * edges


def test_groups_that_hold_nothing_take_16_bytes():
    x, labels = np.ones(1000, "f4"), np.arange(1000)[::-1] * 1000
    assert memory_of(lambda: fastgrad.segment_reduce(x, labels))[0] < (4 + 16.1) * 10**6


@pytest.mark.parametrize("function", [fastgrad.segment_reduce, lambda x, _: fastgrad.topk(x, 1)])
def test_masks_units_and_dask_are_refused(function):
    import astropy.units as u
    import dask.array as da

    for x, words in [(np.ma.ones(2), "mask"), (np.ones(2) * u.m, "unit"), (da.ones(2), "Dask")]:
        with pytest.raises(TypeError, match=words):
            function(x, [0, 0])


def test_masked_labels_are_skipped():
    labels = np.ma.MaskedArray([0, 0, 1], [False, True, False])
    assert fastgrad.segment_reduce([1, 2, 4], labels).tolist() == [1, 4]


TOP_PATHS = {
    "counted": {"SHARED_TOP": 2**62},
    "sorted": {"SHARED_TOP": 2**62, "COUNTED_TOP": {4: 0, 8: 0}, "CHUNK": 77},
    "shared": {"SHARED_TOP": 0, "CHUNK": 7},
    "missed": {"SHARED_TOP": 0, "CHUNK": 7, "BRACKET_SIGMAS": -0.5},
}


@pytest.mark.parametrize("path", TOP_PATHS)
@pytest.mark.parametrize("dtype", ["u1", "f4", "u8"])
def test_top_paths_on_hostile_slices(tune, threads, monkeypatch, path, dtype):
    tune(**TOP_PATHS[path])
    if not TOP_PATHS[path]["SHARED_TOP"]:
        monkeypatch.delattr(top, "top_of_slices")
    for n in (131, 1000):
        for x in hostile_rows(dtype, n):
            for k, largest in [(1, True), (4, False), (20, True), (65, True), (65, False)]:
                host.check("topk", x, k, largest=largest)
            host.check("topk", LAYOUTS["swapped"](LAYOUTS["strided"](x)), 9)


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_top_at_the_real_thresholds(dtype):
    for x in hostile_rows(dtype, 2**18 + 5):
        host.check("topk", x, 3000)
    x = Maker(dtype).ordered(3, 20_000, 9)
    for k in (5, 200, 20_000):
        host.check("topk", x, k, 1, largest=False)
