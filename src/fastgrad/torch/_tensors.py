"""Seeing tensors as arrays and arrays as tensors, without a copy."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from fastgrad import _inputs
from fastgrad._core.dtypes import MOVABLE, dtype_named
from fastgrad._core.records import Shape
from fastgrad._frameworks.arrays import Framework, dtype_to_hold
from fastgrad._inputs.origins import HOST, PYTHON, TORCH, mixed, origin, unwrap
from fastgrad._runtime.internals import of_torch

INTERNALS = of_torch()

_NAMES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
_NAMES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = {getattr(torch, name): np.dtype(name) for name in _NAMES}


def numpy_dtype(dtype: torch.dtype) -> np.dtype:
    return dtype_named("bfloat16") if dtype == torch.bfloat16 else DTYPES[dtype]


def torch_dtype(dtype: np.dtype) -> torch.dtype:
    return getattr(torch, dtype.name)


def interface_of(tensor: Tensor) -> dict[str, Any]:
    size = tensor.element_size()
    return {
        "shape": tuple(tensor.shape),
        "strides": tuple([size * stride for stride in tensor.stride()]),
        "typestr": "<i2" if tensor.dtype == torch.bfloat16 else DTYPES[tensor.dtype].str,
        "data": (tensor.data_ptr(), False),
        "version": 3,
    }


class _HostTensor:
    """`Tensor.numpy` would stop the caller's tensor from ever being resized."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.__array_interface__ = tensor, interface_of(tensor)


def to_array(tensor: Tensor | None) -> Any:
    if tensor is None:
        return None
    tensor = tensor.resolve_conj().resolve_neg()
    if INTERNALS.is_zerotensor(tensor):  # autograd's lazy zeros have no memory
        tensor = torch.zeros((), dtype=tensor.dtype, device=tensor.device).expand(tensor.shape)
    dtype = numpy_dtype(tensor.dtype)
    if tensor.is_cuda:
        from fastgrad.torch._cuda import CudaTensor

        return CudaTensor(tensor, dtype, interface_of(tensor))
    if not tensor.data_ptr():  # it is empty
        return np.zeros(tuple(tensor.shape), dtype)
    return np.asarray(_HostTensor(tensor)).view(dtype)


def to_tensor(array: Any) -> Tensor:
    if isinstance(array, Tensor):
        return array
    array = np.asarray(array)
    if array.dtype.kind == "V":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array.view(array.dtype.str))


def as_tensor(
    value: Any, name: str, device: torch.device, dtype: torch.dtype | None = None
) -> Tensor:
    """Return the argument `name`, as a tensor on `device`, which is the main one's."""
    value = unwrap(value)
    if not isinstance(value, Tensor):
        if torch.compiler.is_compiling():
            return torch.as_tensor(value, dtype=dtype, device=device)
        if origin(value) != PYTHON and (origin(value), device.type) != (HOST, "cpu"):
            raise mixed(name, value, f"{TORCH} on {device}")
        array = _inputs.asarray(value, name, dtype and numpy_dtype(dtype))
        held = dtype_to_hold(array, name, "a tensor")
        tensor = to_tensor(np.require(array, held, ["C", "A", "W"]))
        if device.type != "cpu" and not tensor.ndim:  # by value, where an upload would wait
            return torch.full((), tensor.item(), dtype=tensor.dtype, device=device)
        return tensor.to(device)
    if value.device != device:
        raise TypeError(
            f"{name} is a tensor on {value.device} but the main argument is one on {device}; "
            "expected one device"
        )
    if value.layout != torch.strided or value.device.type not in ("cpu", "cuda", "meta"):
        raise TypeError(
            f"{name} is a {value.layout} tensor on {value.device}; "
            "expected a dense one on CPU or CUDA"
        )
    if value.dtype not in DTYPES and value.dtype != torch.bfloat16:
        raise TypeError(f"{name} has dtype {value.dtype}; expected {MOVABLE.description} dtype")
    return value if dtype is None else value.to(dtype)


class _Tensors(Framework):
    module, own = torch, Tensor

    def as_array(self, value: Any, name: str, like: Any = None, device: Any = None) -> Tensor:
        return as_tensor(value, name, device, None if like is None else like.dtype)

    def device_of(self, values: Iterable[Any]) -> torch.device:
        devices = [value.device for value in map(unwrap, values) if isinstance(value, Tensor)]
        return devices[0] if devices else torch.device("cpu")

    def constant(self, number: Any, like: Tensor) -> Tensor:
        return torch.tensor(number, dtype=like.dtype, device=like.device)

    def known(self, number: Any) -> Any:
        return guard_scalar(number) if torch.compiler.is_compiling() else number

    def arange(self, n: int, like: Tensor) -> Tensor:
        return torch.arange(n, device=like.device)

    def astype(self, array: Tensor, dtype: Any) -> Tensor:
        return array.to(torch_dtype(dtype) if isinstance(dtype, np.dtype) else dtype)

    def moveaxis(self, array: Tensor, source: Any, destination: Any) -> Tensor:
        return array.movedim(source, destination)

    def ones(self, shape: Shape, like: Tensor) -> Tensor:
        return torch.ones(shape, dtype=like.dtype, device=like.device)


TENSORS = _Tensors()
