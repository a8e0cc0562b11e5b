"""The tables and columns of pandas, polars and Arrow, whose nulls NumPy has no way to hold."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.origins import is_instance
from fastgrad._host.rounding import MIXED, NULLS, check_exact


class Library(NamedTuple):
    tables: tuple[str, ...]
    columns: tuple[str, ...]
    split: Callable[[Any], list[Any]]  # a table, into columns
    dtypes: Callable[[Any], Iterable[Any]]  # of a table
    find_nulls: str  # methods of a column
    drop_nulls: str


_LIBRARIES = {
    "pandas": Library(
        ("pandas.DataFrame",),
        ("pandas.Series", "pandas.Index", "pandas.api.extensions.ExtensionArray"),
        lambda table: [column for _, column in table.items()],
        lambda table: table.dtypes,
        "isna",
        "dropna",
    ),
    "polars": Library(
        ("polars.DataFrame",),
        ("polars.Series",),
        lambda table: table.get_columns(),
        lambda table: table.dtypes,
        "is_null",
        "drop_nulls",
    ),
    "arrow": Library(
        ("pyarrow.Table", "pyarrow.RecordBatch"),
        ("pyarrow.Array", "pyarrow.ChunkedArray"),
        lambda table: table.columns,
        lambda table: table.schema.types,
        "is_null",
        "drop_null",
    ),
}


def _is_any(value: Any, classes: Iterable[str]) -> bool:
    return any(is_instance(value, *path.rsplit(".", 1)) for path in classes)


def _library_of(value: Any) -> Library | None:
    libraries = _LIBRARIES.values()
    return next((one for one in libraries if _is_any(value, one.tables + one.columns)), None)


def is_table(value: Any) -> bool:
    """A single column counts as one."""
    return _library_of(value) is not None


def _holds_only_floats(value: Any, library: Library) -> bool:
    if _is_any(value, library.tables):
        dtypes = set(library.dtypes(value))
    else:
        dtypes = {value.dtype if hasattr(value, "dtype") else value.type}
    return all(str(dtype).lower().startswith(("float", "double")) for dtype in dtypes)


def read(value: Any, name: str, null: float | None, exact: bool) -> np.ndarray:
    """The library's own conversion, where that gives numbers and loses nothing.

    Otherwise the columns are put together one by one, with `null` for their nulls.
    """
    library, array = _library_of(value), np.asarray(value)
    assert library
    if array.dtype.kind not in "fO" or (
        array.dtype.kind == "f" and _holds_only_floats(value, library)
    ):
        return array
    columns = library.split(value) if _is_any(value, library.tables) else [value]
    missing = [np.asarray(getattr(column, library.find_nulls)()) for column in columns]
    present = [np.asarray(getattr(column, library.drop_nulls)()) for column in columns]
    dtypes = {values.dtype for values in present if values.size}
    if any(dtype.kind not in "biufc" for dtype in dtypes):
        return array
    nullable = any(nulls.any() for nulls in missing)
    if nullable and null is None:
        raise ValueError(f"{name} has nulls, and is cast to a dtype with no NaN; fill them first")

    dtype = array.dtype
    if dtype.kind == "O":
        dtype = np.result_type(*dtypes or [np.asarray(null).dtype])
        if nullable and null is np.nan and dtype.kind in "biu":
            dtype = np.dtype(np.float64)
    for values, nulls in zip(present, missing, strict=True):
        if exact or nullable:
            check_exact(values, dtype, name, NULLS if nulls.any() else MIXED)
    if array.dtype.kind != "O":
        return array
    filled = np.full((len(columns), len(array)), null if nullable else 0, dtype)
    for row, values, nulls in zip(filled, present, missing, strict=True):
        row[~nulls] = values
    return filled.T.reshape(array.shape)
