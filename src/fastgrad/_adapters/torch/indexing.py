"""The gathers, the scatters and their gradients, on tensors.

An operator's `form` says which pair it is: along an axis with broadcasting or without, or by rows.
"""

from typing import Any

import torch
from torch import Tensor

from fastgrad._adapters.torch.operator import Operator
from fastgrad._adapters.torch.tensors import first_tensor, follow, to_array, to_tensor, together
from fastgrad._adapters.torch.writing import write_out
from fastgrad._arguments import as_flag, as_int, as_ints, as_shape, check_option
from fastgrad._backend import Array, Backend, Lookup, Shape
from fastgrad._dispatch import backend_for
from fastgrad._ops import indexing
from fastgrad._ops.arrays import as_index
from fastgrad._ops.gather_nd import row_rule
from fastgrad._ops.take_along_axis import axis_rule

BROADCAST, EXACT, ROWS = "broadcast", "exact", "rows"


def _lookup(x_shape: Shape, index_shape: Shape, form: str, option: int | None) -> Lookup:
    """The rules themselves: symbolic sizes cannot be keys of a cache."""
    if form == ROWS:
        return row_rule(x_shape, (*index_shape[:-1], *map(int, index_shape[-1:])), option or 0)
    return axis_rule(x_shape, index_shape, option, form == BROADCAST)


def _prepare(
    main: Any, index: Any, x_shape: Any, form: str, option: int | None
) -> tuple[Backend, Array, Lookup]:
    backend = backend_for(main)
    index = as_index(backend, index)
    return backend, index, _lookup(as_shape(x_shape, "x_shape"), index.shape, form, option)


def _in_order(deterministic: bool) -> bool:
    return deterministic or torch.are_deterministic_algorithms_enabled()


@Operator
def gather(x: Tensor, index: Tensor, form: str, option: int | None) -> Tensor:
    array = to_array(x)
    backend, picks, lookup = _prepare(array, to_array(index), x.shape, form, option)
    return to_tensor(
        backend.export(indexing.gather(backend, backend.asarray(array, "x"), picks, lookup))
    )


@Operator
def gather_grad(
    grad: Tensor,
    index: Tensor,
    form: str,
    option: int | None,
    shape: list[int],
    deterministic: bool,
) -> Tensor:
    array = to_array(grad)
    backend, picks, lookup = _prepare(array, to_array(index), shape, form, option)
    x_grad = indexing.gather_grad(
        backend, array, picks, lookup, tuple(shape), _in_order(deterministic)
    )
    return to_tensor(backend.export(x_grad))


@gather.fake
def _gather_fake(x: Tensor, index: Tensor, form: str, option: int | None) -> Tensor:
    option = option if option is None else int(option)
    return x.new_empty(_lookup(tuple(x.shape), tuple(index.shape), form, option).shape)


gather_grad.fake(lambda grad, index, form, option, shape, _: grad.new_empty(shape))


