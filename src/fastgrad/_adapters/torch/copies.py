"""`meshgrid`, `set_value` and their gradients, on tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import fastgrad
from fastgrad._adapters.torch.operator import Operator
from fastgrad._adapters.torch.tensors import first_tensor, follow, to_array, to_tensor, together
from fastgrad._adapters.torch.writing import write_out
from fastgrad._arguments import as_ints
from fastgrad._dispatch import backend_for
from fastgrad._ops.arrays import as_grad, clone, sum_to
from fastgrad._ops.meshgrid import grad_layouts, grid_layouts
from fastgrad._ops.set_value import as_key


@Operator
def expand(x: Tensor, shape: list[int]) -> Tensor:
    backend = backend_for(array := to_array(x))
    return to_tensor(backend.export(clone(backend, backend.asarray(array, "x"), tuple(shape))))


@Operator
def contract(grad: Tensor, shape: list[int]) -> Tensor:
    backend = backend_for(array := to_array(grad))
    summed = sum_to(backend, as_grad(backend, array, "out_grads"), tuple(shape))
    return to_tensor(backend.export(summed))


def _save_shape(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.shape = list(inputs[0].shape)


for _operator, _adjoint in ((expand, contract), (contract, expand)):
    _operator.fake(lambda x, shape: x.new_empty(shape))
    _operator.gradient(_save_shape)(lambda ctx, grad, adjoint=_adjoint: (adjoint(grad, ctx.shape),))


def meshgrid(*xs: Any, indexing: str = "ij") -> tuple[Tensor, ...]:
    tensors = together(**{f"xs[{i}]": x for i, x in enumerate(xs)})
    shape, alongs = grid_layouts([tuple(x.shape) for x in tensors], indexing)
    return tuple([expand(x.reshape(alongs[i]), list(shape)) for i, x in enumerate(tensors)])


def meshgrid_grad(out_grads: Any, indexing: str = "ij") -> tuple[Tensor | None, ...]:
    main = first_tensor(*out_grads)
    grads = [
        g if g is None else follow(g, f"out_grads[{i}]", main) for i, g in enumerate(out_grads)
    ]
    alongs = grad_layouts([g if g is None else tuple(g.shape) for g in grads], indexing)
    return tuple(
        [g if g is None else contract(g, list(alongs[i])).flatten() for i, g in enumerate(grads)]
    )


def _spell(key: Any) -> tuple[str, list[int]]:
    """An operator takes no slices. A key is spelt as in Python, with a "#" for each number."""
    words, numbers = [], []
    for entry in as_key(key):
        if entry is None or entry is ...:
            words.append("None" if entry is None else "...")
        else:
            fields = [entry.start, entry.stop, entry.step] if isinstance(entry, slice) else [entry]
            words.append(":".join(["" if field is None else "#" for field in fields]))
            numbers += [field for field in fields if field is not None]
    return ",".join(words), numbers


def _read(spelling: str, numbers: Sequence[int]) -> tuple[Any, ...]:
    remaining = iter(numbers)

    def entry(word: str) -> Any:
        if word in ("None", "..."):
            return None if word == "None" else ...
        fields = [next(remaining) if field else None for field in word.split(":")]
        return slice(*fields) if ":" in word else fields[0]

    return tuple(map(entry, spelling.split(",")))


@Operator
def assign(x: Tensor, value: Tensor, key: str, numbers: list[int]) -> Tensor:
    return to_tensor(fastgrad.set_value(to_array(x), _read(key, numbers), to_array(value)))


@Operator
def assign_grad(
    grad: Tensor, shape: list[int], key: str, numbers: list[int]
) -> tuple[Tensor, Tensor]:
    x_grad, value_grad = fastgrad.set_value_grad(to_array(grad), _read(key, numbers), shape)
    return to_tensor(x_grad), to_tensor(value_grad)


assign.fake(lambda x, *_: x.new_empty(x.shape))
assign_grad.fake(lambda grad, shape, *_: (grad.new_empty(grad.shape), grad.new_empty(shape)))


def _save_key(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    x, value, *ctx.key = inputs
    ctx.x_shape, ctx.value_shape = x.shape, list(value.shape) if torch.is_tensor(value) else value


@assign.gradient(_save_key)
def _assign_backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
    if not ctx.needs_input_grad[1]:
        return (assign(grad, grad.new_zeros(()), *ctx.key),)
    return assign_grad(grad, ctx.value_shape, *ctx.key)


@assign_grad.gradient(_save_key)
def _assign_grad_backward(
    ctx: Any, x_grad: Tensor | None, value_grad: Tensor | None
) -> tuple[Tensor]:
    zero = first_tensor(x_grad, value_grad).new_zeros(())
    x = zero.expand(ctx.x_shape) if x_grad is None else x_grad
    return (assign(x, zero if value_grad is None else value_grad, *ctx.key),)


def set_value(x: Any, key: Any, value: Any, *, out: Any = None) -> Tensor:
    x = follow(x, "x", first_tensor(x, value, key))
    value, spelt = follow(value, "value", x, x.dtype), _spell(key)
    if out is None:
        return assign(x, value, *spelt)
    return write_out(
        out,
        [x, value],
        lambda: assign(x, value, *spelt),
        lambda x, value, out: fastgrad.set_value(x, key, value, out=out),
    )


def set_value_grad(out_grad: Any, key: Any, value_shape: Any) -> tuple[Tensor, Tensor]:
    (grad,) = together(out_grad=out_grad)
    return assign_grad(grad, list(as_ints(value_shape, "value_shape")), *_spell(key))
