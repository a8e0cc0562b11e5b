"""Seeing tensors as arrays and arrays as tensors, without a copy."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from fastgrad import _inputs
from fastgrad._core.dtypes import MOVABLE
from fastgrad._frameworks import Arrays, dtype_to_hold
from fastgrad._inputs.origins import HOST, PYTHON, TORCH, mixed, origin, unwrap
from fastgrad._ops.libraries import untraced

_NAMES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
_NAMES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = {getattr(torch, name): np.dtype(name) for name in _NAMES}


def numpy_dtype(dtype: torch.dtype) -> np.dtype:
    if dtype == torch.bfloat16:
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return DTYPES[dtype]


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
    if tensor._is_zerotensor():  # autograd's lazy zeros have no memory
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
    """The argument `name`, as a tensor on `device`, which is the main one's."""
    value = unwrap(value)
    if not isinstance(value, Tensor):
        if torch.compiler.is_compiling():
            return torch.as_tensor(value, dtype=dtype, device=device)
        if origin(value) != PYTHON and (origin(value), device.type) != (HOST, "cpu"):
            raise mixed(name, value, f"{TORCH} on {device}")
        array = _inputs.asarray(value, name, dtype and numpy_dtype(dtype))
        tensor = to_tensor(
            np.require(array, dtype_to_hold(array, name, "a tensor"), ["C", "A", "W"])
        )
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


def device_of(values: Iterable[Any]) -> torch.device:
    """That of the first tensor."""
    devices = [value.device for value in map(unwrap, values) if isinstance(value, Tensor)]
    return devices[0] if devices else torch.device("cpu")


def as_tensors(arguments: dict[str, Any], only: str | None = None) -> list[Any]:
    """The named arguments, or `only` one, on the device of the first tensor. None stays None."""
    device = device_of(arguments.values())
    return [
        None if value is None else as_tensor(value, name, device)
        for name, value in arguments.items()
        if only in (None, name)
    ]


def _full(number: Any, like: Tensor) -> Tensor:
    return torch.tensor(number, dtype=like.dtype, device=like.device)


def _known(number: Any) -> Any:
    return guard_scalar(number) if torch.compiler.is_compiling() else number


@untraced
def _common_dtype(dtypes: tuple[torch.dtype, ...]) -> torch.dtype:
    """NumPy's, since PyTorch's own would put int32 into float16. NumPy has none for bfloat16."""
    widened = [torch.float32 if dtype == torch.bfloat16 else dtype for dtype in dtypes]
    return torch_dtype(np.result_type(*map(numpy_dtype, widened)))


def _stack(tensors: list[Tensor]) -> Tensor:
    if any(tensor.dtype != tensors[0].dtype for tensor in tensors):
        dtype = _common_dtype(tuple([tensor.dtype for tensor in tensors]))
        tensors = [tensor.to(dtype) for tensor in tensors]
    return torch.stack(tensors)


TENSORS = Arrays(Tensor, _stack, as_tensors, _full, _known)
