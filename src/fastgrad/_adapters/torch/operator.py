"""Making a function of tensors a PyTorch operator that works under autograd and `torch.compile`."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from fastgrad._threads import limited_to


def on_torch_threads(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels on tensors follow `torch.set_num_threads`."""

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        with limited_to(torch.get_num_threads()):
            return function(*args)

    return call


class Operator:
    """A `custom_op`. Give it a `fake` that makes empty results, and then a `gradient`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.op = torch.library.custom_op(
            f"fastgrad::{function.__name__}", on_torch_threads(function), mutates_args=()
        )
        self.name, self.fake = function.__name__, self.op.register_fake

    def gradient(self, save: Callable[..., None]) -> Callable[[Callable[..., Any]], None]:
        """`save(ctx, inputs, output)` prepares for `backward(ctx, *grads)`.

        That returns the gradients of the leading inputs; the others have none.
        """

        def register(backward: Callable[..., Any]) -> None:
            def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
                ctx.set_materialize_grads(False)
                ctx.input_count = len(inputs)
                save(ctx, inputs, output)

            def all_grads(ctx: Any, *grads: Any) -> tuple[Any, ...]:
                found = backward(ctx, *grads) if any(g is not None for g in grads) else ()
                return *found, *[None] * (ctx.input_count - len(found))

            self.op.register_autograd(all_grads, setup_context=setup_context)
            # The bare operator gives zeros in forward mode, and fails under torch.func.grad.
            methods = {
                "forward": staticmethod(lambda *inputs: self.op(*inputs)),
                "setup_context": staticmethod(setup_context),
                "backward": staticmethod(all_grads),
                "generate_vmap_rule": True,
            }
            self.function: Any = type(self.name, (torch.autograd.Function,), methods)

        return register

    def __call__(self, *inputs: Any) -> Any:
        return self.op(*inputs) if torch.compiler.is_compiling() else self.function.apply(*inputs)
