"""Building a library's module from the public functions and the primitives' rules."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastgrad import _inputs
from fastgrad._core.backend import Sentinels
from fastgrad._core.dtypes import MOVABLE, check_dtype, is_time
from fastgrad._inputs.containers import Reader
from fastgrad._inputs.origins import unwrap
from fastgrad._inputs.sentinels import matchable, unequal
from fastgrad._ops.libraries import untraced
from fastgrad._ops.missing import Compared, as_sentinels
from fastgrad._ops.primitive import Call, Namespace, Primitive, Spec
from fastgrad._ops.public import FUNCTIONS, SEQUENCES, matching
from fastgrad._ops.results import float_named

Function = Callable[..., Any]
FORWARD = [function for function in FUNCTIONS if not function.__name__.endswith("_grad")]


def _dtype_name(array: Any) -> str:
    return str(array.dtype).split(".")[-1].lower()


@untraced
def _matchable_numbers(sentinels: Sentinels, dtype: str) -> list[Any]:
    own = float_named(dtype) if "float" in dtype else np.dtype(dtype)
    return list(as_sentinels(matchable(sentinels, own)))


class Arrays(NamedTuple):
    """How to make a framework's arrays."""

    own: type
    stack: Function
    convert: Function  # of named arguments, or `only` one of them, to a list
    full: Function  # an array with no axes, from a number and an array whose dtype it takes
    known: Function = lambda number: number  # a number that a compiler has made symbolic, as itself

    def _holds_any(self, value: Any) -> bool:
        if isinstance(value, SEQUENCES):
            return any(self._holds_any(item) for item in value)
        return isinstance(value, self.own)

    def stacked(self, value: Any) -> Any:
        """A sequence that holds some, however deeply, as one. Anything else is left alone."""
        if isinstance(value, self.own) or not self._holds_any(value):
            return value
        return self.stack(self.each("item", value))

    def each(self, name: str, values: Any) -> list[Any]:
        return self.convert({f"{name}[{i}]": self.stacked(value) for i, value in enumerate(values)})

    def unequal(self, array: Any, sentinels: Sentinels) -> Any:
        """As `sentinels.unequal`, by the framework's own operators."""
        kept = (array == array) | (array != array)
        for number in _matchable_numbers(tuple(map(self.known, sentinels)), _dtype_name(array)):
            kept = kept & (array != self.full(number, array))
        return kept

    def _apart(self, value: Any, sentinels: Sentinels) -> tuple[Any, Any]:
        """`value` as one array, and which entries were no sentinel in the dtype that they had."""
        if isinstance(value, self.own):
            return value, self.unequal(value, sentinels)
        if self._holds_any(value):
            items = zip(*[self._apart(item, sentinels) for item in value], strict=True)
            arrays, kept = [self.stack(self.each("item", each)) for each in items]
            return arrays, kept
        array, unit, kept = Reader("x", nodata=sentinels).unpack(value)
        array = _inputs.asarray(value if unit else array, "x")  # which refuses a unit or a mask
        kept = unequal(array, sentinels) if kept is None else kept
        return np.where(kept, array, np.zeros((), array.dtype)), kept  # a sentinel may overflow

    def _dtypes(self, value: Any) -> set[Any]:
        """None stands for one that converting may change."""
        if isinstance(value, SEQUENCES) and self._holds_any(value):
            return {dtype for item in value for dtype in self._dtypes(item)}
        is_narrow = type(value) is np.ndarray and value.itemsize < 8
        return {_dtype_name(value) if is_narrow or isinstance(value, self.own) else None}

    def compare(self, named: dict[str, Any]) -> None:
        """Look for `nodata` at once, if making one array of `x` would change a dtype."""
        x, sentinels = unwrap(named["x"]), as_sentinels(named["nodata"])
        if sentinels and (None in (dtypes := self._dtypes(x)) or len(dtypes) > 1):
            named["x"], kept = self._apart(x, sentinels)
            (kept,) = self.convert({"x": named["x"], "kept": kept}, only="kept")
            named["nodata"] = Compared(kept, sentinels)


