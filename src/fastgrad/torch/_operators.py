"""The `Library` of tensors: an operator for each primitive, and when a call can go round it."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from fastgrad._core.dtypes import INTEGERS, check_dtype
from fastgrad._core.records import Source
from fastgrad._frameworks.arrays import check_out
from fastgrad._frameworks.rules import as_tuple
from fastgrad._ops.arrays import check_distinct
from fastgrad._ops.primitive import PRIMITIVES, Call, Primitive
from fastgrad._runtime.interrupts import without_interrupts
from fastgrad._runtime.threads import limited_to
from fastgrad.torch._operator import LIBRARY, Operator
from fastgrad.torch._released import register_old_names
from fastgrad.torch._tensors import INTERNALS, TENSORS, as_tensor, numpy_dtype, to_array, to_tensor

_OPERATORS = {name: Operator(primitive) for name, primitive in PRIMITIVES.items()}
register_old_names(LIBRARY)
stack = TENSORS.stack

asarrays = TENSORS.asarrays
# While `_habits` watches a call, this lists each operator that it applies, or None for other work.
applied: ContextVar[list[Any] | None] = ContextVar("applied", default=None)


def largest(integers: Any, name: str) -> int | None:
    tensor = asarrays({name: integers})[0]
    _note(None)
    if (
        torch.compiler.is_compiling()
        or tensor.is_meta
        or INTERNALS.is_batchedtensor(tensor)
        or INTERNALS.is_fake(tensor)
    ):
        return None
    if not tensor.numel():
        return -1
    check_dtype(numpy_dtype(tensor.dtype), name, INTEGERS)
    return int(tensor.long().max())


def _needs_grad(tensors: Sequence[Tensor]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def is_traced(tensors: Sequence[Tensor]) -> bool:
    """Say whether more than `backward` must see a call on these, or they cannot lend memory."""
    if (
        torch.compiler.is_compiling()
        or INTERNALS.are_functorch_transforms_active()
        or INTERNALS.len_torch_dispatch_stack() > 0
        or torch.jit.is_tracing()
    ):
        return True
    return any(
        type(tensor) not in (Tensor, torch.nn.Parameter)
        or tensor.is_meta
        or not INTERNALS.has_storage(tensor)
        or INTERNALS.is_functional_tensor(tensor)
        or forward_ad.unpack_dual(tensor).tangent is not None
        for tensor in tensors
    )


def is_watched(tensors: Sequence[Tensor]) -> bool:
    return is_traced(tensors) or _needs_grad(tensors)


def _note(step: Any) -> None:
    if not torch.compiler.is_compiling() and (seen := applied.get()) is not None:
        seen.append(step)


def _check_out(out: Any, x: Tensor) -> None:
    if not isinstance(out, Tensor):
        raise TypeError(f"out is a {type(out).__name__}; expected a tensor, as x is")
    as_tensor(out, "out", x.device)
    check_out(out, x)
    if not out.is_contiguous() and not torch.compiler.is_compiling():
        check_distinct(tuple(out.shape), out.stride(), 1)


def _with_tensors(primitive: Primitive, arguments: Sequence[Any]) -> dict[str, Any]:
    named = TENSORS.with_arrays(primitive, arguments)
    if type(named.get("nodata")) is tuple:  # an operator takes one
        TENSORS.skip_nodata(named)
    for name, role in primitive.arrays.items():
        if not role.differentiable and named[name] is not None and named[name].requires_grad:
            named[name] = named[name].detach()
    return named


def with_scaling(primitive: Any, source: Source, *records: Any) -> Any:
    """If PyTorch need not see the call, the kernels scale as they read."""
    fields = [
        n for n in ("x", "where", "weights", "gain", "offset") if getattr(source, n) is not None
    ]
    tensors = [getattr(source, name) for name in fields]
    is_plain = all(isinstance(each, (Tensor, int, float)) for each in tensors)
    if not is_plain or is_watched([each for each in tensors if isinstance(each, Tensor)]):
        return TENSORS.with_scaling(primitive, source, *records)
    each = zip(fields, tensors, strict=True)
    device = source.x.device
    arrays = {n: to_array(as_tensor(t, n, device)) for n, t in each if isinstance(t, Tensor)}
    with limited_to(torch.get_num_threads()):
        found = primitive(source._replace(**arrays), *records)
    tensors = [each if each is None else to_tensor(each) for each in as_tuple(found)]
    return tuple(tensors) if len(tensors) > 1 else tensors[0]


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
        found = operator.op(*inputs) if is_watched(tensors) else operator.compute(inputs)
        _note((operator, named, found))
        return found

    _check_out(out, tensors[0])
    if is_watched([*tensors, out]) or out.is_conj() or out.is_neg():
        # What is kept for the gradient must outlive the write.
        kept = [name for name in primitive.keeps(Call(**named)) if name in primitive.operands]
        named.update({name: named[name].clone() for name in kept})
        return out.copy_(operator.op(*operator.schema.write(named)))
    return without_interrupts(_write, operator, operator.schema.write(named), out)
