"""Which arrays the CUDA back end takes, and what it gives back."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

import fastgrad
from tests.devices import DEVICES, SIMULATED, foreign

cuda = DEVICES[-1]
pytestmark = pytest.mark.skipif(cuda.name != "cuda", reason="needs a card or the simulator")


def test_any_array_with_the_interface_gives_a_numba_array():
    x = cuda.put(np.arange(24.0).reshape(4, 6)[::-2, ::3])
    result = fastgrad.nanmedian(foreign(x), 1)
    assert result.__cuda_ndarray__
    assert result.copy_to_host().tolist() == [19.5, 7.5]


@pytest.mark.skipif(not SIMULATED, reason="a card has the real thing")
def test_tensors_that_claim_to_be_on_a_card(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.Tensor, "is_cuda", property(lambda _: True))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=0))
    x = torch.arange(8.0, dtype=torch.bfloat16).view(2, 4).requires_grad_()
    rows = fastgrad.put_along_axis(fastgrad.gather_nd(x.T, [[3], [0], [3]]), [[0]], 9)
    grid = fastgrad.meshgrid(fastgrad.nanmedian(fastgrad.set_value(rows, 1, 1), 0), [1, 2])[0]
    assert grid.tolist() == [[9, 9], [7, 7]]
    grid.sum().backward()
    assert x.grad.tolist() == [[0, 0, 0, 0], [0, 0, 0, 2]]
    lazy = torch._efficientzerotensor(5)
    assert fastgrad.median(lazy) == fastgrad.median(lazy[2:]) == 0


@pytest.mark.skipif(not SIMULATED, reason="a card has the real thing")
def test_a_stand_in_for_cupy_allocates_and_casts(monkeypatch, calls):
    current = []

    class Device:
        id = 0

        def __enter__(self):
            current.append(self)

        def __exit__(self, *_):
            current.pop()

    class Array(np.ndarray):
        device = Device()

        @property
        def __cuda_array_interface__(self):
            return {**self.__array_interface__, "stream": 7 if current else 8}

        def astype(self, dtype):
            assert current, "CuPy casts on its current device"
            return super().astype(dtype)

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=Array, empty=Array))
    x = np.arange(6.0).view(Array)
    launches = calls("launch")
    result = fastgrad.set_value(x[::-2], np.s_[:2], np.arange(2).view(Array))
    assert type(result) is Array
    assert result.tolist() == [0, 1, 1]
    assert {stream for _, stream, *_ in launches} == {7}


def test_a_broadcast_array_that_numba_calls_contiguous():
    rows = np.broadcast_to(np.arange(4.0), (3, 4))
    x = cuda.put(rows)
    if SIMULATED:
        x = foreign(x, strides=None)
        x.__cuda_ndarray__, x.strides, x.stream = True, rows.strides, 0
    assert cuda.get(fastgrad.set_value(x, 1, 9)).tolist() == [[0, 1, 2, 3], [9] * 4, [0, 1, 2, 3]]


def test_a_unit_is_not_dropped():
    pint = pytest.importorskip("pint")
    x = pint.Quantity(np.zeros(3), "m")
    x._magnitude = foreign(cuda.put(np.arange(3.0)))
    with pytest.raises(TypeError, match="unit would be dropped"):
        fastgrad.take_along_axis(x, [0])


def test_python_values_follow_a_device_array():
    x = cuda.put(np.arange(3, dtype="f4"))
    assert cuda.get(fastgrad.put_along_axis(x, [2], np.float64(7))).tolist() == [0, 1, 7]
    assert cuda.get(fastgrad.meshgrid([5, 6], x)[0]).tolist() == [[5] * 3, [6] * 3]


def test_host_and_device_arrays_do_not_mix():
    x, index = np.arange(3.0), np.array([1])
    with pytest.raises(TypeError, match=r"index is a host array.*main argument is a CUDA array"):
        fastgrad.take_along_axis(cuda.put(x), index)
    with pytest.raises(TypeError, match=r"index is a CUDA array.*main argument is a host array"):
        fastgrad.take_along_axis(x, cuda.put(index))


def test_what_a_device_array_cannot_be():
    x = cuda.put(np.arange(3.0))
    with pytest.raises(TypeError, match="value has dtype int64 and cannot be cast"):
        fastgrad.set_value(x, 0, cuda.put(np.array([1])))
    with pytest.raises(TypeError, match="byte order"):
        fastgrad.nanmedian(foreign(x, typestr=">f8"))
    with pytest.raises(TypeError, match="mask"):
        fastgrad.nanmedian(foreign(x, mask=x))
    with pytest.raises(ValueError, match="points to 0"):
        fastgrad.nanmedian(foreign(x, data=(0, False)))
    read_only = foreign(x)
    read_only.__cuda_array_interface__["data"] = read_only.__cuda_array_interface__["data"][0], True
    with pytest.raises(ValueError, match="read-only"):
        fastgrad.set_value(x, 0, 1, out=read_only)
