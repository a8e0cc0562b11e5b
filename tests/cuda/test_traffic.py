"""What a call asks of the driver: launches, memory, uploads, waits and the order of streams."""

import numpy as np
import pytest

import fastgrad
from tests.arrays import Maker
from tests.devices import DEVICES, SIMULATED, foreign

cuda = DEVICES[-1]
pytestmark = pytest.mark.skipif(cuda.name != "cuda", reason="needs a card or the simulator")


def test_only_flags_come_back_to_the_host(calls):
    x, index = cuda.put(np.ones((3, 4), "f4")), cuda.put(np.ones((3, 4), int))
    downloads = calls("download")
    fastgrad.nanmedian_grad(*fastgrad.nanmedian(x, 1, return_index=True), x.shape, 1)
    fastgrad.put_along_axis_grad(x, x, index, x, reduce="max")
    assert {array.size for _, _, array, _ in downloads} == {1}


def test_float_results_and_scalars_need_no_upload_and_no_wait(calls):
    floats, integers = cuda.put(np.ones((3, 140), "f4")), cuda.put(np.ones((3, 4), "u1"))
    complexes = cuda.put(np.ones(3, "c16"))
    uploads, downloads = calls("upload"), calls("download")
    for x in floats, integers:
        for axis in 0, 1:
            fastgrad.nanmedian(x, axis, return_index=True)
            fastgrad.quantile(x, np.linspace(0, 1, 17 if axis == 0 else 2), axis, nodata=0)
        fastgrad.set_value(x, 0, 7)
    result = fastgrad.set_value(complexes, 1, 0.1 + 0.7j)
    assert uploads == downloads == []
    assert cuda.get(result).tolist() == [1, 0.1 + 0.7j, 1]


@pytest.mark.parametrize("reduce", [None, "min", "max"])
def test_a_scatter_takes_four_launches_and_scratch_for_its_index(monkeypatch, calls, reduce):
    cuda.force_path(monkeypatch)
    make = Maker("f8")
    x, out, index, values = map(
        cuda.put, (make.whole(400), make.whole(400), make.index((3,), 400), make.whole(3))
    )
    launches, allocations = calls("launch"), calls("allocate")
    fastgrad.put_along_axis(x, index, values, reduce=reduce, out=out)
    assert len(launches) == 4
    assert max(size for _, size in allocations) == 128


def test_quantiles_of_a_huge_slice_share_their_passes(tune, calls):
    tune(NETWORK_BYTES=0, BLOCK_LENGTH=1, PLAIN_ELEMENTS=0)
    launches = calls("launch")
    cuda.check("nanquantile", Maker("f4").ordered(40), [0.1, 0.3, 0.5, 0.7, 0.9], computed=True)
    assert [kernel.__name__ for _, _, kernel, *_ in launches].count("count_parts") == 4


def test_the_stream_of_out_comes_before_the_write_and_after_it(calls):
    from fastgrad._cuda.driver import cuda as numba_cuda

    streams = [7, 9] if SIMULATED else [numba_cuda.stream(), numba_cuda.stream()]
    ours, theirs = map(int, streams)
    x, out = (foreign(cuda.put(np.ones(3)), stream=handle) for handle in (ours, theirs))
    orders, downloads = calls("order"), calls("download")
    fastgrad.set_value(x, 1, 5, out=out)
    assert (orders[0][1:], orders[-1][1:], downloads) == ((theirs, ours), (ours, theirs), [])
