"""Reducing a sequence of tensors as arrays, which need not be stacked, where PyTorch won't mind."""

from collections import deque
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fastgrad._core.threads import limited_to
from fastgrad.torch._layout import DTYPES
from fastgrad.torch._operators import is_watched
from fastgrad.torch._tensors import to_array, to_tensor


def are_frames(x: Any, where: Any) -> bool:
    if not isinstance(x, (list, tuple, deque)) or torch.compiler.is_compiling():
        return False
    tensors = [*x] if where is None else [*x, where]
    return (
        all(isinstance(t, Tensor) and t.is_cpu and t.layout == torch.strided for t in tensors)
        and len({(tensor.shape, tensor.dtype) for tensor in x}) == 1
        and x[0].dtype in (*DTYPES, torch.bfloat16)
        and not is_watched(tensors)
    )


def on_frames(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    x, *others = args or [kwargs.pop("x")]
    where = to_array(kwargs.pop("where", None))
    with limited_to(torch.get_num_threads()):
        found = function([*map(to_array, x)], *others, where=where, **kwargs)
    if not isinstance(found, tuple):
        return to_tensor(found)
    return getattr(type(found), "_make", tuple)(map(to_tensor, found))
