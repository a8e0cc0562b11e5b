"""The `Library` of tensors: an operator for each primitive, and when a call can go round it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import is_batchedtensor
from torch._subclasses.fake_tensor import is_fake
from torch.autograd import forward_ad

from fastgrad._core.dtypes import INTEGERS, check_dtype
from fastgrad._frameworks import check_out, with_arrays
from fastgrad._ops.arrays import check_distinct
from fastgrad._ops.missing import Compared, folded
from fastgrad._ops.primitive import PRIMITIVES, Call, Primitive
from fastgrad._runtime.interrupts import to_the_end
from fastgrad.torch._operator import Operator
from fastgrad.torch._tensors import TENSORS, as_tensor, as_tensors, device_of, numpy_dtype

_OPERATORS = {primitive.name: Operator(primitive) for primitive in PRIMITIVES}

asarrays = as_tensors


def largest(integers: Any, name: str) -> int | None:
    tensor = as_tensors({name: integers})[0]
    if (
        torch.compiler.is_compiling()
        or tensor.is_meta
        or is_batchedtensor(tensor)
        or is_fake(tensor)
    ):
        return None
    if not tensor.numel():
        return -1
    check_dtype(numpy_dtype(tensor.dtype), name, INTEGERS)
    return int(tensor.long().max())


def _needs_grad(tensors: Sequence[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def is_watched(tensors: Sequence[Tensor]) -> bool:
    """Whether PyTorch must see a call on these tensors, or cannot lend their memory."""
    return (
        torch.compiler.is_compiling()
        or _needs_grad(tensors)
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack() > 0
        or torch.jit.is_tracing()
        or any(
            type(tensor) not in (Tensor, torch.nn.Parameter)
            or tensor.is_meta
            or not torch._C._has_storage(tensor)
            or torch._is_functional_tensor(tensor)
            or forward_ad.unpack_dual(tensor).tangent is not None
            for tensor in tensors
        )
    )


def _check_out(out: Any, x: Tensor) -> None:
    if not isinstance(out, Tensor):
        raise TypeError(f"out is a {type(out).__name__}; expected a tensor, as x is")
    as_tensor(out, "out", x.device)
    check_out(out, x)
    if not out.is_contiguous() and not torch.compiler.is_compiling():
        check_distinct(tuple(out.shape), out.stride(), 1)


def _with_tensors(primitive: Primitive, arguments: Sequence[Any]) -> dict[str, Any]:
    device = device_of(arguments[: len(primitive.arrays)])

    def convert(value: Any, name: str, like: Any) -> Tensor:  # an older Dynamo cannot trace a union
        return as_tensor(value, name, device, None if like is None else like.dtype)

    named = with_arrays(primitive, arguments, convert)
    if type(sentinels := named.get("nodata")) is tuple:  # an operator takes one
        compared = Compared(TENSORS.unequal(named["x"].detach(), sentinels), sentinels)
        named["where"], named["nodata"] = folded(named["where"], compared)
    for name, role in primitive.arrays.items():
        if not role.differentiable and named[name] is not None and named[name].requires_grad:
            named[name] = named[name].detach()
    return named


def _write(operator: Operator, inputs: Sequence[Any], out: Tensor) -> Tensor:
    operator.compute(inputs, out)
    torch.autograd.graph.increment_version(out)
    return out


def apply(primitive: Primitive, arguments: Sequence[Any], out: Any = None) -> Any:
    operator, named = _OPERATORS[primitive.name], _with_tensors(primitive, arguments)
    tensors = [named[name] for name in primitive.arrays if named[name] is not None]
    if _needs_grad(tensors):
        named.update(primitive.for_gradient(Call(**named)))
    if out is None:
        inputs = operator.schema.write(named)
        return operator.op(*inputs) if is_watched(tensors) else operator.compute(inputs)

    _check_out(out, tensors[0])
    if is_watched([*tensors, out]) or out.is_conj() or out.is_neg():
        # What is kept for the gradient must outlive the write.
        kept = [name for name in primitive.keeps(Call(**named)) if name in primitive.operands]
        named.update({name: named[name].clone() for name in kept})
        return out.copy_(operator.op(*operator.schema.write(named)))
    return to_the_end(_write, operator, operator.schema.write(named), out)
