"""Taking a container apart, into an array with or without a mask, and a unit."""

import math
import sys
from collections.abc import Mapping
from itertools import chain
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.records import Sentinels
from fastgrad._inputs import tables
from fastgrad._inputs.arguments import as_axes, warn
from fastgrad._inputs.frames import LEAST_FRAME, as_frames
from fastgrad._inputs.names import is_pandas, like_the_first
from fastgrad._inputs.origins import (
    DASK,
    HOST,
    PYTHON,
    TORCH,
    is_instance,
    is_labelled,
    is_masked,
    origin,
    unwrap,
)
from fastgrad._inputs.rounding import MIXED, check_exact, could_have_rounded
from fastgrad._inputs.sentinels import unequal
from fastgrad._inputs.units import Unit, split_unit

_LEAVES = (Number, str, bytes, type(None), np.generic, range)  # nothing is inside
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__", "__array_struct__")
_MAX_RANK = 64
_INSTEAD = {
    "mask": "its plain data instead, such as .filled(...) or .data",
    "unit": "its plain values instead, such as .value or .magnitude",
}


def would_drop(extra: str, name: str, value: Any) -> TypeError:
    return TypeError(
        f"{name} is or holds an array whose {extra} would be dropped; pass {_INSTEAD[extra]} "
        f"({name} is a {type(value).__name__})"
    )


def _is_sequence(value: Any) -> bool:
    """Say whether NumPy would read `value` an item at a time."""
    if isinstance(value, list | tuple):
        return True
    if isinstance(value, (*_LEAVES, Mapping)) or any(hasattr(value, p) for p in _ARRAY_PROTOCOLS):
        return False
    try:
        memoryview(value)
    except TypeError:
        return hasattr(value, "__len__") and hasattr(value, "__getitem__")
    return False


def _plain_types(value: Any) -> set[type] | None:
    """Return the types of the numbers, if `value` is only lists of them and of plain arrays.

    It looks a level at a time, and only at the types of numbers: lists can be long.
    """
    found: set[type] = set()
    level = [value]
    for _ in range(_MAX_RANK + 1):
        types = set(map(type, level))
        leaves = {kind for kind in types if issubclass(kind, _LEAVES)}
        found |= leaves
        if types == leaves:
            break
        if not all(kind is np.ndarray or issubclass(kind, list | tuple) for kind in types - leaves):
            return None
        if np.ndarray in types:
            found |= {item.dtype.type for item in level if type(item) is np.ndarray}
        nested = {id(item): item for item in level if isinstance(item, list | tuple)}
        level = list(chain.from_iterable(nested.values()))
    return found


def is_plain(value: Any) -> bool:
    """Say whether NumPy would find no mask, unit or null to lose."""
    return isinstance(value, _LEAVES) or _plain_types(value) is not None


def _were_promoted(types: set[type], array: np.ndarray) -> bool:
    """Say whether some of NumPy's numbers in a list had another dtype than the array made of it."""
    return any(issubclass(kind, np.number) and kind is not array.dtype.type for kind in types)


def _first_with_names(items: Any) -> Any:
    item = items
    for _ in range(_MAX_RANK):
        if isinstance(item, list | tuple) and item:
            item = item[0]
    return item if is_labelled(item) or is_pandas(item) else None


def _is_sparse(value: Any) -> bool:
    classes = ("scipy.sparse", "spmatrix"), ("scipy.sparse", "sparray"), ("sparse", "SparseArray")
    return type(value) is not list and any(is_instance(value, *each) for each in classes)


def _densified(value: Any, name: str) -> np.ndarray:
    """SciPy's sparse arrays are sequences of their rows, with zeros for what they leave out."""
    if not is_instance(value, "scipy.sparse", "sparray"):
        raise TypeError(
            f"{name} is a sparse matrix ({type(value).__name__}); expected a dense array, as "
            ".todense() gives"
        )
    return value.toarray()


