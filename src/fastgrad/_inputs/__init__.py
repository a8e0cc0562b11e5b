"""Turning what users pass into NumPy arrays, without dropping a mask, a unit or a digit."""

from typing import Any

import numpy as np

from fastgrad._inputs.containers import Reader, is_plain, would_drop
from fastgrad._inputs.origins import HOST, PYTHON, TORCH, is_masked, mixed, origin, unwrap
from fastgrad._inputs.rounding import check_no_decimals


def _in_memory(value: Any, reader: Reader) -> np.ndarray:
    """Read `value` as a plain or a masked array."""
    if origin(value) not in (HOST, PYTHON):
        raise mixed(reader.name, value, HOST)
    array, unit, _ = reader.unpack(value)
    if unit is not None:
        raise would_drop("unit", reader.name, value)
    if origin(array) == TORCH:
        raise TypeError(
            f"{reader.name} holds tensors that NumPy cannot read; join them with torch.stack"
        )
    if origin(array) != HOST:
        raise mixed(reader.name, array, HOST)
    return array


def asarray(value: Any, name: str, dtype: np.dtype | None = None) -> np.ndarray:
    if type(value) is not np.ndarray:
        value = unwrap(value)
        if dtype is not None and origin(value) == PYTHON and is_plain(value):
            # Assignment refuses scalars, such as a NaN for an integer, that a cast lets through.
            array = np.empty(np.shape(value), dtype)
            array[...] = value
            return array
        whole = dtype is not None and dtype.kind in "biu"
        reader = Reader(name, null=None if whole else np.nan, exact=dtype is None or whole)
        given, value = value, _in_memory(value, reader)
        if is_masked(value):
            raise would_drop("mask", name, given)
    if dtype is None and value.dtype.kind == "O":
        check_no_decimals(value, name)
    return value if dtype is None or value.dtype == dtype else value.astype(dtype)


def split_mask(x: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the data of a masked array, and its mask if it has one."""
    masked: Any = _in_memory(x, Reader("x"))
    return masked.data, None if masked.mask is np.ma.nomask else masked.mask


def as_where(where: Any) -> np.ndarray:
    """An entry that is masked, or null, does not say to keep anything."""
    if type(where) is np.ndarray:
        return where
    array = _in_memory(unwrap(where), Reader("where", null=False))
    return np.ma.filled(array, False) if is_masked(array) else array


def as_labels(labels: Any) -> np.ndarray:
    """A label that is masked, or null, becomes -1."""
    if type(labels) is np.ndarray:
        return labels
    array = _in_memory(unwrap(labels), Reader("labels", null=-1))
    if not is_masked(array) or array.dtype.kind not in "iu":
        return np.asarray(array)
    if array.dtype.kind == "u":  # what int64 cannot hold is too large in any case
        array = np.ma.minimum(array.astype(np.uint64), np.uint64(2**63 - 1)).astype(np.int64)
    return np.ma.filled(array, -1)
