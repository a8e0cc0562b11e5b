"""The caller's array library, which chooses the device and the stream, and allocates."""

import math
import sys
from typing import Any

import numpy as np

from fastgrad._core.backend import Shape
from fastgrad._core.origins import is_instance
from fastgrad._core.shapes import contiguous_strides
from fastgrad._cuda.driver import array_at, cuda, device_of, interface_of, on_device, stream_of
from fastgrad._cuda.views import View, view_of


class Library:
    """Numba, which also serves any other array that has the interface."""

    def __init__(self, main: Any) -> None:
        self.main = main
        self.handle = interface_of(main).get("stream")
        self.device = self.device_of(main)
        with on_device(self.device):
            # Numba's own object keeps the stream alive for as long as the results.
            own = main.stream if hasattr(main, "__cuda_ndarray__") else None
            self.stream = own or stream_of(self.handle)

    def device_of(self, array: Any) -> int | None:
        return device_of(interface_of(array)["data"][0])

    def empty(self, shape: Shape, dtype: np.dtype) -> View:
        with on_device(self.device):
            size = max(1, math.prod(shape) * dtype.itemsize)
            memory = view_of(cuda.device_array(size, np.uint8))
        return View(
            memory.owner, memory.pointer, shape, contiguous_strides(shape, dtype.itemsize), dtype
        )

    def export(self, view: View) -> Any:
        with on_device(self.device):
            return array_at(view.pointer, view.shape, view.dtype, view.owner, self.stream)


class Cupy(Library):
    def device_of(self, array: Any) -> int | None:
        return array.device.id if is_cupy(array) else super().device_of(array)

    def empty(self, shape: Shape, dtype: np.dtype) -> View:
        with self.main.device:
            return view_of(sys.modules["cupy"].empty(shape, dtype))

    def export(self, view: View) -> Any:
        return view.owner.reshape(view.shape)


def is_cupy(array: Any) -> bool:
    return is_instance(array, "cupy", "ndarray")


def library_of(main: Any) -> Library:
    """An adapter's arrays name their own."""
    if is_cupy(main):
        with main.device:  # CuPy reports the stream of the current device
            return Cupy(main)
    return getattr(main, "fastgrad_library", Library)(main)
