"""The one import of Numba's CUDA target, and all that differs between a card and the simulator."""

import contextlib
from typing import Any

import numpy as np

from fastgrad._core.backend import Shape
from fastgrad._core.shapes import contiguous_strides

try:
    import numba_cuda  # noqa: F401
except ImportError:
    raise ImportError(
        "fastgrad needs the numba-cuda package for CUDA arrays: install fastgrad with its "
        "[cuda] extra, or run: pip install 'numba-cuda[cu13]'"
    ) from None

# numba-cuda still asks for this name, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)

from numba import cuda  # noqa: E402
from numba.cuda.core import config  # noqa: E402

SIMULATED = bool(config.ENABLE_CUDASIM)


class _HostMemory:
    def __init__(self, interface: dict[str, Any], owner: Any) -> None:
        self.__array_interface__, self.owner = interface, owner


def interface_of(array: Any) -> dict[str, Any]:
    own = SIMULATED and hasattr(array, "__cuda_ndarray__")
    return array.__array_interface__ if own else array.__cuda_array_interface__


def device_of(pointer: int) -> int | None:
    """The device that holds an address; None for that of an empty array."""
    if SIMULATED or not pointer:
        return None
    from cuda.bindings import driver

    ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    error, device = driver.cuPointerGetAttribute(ordinal, pointer)
    if error != driver.CUresult.CUDA_SUCCESS:
        raise ValueError(f"a CUDA array points to {pointer:#x}; expected an address on a device")
    return int(device)


def on_device(device: int | None) -> Any:
    return contextlib.nullcontext() if SIMULATED or device is None else cuda.gpus[device]


def stream_of(handle: int | None) -> Any:
    """Handle 1 is the interface's name for the default stream."""
    return 0 if SIMULATED or handle in (None, 0, 1) else cuda.external_stream(handle)


def wait_for(stream: Any) -> None:
    (stream or cuda.default_stream()).synchronize()


def array_at(pointer: int, shape: Shape, dtype: np.dtype, owner: Any, stream: Any = 0) -> Any:
    """A contiguous Numba device array over memory that `owner` keeps alive."""
    size = int(np.prod(shape, dtype=np.int64)) * dtype.itemsize
    interface = {"shape": (size,), "typestr": "|u1", "data": (pointer, False), "version": 3}
    if SIMULATED:
        raw = np.asarray(_HostMemory(interface, owner))
        return cuda.devicearray.FakeCUDAArray(raw.view(dtype).reshape(shape), stream)
    memory = cuda.from_cuda_array_interface(interface, owner, sync=False).gpu_data
    strides = contiguous_strides(shape, dtype.itemsize)
    return cuda.devicearray.DeviceNDArray(shape, strides, dtype, stream, memory)