def _is_unpacked(value: Any) -> bool:
    if type(value) is np.ndarray:
        return True
    return is_masked(value) and type(value) is np.ma.MaskedArray and value.baseclass is np.ndarray


def _with_mask(array: Any, mask: Any) -> np.ndarray:
    if mask is None or mask is np.ma.nomask:
        return np.ma.MaskedArray(array)
    return np.ma.MaskedArray(array, np.broadcast_to(np.asarray(mask, bool), array.shape))


class Unpacked(NamedTuple):
    array: Any  # plain or masked. Tensors, Dask and CUDA arrays stay as they are.
    unit: Unit | None = None
    kept: np.ndarray | None = None  # what is not `nodata`, if the parts had dtypes of their own


class Reader(NamedTuple):
    """How to read one argument."""

    name: str
    null: float | None = np.nan  # what stands for a table's nulls; None refuses them
    exact: bool = True  # whether to refuse a mix of dtypes that rounds an integer
    nodata: Sentinels = ()
    first: Any = None  # in a sequence, the first array, if it has names or an index
    depth: int = 0

    def unpack(self, value: Any) -> Unpacked:
        if _is_unpacked(value):  # a sequence may hold thousands
            return Unpacked(value)
        if self.first is not None:
            value = like_the_first(value, self.first, self.name)
        value, unit = split_unit(unwrap(value))
        if type(value) is np.ndarray or origin(value) not in (HOST, PYTHON):
            return Unpacked(value, unit)
        inner = self._open(value)
        return inner._replace(unit=unit) if unit else inner

    def unpack_to_reduce(self, value: Any, axis: Any) -> Unpacked:
        """Unpack it, but leave a sequence of arrays as `Frames` if its axis 0 alone is reduced."""
        is_whole = origin(value) not in (HOST, PYTHON) or tables.is_table(value)
        if is_whole or _is_sparse(value) or not _is_sequence(value):
            return self.unpack(value)
        items = value if isinstance(value, list | tuple) else list(value)
        shape = tuple(getattr(items[0], "shape", ())) if len(items) > 1 else ()
        if not (math.prod(shape) >= LEAST_FRAME and as_axes(axis, 1 + len(shape)) == (0,)):
            return self.unpack(items)
        return self._replace(depth=1)._stack(items, keeps_apart=True)

    def _open(self, value: Any) -> Unpacked:
        if is_instance(value, "astropy.utils.masked", "Masked"):
            data, mask = value.unmasked, value.mask
        elif is_masked(value) or is_instance(value, "astropy.nddata", "NDData"):
            data, mask = value.data, value.mask
        elif tables.is_table(value):
            array, kept = tables.read(value, self.name, self.null, self.exact, self.nodata)
            return Unpacked(array, None, kept)
        elif _is_sparse(value):
            return Unpacked(_densified(value, self.name))
        elif _is_sequence(value):
            return self._read_sequence(value)
        else:
            return self._read_array(value)
        inner = self.unpack(data)
        return inner._replace(array=_with_mask(inner.array, mask))

    def _convert(self, value: Any) -> np.ndarray:
        try:
            return np.asanyarray(value)
        except ValueError as error:
            raise ValueError(f"{self.name} cannot be read as an array: {error}") from None

    def _read_array(self, value: Any) -> Unpacked:
        if is_instance(value, "jax.core", "Tracer"):
            raise TypeError(
                f"{self.name} is a JAX tracer, which has no data to read; "
                "expected the function of the same name in fastgrad.jax to be called"
            )
        array = self._convert(value)
        if not isinstance(getattr(value, "unit", getattr(value, "units", None)), str | None):
            raise would_drop("unit", self.name, value)
        mask = getattr(value, "mask", None)
        # netCDF4's is a flag, which says whether its array may have one.
        if not (mask is None or callable(mask) or type(mask) is bool or is_masked(array)):
            raise would_drop("mask", self.name, value)
        if is_instance(value, "paddle", "Tensor"):
            array = _from_paddle(value, array, self.name)
        return self.unpack(np.asarray(array) if array is value else array)

    def _read_sequence(self, sequence: Any) -> Unpacked:
        items = sequence if isinstance(sequence, list | tuple) else list(sequence)
        if (types := _plain_types(items)) is not None:
            array = self._convert(items)
            is_promoted = bool(self.nodata) and _were_promoted(types, array)
            if not (is_promoted or (self.exact and could_have_rounded(types, array))):
                return Unpacked(array)
        if self.depth == _MAX_RANK:
            raise ValueError(f"{self.name} cannot be read as an array: it is nested too deeply")
        return self._replace(depth=self.depth + 1)._stack(items)

    def _stack(self, items: Any, keeps_apart: bool = False) -> Unpacked:
        """Stack the items, masks included, in the first one's unit."""
        reader = self._replace(first=_first_with_names(items)) if self.first is None else self
        arrays, units, kepts = map(list, zip(*map(reader.unpack, items), strict=True))
        unit = units[0]
        if any((own is None) != (unit is None) for own in units):
            raise TypeError(f"{self.name} mixes items with a unit and without; give each a unit")
        try:
            arrays = [self._fetched(array) for array in arrays]
        except (RuntimeError, TypeError):
            if unit or any(origin(array) != TORCH for array in arrays):
                raise
            return Unpacked(sys.modules["torch"].stack(arrays))  # they need a gradient, say
        is_compared = any(kept is not None for kept in kepts)
        if keeps_apart and not is_compared and (frames := as_frames(arrays, units, self.nodata)):
            if self.exact:
                self._check_exact(arrays, frames.dtype)
            return Unpacked(frames, unit)
        if unit:
            arrays = [own.convert(array, unit) for array, own in zip(arrays, units, strict=True)]

        masked = any(map(is_masked, arrays))
        data = [np.asarray(array) for array in arrays]
        stack = self._convert(data)
        if self.exact:
            self._check_exact(arrays, stack.dtype)
        if masked:
            stack = _with_mask(stack, [np.ma.getmaskarray(array) for array in arrays])
        if not (is_compared or (self.nodata and len({array.dtype for array in data}) > 1)):
            return Unpacked(stack, unit)
        each = zip(data, kepts, strict=True)
        kept = [unequal(array, self.nodata) if own is None else own for array, own in each]
        return Unpacked(stack, unit, np.array(kept))

    def _check_exact(self, arrays: list[Any], dtype: np.dtype) -> None:
        for array in arrays:
            if array.dtype != dtype and array.itemsize == 8:  # shorter integers are never rounded
                present = array.compressed() if is_masked(array) else array
                present = present[unequal(present, self.nodata)] if self.nodata else present
                check_exact(present, dtype, self.name, MIXED)

    def _fetched(self, array: Any) -> Any:
        if origin(array) == HOST:
            return array
        if origin(array) != DASK:
            return np.asarray(array)
        computed, unit, _ = self.unpack(array.compute())
        if unit:
            raise would_drop("unit", self.name, array)
        return computed


def _from_paddle(tensor: Any, array: np.ndarray, name: str) -> np.ndarray:
    """Paddle hands over a tensor that needs a gradient, and floats that NumPy lacks as integers."""
    if not tensor.stop_gradient and sys.modules["paddle"].is_grad_enabled():
        warn(
            f"{name} is a Paddle tensor that needs a gradient, but the gradient stops here: the "
            "result is not a tensor. Use fastgrad.paddle, or pass its .detach() if that is meant"
        )
    declared = str(tensor.dtype).rpartition(".")[2].lower()
    if declared == "bfloat16":
        import ml_dtypes

        return array.view(ml_dtypes.bfloat16)
    if "float" in declared and array.dtype.kind != "f":
        raise TypeError(f"{name} has dtype {tensor.dtype}; expected a float of 16 bits or more")
    return array
