"""Arrays and launches on one device and stream."""

import math
from typing import Any

import numpy as np

from fastgrad import _host
from fastgrad._core.dtypes import INT64, MOVABLE, check_dtype
from fastgrad._core.origins import CUDA, PYTHON, mixed, origin, unwrap
from fastgrad._cuda import tuning
from fastgrad._cuda.driver import interface_of, on_device, stream_of, wait_for
from fastgrad._cuda.libraries import Library
from fastgrad._cuda.views import View, byte_range, view_of


class Queue:
    copy: Any

    def __init__(self, library: Library) -> None:
        self.library = library
        self.empty, self.export = library.empty, library.export

    def asarray(self, value: Any, name: str, dtype: np.dtype | None = None) -> View:
        if isinstance(value, View):
            return value
        value = unwrap(value)
        if origin(value) == PYTHON:
            array = _host.asarray(value, name, dtype)
            return self.upload(array.astype(check_dtype(array.dtype, name, MOVABLE), order="C"))
        if origin(value) != CUDA:
            raise mixed(name, value, CUDA)
        view = view_of(value)
        if dtype is not None and view.dtype != dtype:
            if not hasattr(value, "astype") or hasattr(value, "__cuda_ndarray__"):
                raise TypeError(
                    f"{name} has dtype {view.dtype} and cannot be cast; expected {dtype}"
                )
            view = view_of(value := value.astype(dtype))
        if not view.dtype.isnative:
            raise TypeError(f"{name} has dtype {view.dtype}; expected native byte order on CUDA")
        if value is not self.library.main:
            self._join(value, name)
        if interface_of(value).get("mask") is not None:
            raise TypeError(f"{name} has a mask, which would be dropped; pass its data alone")
        return view

    def _join(self, array: Any, name: str) -> None:
        """Check an array's device, and wait for any other stream that may still be writing it."""
        library = self.library
        device, handle = library.device_of(array), interface_of(array).get("stream")
        if library.device is None:
            library.device = device
        elif device not in (None, library.device):
            raise ValueError(f"{name} is on device {device}; expected device {library.device}")
        if handle not in (None, library.handle):
            with on_device(library.device):
                wait_for(stream_of(handle))

    def upload(self, array: np.ndarray) -> View:
        view = self.empty(array.shape, array.dtype)
        if array.size:
            with on_device(self.library.device):
                view.flat(np.uint8).copy_to_device(
                    array.reshape(-1).view(np.uint8), self.library.stream
                )
        return view

    def constant(self, value: float, dtype: np.dtype) -> View:
        return self.upload(np.array(value, dtype))

    def to_host(self, array: View) -> np.ndarray:
        if not array.size:
            return np.empty(array.shape, array.dtype)
        if not array.flags.c_contiguous:
            array = self.clone(array)
        with on_device(self.library.device):
            raw = array.flat(np.uint8).copy_to_host(stream=self.library.stream)
            wait_for(self.library.stream)
        return raw.view(array.dtype).reshape(array.shape)

    def clone(self, array: View) -> View:
        out = self.empty(array.shape, array.dtype)
        self.copy(out, array)
        return out

    def aligned(self, array: View) -> View:
        """A card faults on an element that does not start at a multiple of its size."""
        return array if array.aligned else self.clone(array)

    def address(self, array: View) -> int:
        return array.pointer

    def may_overlap(self, a: View, b: View) -> bool:
        (a_low, a_high), (b_low, b_high) = byte_range(a), byte_range(b)
        return max(a.pointer + a_low, b.pointer + b_low) < min(
            a.pointer + a_high, b.pointer + b_high
        )

    def flag(self) -> View:
        """A word for kernels to raise."""
        return self.constant(0, INT64)

    def raised(self, flag: View) -> bool:
        return bool(self.to_host(flag))

    def run_blocks(self, kernel: Any, blocks: int, *arguments: Any) -> None:
        """Kernels loop over their grid, so any number of blocks does the job.

        A `View` goes as its `flat` array; a pair of one and a dtype, as words of that dtype.
        """
        blocks = min(max(blocks, tuning.LEAST_BLOCKS), tuning.MOST_BLOCKS)
        with on_device(self.library.device):
            kernel[blocks, tuning.BLOCK, self.library.stream](*map(_argument, arguments))

    def run(self, kernel: Any, count: int, *arguments: Any) -> None:
        """Launch a thread for each of `count` items, which is also the kernel's first argument."""
        self.run_blocks(kernel, math.ceil(count / tuning.BLOCK), count, *arguments)


def _argument(value: Any) -> Any:
    if isinstance(value, tuple) and isinstance(value[0], View):
        return value[0].flat(value[1])
    return value.flat() if isinstance(value, View) else value
