"""The `Library` of Paddle's tensors, which it sees as arrays without a copy."""

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np
import paddle

from fastgrad import _inputs
from fastgrad._core.dtypes import MOVABLE
from fastgrad._core.records import Shape
from fastgrad._frameworks.arrays import Framework, check_out, dtype_to_hold
from fastgrad._frameworks.rules import as_tuple
from fastgrad._inputs.origins import PADDLE, adopting, unwrap
from fastgrad._ops.primitive import Call, Primitive, library_for
from fastgrad._runtime.setup import load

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

    def differs(self, array: Any, number: Any) -> Any:
        """Paddle calls floats equal if they are within 1e-8."""
        return ~((array <= number) & (array >= number))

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


asarrays, stack, with_scaling = TENSORS.asarrays, TENSORS.stack, TENSORS.with_scaling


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
        return tuple(g if n in ctx.needs else None for n, g in each if ctx.named[n] is not None)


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
