"""Seeing tensors as arrays and arrays as tensors, without a copy."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastgrad import _host
from fastgrad._dispatch import HOST, PYTHON, TORCH, mixed, origin, unwrap
from fastgrad._dtypes import MOVABLE, check_dtype

_NAMES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
_NAMES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {getattr(torch, name): np.dtype(name) for name in _NAMES}


def numpy_dtype(dtype: torch.dtype) -> np.dtype:
    if dtype == torch.bfloat16:
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return _DTYPES[dtype]


def torch_dtype(dtype: np.dtype) -> torch.dtype:
    return getattr(torch, dtype.name)


def interface_of(tensor: Tensor) -> dict[str, Any]:
    size = tensor.element_size()
    return {
        "shape": tuple(tensor.shape),
        "strides": tuple([size * stride for stride in tensor.stride()]),
        "typestr": "<i2" if tensor.dtype == torch.bfloat16 else _DTYPES[tensor.dtype].str,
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
    if tensor.is_cuda:
        from fastgrad._adapters.torch.cuda import CudaTensor

        return CudaTensor(tensor)
    dtype = numpy_dtype(tensor.dtype)
    if not tensor.data_ptr():  # it is empty, or one of autograd's lazy zeros
        return np.zeros(tuple(tensor.shape), dtype)
    return np.asarray(_HostTensor(tensor)).view(dtype)


def to_tensor(array: Any) -> Tensor:
    if isinstance(array, Tensor):
        return array
    array = np.asarray(array)
    if array.dtype.kind == "V":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array.view(array.dtype.str))


def follow(value: Any, name: str, main: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """The argument `name`, as a tensor on the device of the main one."""
    value = unwrap(value)
    if not isinstance(value, Tensor):
        if torch.compiler.is_compiling():
            return torch.as_tensor(value, dtype=dtype, device=main.device)
        if origin(value) != PYTHON and (origin(value), main.device.type) != (HOST, "cpu"):
            raise mixed(name, value, f"{TORCH} on {main.device}")
        array = _host.asarray(value, name, dtype and numpy_dtype(dtype))
        native = check_dtype(array.dtype, name, MOVABLE)
        if native.kind in "mM":
            raise TypeError(f"{name} has dtype {native}; expected one that a tensor can have")
        return to_tensor(np.require(array, native, ["C", "A", "W"])).to(main.device)
    if value.device != main.device:
        raise TypeError(
            f"{name} is a tensor on {value.device} but the main argument is one on {main.device}; "
            "expected one device"
        )
    if value.layout != torch.strided or value.device.type not in ("cpu", "cuda", "meta"):
        raise TypeError(
            f"{name} is a {value.layout} tensor on {value.device}; "
            "expected a dense one on CPU or CUDA"
        )
    if value.dtype not in _DTYPES and value.dtype != torch.bfloat16:
        raise TypeError(f"{name} has dtype {value.dtype}; expected {MOVABLE.description} dtype")
    return value if dtype is None else value.to(dtype)


def together(**arguments: Any) -> list[Tensor]:
    """The arguments as tensors on the device of the first that is one."""
    main = first_tensor(*arguments.values())
    return [follow(value, name, main) for name, value in arguments.items()]


def first_tensor(*values: Any) -> Tensor:
    return [value for value in map(unwrap, values) if isinstance(value, Tensor)][0]  # noqa: RUF015
