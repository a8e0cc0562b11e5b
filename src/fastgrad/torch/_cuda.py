"""CUDA tensors, for the CUDA back end: on PyTorch's current stream, and from its memory pool."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastgrad._core.records import Shape
from fastgrad._cuda.libraries import Library
from fastgrad._cuda.views import View


class Torch(Library):
    def empty(self, shape: Shape, dtype: np.dtype) -> View:
        device = self.main.tensor.device
        tensor = torch.empty(shape, dtype=getattr(torch, dtype.name), device=device)
        return View(tensor, tensor.data_ptr(), shape, None, dtype)

    def export(self, view: View) -> Tensor:
        # Unlike a reshaped view, this can later be changed in place under autograd.
        return view.owner.resize_(view.shape)


class CudaTensor:
    """A tensor's own interface has no stream and no bfloat16, and raises if it requires grad."""

    fastgrad_library = Torch

    def __init__(self, tensor: Tensor, dtype: np.dtype, interface: dict[str, Any]) -> None:
        self.tensor, self.shape, self.dtype = tensor, tuple(tensor.shape), dtype
        self.fastgrad_device = tensor.device.index or 0
        stream = torch.cuda.current_stream(tensor.device).cuda_stream or 1
        self.__cuda_array_interface__ = {**interface, "stream": stream}
