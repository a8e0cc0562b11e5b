"""Compiling one variant of a kernel, or loading it from disk."""

from typing import Any

import numba_cuda
from numba.cuda import types
from numba.cuda.dispatcher import CUDACache
from numba.cuda.np.numpy_support import from_dtype

from fastgrad._cuda.driver import cuda
from fastgrad._cuda.ranges import with_own_range
from fastgrad._cuda.runtime.arguments import Words
from fastgrad._runtime.cache import through_files
from fastgrad._runtime.notice import announced


class _Files(CUDACache):
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """The file's name says it all. Numba's key would pickle the kernel's closure."""
        return ()


def numba_type(form: Any) -> Any:
    if form in (int, float):
        return types.int64 if form is int else types.float64
    kind, length, item = form
    if kind is Words:
        return types.Array(from_dtype(item), length, "C")
    if kind is tuple:
        return types.UniTuple(numba_type(item), length)
    return types.NamedUniTuple(numba_type(item), length, kind)


def options_of(kernel: Any) -> dict[str, Any]:
    """A kernel has nothing to link with. Without LTO, its PTX is what the card runs."""
    return {"lto": False, **getattr(kernel, "options", {})}


def compile_kernel(kernel: Any, forms: tuple[Any, ...]) -> Any:
    """Compile it, and load it on the current device."""
    signature, options = tuple(map(numba_type, forms)), options_of(kernel)

    def build(renamed: Any, files: Any) -> Any:
        dispatcher = cuda.jit(renamed, **options)
        if files is not None:
            dispatcher._cache = files
        with announced():
            return dispatcher.compile(signature).library.get_cufunc()

    toolkit = numba_cuda.__version__, cuda.runtime.get_version()
    card = cuda.get_current_device().compute_capability
    variant = signature, getattr(kernel, "variant", ()), options, toolkit, card
    return through_files(build, with_own_range(kernel.py_func), variant, _Files)
