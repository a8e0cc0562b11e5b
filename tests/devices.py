"""Calling fastgrad on NumPy arrays that are moved to a device and back."""

import importlib.util
import math
import os
from types import SimpleNamespace

import numpy as np

import fastgrad
from fastgrad._check import map_arrays
from tests import reference
from tests.arrays import DEVICE_LAYOUTS, LAYOUTS, assert_same

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


class Host:
    kind, layouts = "cpu", LAYOUTS

    def __init__(self, plain=False):
        self.plain, self.name = plain, f"{self.kind}_plain" if plain else self.kind

    def force_path(self, monkeypatch):
        from fastgrad._runtime import limits

        for name in ("PLAIN_CALL", "PLAIN_SUM"):
            monkeypatch.setattr(limits, name, math.inf if self.plain else -1)

    def put(self, array):
        return array

    def get(self, result):
        if isinstance(result, np.ndarray):
            assert result.flags.writeable
        return result

    def call(self, name, *args, **kwargs):
        args, kwargs = map_arrays(self.put, (args, kwargs))
        result = getattr(fastgrad, name)(*args, **kwargs)
        return tuple(map(self.get, result)) if isinstance(result, tuple) else self.get(result)

    def check(self, name, *args, computed=False, **kwargs):
        """The result has the reference's bits, and the inputs keep theirs."""
        before = map_arrays(np.ndarray.tobytes, (args, kwargs))
        want = getattr(reference, name)(*args, **kwargs)
        got = self.call(name, *args, **kwargs)
        assert_same(got, want, computed or kwargs.get("reduce") is not None)
        assert map_arrays(np.ndarray.tobytes, (args, kwargs)) == before


class Replayed(Host):
    """Each call is recorded as if it were a habit, and is then replayed."""

    kind = "cpu_replayed"

    def force_path(self, monkeypatch):
        from fastgrad._runtime import limits

        monkeypatch.setattr(limits, "HABIT", 0)


class Cuda(Host):
    """The simulator or a card. Arrays keep their strides."""

    kind, layouts = "cuda", DEVICE_LAYOUTS

    def force_path(self, monkeypatch):
        from fastgrad._cuda import tuning

        monkeypatch.setattr(tuning, "PLAIN_ELEMENTS", math.inf if self.plain else 0)

    def put(self, array):
        from fastgrad._cuda.driver import cuda
        from fastgrad._cuda.views import byte_range

        low, high = byte_range(array)
        span = np.zeros(high - low + 1, np.uint8)
        view = np.ndarray(array.shape, array.dtype, span, -low, array.strides)
        view[...] = array
        if SIMULATED:
            return cuda.devicearray.FakeCUDAArray(view)
        whole = cuda.to_device(span)
        memory = whole.gpu_data.view(-low)
        return cuda.devicearray.DeviceNDArray(view.shape, view.strides, view.dtype, gpu_data=memory)

    def get(self, result):
        from fastgrad._cuda.backend import backend_for

        if result is None:
            return None
        backend = backend_for(result) if hasattr(result, "__cuda_ndarray__") else None
        assert backend or isinstance(result, np.ndarray)
        return backend.to_host(backend.asarray(result, "result")) if backend else result


def has_card():
    """A broken install raises its own error."""
    if SIMULATED or importlib.util.find_spec("numba_cuda") is None:
        return False
    from fastgrad._cuda.driver import cuda

    return cuda.is_available()


HOSTS = [Host(plain=True), Host()]
ON_CPU = [*HOSTS, Replayed()]
DEVICES = [Cuda()] if SIMULATED else [*ON_CPU, Cuda()] if has_card() else ON_CPU


def foreign(array, **changes):
    """An array of some other library, which has only the interface."""
    from fastgrad._cuda.runtime import runtime

    return SimpleNamespace(
        held=array, __cuda_array_interface__=runtime.interface_of(array) | changes
    )
