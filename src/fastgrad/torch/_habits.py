"""Replaying small calls on tensors that keep coming, with their gradients.

An operator costs some hundred microseconds in Python. So once a call with the same layouts and
options is a habit, its primitive and the rule of its gradient are recorded, as `_runtime/plans.py`
explains, and run under a bare autograd function. Any transform or tracer still gets the operator.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastgrad._core.records import Spec
from fastgrad._frameworks.rules import as_tuple
from fastgrad._ops.primitive import Call, backend_for
from fastgrad._runtime.plans import Calls, describe
from fastgrad._runtime.setup import load
from fastgrad._runtime.threads import setting
from fastgrad.torch._operators import applied, is_traced
from fastgrad.torch._tensors import INTERNALS, numpy_dtype, to_array

with torch.inference_mode(False):  # or it could not be saved for a gradient
    _ABSENT = torch.from_numpy(np.empty(0, np.int64))  # an operator's result that is left out


class _Flagged(Exception):
    """A kernel met something that only the whole call can explain."""


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    """Raise LookupError unless its memory holds its values as they are."""
    is_lazy = tensor.is_conj() or tensor.is_neg() or INTERNALS.is_zerotensor(tensor)
    if is_lazy or not tensor.is_cpu or tensor.layout is not torch.strided or tensor.is_nested:
        raise LookupError
    if not tensor.data_ptr():
        raise LookupError
    return tensor.shape, tensor.stride(), tensor.dtype


def _recorded(function: Callable[..., Any], tensors: Sequence[Tensor]) -> Any:
    """Return a function of such tensors that gives the results of `function`, or else None."""
    plan = load("fastgrad._cpu.backend").record(function, [*map(to_array, tensors)], {})
    if not (plan and plan.run_at) or any(dtype.name == "bfloat16" for _, dtype in plan.specs):
        return None
    specs = [(shape, np.dtype(dtype.str)) for shape, dtype in plan.specs]

    def run(tensors: Sequence[Tensor]) -> list[Any]:
        results: list[Any] = [torch.from_numpy(np.empty(*spec)) for spec in specs]
        if plan.run_at(*map(Tensor.data_ptr, tensors), *map(Tensor.data_ptr, results)):
            raise _Flagged
        for nth in plan.absent:
            results.insert(nth, None)
        return results

    return run


class Habit:
    """One call of one primitive. It is also the `Namespace` in which the gradient is recorded."""

    def __init__(self, operator: Any, named: dict[str, Any], results: tuple[Any, ...]) -> None:
        self.operator, self.primitive = operator, operator.primitive
        tensors = {name: named[name] for name in self.primitive.arrays if named[name] is not None}
        self.context = operator.context_for(operator.schema.write(named), results)
        specs = {n: Spec(tuple(t.shape), numpy_dtype(t.dtype)) for n, t in tensors.items()}
        self.known = {**dict.fromkeys(self.primitive.arrays), **specs, **self.context["options"]}
        self.needs = [name for name, tensor in tensors.items() if tensor.requires_grad]
        self.names, self.count = list(tensors), len(self.context["result_outlines"])
        self.forward = _recorded(self._compute, [*tensors.values()])
        self.backwards: dict[Any, Any] = {}  # by the layouts of the gradients and what was saved

    def _compute(self, *arrays: Any) -> Any:
        given = {**self.known, **dict(zip(self.names, arrays, strict=True))}
        return self.primitive.compute(backend_for(arrays[0]), **given)

    def astype(self, array: Any, dtype: Any) -> Any:
        return array if array.dtype == dtype else array.astype(dtype)

    def backward(self, grads: Sequence[Tensor], saved: Sequence[Tensor | None]) -> Any:
        """Give None where the operator has to do it."""
        given = [each for each in (*grads, *saved) if each is not None and each is not _ABSENT]

        def differentiate(*arrays: Any) -> Any:
            kept, rest = self.context["kept"], iter(arrays[self.count :])
            known = [None if each is None or each is _ABSENT else next(rest) for each in saved]
            named = {**self.known, **dict(zip(kept, known, strict=False))}
            found = *[None] * self.count, *known[len(kept) :]
            call = Call(**named, needs=self.needs, found=found)
            return self.primitive.gradient(self, call, *arrays[: self.count])

        try:
            if (key := tuple(map(_layout, given))) not in self.backwards:
                self.backwards[key] = _recorded(differentiate, given)
            return self.backwards[key] and self.backwards[key](given)
        except (LookupError, _Flagged):
            return None


class _Differentiable(torch.autograd.Function):
    """It keeps what the operator would, so that the operator can take over in `backward`."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Any:
        *tensors, habit = inputs
        results, named = habit.forward(tensors), dict(zip(habit.names, tensors, strict=True))
        fixed = results[habit.count :]
        vars(ctx).update(habit.context, habit=habit, input_count=len(inputs))
        kept = map(named.get, ctx.kept)
        ctx.save_for_backward(*kept, *[_ABSENT if each is None else each for each in fixed])
        ctx.mark_non_differentiable(*[each for each in fixed if each is not None])
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        habit, found = ctx.habit, None
        given = grads[: habit.count]
        if not (torch.is_grad_enabled() or any(g is None for g in given) or is_traced(given)):
            found = habit.backward(given, ctx.saved_tensors)
        if found is None:
            return habit.operator.backward(ctx, *grads)
        return *found, *[None] * (ctx.input_count - len(found))


def _plan(seen: list[Any], tensors: list[Tensor], found: Any) -> Callable[..., Any] | None:
    """Give None unless the call did no more than pass its tensors on, and pick from the results."""
    if len(seen) != 1 or seen[0] is None:
        return None
    operator, named, results = seen[0]
    results, places = as_tuple(results), [*map(id, tensors)]
    passed = [id(named[name]) for name in operator.primitive.arrays if named[name] is not None]
    picked = [*map(id, found if isinstance(found, tuple) else [found])]
    given = [*map(id, results)]
    if sorted(passed) != sorted(places) or not set(picked) <= set(given):
        return None
    if any(named[name] is None for name in operator.primitive.operands):  # gradients go by place
        return None
    habit, has_grad, model = Habit(operator, named, results), results[0].requires_grad, type(found)
    order, wanted = [*map(places.index, passed)], [*map(given.index, picked)]

    def plan(tensors: list[Tensor]) -> Any:
        inputs = [tensors[nth] for nth in order]
        outputs = _Differentiable.apply(*inputs, habit) if has_grad else habit.forward(inputs)
        if model is Tensor:
            return outputs[wanted[0]]
        return getattr(model, "_make", tuple)([outputs[nth] for nth in wanted])

    return habit.forward and plan


_calls = Calls()


def call_on_tensors(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    values, arrays = (*args, *kwargs.values()), list[Any]()
    tensors = [each for each in values if isinstance(each, Tensor)]
    try:
        if is_traced(tensors):
            raise LookupError
        parts = [
            (_layout(each), each.requires_grad)
            if isinstance(each, Tensor)
            else describe(each, arrays)
            for each in values
        ]
        key = function, torch.is_grad_enabled(), tuple(kwargs), *parts
        if callable(plan := None if arrays else _calls.get(key, 0)):
            return plan(tensors)
    except (LookupError, _Flagged):
        plan = None
    if plan is None or not _calls.is_habit(key, plan) or len({*map(id, tensors)}) < len(tensors):
        return function(*args, **kwargs)
    with setting(applied, seen := list[Any]()):
        found = function(*args, **kwargs)
    _calls[key] = _plan(seen, tensors, found)
    return found
