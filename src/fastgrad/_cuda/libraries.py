"""The caller's array library, which chooses the device and the stream, and allocates."""

import contextlib
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.records import Shape
from fastgrad._cuda.runtime import runtime
from fastgrad._cuda.views import View
from fastgrad._inputs.origins import is_instance


class Lent(NamedTuple):
    """A caller's array."""

    view: View
    device: int | None  # None if it is empty, and does not say
    stream: int
    masked: bool


def is_cupy(array: Any) -> bool:
    return is_instance(array, "cupy", "ndarray")


def _at_home(array: Any) -> Any:
    """CuPy works on its current device, and reports that one's stream."""
    return array.device if is_cupy(array) else contextlib.nullcontext()


def borrow(array: Any) -> Lent:
    with _at_home(array):
        interface = runtime.interface_of(array)
    # The interface has no name for bfloat16.
    dtype = getattr(array, "dtype", None)
    dtype = dtype if isinstance(dtype, np.dtype) else np.dtype(interface["typestr"])
    # Numba calls a broadcast array contiguous.
    strides = array.strides if hasattr(array, "__cuda_ndarray__") else interface.get("strides")
    shape, strides = tuple(map(int, interface["shape"])), tuple(map(int, strides or ()))
    pointer, read_only = interface["data"]
    view = View(array, int(pointer or 0), shape, strides, dtype, not read_only)
    if view.size and not view.pointer:
        raise ValueError(f"a CUDA array of shape {shape} points to 0; expected an address")
    device = array.device.id if is_cupy(array) else getattr(array, "fastgrad_device", None)
    if device is None and view.size:
        device = runtime.device_at(view.pointer)
    return Lent(view, device, interface.get("stream") or 0, interface.get("mask") is not None)


def cast(array: Any, dtype: np.dtype) -> Any | None:
    """Have the array's own library cast it, or give None if that cannot."""
    if not hasattr(array, "astype") or hasattr(array, "__cuda_ndarray__"):
        return None
    with _at_home(array):
        return array.astype(dtype)


class Library:
    """Numba, which also serves any other array that has the interface."""

    def __init__(self, main: Any) -> None:
        self.main, self.lent = main, borrow(main)
        self.stream = self.lent.stream
        # An empty array gives way to the first one that has an address.
        self.settled = self.lent.device is not None
        self.device = runtime.home_of(main) if self.lent.device is None else self.lent.device

    def empty(self, shape: Shape, dtype: np.dtype) -> View:
        size = max(1, math.prod(shape) * dtype.itemsize)
        memory, pointer = runtime.allocate(self.device, size)
        return View(memory, pointer, shape, None, dtype)

    def export(self, view: View) -> Any:
        # Numba's own object keeps the stream alive for as long as the result.
        stream = self.main.stream if hasattr(self.main, "__cuda_ndarray__") else self.stream
        layout = view.shape, view.strides, view.dtype
        return runtime.numba_array(self.device, stream, view.owner, *layout)


class Cupy(Library):
    def empty(self, shape: Shape, dtype: np.dtype) -> View:
        with self.main.device:
            array = sys.modules["cupy"].empty(shape, dtype)
            return View(array, runtime.interface_of(array)["data"][0], shape, None, dtype)

    def export(self, view: View) -> Any:
        return view.owner.reshape(view.shape)


def library_of(main: Any) -> Library:
    """An adapter's arrays name their own."""
    return getattr(main, "fastgrad_library", Cupy if is_cupy(main) else Library)(main)
