"""Declaring an operation once, for every library.

A primitive is a function of a back end, arrays and plain options. Its annotations say what each
parameter is, and its rules are written with other primitives. From those, a library's module
builds its own operator, with shapes, derivatives and batching.

PyTorch saves the names and parameters of the primitives in exported programs. So a parameter is
only ever added at the end, with a default, and so is a result. `torch/_released.py` has the rest.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import numpy as np

from fastgrad._core.backend import Backend
from fastgrad._core.records import Role, Shape, Spec, Statistic
from fastgrad._inputs.origins import (
    CUDA,
    DASK,
    HOST,
    JAX,
    PADDLE,
    TORCH,
    is_masked,
    main_argument,
    origin,
)
from fastgrad._ops.arrays import as_index
from fastgrad._runtime.internals import untraced
from fastgrad._runtime.interrupts import without_interrupts
from fastgrad._runtime.plans import StandIn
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
        """Return the named arguments as arrays that have a `shape` and a `reshape`."""

    def largest(self, integers: Any, name: str) -> int | None:
        """Return -1 for an empty array, and None where it cannot be known yet."""

    def apply(self, primitive: Any, arguments: Sequence[Any], out: Any = None) -> Any: ...

    def stack(self, arrays: list[Any]) -> Any: ...

    def with_scaling(self, primitive: Any, *records: Any) -> Any:
        """Run a statistic whose source has a `gain` or an `offset`."""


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

    def stack(self, arrays: list[Any]) -> Any:
        if is_masked(arrays[0]):
            return np.ma.stack(arrays)
        parts = [self.backend.asarray(array, "x") for array in arrays]
        out = self.backend.empty((len(parts), *parts[0].shape), parts[0].dtype)
        for nth, part in enumerate(parts):
            self.backend.copy(out[nth, ...], part)
        return self.backend.export(out)

    def with_scaling(self, primitive: Any, *records: Any) -> Any:
        return primitive.function(self.backend, *records)


def backend_for(main: Any) -> Backend:
    if type(main) is StandIn:
        return main.backend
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


Function = TypeVar("Function", bound=Callable[..., Any])


class Call:
    """The arguments of one call, as attributes. torch.compile cannot trace a `SimpleNamespace`."""

    def __init__(self, **arguments: Any) -> None:
        for name, value in arguments.items():
            setattr(self, name, value)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


# What rules use beside arithmetic, indexing and `reshape`: a `Framework` of `_frameworks`.
Namespace: TypeAlias = Any


def role_of(annotation: Any) -> Role | None:
    note = getattr(annotation, "__metadata__", [None])[0]
    return note if isinstance(note, Role) else None


PRIMITIVES: dict[str, "Primitive"] = {}


class Primitive:
    """Calling one runs it on any library's arrays. `rule` gives it each of these:

    - `results(call)`: a `Spec` for each result, or None for one left out. Arrays are `Spec`s.
      Left out, the one result is like the first array, or has the `shape` that is a parameter.
    - `gradient(xp, call, *grads)`: that of each differentiable argument. `call.needs` names those
      that matter.
    - `batched(xp, call)`: the results, where every array has one more leading axis. Only that axis
      and the order of the elements count.
    - `tangent(xp, call, *tangents)`: that of each differentiable result. Only those of
      `call.needs` are not zeros. Left out, it is the primitive itself, which is right if linear.
    - `keeps(call)`: the arguments whose data the derivatives read; the others may be zeros by then.
      Left out, it is those that are not differentiable. Such results are kept too, in `call.found`.
    - `for_gradient(call)`: options to change when a gradient will be wanted.

    Arrays with a gradient come first among the parameters. One that takes a keyword `out` can
    write its result there. One that never reads a flag back from a device sets `waits` to false.
    One whose derivatives change smoothly with an operand that it keeps sets `curved`: they are then
    differentiated through that operand too.
    """

    gradient: Callable[..., Any]
    batched: Callable[..., Any]
    returns: list[Role]
    waits = True
    curved = False

    def __init__(self, compute: Callable[..., Any]) -> None:
        signature = inspect.signature(compute)
        _, *parameters = (each for each in signature.parameters.values() if each.name != "out")
        returns = signature.return_annotation
        results = [returns] if role_of(returns) else returns.__args__
        self.compute, self.returns = compute, [each.__metadata__[0] for each in results]
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._declare(compute.__name__, {p.name: p.annotation for p in parameters})

    def _declare(self, name: str, parameters: dict[str, Any]) -> None:
        self.name, self.parameters = name, parameters
        self.arrays = {name: role for name, a in parameters.items() if (role := role_of(a))}
        self.operands = [name for name, role in self.arrays.items() if role.differentiable]
        PRIMITIVES[self.name] = self

    def __call__(self, *arguments: Any, out: Any = None) -> Any:
        if type(arguments[0]) is np.ndarray and out is None:
            return self.compute(load("fastgrad._cpu.backend"), *arguments)
        return library_for(arguments[: len(self.arrays)]).apply(self, arguments, out)

    def again(self, call: Call, **changes: Any) -> Any:
        """Make the same call with some arguments changed, or that of another primitive's rule."""
        named = {n: changes[n] if n in changes else getattr(call, n) for n in self.parameters}
        return library_for([named[name] for name in self.arrays]).apply(self, [*named.values()])

    def rule(self, name: str) -> Callable[[Function], Function]:
        assert hasattr(self, name) or name in Primitive.__annotations__, name

        def attach(function: Function) -> Function:
            setattr(self, name, function)
            return function

        return attach

    def results(self, call: Call) -> Any:
        first = getattr(call, self.operands[0])
        return Spec(call.shape, first.dtype) if "shape" in self.parameters else first

    def tangent(self, xp: Namespace, call: Call, *tangents: Any) -> Any:
        return self.again(call, **dict(zip(self.operands, tangents, strict=True)))

    def keeps(self, call: Call) -> list[str]:
        return [name for name in self.arrays if name not in self.operands]

    def for_gradient(self, call: Call) -> dict[str, Any]:
        return {}


