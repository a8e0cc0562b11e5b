"""The primitive behind `topk`. Once its positions are known, it is a gather."""

from typing import Any

from fastgrad._core.backend import EXACT, Backend
from fastgrad._core.dtypes import INT64, ORDERED, check_dtype
from fastgrad._core.records import Fixed, Operand, Spec
from fastgrad._inputs.arguments import as_axis
from fastgrad._ops.gathers import gather, gather_grad
from fastgrad._ops.primitive import Call, Namespace, Primitive


def _specs(x: Any, k: int, axis: int) -> tuple[Spec, Spec]:
    dtype, axis = check_dtype(x.dtype, "x", ORDERED), as_axis(axis, len(x.shape))
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"k is {k}; expected 0 to {x.shape[axis]}, the length of axis {axis}")
    shape = *x.shape[:axis], k, *x.shape[axis + 1 :]
    return Spec(shape, dtype), Spec(shape, INT64)


@Primitive
def select_top(
    backend: Backend, x: Operand, k: int, axis: int, largest: bool
) -> tuple[Operand, Fixed]:
    x = backend.asarray(x, "x")
    values, index = (backend.empty(*spec) for spec in _specs(x, k, axis))
    if index.size:
        backend.topk(values, index, x, axis % x.ndim, largest)
    return backend.export(values), backend.export(index)


select_top.waits = False


@select_top.rule("results")
def _(call: Call) -> tuple[Spec, Spec]:
    return _specs(call.x, call.k, call.axis)


@select_top.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return gather_grad(grad, call.found[1], EXACT, call.axis, call.x.shape, False)


@select_top.rule("tangent")
def _(xp: Namespace, call: Call, tangent: Any) -> Any:
    return gather(tangent, call.found[1], EXACT, call.axis)


@select_top.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    return select_top.again(call, axis=1 + as_axis(call.axis, len(call.x.shape) - 1))
