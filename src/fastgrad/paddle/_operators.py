"""The `Library` of Paddle's tensors, while `fastgrad.paddle` is in charge of them."""

from collections.abc import Sequence
from typing import Any

import paddle

from fastgrad._core.records import Shape
from fastgrad._frameworks import as_tuple, check_out
from fastgrad._ops.libraries import library_for
from fastgrad._ops.primitive import Call, Primitive
from fastgrad._runtime.setup import load
from fastgrad.paddle._tensors import TENSORS, adopted, to_array, to_tensor

asarrays = TENSORS.asarrays


def largest(integers: Any, name: str) -> int | None:
    array = to_array(TENSORS.as_array(integers, name))
    return library_for([array]).largest(array, name)


def _compute(primitive: Primitive, named: dict[str, Any]) -> tuple[Any, ...]:
    arrays = {name: to_array(named[name]) for name in primitive.arrays}
    shapes = {name: tuple(named[name]) for name, a in primitive.parameters.items() if a == Shape}
    found = primitive.compute(load("fastgrad._cpu.backend"), **{**named, **arrays, **shapes})
    return tuple(result if result is None else to_tensor(result) for result in as_tuple(found))


class _Layer(paddle.autograd.PyLayer):
    """It takes the operands, and gives the results that have a gradient."""

    @staticmethod
    def forward(ctx: Any, primitive: Primitive, named: Any, others: Any, *operands: Any) -> Any:
        """It leaves the results that have no gradient in the list `others`."""
        found, count = _compute(primitive, named), sum(r.differentiable for r in primitive.returns)
        others += found[count:]
        ctx.primitive, ctx.named, ctx.found = primitive, named, (*[None] * count, *others)
        ctx.needs = [name for name in primitive.operands if _needs_grad(named[name])]
        kept = [(name, named[name]) for name in primitive.keeps(Call(**named))]
        kept += [("a result", other) for other in others]
        ctx.kept = [(name, t, t.inplace_version) for name, t in kept if t is not None]
        return found[:count] if count > 1 else found[0]

    @staticmethod
    @adopted
    def backward(ctx: Any, *grads: Any) -> Any:
        primitive = ctx.primitive
        for name, tensor, version in ctx.kept:
            if tensor.inplace_version != version:
                raise RuntimeError(f"{name} was changed in place, but a gradient needs it")
        call = Call(**ctx.named, needs=ctx.needs, found=ctx.found)
        found = as_tuple(primitive.gradient(TENSORS, call, *grads))
        each = zip(primitive.operands, found, strict=True)
        return tuple(grad if name in ctx.needs else None for name, grad in each)


def _needs_grad(tensor: Any) -> bool:
    return tensor is not None and not tensor.stop_gradient


def _written(out: Any, result: paddle.Tensor) -> paddle.Tensor:
    if not isinstance(out, paddle.Tensor):
        raise TypeError(f"out is a {type(out).__name__}; expected a tensor, as x is")
    check_out(out, result)
    out[...] = result
    return out


def apply(primitive: Primitive, arguments: Sequence[Any], out: Any = None) -> Any:
    named = TENSORS.with_arrays(primitive, arguments)
    if not (paddle.is_grad_enabled() and any(_needs_grad(named[n]) for n in primitive.operands)):
        found = _compute(primitive, named)
    else:
        named.update(primitive.for_gradient(Call(**named)))
        if out is not None:  # what is kept for the gradient must outlive the write
            named.update({name: named[name].clone() for name in primitive.keeps(Call(**named))})
        others: list[Any] = []
        operands = [named[name] for name in primitive.operands]
        found = (*as_tuple(_Layer.apply(primitive, named, others, *operands)), *others)
    result = found if len(found) > 1 else found[0]
    return result if out is None else _written(out, result)
