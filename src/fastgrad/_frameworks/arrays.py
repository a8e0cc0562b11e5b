"""Converting a call's arguments to a framework's arrays."""

import functools
import inspect
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastgrad import _inputs
from fastgrad._api import FUNCTIONS, SEQUENCES, matching
from fastgrad._core.dtypes import MOVABLE, ORDERED, check_dtype, dtype_named, is_time
from fastgrad._core.records import Axes, Sentinels, Shape, Source
from fastgrad._core.shapes import reduced_shape
from fastgrad._frameworks import Function
from fastgrad._inputs.containers import Reader
from fastgrad._inputs.options import as_sentinels
from fastgrad._inputs.origins import unwrap
from fastgrad._inputs.scaling import along_reduced, scaled_dtype
from fastgrad._inputs.sentinels import matchable, unequal
from fastgrad._inputs.sources import keeping
from fastgrad._ops.primitive import Primitive
from fastgrad._ops.scaling import scale_entries
from fastgrad._runtime.internals import untraced


def _dtype_name(array: Any) -> str:
    return str(array.dtype).split(".")[-1].lower()


@untraced
def _matchable_numbers(sentinels: Sentinels, dtype: str) -> list[Any]:
    return list(as_sentinels(matchable(sentinels, dtype_named(dtype))))


@untraced
def _common_dtype(names: tuple[str, ...]) -> str:
    """Promote as NumPy does, since PyTorch would put int32 into float16."""
    return np.result_type(*["float32" if name == "bfloat16" else name for name in names]).name


@untraced
def _scaled_dtype(name: str) -> str:
    return scaled_dtype(dtype_named(name)).name


@untraced
def _check_real(dtype: str, name: str) -> None:
    check_dtype(dtype_named(dtype), name, ORDERED)


