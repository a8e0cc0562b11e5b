"""Numba's compiler, less the work that kernels do not need. That more than halves a first call.

Kernels hold no arrays, closures or exceptions, so most passes have nothing to do. A helper is only
translated: it is optimised, and becomes machine code, as part of each kernel that calls it.
"""

import copy
import functools
from typing import Any

from numba.core import compiler, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target

from fastgrad._runtime.machine_code import generator

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.AnnotateTypes,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Operator(types.Function):
    """Lowering looks an operator up again, and Numba's overloads for it take long to say no."""

    def __init__(self, numbas: types.Function) -> None:
        super().__init__(sorted(numbas.templates, key=lambda t: hasattr(t, "_overload_func")))
        self._signatures: dict[Any, Any] = {}

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        if (args := tuple(args)) not in self._signatures:
            self._signatures[args] = super().get_call_type(context, args, kws)
        return self._signatures[args]


_operator = functools.cache(_Operator)


def _remembering(kind: Any) -> Any:
    is_operator = getattr(getattr(kind, "typing_key", None), "__module__", "") == "_operator"
    return _operator(kind) if is_operator else kind


@functools.cache
def _typing_context() -> Any:
    """Numba's, with a memory: it would search for the same operator at every use."""
    context = copy.copy(cpu_target.typing_context)
    resolve = context.resolve_function_type
    remembered = functools.cache(lambda function, args: resolve(function, args, {}))
    context.resolve_function_type = lambda function, args, kws: (
        resolve(function, args, kws) if kws else remembered(function, tuple(args))
    )
    value_type = cpu_target.typing_context.resolve_value_type
    context.resolve_value_type = lambda value: _remembering(value_type(value))
    return context


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and not function.name.startswith("cfunc."):
                function.linkage = "internal"  # so that no copy stays once it is inlined
        super()._optimize_final_module()


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(compiler.CompilerBase):
    library_class = _KernelLibrary

    def define_pipelines(self) -> list[PassManager]:
        state = self.state
        state.typingctx = state.targetctx.typing_context = _typing_context()
        state.library = self.library_class(generator(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        passes = PassManager("kernel")
        for step in _PASSES:
            passes.add_pass(step)
        passes.finalize()
        return [passes]


class _HelperCompiler(KernelCompiler):
    library_class = _HelperLibrary


def translate(function: Any, arguments: tuple[Any, ...]) -> Any:
    """Numba's result for a helper, on arguments of these types."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.error_model = "numpy"
    contexts = cpu_target.typing_context, cpu_target.target_context
    parts: Any = *contexts, function, arguments, None, flags, {}
    return compiler.compile_extra(*parts, pipeline_class=_HelperCompiler)