def _save_index(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.shape, ctx.how = list(inputs[0].shape), inputs[2:4]


@gather.gradient(_save_index)
def _gather_backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
    return (gather_grad(grad, *ctx.saved_tensors, *ctx.how, ctx.shape, False),)


@gather_grad.gradient(_save_index)
def _gather_grad_backward(ctx: Any, grad: Tensor) -> tuple[Tensor]:
    return (gather(grad, *ctx.saved_tensors, *ctx.how),)


def _scatter_arrays(x: Any, value: Any, index: Any, out: Any, *how: Any) -> Any:
    form, option, reduce, deterministic = how
    backend, picks, lookup = _prepare(x, index, x.shape, form, option)
    x = backend.asarray(x, "x")
    return indexing.scatter(backend, x, picks, value, lookup, reduce, out, _in_order(deterministic))


@Operator
def scatter(
    x: Tensor,
    value: Tensor,
    index: Tensor,
    form: str,
    option: int | None,
    reduce: str | None,
    deterministic: bool,
) -> Tensor:
    arrays = map(to_array, (x, value, index, None))
    return to_tensor(_scatter_arrays(*arrays, form, option, reduce, deterministic))


@Operator
def scatter_grad(
    grad: Tensor,
    x: Tensor,
    value: Tensor,
    index: Tensor,
    form: str,
    option: int | None,
    reduce: str | None,
) -> tuple[Tensor, Tensor]:
    array = to_array(grad)
    backend, picks, lookup = _prepare(array, to_array(index), x.shape, form, option)
    x_array = backend.asarray(to_array(x), "x")
    grads = indexing.scatter_grad(backend, array, x_array, picks, to_array(value), lookup, reduce)
    return to_tensor(grads[0]), to_tensor(grads[1])


scatter.fake(lambda x, *_: x.new_empty(x.shape))
scatter_grad.fake(lambda grad, x, value, *_: (grad.new_empty(x.shape), grad.new_empty(value.shape)))


def _save_scatter(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    """Only minima and maxima need the values again."""
    x, value, index, *ctx.how = inputs[:6]
    ctx.shapes, ctx.compares = (x.shape, value.shape), ctx.how[2] in ("min", "max")
    ctx.save_for_backward(*[x, value][: 2 * ctx.compares], index)


def _restore_scatter(ctx: Any, like: Tensor) -> tuple[Any, ...]:
    stand_ins = [] if ctx.compares else [like.new_zeros(()).expand(shape) for shape in ctx.shapes]
    return *stand_ins, *ctx.saved_tensors


@scatter.gradient(_save_scatter)
def _scatter_backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
    return scatter_grad(grad, *_restore_scatter(ctx, grad), *ctx.how)


@scatter_grad.gradient(lambda ctx, inputs, output: _save_scatter(ctx, inputs[1:], output))
def _scatter_grad_backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor]:
    zero = first_tensor(*grads).new_zeros(())
    x_grad, value_grad = (
        zero.expand(s) if g is None else g for g, s in zip(grads, ctx.shapes, strict=True)
    )
    (x, value, index), (form, option, reduce) = _restore_scatter(ctx, zero), ctx.how
    if ctx.compares:
        shape = _lookup(tuple(x.shape), tuple(index.shape), form, option).shape
        value, value_grad = (
            t.reshape(t.shape[max(t.ndim - len(shape), 0) :]) for t in (value, value_grad)
        )
        ones = torch.ones_like(x_grad)
        x_share, value_share = scatter_grad(ones, x, value.expand(shape), index, *ctx.how)
        x_grad, value_grad, reduce = x_grad * x_share, value_grad * value_share, "add"
    return (scatter(x_grad, value_grad, index, form, option, reduce, False),)


def _along(axis: Any, broadcast: bool = True) -> tuple[str, int | None]:
    form = BROADCAST if as_flag(broadcast, "broadcast") else EXACT
    return form, None if axis is None else as_int(axis, "axis")


def _rows(batch_dims: Any) -> tuple[str, int]:
    return ROWS, as_int(batch_dims, "batch_dims")


def _gather_grad(out_grad: Any, index: Any, x_shape: Any, how: Any, deterministic: bool) -> Tensor:
    shape = list(as_ints(x_shape, "x_shape"))
    return gather_grad(
        *together(out_grad=out_grad, index=index),
        *how,
        shape,
        as_flag(deterministic, "deterministic"),
    )


def _scatter(
    x: Any, index: Any, value: Any, how: Any, reduce: Any, out: Any, deterministic: bool
) -> Tensor:
    check_option(reduce, "reduce", indexing.REDUCTIONS)
    x = follow(x, "x", first_tensor(x, index, value))
    value, index = follow(value, "value", x, x.dtype), follow(index, "index", x)
    how = *how, reduce, as_flag(deterministic, "deterministic")
    if out is None:
        return scatter(x, value, index, *how)

    def compute() -> Tensor:
        # What is saved for the gradient must outlive the write to `out`.
        inputs = [t.clone() if reduce in ("min", "max") else t for t in (x, value)]
        return scatter(*inputs, index, *how)

    return write_out(
        out, [x, value, index], compute, lambda *arrays: _scatter_arrays(*arrays, *how)
    )


def _scatter_grad(out_grad: Any, x: Any, index: Any, value: Any, how: Any, reduce: Any) -> Any:
    check_option(reduce, "reduce", indexing.REDUCTIONS)
    grad = follow(out_grad, "out_grad", first_tensor(out_grad, x, index, value))
    x, index = follow(x, "x", grad), follow(index, "index", grad)
    return scatter_grad(
        grad, x.detach(), follow(value, "value", x, x.dtype).detach(), index, *how, reduce
    )


def take_along_axis(x: Any, index: Any, axis: Any = -1, *, broadcast: bool = True) -> Tensor:
    return gather(*together(x=x, index=index), *_along(axis, broadcast))


def take_along_axis_grad(
    out_grad: Any,
    index: Any,
    x_shape: Any,
    axis: Any = -1,
    *,
    broadcast: bool = True,
    deterministic: bool = False,
) -> Tensor:
    return _gather_grad(out_grad, index, x_shape, _along(axis, broadcast), deterministic)


def gather_nd(x: Any, index: Any, batch_dims: int = 0) -> Tensor:
    return gather(*together(x=x, index=index), *_rows(batch_dims))


def gather_nd_grad(
    out_grad: Any, index: Any, x_shape: Any, batch_dims: int = 0, *, deterministic: bool = False
) -> Tensor:
    return _gather_grad(out_grad, index, x_shape, _rows(batch_dims), deterministic)


def put_along_axis(
    x: Any,
    index: Any,
    value: Any,
    axis: Any = -1,
    *,
    reduce: Any = None,
    out: Any = None,
    deterministic: bool = False,
) -> Tensor:
    return _scatter(x, index, value, _along(axis), reduce, out, deterministic)


def put_along_axis_grad(
    out_grad: Any, x: Any, index: Any, value: Any, axis: Any = -1, *, reduce: Any = None
) -> Any:
    return _scatter_grad(out_grad, x, index, value, _along(axis), reduce)


def scatter_nd(
    x: Any,
    index: Any,
    value: Any,
    batch_dims: int = 0,
    *,
    reduce: Any = None,
    out: Any = None,
    deterministic: bool = False,
) -> Tensor:
    return _scatter(x, index, value, _rows(batch_dims), reduce, out, deterministic)


def scatter_nd_grad(
    out_grad: Any, x: Any, index: Any, value: Any, batch_dims: int = 0, *, reduce: Any = None
) -> Any:
    return _scatter_grad(out_grad, x, index, value, _rows(batch_dims), reduce)