class Framework:
    """How to make a framework's arrays. It is also the `Namespace` that the rules are given."""

    module: Any
    own: type

    def __getattr__(self, name: str) -> Any:
        """`broadcast_to`, `moveaxis` and `where` are the module's own."""
        return getattr(self.module, name)

    def as_array(self, value: Any, name: str, like: Any = None, device: Any = None) -> Any:
        """Convert the argument `name`, and cast it to the dtype of `like`."""
        raise NotImplementedError

    def device_of(self, values: Iterable[Any]) -> Any:
        return None

    def constant(self, number: Any, like: Any) -> Any:
        return self.as_array(number, "nodata", like)

    def known(self, number: Any) -> Any:
        """Return a number that a compiler has made symbolic as itself."""
        return number

    def differs(self, array: Any, number: Any) -> Any:
        """Compare exactly, which not every framework's `!=` does."""
        return array != number

    def arange(self, n: int, like: Any) -> Any:
        return self.module.arange(n)

    def astype(self, array: Any, dtype: Any) -> Any:
        return array.astype(dtype.name if isinstance(dtype, np.dtype) else dtype)

    def ones(self, shape: Shape, like: Any) -> Any:
        return self.module.ones(shape, like.dtype)

    def sum(self, array: Any, axes: Shape) -> Any:
        return array.sum(axes).reshape(reduced_shape(array.shape, axes, True)) if axes else array

    def stack(self, arrays: list[Any]) -> Any:
        if any(array.dtype != arrays[0].dtype for array in arrays):
            dtype = _common_dtype(tuple([_dtype_name(array) for array in arrays]))
            arrays = [self.astype(array, getattr(self.module, dtype)) for array in arrays]
        return self.module.stack(arrays)

    def asarrays(self, arguments: dict[str, Any]) -> list[Any]:
        """Convert the named arguments, on the device of the first that has one. None stays None."""
        device = self.device_of(arguments.values())
        return [v if v is None else self.as_array(v, n, None, device) for n, v in arguments.items()]

    def with_arrays(self, primitive: Primitive, arguments: Sequence[Any]) -> dict[str, Any]:
        """Return a primitive's arguments by name, with each array converted as its role says."""
        named = dict(zip(primitive.parameters, arguments, strict=True))
        device = self.device_of([named[name] for name in primitive.arrays])
        for name, role in primitive.arrays.items():
            if named[name] is not None or not role.optional:
                like = named[role.cast_to] if role.cast_to else None
                named[name] = self.as_array(named[name], role.label or name, like, device)
        return named

    def _holds_any(self, value: Any) -> bool:
        if isinstance(value, SEQUENCES):
            return any(self._holds_any(item) for item in value)
        return isinstance(value, self.own)

    def _stacked(self, value: Any) -> Any:
        """Stack a sequence that holds some, however deeply. Anything else is left alone."""
        if isinstance(value, self.own) or not self._holds_any(value):
            return value
        return self.stack(self._each("item", value))

    def _each(self, name: str, values: Any) -> list[Any]:
        return self.asarrays({f"{name}[{i}]": self._stacked(v) for i, v in enumerate(values)})

    def _apart(self, value: Any, sentinels: Sentinels) -> tuple[Any, Any]:
        """Return `value` as one array, and which entries were no sentinel in their own dtype."""
        if isinstance(value, self.own):
            kept: Any = (value == value) | (value != value)
            for number in _matchable_numbers(tuple(map(self.known, sentinels)), _dtype_name(value)):
                kept = kept & self.differs(value, self.constant(number, value))
            return value, kept
        if self._holds_any(value):
            items = zip(*[self._apart(item, sentinels) for item in value], strict=True)
            arrays, kept = [self.stack(self._each("item", each)) for each in items]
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

    def skip_nodata(self, named: dict[str, Any]) -> None:
        """Move `nodata` into `where`, by the framework's own operators."""
        x, kept = self._apart(unwrap(named["x"]), as_sentinels(named["nodata"]))
        device = self.device_of([x, named.get("where")])
        kept = self.as_array(kept, "kept", None, device)

        def convert(where: Any, name: str) -> Any:
            return self.as_array(self._stacked(where), name, None, device)

        source = keeping(Source(x, named.get("where"), named["nodata"]), kept, convert)
        named.update({"x": x, "where": source.where, "nodata": source.nodata})

    def scaled(self, source: Source, axis: Axes) -> Source:
        """Apply the gain and the offset by an operator of their own, which has their gradients."""
        named = dict(zip(Source._fields, source, strict=True))
        named["x"] = self.asarrays({"x": source.x})[0]
        if as_sentinels(source.nodata):
            self.skip_nodata(named)
        x = self.astype(named["x"], getattr(self.module, _scaled_dtype(_dtype_name(named["x"]))))
        terms = []
        for name, default in ("gain", 1), ("offset", 0):
            given = default if named[name] is None else self._stacked(named[name])
            if hasattr(given, "dtype"):
                _check_real(_dtype_name(given), name)
            term = self.as_array(given, name, x, self.device_of([x]))
            order, lengths = along_reduced(tuple(term.shape), name, tuple(x.shape), axis)
            moved = self.moveaxis(term, order, tuple(range(len(order)))) if order[1:] else term
            terms.append(moved.reshape(lengths))
        return Source(**{**named, "x": scale_entries(x, *terms), "gain": None, "offset": None})

    def with_scaling(self, primitive: Any, source: Source, request: Any, *more: Any) -> Any:
        return primitive(self.scaled(source, request.axis), request, *more)

    def converting(self, function: Function) -> Function:
        """Wrap a public function, so that its main argument is always one of these arrays."""
        parameters = list(inspect.signature(function).parameters)
        names = FUNCTIONS[function].arrays
        first, variadic, nested = names[0].strip("*[]"), names[0][0] == "*", names[0][0] == "["

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            if variadic:
                return function(*self._each(first, args), **kwargs)
            leading = dict(zip(parameters, args, strict=False))
            named = {**leading, **kwargs}
            if first in named and nested:
                named[first] = self._each(first, named[first])
            elif first in named:
                if "x" in named and as_sentinels(named.get("nodata")):
                    dtypes = self._dtypes(unwrap(named["x"]))
                    if None in dtypes or len(dtypes) > 1:  # making one array would change a dtype
                        self.skip_nodata(named)
                given = {name: self._stacked(named[name]) for name in names if name in named}
                # The primitive converts the others, and knows which to cast.
                main = self.as_array(given[first], first, None, self.device_of(given.values()))
                named.update({**given, first: main})
            positional = [*[named[name] for name in leading], *args[len(leading) :]]
            by_name = {n: named[n] for n in named if n in kwargs or n not in leading}
            return function(*positional, **by_name)

        return matching(call)


def dtype_to_hold(array: np.ndarray, name: str, holder: str) -> np.dtype:
    """Return the array's dtype in native order, or refuse it. No framework has times."""
    native = check_dtype(array.dtype, name, MOVABLE)
    if is_time(native):
        raise TypeError(f"{name} has dtype {native}; expected one that {holder} can have")
    return native


def check_out(out: Any, x: Any) -> None:
    """Check that the tensor `out` can hold a result that is like the tensor `x`."""
    if out.dtype != x.dtype:
        raise TypeError(f"out has dtype {out.dtype}; expected x's, {x.dtype}")
    if out.shape != x.shape:
        raise ValueError(f"out has shape {tuple(out.shape)}; expected x's, {tuple(x.shape)}")
