"""CUDA tensors, for the CUDA back end: on PyTorch's current stream, and from its memory pool."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastgrad._core.backend import Shape
from fastgrad._cuda.libraries import Library
from fastgrad._cuda.views import View, view_of
from fastgrad.torch._layout import interface_of, numpy_dtype, torch_dtype


class Torch(Library):
    def device_of(self, array: Any) -> int | None:
        return array.tensor.device.index

    def empty(self, shape: Shape, dtype: np.dtype) -> View:
        device = self.main.tensor.device
        return view_of(CudaTensor(torch.empty(shape, dtype=torch_dtype(dtype), device=device)))

    def export(self, view: View) -> Tensor:
        # Unlike a reshaped view, this can later be changed in place under autograd.
        return view.owner.tensor.resize_(view.shape)


class CudaTensor:
    """A tensor's own interface has no stream and no bfloat16, and raises if it requires grad."""

    fastgrad_library = Torch

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.shape, self.dtype = tensor, tuple(tensor.shape), numpy_dtype(tensor.dtype)
        stream = torch.cuda.current_stream(tensor.device).cuda_stream or 1
        self.__cuda_array_interface__ = {**interface_of(tensor), "stream": stream}
