"""Compiling for a whole class of CPUs, and loading what was compiled with little of Numba.

Code for the exact CPU is no faster than code for its level of x86-64, which every machine of that
level can load from one cache.
"""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numba
from numba.core import caching, codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from fastgrad._runtime.cache import through_files
from fastgrad._runtime.notice import announced
from fastgrad._runtime.setup import uninterrupted

_LEVEL_3 = {"+avx2", "+bmi2", "+fma"}
_ALSO_IN_LEVEL_3 = {"-bmi", "-f16c", "-lzcnt", "-movbe"}  # which a virtual machine can withhold
_LEVEL_4 = {"+avx512bw", "+avx512cd", "+avx512dq", "+avx512f", "+avx512vl"}


def class_of(cpu: str, features: str) -> tuple[str, str]:
    """Return the name and the features to compile for, on a CPU with these."""
    has = set(features.split(","))
    if not has >= _LEVEL_3 or has & _ALSO_IN_LEVEL_3:
        return cpu, features
    if has >= _LEVEL_4:
        return "x86-64-v4", "+avx2,+bmi2"
    return "x86-64-v3", "+avx2,-bmi2" if cpu in ("znver1", "znver2") else "+avx2,+bmi2"  # slow pdep


class _Codegen(codegen.JITCPUCodegen):
    def _get_host_cpu_name(self) -> str:
        return class_of(super()._get_host_cpu_name(), super()._get_host_cpu_features())[0]

    def _get_host_cpu_features(self) -> str:
        return class_of(super()._get_host_cpu_name(), super()._get_host_cpu_features())[1]


@functools.cache
def generator() -> Any:
    cpu_target.target_context  # noqa: B018 (making it tells LLVM where the C functions are)
    return _Codegen("fastgrad")


@functools.cache
def target() -> tuple[str, str, str]:
    """Return the platform, the CPU and the features that code is compiled for."""
    return generator().magic_tuple()


class CannotCompile(Exception):
    """This Numba cannot build a kernel."""


class _LoopFiles(caching.FunctionCache):
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """The file's name says it all."""
        return ()


class _Kernel:
    def __init__(self, symbol: str, library: Any) -> None:
        self.symbol, self.library, self.codegen = symbol, library, library.codegen
        self.address = library.get_pointer_to_function(symbol)


class _KernelCode(caching.CacheImpl):
    """A kernel is stored as its symbol and its library, and needs no types to be loaded."""

    def reduce(self, kernel: Any) -> Any:
        return kernel.symbol, kernel.library.serialize_using_object_code()

    def rebuild(self, context: Any, stored: Any) -> Any:
        return _Kernel(stored[0], generator().unserialize_library(stored[1]))

    def check_cachable(self, kernel: Any) -> bool:
        return True


class _KernelFiles(_LoopFiles):
    _impl_class = _KernelCode


def _cached(build: Any, function: Any, variant: Any, files_class: Any, context: Any) -> Any:
    def load_or_build(renamed: Any, files: Any) -> Any:
        if files is None or (found := files.load_overload((), context)) is None:
            with announced():
                found = build(renamed)
            if files is not None:
                files.save_overload((), found)
        return found

    @global_compiler_lock
    def step() -> Any:
        return through_files(load_or_build, function, (variant, target()), files_class)

    try:
        # A caller that is itself being compiled holds the lock that another thread would wait for.
        return step() if global_compiler_lock.is_locked() else uninterrupted(step)
    except Exception as error:
        raise CannotCompile(f"{function.__name__}: {type(error).__name__}: {error}") from error


class _LoopCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = generator().create_library(self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


_loaded: list[Any] = []  # machine code lives only as long as what Numba made of it


def compile_loop(function: Any, signature: Any, **options: Any) -> Callable[..., int]:
    """Return what `numba.njit` would call for arguments of these types."""

    def build(renamed: Any) -> Any:
        jitted = numba.njit(signature, pipeline_class=_LoopCompiler, **options)(renamed)
        _loaded.append(jitted)
        return jitted.overloads[signature]

    variant = signature, options
    _loaded.append(
        found := _cached(build, function, variant, _LoopFiles, cpu_target.target_context)
    )
    return found.entry_point


def compile_kernel(function: Any, signature: Any, **options: Any) -> int:
    """Return the address that `numba.cfunc` would give."""

    def build(renamed: Any) -> Any:
        built = numba.cfunc(signature, **options)(renamed)
        return _Kernel(built.native_name, built._library)

    # Numba's own context would first import all that it can compile, which takes most of a start.
    context = SimpleNamespace(refresh=lambda: None, codegen=generator)
    _loaded.append(found := _cached(build, function, (signature, options), _KernelFiles, context))
    return found.address