class OfStatistic(Primitive):
    """A primitive whose function takes whole records, such as a `Source` and a `Request`.

    To a library it has the fields that it `takes` as its parameters, and then the `later` ones with
    their defaults. `kinds` annotates a field anew, or adds an array that is passed as a keyword.
    It has the name of its function, less any underscore.
    """

    def __init__(self, function: Any, row: Statistic, takes: str, later: str = "", **kinds: Any):
        annotations = function.__annotations__.values()
        self.function, self.statistic, self.compute = function, row, self._compute
        self.records = [kind for kind in annotations if hasattr(kind, "_fields")]
        self.fields = [kind._fields for kind in self.records]
        known = {n: a for kind in self.records for n, a in kind.__annotations__.items()}
        defaults = {n: d for kind in self.records for n, d in kind._field_defaults.items()}
        self.keywords = [each for each in kinds if each not in known]
        self.defaults = {each: defaults[each] for each in later.split()}
        self.returns = [Role(r.dtype is None, inward=r.inward) for r in row.results]
        name = function.__name__.lstrip("_")
        self._declare(name, {n: kinds.get(n) or known[n] for n in f"{takes} {later}".split()})

    def __call__(self, *records: Any, **arrays: Any) -> Any:
        if type(records[0].x) is np.ndarray and not arrays:
            return self.function(load("fastgrad._cpu.backend"), *records)
        named = dict(arrays)
        for fields, record in zip(self.fields, records, strict=True):
            named.update(dict(zip(fields, record, strict=True)))
        library = library_for([named[name] for name in self.arrays])
        if named["gain"] is not None or named["offset"] is not None:
            return library.with_scaling(self, *records)
        if isinstance(library, Kernels):
            return self.function(library.backend, *records, **arrays)
        return library.apply(self, [named[name] for name in self.parameters])

    def records_of(self, named: dict[str, Any]) -> list[Any]:
        """Put a library's arguments back in their records."""
        given = {name: named[name] for name in self.parameters}
        given.update({name: tuple(each) for name, each in given.items() if type(each) is list})
        return [kind(**{n: given[n] for n in kind._fields if n in given}) for kind in self.records]

    def _compute(self, backend: Backend, *arguments: Any, **named: Any) -> Any:
        named.update(zip(self.parameters, arguments, strict=False))
        keywords = {name: named[name] for name in self.keywords}
        return self.function(backend, *self.records_of(named), **keywords)


def batch_shape(shape: Shape, rank: int) -> Shape:
    """Add or drop 1s in the shape of a batch of arrays, so that each array has `rank` axes."""
    size, *each = shape
    while len(each) > rank and each[0] == 1:
        del each[0]
    return (size, *[1] * (rank - len(each)), *each)
