"""What only a card can show: CuPy, PyTorch, streams, many blocks and huge arrays."""

import warnings

import numpy as np
import pytest

import fastgrad
from tests.arrays import Maker, assert_same
from tests.devices import Cuda, Host, has_card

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
