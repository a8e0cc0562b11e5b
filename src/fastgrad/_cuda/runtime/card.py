"""The runtime of a real card."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda import core
from cuda.bindings import driver as bindings
from numba.cuda.cudadrv.driver import driver

from fastgrad._core.records import Shape
from fastgrad._cuda.driver import cuda
from fastgrad._cuda.runtime.arguments import flatten
from fastgrad._cuda.runtime.compiler import compile_kernel
from fastgrad._runtime.setup import uninterrupted

_FILLS = {1: "cuMemsetD8Async", 2: "cuMemsetD16Async", 4: "cuMemsetD32Async"}


class on_device:
    """Makes a device current, and then leaves the thread as it found it.

    Numba's own `gpus[device]` loses the thread's context when it first meets a device.
    """

    def __init__(self, device: int) -> None:
        self.device = device

    def __enter__(self) -> Any:
        _, self.before = bindings.cuCtxGetCurrent()
        context = cuda.gpus[self.device].get_primary_context()
        self.switched = self.before is None or int(self.before) != int(context.handle)
        if self.switched:
            driver.cuCtxSetCurrent(context.handle)
        return context

    def __exit__(self, *_: Any) -> None:
        if self.switched:
            driver.cuCtxSetCurrent(self.before or 0)


def interface_of(array: Any) -> dict[str, Any]:
    return array.__cuda_array_interface__


def device_at(pointer: int) -> int:
    ordinal = bindings.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    error, device = bindings.cuPointerGetAttribute(ordinal, pointer)
    if error != bindings.CUresult.CUDA_SUCCESS:
        raise ValueError(f"a CUDA array points to {pointer:#x}; expected an address on a device")
    return int(device)


def home_of(empty: Any) -> int:
    """Return the device of an array that has no address."""
    own = hasattr(empty, "__cuda_ndarray__")
    return (empty.gpu_data.context.device if own else cuda.get_current_device()).id


def allocate(device: int, size: int) -> tuple[Any, int]:
    """Memory from Numba's allocator, and its address."""
    with on_device(device) as context:
        context.prepare_for_use()
        memory = context.memalloc(size)
    return memory, int(memory.device_pointer)


def numba_array(
    device: int, stream: Any, memory: Any, shape: Shape, strides: Shape, dtype: np.dtype
) -> Any:
    """Wrap memory from `allocate`. The stream may also be Numba's object."""
    with on_device(device):
        if type(stream) is int and stream:
            stream = cuda.external_stream(stream)
        return cuda.devicearray.DeviceNDArray(shape, strides, dtype, stream, memory)


def fill(device: int, stream: int, pointer: int, word: bytes, count: int) -> None:
    """Repeat 1, 2 or 4 bytes. They go by value, so nothing is read from the host later."""
    with on_device(device):
        getattr(driver, _FILLS[len(word)])(pointer, int.from_bytes(word, "little"), count, stream)


def upload(device: int, stream: int, pointer: int, array: np.ndarray) -> None:
    with on_device(device):
        driver.cuMemcpyHtoDAsync(pointer, array.ctypes.data, array.nbytes, stream)


def download(device: int, stream: int, array: np.ndarray, pointer: int) -> None:
    with on_device(device):
        driver.cuMemcpyDtoHAsync(array.ctypes.data, pointer, array.nbytes, stream)
        driver.cuStreamSynchronize(stream)


def order(device: int, first: int, then: int) -> None:
    """Make one stream wait for what another holds so far. The host does not wait."""
    with on_device(device):
        event = driver.cuEventCreate(bindings.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        driver.cuEventRecord(event, first)
        driver.cuStreamWaitEvent(then, event, 0)
        driver.cuEventDestroy(event)


@functools.lru_cache(256)
def _sizes(blocks: int, threads: int) -> Any:
    return core.LaunchConfig(grid=blocks, block=threads)


@functools.cache
def _loaded(kernel: Any, forms: tuple[Any, ...], device: int) -> Any:
    def load() -> Any:
        with on_device(device):
            return compile_kernel(kernel, forms).kernel

    return uninterrupted(load)


def launch(
    device: int, stream: int, kernel: Any, blocks: int, threads: int, arguments: Sequence[Any]
) -> None:
    forms, numbers = flatten(arguments)
    loaded, sizes = _loaded(kernel, forms, device), _sizes(blocks, threads)
    with on_device(device):
        core.launch(core.Stream.from_handle(stream), sizes, loaded, *numbers)
