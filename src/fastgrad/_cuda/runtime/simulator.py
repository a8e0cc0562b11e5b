"""The runtime of Numba's simulator: one device, whose memory is the host's, and no queues."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from fastgrad._core.records import Shape
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.runtime.arguments import Words


def _bytes_at(pointer: int, size: int) -> np.ndarray:
    interface = {"shape": (size,), "typestr": "|u1", "data": (pointer, False), "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def interface_of(array: Any) -> dict[str, Any]:
    if hasattr(array, "__cuda_array_interface__"):
        return array.__cuda_array_interface__
    return array.__array_interface__


def device_at(pointer: int) -> int:
    return 0


def home_of(empty: Any) -> int:
    return 0


def allocate(device: int, size: int) -> tuple[Any, int]:
    memory = np.empty(size, np.uint8)
    return memory, memory.ctypes.data


def numba_array(
    device: int, stream: Any, memory: Any, shape: Shape, strides: Shape, dtype: np.dtype
) -> Any:
    return cuda.devicearray.FakeCUDAArray(np.ndarray(shape, dtype, memory, 0, strides), stream)


def fill(device: int, stream: int, pointer: int, word: bytes, count: int) -> None:
    _bytes_at(pointer, len(word) * count)[:] = np.frombuffer(word * count, np.uint8)


def upload(device: int, stream: int, pointer: int, array: np.ndarray) -> None:
    _bytes_at(pointer, array.nbytes)[:] = _bytes_at(array.ctypes.data, array.nbytes)


def download(device: int, stream: int, array: np.ndarray, pointer: int) -> None:
    _bytes_at(array.ctypes.data, array.nbytes)[:] = _bytes_at(pointer, array.nbytes)


def order(device: int, first: int, then: int) -> None:
    """Each launch has ended by the time it returns."""


def as_array(words: Words) -> np.ndarray:
    size = math.prod(words.shape) * words.dtype.itemsize
    return _bytes_at(words.pointer, size).view(words.dtype).reshape(words.shape)


def launch(
    device: int, stream: int, kernel: Any, blocks: int, threads: int, arguments: Sequence[Any]
) -> None:
    fake = cuda.devicearray.FakeCUDAArray
    kernel[blocks, threads](*[fake(as_array(a)) if type(a) is Words else a for a in arguments])
