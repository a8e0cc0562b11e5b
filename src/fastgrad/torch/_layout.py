"""A tensor's dtype and memory, in NumPy's words."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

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