def converting(function: Function, arrays: Arrays) -> Function:
    """The public function, with its main argument always made one of these arrays."""
    parameters, names = list(inspect.signature(function).parameters), FUNCTIONS[function]
    first, variadic, nested = names[0].strip("*[]"), names[0][0] == "*", names[0][0] == "["

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if variadic:
            return function(*arrays.each(first, args), **kwargs)
        leading = dict(zip(parameters, args, strict=False))
        named = {**leading, **kwargs}
        if first in named and nested:
            named[first] = arrays.each(first, named[first])
        elif first in named:
            if named.get("nodata") is not None:
                arrays.compare(named)
            given = {name: arrays.stacked(named[name]) for name in names if name in named}
            # The primitive converts the others, and knows which to cast.
            named.update({**given, first: arrays.convert(given, only=first)[0]})
        positional = [*[named[name] for name in leading], *args[len(leading) :]]
        return function(*positional, **{name: named[name] for name in kwargs})

    return matching(call)


def publish(namespace: dict[str, Any], functions: list[Function]) -> list[str]:
    """Put them in a module, where pickle and `help` will look for them, and return their names."""
    for function in functions:
        function.__module__ = namespace["__name__"]
        namespace[function.__name__] = function
    return sorted(function.__name__ for function in functions)


def dtype_to_hold(array: np.ndarray, name: str, holder: str) -> np.dtype:
    """The array's, in native order. No framework has times."""
    native = check_dtype(array.dtype, name, MOVABLE)
    if is_time(native):
        raise TypeError(f"{name} has dtype {native}; expected one that {holder} can have")
    return native


def with_arrays(
    primitive: Primitive, arguments: Sequence[Any], convert: Function
) -> dict[str, Any]:
    """The arguments by name. `convert(value, name, like)` casts an array to the dtype of `like`."""
    named = dict(zip(primitive.parameters, arguments, strict=True))
    for name, role in primitive.arrays.items():
        if named[name] is not None or not role.optional:
            like = named[role.cast_to] if role.cast_to else None
            named[name] = convert(named[name], role.label or name, like)
    return named


def check_out(out: Any, x: Any) -> None:
    """Of two tensors."""
    if out.dtype != x.dtype:
        raise TypeError(f"out has dtype {out.dtype}; expected x's, {x.dtype}")
    if out.shape != x.shape:
        raise ValueError(f"out has shape {tuple(out.shape)}; expected x's, {tuple(x.shape)}")


def tuple_like(found: tuple[Any, ...], items: Any) -> tuple[Any, ...]:
    """A named tuple stays one."""
    return getattr(type(found), "_make", tuple)(items)


def several(results: Any) -> tuple[Any, ...]:
    return tuple(results) if type(results) in (tuple, list) else (results,)


def result_specs(
    primitive: Primitive, arguments: dict[str, Any], dtype_of: Function, batch_axes: int = 0
) -> tuple[Spec | None, ...]:
    arrays = {
        name: Spec(tuple(array.shape[batch_axes:]), dtype_of(array.dtype))
        for name in primitive.arrays
        if (array := arguments[name]) is not None
    }
    return several(primitive.results(Call(**{**arguments, **arrays})))


def batched_results(
    primitive: Primitive, xp: Namespace, arguments: dict[str, Any], dtype_of: Function
) -> list[Any]:
    """Every array has the batch as its first axis, and so has every result that is not None."""
    size = arguments[primitive.operands[0]].shape[0]
    specs = result_specs(primitive, arguments, dtype_of, batch_axes=1)
    found = zip(several(primitive.batched(xp, Call(**arguments))), specs, strict=True)
    return [spec and result.reshape((size, *spec.shape)) for result, spec in found]
