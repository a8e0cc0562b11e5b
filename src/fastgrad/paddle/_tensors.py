"""Seeing Paddle's tensors as arrays and arrays as tensors, without a copy."""

from typing import Any

import ml_dtypes
import numpy as np
import paddle

from fastgrad import _inputs
from fastgrad._core.dtypes import MOVABLE
from fastgrad._frameworks import Framework, dtype_to_hold
from fastgrad._inputs.origins import PADDLE, adopting, unwrap

adopted = adopting(paddle.Tensor, PADDLE)


def to_array(tensor: paddle.Tensor | None) -> Any:
    if tensor is None:
        return None
    if tensor.dtype == paddle.bfloat16:  # which NumPy's DLPack lacks
        return np.from_dlpack(tensor.detach().view("int16")).view(ml_dtypes.bfloat16)
    return np.from_dlpack(tensor.detach())


def to_tensor(array: Any) -> paddle.Tensor:
    array = np.asarray(array)
    if array.dtype == ml_dtypes.bfloat16:
        return paddle.from_dlpack(array.view(np.int16)).view("bfloat16")
    return paddle.from_dlpack(array)


class _Tensors(Framework):
    module, own = paddle, paddle.Tensor

    def as_array(self, value: Any, name: str, like: Any = None, device: Any = None) -> Any:
        value = unwrap(value)
        if not isinstance(value, paddle.Tensor):
            array = _inputs.asarray(value, name, None if like is None else to_array(like).dtype)
            native = dtype_to_hold(array, name, "a tensor")
            if native == np.uint16:  # Paddle takes uint16 for bfloat16
                raise TypeError(f"{name} has dtype {native}; expected one that a tensor can have")
            return to_tensor(np.require(array, native, ["C", "A", "W"]))
        if not value.place.is_cpu_place():
            raise TypeError(f"{name} is a tensor on {value.place}; expected one on the CPU")
        if "float8" in str(value.dtype):
            raise TypeError(f"{name} has dtype {value.dtype}; expected {MOVABLE.description} dtype")
        return value if like is None or value.dtype == like.dtype else value.astype(like.dtype)

    def where(self, condition: Any, chosen: Any, other: Any) -> Any:
        """Paddle would make a number a float64."""
        dtype = (chosen if isinstance(chosen, self.own) else other).dtype
        both = [
            c if isinstance(c, self.own) else paddle.full([], c, dtype) for c in (chosen, other)
        ]
        return paddle.where(condition, *both)


TENSORS = _Tensors()
