"""What only a card can show: CuPy, PyTorch, streams, many blocks and huge arrays."""

import warnings

import numpy as np
import pytest

import fastgrad
from tests.arrays import Maker, assert_same
from tests.devices import Cuda, Host, has_card
from tests.processes import run

pytestmark = pytest.mark.skipif(not has_card(), reason="needs a card")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.mark.parametrize("dtype", ["f2", "f4", "i8"])
def test_large_selections_have_the_cpus_bits(dtype):
    for shape, axis in [((25, 70001), 0), ((9000, 700), 1), ((300, 20001), 0), ((3, 2**21), 1)]:
        x = Maker(dtype).ordered(*shape)
        for name, *q in [("nanmedian",), ("nanquantile", [0.1, 0.77])]:
            results = [on.call(name, x, *q, axis, return_index=True) for on in (Cuda(), Host())]
            assert_same(*results, computed=bool(q))


def test_large_deterministic_scatters_have_the_cpus_bits():
    make = Maker("f4")
    arguments = make.inexact(200_000, 9), make.index((200_000, 1), 5000), (5000, 9)
    got = Cuda().call("gather_nd_grad", *arguments, deterministic=True)
    assert_same(got, Host().call("gather_nd_grad", *arguments))


def test_large_sums():
    for shape in [(3000, 1001), (700_001, 3), (41, 43, 47, 5, 3)]:
        Cuda().check("meshgrid_grad", [Maker("f4").whole(*shape)] * len(shape), computed=True)


def test_cupy_views_give_cupy_arrays_and_no_warning(cupy):
    x = cupy.arange(4096, dtype="f4").reshape(64, 64)[::-8, 3::5].T
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = fastgrad.nanmedian(x, 1)
    assert isinstance(result, cupy.ndarray)
    assert_same(result.get(), np.median(x.get(), 1))
    assert fastgrad.set_value(x, 0, cupy.arange(8))[0].tolist() == list(range(8))


def test_work_queues_on_cupys_stream(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros((9, 2**22), "f4")
        for _ in range(200):
            x += 1
        assert (fastgrad.nanmedian(x, 0) == 200).all()


def test_work_queues_on_pytorchs_stream():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(9, 2**22, device="cuda", dtype=torch.bfloat16)
        for _ in range(200):
            x += 1
        assert (fastgrad.nanmedian(x, 0) == 200).all()


def test_more_than_2_to_the_31_elements(cupy):
    x = cupy.ones((2**16, 2**15 + 1), "i1")
    x[-1] = 7
    assert (fastgrad.gather_nd(x, cupy.array([[2**16 - 1]], "i4")) == 7).all()
    median, index = fastgrad.nanquantile(x, 1, return_index=True)[:2]
    assert (median.item(), index.tolist()) == (7, [x.size - 1] * 2)
    assert fastgrad.set_value(x, np.s_[:-1], 2)[-2:, -1].tolist() == [2, 7]


def test_a_graph_replays_medians_and_scalars():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    x, graph = torch.zeros(9, 4096, device="cuda"), torch.cuda.CUDAGraph()

    def work():
        return fastgrad.quantile(fastgrad.set_value(x, 0, -1.0), [0, 0.5], 0)

    work()
    with torch.cuda.graph(graph):
        result = work()
    x += 3
    graph.replay()
    assert result[:, -1].tolist() == [-1, 3]


def test_another_device_leaves_the_thread_as_it_was():
    code = """
import numpy as np, fastgrad
from types import SimpleNamespace
from fastgrad._cuda.driver import cuda
from numba.cuda.cudadrv.driver import driver
if len(cuda.gpus) > 1:
    home = cuda.current_context().handle
    driver.cuCtxPushCurrent(driver.cuDevicePrimaryCtxRetain(1))  # as another library would
    pointer = int(driver.cuMemAlloc(8))
    driver.cuMemsetD32(pointer, 7, 2)
    driver.cuCtxPopCurrent()
    interface = {"shape": (2,), "typestr": "<i4", "data": (pointer, False), "version": 3}
    median = fastgrad.median(SimpleNamespace(__cuda_array_interface__=interface), keepdims=True)
    assert int(driver.cuCtxGetCurrent()) == int(home)
    with cuda.gpus[1]:
        empty = cuda.device_array((0, 3))
        assert median.copy_to_host() == 7
    for result in median, fastgrad.nanmedian(empty, 0), fastgrad.nanmedian(empty, 1):
        assert result.gpu_data.context.device.id == 1
    print("checked")
"""
    if run(code) != "checked":
        pytest.skip("needs two cards")
