"""Kernels and their helpers, compiled on first use. The formulas of `_math` are helpers too."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, TypeVar

import numba

from fastgrad._cpu.fast.pipeline import KernelCompiler, translate
from fastgrad._cpu.fast.vector.builtins import with_own_builtins
from fastgrad._cpu.fast.vector.pointers import PointerType
from fastgrad._cpu.fast.vector.primitives import Builder, Definition, Value, variadic
from fastgrad._cpu.fast.vector.structs import (
    ChoiceType,
    Compiled,
    ConstantType,
    FunctionType,
    kind_of,
    numba_type,
)
from fastgrad._math import keys, order, weights
from fastgrad._runtime.machine_code import compile_kernel
from fastgrad._runtime.rebinding import rebound

Body = TypeVar("Body", bound=Callable[..., Any])

# Annotations of a kernel's last parameters, which are fixed when it is compiled and not passed.
Constant: TypeAlias = Annotated[int, ConstantType]
Choice: TypeAlias = Annotated[Any, ChoiceType]

_OPTIONS = {"error_model": "numpy", "_nrt": False, "pipeline_class": KernelCompiler}


def inline(function: Body) -> Body:
    """Make a helper part of each kernel that calls it, where its constants are known."""

    @functools.cache
    def define(*arguments: Any) -> Definition:
        result = translate(with_own_builtins(function), arguments)

        def emit(b: Builder, *values: Value) -> Value:
            b.context.add_linking_libs([result.library])
            invoke = b.context.call_internal_no_propagate
            return invoke(b.builder, result.fndesc, result.signature, values)[1]

        return result.signature.return_type, emit

    variadic(define, of=function)
    return function


class kernel:
    """A serial loop over machine words, which any thread can run without the GIL.

    `body.compile(x="f4", k=2)` gives one variant. It needs a format for each `Pointer`, a number
    for each `Constant` and a NamedTuple for each `Choice`, and takes nothing else.
    """

    def __init__(self, body: Callable[..., int]) -> None:
        self.body, self.name = body, body.__name__
        parameters = inspect.signature(body).parameters.values()
        self._parameters = {p.name: numba_type(p.annotation) for p in parameters}
        passed = [t for t in self._parameters.values() if t not in (ConstantType, ChoiceType)]
        self.type = FunctionType(tuple(map(kind_of, passed)))
        self._variants: dict[tuple[Any, ...], Compiled] = {}

    def compile(self, **choices: Any) -> Compiled:
        key = tuple(choices.items())
        if key not in self._variants:
            signature = numba.int64(*self._argument_types(choices))
            address = compile_kernel(with_own_builtins(self.body), signature, **_OPTIONS)
            self._variants.setdefault(key, Compiled(self.name, address, self.type))
        return self._variants[key]

    def _argument_types(self, choices: dict[str, Any]) -> list[Any]:
        makers = PointerType, ConstantType, ChoiceType
        undecided = {name: maker for name, maker in self._parameters.items() if maker in makers}
        if set(choices) != set(undecided):
            raise TypeError(
                f"{self.name} is compiled for {sorted(undecided)}; got {sorted(choices)}"
            )
        chosen = {name: maker(choices[name]) for name, maker in undecided.items()}
        return list({**self._parameters, **chosen}.values())


ranks, time_between = rebound(order.ranks, inline), rebound(order.time_between, inline)
midpoint, interpolate = rebound(order.midpoint, inline), rebound(order.interpolate, inline)
wide_midpoint, bits_for = rebound(order.wide_midpoint, inline), rebound(keys.bits_for, inline)
eased, finest_unit = rebound(weights.eased, inline), rebound(weights.finest_unit, inline)
