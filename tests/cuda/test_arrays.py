"""Which arrays the CUDA back end takes, and what it gives back."""

import contextlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import fastgrad
from tests.devices import DEVICES, SIMULATED

cuda = DEVICES[-1]
pytestmark = pytest.mark.skipif(cuda.name != "cuda", reason="needs a card or the simulator")


def foreign(array, **changes):
    """An array of some other library, which has only the interface."""
    from fastgrad._cuda.driver import interface_of

    return SimpleNamespace(held=array, __cuda_array_interface__=interface_of(array) | changes)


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


@pytest.mark.skipif(not SIMULATED, reason="a card has the real thing")
def test_a_stand_in_for_cupy_allocates_and_casts(monkeypatch):
    class Array(np.ndarray):
        device = type("Device", (contextlib.nullcontext,), {"id": 0})()
        __cuda_array_interface__ = property(lambda self: self.__array_interface__)

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=Array, empty=Array))
    x = np.arange(6.0).view(Array)
    result = fastgrad.set_value(x[::-2], np.s_[:2], np.arange(2).view(Array))
    assert type(result) is Array
    assert result.tolist() == [0, 1, 1]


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
    read_only = foreign(x)
    read_only.__cuda_array_interface__["data"] = read_only.__cuda_array_interface__["data"][0], True
    with pytest.raises(ValueError, match="read-only"):
        fastgrad.set_value(x, 0, 1, out=read_only)


def test_only_flags_come_back_to_the_host(monkeypatch):
    from fastgrad._cuda.queue import Queue

    sizes, to_host = [], Queue.to_host
    monkeypatch.setattr(Queue, "to_host", lambda *a: sizes.append(a[1].size) or to_host(*a))
    x, index = cuda.put(np.ones((3, 4), "f4")), cuda.put(np.ones((3, 4), int))
    fastgrad.nanmedian_grad(*fastgrad.nanmedian(x, 1, return_index=True), x.shape, 1)
    fastgrad.put_along_axis_grad(x, x, index, x, reduce="max")
    assert set(sizes) == {1}
