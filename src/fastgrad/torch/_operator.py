"""A primitive as a PyTorch operator, with its shapes, derivatives and batching."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from fastgrad._frameworks.rules import as_tuple, batched_results, specs_of_call
from fastgrad._ops.primitive import Call, Primitive, backend_for
from fastgrad._runtime.threads import limited_to
from fastgrad.torch._schema import Schema
from fastgrad.torch._tensors import (
    INTERNALS,
    TENSORS,
    numpy_dtype,
    to_array,
    to_tensor,
    torch_dtype,
)

LIBRARY = torch.library.Library("fastgrad", "FRAGMENT")
_VMAP = INTERNALS.DispatchKeySet(INTERNALS.DispatchKey.FuncTorchBatched)


def _outline(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.dtype, tensor.device


def _zeros(shape: Any, dtype: torch.dtype, device: torch.device) -> Tensor:
    """They take no memory."""
    return torch.zeros((), dtype=dtype, device=device).expand(shape)


class Operator:
    """`op` takes the inputs of the `schema`, and is seen by autograd and by every transform."""

    def __init__(self, primitive: Primitive) -> None:
        self.primitive, self.schema, name = primitive, Schema(primitive), primitive.name
        # A CUDA graph cannot hold a wait. Before PyTorch 2.8, there is no way to say so.
        unsafe = primitive.waits and hasattr(torch.Tag, "cudagraph_unsafe")
        tags = [torch.Tag.pt2_compliant_tag, *([torch.Tag.cudagraph_unsafe] if unsafe else [])]
        LIBRARY.define(name + self.schema.text, tags=tags)
        self.op = getattr(torch.ops.fastgrad, name).default
        LIBRARY.impl(name, torch.compiler.disable(self._run), "CompositeExplicitAutograd")
        torch.library.register_fake(self.op, self._fake, lib=LIBRARY)
        LIBRARY.impl(name, torch.compiler.disable(self._batched), "FuncTorchBatched")

        # `register_autograd` would give zeros in forward mode, and fail under torch.func.grad.
        methods = {
            "forward": staticmethod(self._below_autograd),
            "setup_context": staticmethod(self._save),
            "backward": staticmethod(self.backward),
            "jvp": staticmethod(self._forward_mode),
        }
        self._function: Any = type(name, (INTERNALS.SingleLevelFunction,), methods)
        LIBRARY.impl(name, torch.compiler.disable(self._with_autograd), "Autograd")

    def _with_autograd(self, *inputs: Any) -> Any:
        """Each of `torch.func`'s transforms comes here in turn, as to PyTorch's own operators."""
        modes = torch.is_grad_enabled(), INTERNALS.is_fwd_grad_enabled()
        with INTERNALS.enable_single_level_autograd_function():
            return self._function.apply(*self.schema.completed(inputs), modes)

    def _below_autograd(self, *arguments: Any) -> Any:
        """A `Function` turns both modes off, but the transforms outside this one need them."""
        *inputs, (backward, forward) = arguments
        with (
            torch.set_grad_enabled(backward),
            INTERNALS.set_fwd_grad_enabled(forward),
            INTERNALS.AutoDispatchBelowAutograd(),
        ):
            return self.op(*inputs)

    def compute(self, inputs: Sequence[Any], out: Tensor | None = None) -> Any:
        """Run the kernels on the tensors' memory, unseen by PyTorch."""
        arguments = self.schema.read(inputs)
        arguments.update({name: to_array(arguments[name]) for name in self.primitive.arrays})
        if out is not None:
            arguments["out"] = to_array(out)
        backend = backend_for(arguments[self.primitive.operands[0]])
        with limited_to(torch.get_num_threads()):
            results = self.primitive.compute(backend, **arguments)
        if out is not None:
            return out
        return self._outputs([r if r is None else to_tensor(r) for r in as_tuple(results)], inputs)

    def _outputs(self, results: list[Tensor | None], inputs: Sequence[Any]) -> Any:
        """An operator cannot return None, so a result that is left out is an empty tensor."""
        tensors = [inputs[0].new_empty(0, dtype=torch.int64) if r is None else r for r in results]
        return tuple(tensors) if len(tensors) > 1 else tensors[0]

    def _run(self, *inputs: Any) -> Any:
        return self.compute(inputs)

    def _fake(self, *inputs: Any) -> Any:
        specs = specs_of_call(self.primitive, self.schema.read(inputs), numpy_dtype)
        empties = [s and inputs[0].new_empty(s.shape, dtype=torch_dtype(s.dtype)) for s in specs]
        return self._outputs(empties, inputs)

    def _batched(self, *inputs: Any) -> Any:
        """Every array gets the batch as its first axis; one that had none, as a view.

        In older versions of PyTorch, `register_vmap` would hide the call from outer transforms.
        """
        arguments, level = self.schema.read(inputs), INTERNALS.current_level()
        arrays = {
            name: INTERNALS.unwrap_batched(arguments[name], level)
            for name in self.primitive.arrays
            if arguments[name] is not None
        }
        sizes = [tensor.shape[axis] for tensor, axis in arrays.values() if axis is not None]
        with INTERNALS.ExcludeDispatchKeyGuard(_VMAP):
            if not sizes:
                return self.op(*inputs)
            for name, (t, axis) in arrays.items():
                arguments[name] = (
                    t.expand(sizes[0], *t.shape) if axis is None else t.movedim(axis, 0)
                )
            results = batched_results(self.primitive, TENSORS, arguments, numpy_dtype)
        batched = [r if r is None else INTERNALS.add_batch_dim(r, 0, level) for r in results]
        return self._outputs(batched, inputs)

    def context_for(self, inputs: Sequence[Any], results: Sequence[Tensor]) -> dict[str, Any]:
        """Return all but the tensors that the derivatives of a call need."""
        primitive, arguments = self.primitive, self.schema.read(inputs)
        kept, each = (
            primitive.keeps(Call(**arguments)),
            zip(results, primitive.returns, strict=True),
        )
        arrays = {name: arguments.pop(name) for name in primitive.arrays}
        return {
            "kept": kept,
            "options": arguments,
            "input_count": len(inputs),
            "outlines": {name: None if t is None else _outline(t) for name, t in arrays.items()},
            "result_outlines": [_outline(result) for result, role in each if role.differentiable],
        }

    def _save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        vars(ctx).update(self.context_for(inputs, as_tuple(output)))
        arrays = self.schema.read(inputs)
        fixed = as_tuple(output)[len(ctx.result_outlines) :]
        saved = [*[arrays[name] for name in ctx.kept], *fixed]
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)
        ctx.mark_non_differentiable(*fixed)
        ctx.set_materialize_grads(False)

    def _restore(self, ctx: Any, if_curved: Callable[[Tensor], Tensor], **more: Any) -> Call:
        restore = if_curved if self.primitive.curved else Tensor.detach
        saved = [tensor if tensor is None else restore(tensor) for tensor in ctx.saved_tensors]
        arrays = dict(zip(ctx.kept, saved, strict=False))
        for name, outline in ctx.outlines.items():
            if name not in arrays:
                arrays[name] = outline and _zeros(*outline)
        found = (*[None] * len(ctx.result_outlines), *saved[len(ctx.kept) :])
        return Call(**arrays, **ctx.options, **more, found=found)

    def backward(self, ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        if all(grad is None for grad in grads):
            return (None,) * ctx.input_count
        wanted = zip(self.primitive.operands, ctx.needs_input_grad, strict=False)
        needs = [name for name, needed in wanted if needed]
        call = self._restore(ctx, lambda tensor: tensor, needs=needs)
        given = zip(grads, ctx.result_outlines, strict=False)
        filled = [_zeros(*outline) if grad is None else grad for grad, outline in given]
        found = as_tuple(self.primitive.gradient(TENSORS, call, *filled))
        return *found, *[None] * (ctx.input_count - len(found))

    def _forward_mode(self, ctx: Any, *tangents: Tensor | None) -> Any:
        given = zip(tangents, map(ctx.outlines.get, self.primitive.operands), strict=False)
        filled = [outline and _zeros(*outline) if t is None else t for t, outline in given]
        needs = [
            n for n, t in zip(self.primitive.operands, tangents, strict=False) if t is not None
        ]
        # PyTorch turns forward mode off here, which would make an outer `jvp` silently zero.
        with INTERNALS.set_fwd_grad_enabled(True):
            # The level is given, since the default is not kept up while a graph is traced.
            call = self._restore(
                ctx, lambda t: forward_ad.unpack_dual(t, level=0).primal, needs=needs
            )
            found = as_tuple(self.primitive.tangent(TENSORS, call, *filled))
        count = len(self.primitive.returns)
        return (*found, *[None] * (count - len(found))) if count > 1 else found[0]
