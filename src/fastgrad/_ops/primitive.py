"""Declaring an operation once, for every library.

A primitive is a function of a back end, arrays and plain options. Its annotations say what each
parameter is, and its rules are written with other primitives. From those, a library's module
builds its own operator, with shapes, derivatives and batching.

PyTorch saves the names and parameters of the primitives in exported programs. They cannot change.
"""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from fastgrad._core.backend import Key, Shape
from fastgrad._ops.libraries import library_for
from fastgrad._runtime.setup import load

Function = TypeVar("Function", bound=Callable[..., Any])


class Role(NamedTuple):
    """What an array is to a primitive."""

    differentiable: bool
    optional: bool = False
    cast_to: str | None = None  # the parameter whose dtype it takes
    label: str | None = None  # its name in the public function, if that differs


# Arrays. They come first among the parameters, and the differentiable ones first among them.
Operand: TypeAlias = Annotated[Any, Role(True)]
Grad: TypeAlias = Annotated[Any, Role(True, label="out_grad")]
Value: TypeAlias = Annotated[Any, Role(True, cast_to="x")]
Fixed: TypeAlias = Annotated[Any, Role(False)]
GradOrNone: TypeAlias = Annotated[Any, Role(True, optional=True, label="out_grads")]
FixedValue: TypeAlias = Annotated[Any, Role(False, cast_to="x")]
FixedOrNone: TypeAlias = Annotated[Any, Role(False, optional=True)]

# Options, beside Python's own types and `Shape`. A library spells each in its own way.
Axes: TypeAlias = Annotated[Any, "axes"]  # as the caller gave them
BasicIndex: TypeAlias = Annotated[Key, "key"]
Deterministic: TypeAlias = Annotated[bool, "deterministic"]
Nodata: TypeAlias = Annotated[Any, "nodata"]  # None, a Python number, or a tuple of several
Number: TypeAlias = Annotated[Any, "number"]  # a Python number, or None
Quantiles: TypeAlias = Annotated[float | tuple[float, ...], "q"]  # a tuple adds an axis


class Call:
    """The arguments of one call, as attributes. torch.compile cannot trace a `SimpleNamespace`."""

    def __init__(self, **arguments: Any) -> None:
        for name, value in arguments.items():
            setattr(self, name, value)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Spec(NamedTuple):
    """An array without its data."""

    shape: Shape
    dtype: np.dtype


class Namespace(Protocol):
    """What rules ask of a library, beside arithmetic, basic indexing, `shape` and `reshape`."""

    def arange(self, n: int, like: Any) -> Any: ...
    def astype(self, array: Any, dtype: Any) -> Any: ...
    def broadcast_to(self, array: Any, shape: Shape) -> Any: ...
    def moveaxis(self, array: Any, source: Any, destination: Any) -> Any: ...
    def ones(self, shape: Shape, like: Any) -> Any: ...
    def ones_like(self, array: Any) -> Any: ...
    def sum(self, array: Any, axes: Shape) -> Any: ...  # which keeps them
    def where(self, condition: Any, chosen: Any, other: Any) -> Any: ...


def role_of(annotation: Any) -> Role | None:
    note = getattr(annotation, "__metadata__", [None])[0]
    return note if isinstance(note, Role) else None


PRIMITIVES: list["Primitive"] = []


class Primitive:
    """Calling one runs it on any library's arrays. `rule` gives it each of these:

    - `results(call)`: a `Spec` for each result, or None for one left out. Arrays are `Spec`s.
    - `gradient(xp, call, *grads)`: that of each differentiable argument. `call.needs` names those
      that matter.
    - `batched(xp, call)`: the results, where every array has one more leading axis. Only that axis
      and the order of the elements count.
    - `tangent(xp, call, *tangents)`: that of each differentiable result. Left out, it is the
      primitive itself, which is right if that is linear.
    - `keeps(call)`: the arguments whose data the derivatives read; the others may be zeros by then.
      Left out, it is those that are not differentiable. Such results are kept too, in `call.found`.
    - `for_gradient(call)`: options to change when a gradient will be wanted.

    One that takes a keyword `out` can write its result there. One that never reads a flag back from
    a device sets `waits` to false. One whose derivatives change smoothly with an operand that it
    keeps sets `curved`: they are then differentiated through that operand too.
    """

    results: Callable[..., Any]
    gradient: Callable[..., Any]
    batched: Callable[..., Any]
    waits = True
    curved = False

    def __init__(self, compute: Callable[..., Any]) -> None:
        signature = inspect.signature(compute)
        _, *parameters = signature.parameters.values()
        self.compute, self.name = compute, compute.__name__
        self.parameters = {p.name: p.annotation for p in parameters if p.name != "out"}
        self.arrays = {name: role for name, a in self.parameters.items() if (role := role_of(a))}
        self.operands = [name for name, role in self.arrays.items() if role.differentiable]
        returns = signature.return_annotation
        each = [returns] if role_of(returns) else returns.__args__
        self.returns: list[Role] = [result.__metadata__[0] for result in each]
        PRIMITIVES.append(self)

    def __call__(self, *arguments: Any, out: Any = None) -> Any:
        if type(arguments[0]) is np.ndarray and out is None:
            return self.compute(load("fastgrad._cpu.backend"), *arguments)
        return library_for(arguments[: len(self.arrays)]).apply(self, arguments, out)

    def again(self, call: Call, **changes: Any) -> Any:
        """For a rule: the same call, with some arguments changed."""
        return self(*[changes.get(name, getattr(call, name)) for name in self.parameters])

    def rule(self, name: str) -> Callable[[Function], Function]:
        assert hasattr(self, name) or name in Primitive.__annotations__, name

        def attach(function: Function) -> Function:
            setattr(self, name, function)
            return function

        return attach

    def tangent(self, xp: Namespace, call: Call, *tangents: Any) -> Any:
        others = list(self.parameters)[len(tangents) :]
        return self(*tangents, *[getattr(call, name) for name in others])

    def keeps(self, call: Call) -> list[str]:
        return [name for name in self.arrays if name not in self.operands]

    def for_gradient(self, call: Call) -> dict[str, Any]:
        return {}


def batch_shape(shape: Shape, rank: int) -> Shape:
    """A batch of arrays that broadcast to `rank` axes, with 1s added or dropped to have as many."""
    size, *each = shape
    while len(each) > rank and each[0] == 1:
        del each[0]
    return (size, *[1] * (rank - len(each)), *each)
