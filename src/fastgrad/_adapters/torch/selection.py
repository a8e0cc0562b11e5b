"""The medians, the quantiles and their gradients, on tensors."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.types import Number

import fastgrad
from fastgrad._adapters.torch.indexing import take_along_axis
from fastgrad._adapters.torch.operator import Operator
from fastgrad._adapters.torch.tensors import follow, to_array, to_tensor, together
from fastgrad._arguments import as_axes, as_ints
from fastgrad._ops import selection
from fastgrad._ops.missing import as_nodata
from fastgrad._ops.quantile import as_q
from fastgrad._ops.selection import Question
from fastgrad._order import interpolates
from fastgrad._shapes import reduced_shape


def _axes(axis: list[int] | None, ndim: int) -> tuple[int, ...]:
    return as_axes(axis and [int(a) for a in axis], ndim)


@Operator
def select(
    x: Tensor,
    where: Tensor | None,
    q: list[float],
    q_axis: bool,
    axis: list[int] | None,
    keepdims: bool,
    method: int,
    skip_nan: bool,
    nodata: Number | None,
    weighted: bool,
    locates: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    """The results, their positions if it `locates`, and their weights if it is also `weighted`."""
    outputs = 1 + locates + (locates and weighted)
    question = Question(as_q(q if q_axis else q[0]), method, skip_nan, outputs, weighted)
    found = selection.order_statistics(
        to_array(x), question, axis, keepdims, to_array(where), nodata
    )
    results = [*map(to_tensor, found if locates else [found])]
    unused = [x.new_empty(0, dtype=dtype) for dtype in (torch.int64, torch.float64)]
    return tuple(results + unused[outputs - 1 :])


@select.fake
def _select_fake(x: Tensor, where: Any, q: list[float], q_axis: bool, *options: Any) -> Any:
    axis, keepdims, method, _, _, weighted, locates = options
    shape = (len(q),) * q_axis + reduced_shape(tuple(x.shape), _axes(axis, x.ndim), keepdims)
    widens = interpolates(method) and not x.is_floating_point()
    return (
        x.new_empty(shape, dtype=torch.float64 if widens else x.dtype),
        x.new_empty((*shape, 2) if locates else 0, dtype=torch.int64),
        x.new_empty(shape if locates and weighted else 0, dtype=torch.float64),
    )


@Operator
def select_grad(
    grad: Tensor, index: Tensor, weight: Tensor | None, shape: list[int], axis: list[int] | None
) -> Tensor:
    arrays = [to_array(tensor) for tensor in (grad, index, weight) if tensor is not None]
    function: Any = fastgrad.nanmedian_grad if weight is None else fastgrad.nanquantile_grad
    return to_tensor(function(*arrays, shape, axis))


select_grad.fake(lambda grad, index, weight, shape, axis: grad.new_empty(shape))


def _save_select(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    x, where, *ctx.options, ctx.locates = inputs
    ctx.shape = list(x.shape)
    ctx.mark_non_differentiable(*output[1:])
    # Under vmap, a tensor can turn out to need a gradient although it did not say so.
    ctx.save_for_backward(*(output[1:] if ctx.locates else (x, where)))


@select.gradient(_save_select)
def _select_backward(ctx: Any, grad: Tensor, *_: Any) -> tuple[Tensor]:
    saved, axis, weighted = ctx.saved_tensors, ctx.options[2], ctx.options[-1]
    index, weight = saved if ctx.locates else select(*saved, *ctx.options, True)[1:]
    return (select_grad(grad, index, weight if weighted else None, ctx.shape, axis),)


def _save_pairs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    grad, index, weight, _, ctx.axis = inputs
    ctx.shape = grad.shape
    ctx.save_for_backward(index, weight)


@select_grad.gradient(_save_pairs)
def _select_grad_backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
    """Interpolate `grad` between each pair of positions."""
    index, weight = ctx.saved_tensors
    if not grad.numel() or not index.numel():
        return (grad.new_zeros(ctx.shape),)
    axes = _axes(ctx.axis, grad.ndim)
    rows = grad.permute([a for a in range(grad.ndim) if a not in axes] + list(axes))
    rows = rows.reshape(1, -1, math.prod(grad.shape[a] for a in axes))
    pairs = index.reshape(-1, rows.shape[1], 2).long()
    skipped = pairs[..., 0] < 0
    lower, upper = take_along_axis(rows, pairs.masked_fill(skipped[..., None], 0)).unbind(-1)
    share = 0.5 if weight is None else weight.reshape(lower.shape)
    between = (lower * (1 - share) + upper * share).to(grad.dtype)
    return (between.masked_fill(skipped, 0).reshape(ctx.shape),)


def _as_axis(axis: Any) -> list[int] | None:
    return None if axis is None else list(as_ints(axis, "axis"))


def order_statistics(
    x: Any, question: Question, axis: Any, keepdims: bool, where: Any, nodata: Any
) -> Any:
    (x,), (q, method, skip_nan, outputs, weighted) = together(x=x), question
    where = where if where is None else follow(where, "where", x)
    qs, q_axis = (list(q), True) if isinstance(q, tuple) else ([q], False)
    locates = outputs > 1 or (x.requires_grad and torch.is_grad_enabled())
    options = _as_axis(axis), keepdims, method, skip_nan, as_nodata(nodata), weighted, locates
    results = select(x, where, qs, q_axis, *options)
    return results[0] if outputs == 1 else results[:outputs]


def nanmedian_grad(out_grad: Any, median_index: Any, x_shape: Any, axis: Any = None) -> Tensor:
    tensors = together(out_grad=out_grad, median_index=median_index)
    return select_grad(*tensors, None, list(as_ints(x_shape, "x_shape")), _as_axis(axis))


def nanquantile_grad(
    out_grad: Any, index: Any, weight: Any, x_shape: Any, axis: Any = None
) -> Tensor:
    grad, index, weight = together(out_grad=out_grad, index=index, weight=weight)
    if weight.requires_grad:
        raise TypeError("weight requires grad; expected a constant, as nanquantile returns it")
    shape = list(as_ints(x_shape, "x_shape"))
    return select_grad(grad, index, weight.double(), shape, _as_axis(axis))
