"""Turning what users pass into NumPy arrays, without dropping a mask or a unit."""

from itertools import chain
from typing import Any

import numpy as np

from fastgrad._dispatch import HOST, PYTHON, is_instance, mixed, origin, unwrap

_PLAIN = {bool, int, float, complex, np.ndarray}
_MAX_RANK = 64


def _refuse_extras(value: Any, name: str) -> None:
    # In pandas `mask` is a method, `unit` is a time resolution, and either may be a column.
    if any(is_instance(value, "pandas", kind) for kind in ("DataFrame", "Series", "Index")):
        return
    given = f"{name} is or holds a {type(value).__name__}"
    if (mask := getattr(value, "mask", None)) is not None and not callable(mask):
        raise TypeError(
            f"{given}, whose mask would be dropped; pass plain data instead. The medians and "
            "quantiles take a mask as where=, or as one numpy.ma.MaskedArray"
        )
    refuse_unit(value, name)


def refuse_unit(value: Any, name: str) -> None:
    unit = getattr(value, "unit", getattr(value, "units", None))
    if unit is not None and not isinstance(unit, str):
        raise TypeError(
            f"{name} is or holds a {type(value).__name__}, whose unit would be dropped; "
            "pass its plain values instead, such as .value, .magnitude or .data"
        )


def _refuse_nested_extras(sequence: Any, name: str) -> None:
    """Look a level at a time, and only at the types of plain numbers: lists can be long."""
    for _ in range(_MAX_RANK):
        types = {t for t in set(map(type, sequence)) - _PLAIN if not issubclass(t, np.generic)}
        if not types:
            return
        nested = {}
        for item in sequence:
            if isinstance(item, list | tuple):
                nested[id(item)] = item
            elif type(item) in types:
                _refuse_extras(unwrap(item), name)
        sequence = list(chain.from_iterable(nested.values()))


def asarray(value: Any, name: str, dtype: np.dtype | None = None) -> np.ndarray:
    if type(value) is not np.ndarray:
        value = unwrap(value)
        source = origin(value)
        if source == HOST:
            _refuse_extras(value, name)
        elif source != PYTHON:
            raise mixed(name, value, HOST)
        elif isinstance(value, list | tuple):
            _refuse_nested_extras(value, name)
        if source == PYTHON and dtype is not None:
            # Assignment refuses scalars, such as a NaN for an integer, that a cast lets through.
            array = np.empty(np.shape(value), dtype)
            array[...] = value
            return array
        try:
            value = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} cannot be read as an array: {error}") from None
    return value if dtype is None or value.dtype == dtype else value.astype(dtype)
