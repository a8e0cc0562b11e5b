"""`out=` on tensors."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from fastgrad._adapters.torch.operator import on_torch_threads
from fastgrad._adapters.torch.tensors import follow, to_array
from fastgrad._ops.arrays import check_distinct


def _is_watched(tensor: Tensor) -> bool:
    """Whether PyTorch must see a write, or cannot lend the memory for it."""
    return (
        (tensor.requires_grad and torch.is_grad_enabled())
        or type(tensor) not in (Tensor, torch.nn.Parameter)
        or tensor.is_meta
        or tensor.is_conj()
        or tensor.is_neg()
        or torch._C._are_functorch_transforms_active()
        or forward_ad.unpack_dual(tensor).tangent is not None
    )


def write_out(
    out: Any, tensors: list[Tensor], compute: Callable[[], Tensor], in_place: Callable[..., Any]
) -> Tensor:
    """Fill `out` by `in_place(*arrays, out)` where it can, and else from `compute()`."""
    x = tensors[0]
    if not isinstance(out, Tensor):
        raise TypeError(f"out is a {type(out).__name__}; expected a tensor, as x is")
    follow(out, "out", x)
    if out.dtype != x.dtype:
        raise TypeError(f"out has dtype {out.dtype}; expected x's, {x.dtype}")
    if out.shape != x.shape:
        raise ValueError(f"out has shape {tuple(out.shape)}; expected x's, {tuple(x.shape)}")
    if not out.is_contiguous() and not torch.compiler.is_compiling():
        check_distinct(tuple(out.shape), out.stride(), 1)
    if torch.compiler.is_compiling() or any(map(_is_watched, [*tensors, out])):
        return out.copy_(compute())
    on_torch_threads(in_place)(*map(to_array, [*tensors, out]))
    torch.autograd.graph.increment_version(out)
    return out
