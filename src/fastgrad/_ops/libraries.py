"""Who runs a call: a back end's kernels, or the module for the library of its arrays."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from fastgrad._core.backend import Backend
from fastgrad._inputs.origins import CUDA, DASK, HOST, JAX, PADDLE, TORCH, main_argument, origin
from fastgrad._ops.arrays import as_index
from fastgrad._runtime.internals import untraced
from fastgrad._runtime.interrupts import without_interrupts
from fastgrad._runtime.setup import load

# By name, since these modules are built from the operations, and import them.
MODULES = {
    TORCH: "fastgrad.torch._operators",
    JAX: "fastgrad.jax._operators",
    PADDLE: "fastgrad.paddle._operators",
    DASK: "fastgrad._dask",
}


class Library(Protocol):
    def asarrays(self, arguments: dict[str, Any]) -> list[Any]:
        """The named arguments as arrays that have a `shape` and a `reshape`."""

    def largest(self, integers: Any, name: str) -> int | None:
        """-1 for an empty array, and None where it cannot be known yet."""

    def apply(self, primitive: Any, arguments: Sequence[Any], out: Any = None) -> Any: ...


class Kernels:
    """The `Library` of arrays that a back end takes as they are."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def asarrays(self, arguments: dict[str, Any]) -> list[Any]:
        return [self.backend.asarray(value, name) for name, value in arguments.items()]

    def largest(self, integers: Any, name: str) -> int:
        array = self.backend.to_host(as_index(self.backend, integers, name))
        return int(array.max()) if array.size else -1

    def apply(self, primitive: Any, arguments: Sequence[Any], out: Any = None) -> Any:
        if out is None:
            return primitive.compute(self.backend, *arguments)
        return without_interrupts(primitive.compute, self.backend, *arguments, out=out)


def backend_for(main: Any) -> Backend:
    if type(main) is np.ndarray or origin(main) != CUDA:
        return load("fastgrad._cpu.backend")
    return load("fastgrad._cuda.backend").backend_for(main)


_imported: dict[str, Library] = {}


@untraced
def _import(library: str) -> None:
    _imported[library] = load(MODULES[library])


def library_for(arrays: Sequence[Any]) -> Library:
    """The first argument that is an array decides."""
    main = arrays[0] if arrays and type(arrays[0]) is np.ndarray else main_argument(arrays)
    library = HOST if type(main) is np.ndarray else origin(main)
    if library not in MODULES:
        return Kernels(backend_for(main))
    _import(library)
    return _imported[library]
