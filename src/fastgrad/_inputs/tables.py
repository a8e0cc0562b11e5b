"""The tables and columns of pandas, polars and Arrow, whose nulls NumPy has no way to hold."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from fastgrad._core.records import Sentinels
from fastgrad._inputs.origins import is_instance
from fastgrad._inputs.rounding import MIXED, NULLS, check_exact, decimals
from fastgrad._inputs.sentinels import unequal

_FLOATS = re.compile(r"(float|double|halffloat)", re.IGNORECASE)
_NUMBERS = re.compile(r"(float|double|halffloat|complex|bool|u?int\d)", re.IGNORECASE)


def _plain_arrow(column: Any) -> Any:
    """NumPy would read a null of a dictionary as one of its values."""
    is_coded = is_instance(column.type, "pyarrow", "DictionaryType")
    return column.cast(column.type.value_type) if is_coded else column


def _plain_pandas(column: Any) -> Any:
    """NumPy would read times with a zone as objects."""
    array = getattr(column, "array", column)
    if hasattr(array.dtype, "pyarrow_dtype"):
        return _plain_arrow(array.__arrow_array__())
    if getattr(getattr(array, "categories", None), "tz", None):
        array = array.astype(array.categories.dtype)
    return array.tz_convert(None) if getattr(array, "tz", None) else column


class Library(NamedTuple):
    tables: tuple[str, ...]
    columns: tuple[str, ...]
    split: Callable[[Any], list[Any]]  # a table, into columns
    dtypes: Callable[[Any], Iterable[Any]]  # of a table
    plain: Callable[[Any], Any]  # a column, as one of any library that NumPy reads rightly
    find_nulls: str  # methods of a column
    drop_nulls: str


_LIBRARIES = {
    "pandas": Library(
        ("pandas.DataFrame",),
        ("pandas.Series", "pandas.Index", "pandas.api.extensions.ExtensionArray"),
        lambda table: [column for _, column in table.items()],
        lambda table: table.dtypes,
        _plain_pandas,
        "isna",
        "dropna",
    ),
    "polars": Library(
        ("polars.DataFrame",),
        ("polars.Series",),
        lambda table: table.get_columns(),
        lambda table: table.dtypes,
        lambda column: column,
        "is_null",
        "drop_nulls",
    ),
    "arrow": Library(
        ("pyarrow.Table", "pyarrow.RecordBatch"),
        ("pyarrow.Array", "pyarrow.ChunkedArray"),
        lambda table: table.columns,
        lambda table: table.schema.types,
        _plain_arrow,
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
    """A single column counts as one. A MultiIndex is neither."""
    return _library_of(value) is not None and not is_instance(value, "pandas", "MultiIndex")


def has_columns(value: Any) -> bool:
    return any(_is_any(value, library.tables) for library in _LIBRARIES.values())


def _dtype_names(value: Any, library: Library) -> set[str]:
    if _is_any(value, library.tables):
        return set(map(str, set(library.dtypes(value))))
    return {str(value.dtype if hasattr(value, "dtype") else value.type)}


def _nulls_and_values(column: Any) -> tuple[np.ndarray, np.ndarray]:
    library = _library_of(column)
    assert library
    nulls, values = getattr(column, library.find_nulls)(), getattr(column, library.drop_nulls)()
    return np.asarray(nulls), np.asarray(values)


def _side_by_side(columns: list[np.ndarray], name: str) -> np.ndarray:
    """polars would turn times into numbers."""
    if len(kinds := {column.dtype.kind for column in columns}) > 1 and kinds & set("mM"):
        dtypes = ", ".join(sorted({str(column.dtype) for column in columns}))
        raise TypeError(f"{name} has dtypes {dtypes}; expected no other columns beside its times")
    return np.stack(columns).T


def _joined(parts: Any, fill: Any, dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Build the array from the nulls and the other values of each column."""
    filled = np.full((len(parts), shape[0]), fill, dtype)
    for row, (nulls, values) in zip(filled, parts, strict=True):
        row[~nulls] = values
    return filled.T.reshape(shape)


def read(
    value: Any, name: str, null: float | None, exact: bool, nodata: Sentinels
) -> tuple[np.ndarray, np.ndarray | None]:
    """Use the library's own conversion, where that gives numbers and loses nothing.

    Otherwise the columns are put together one by one, with `null` for their nulls. If that changes
    a dtype, the second result says which entries are not `nodata`.
    """
    library = _library_of(value)
    assert library
    names, is_wide = _dtype_names(value, library), _is_any(value, library.tables)
    if any(each.lower().startswith("decimal") for each in names):
        raise decimals(name)

    def split() -> list[Any]:
        return list(map(library.plain, library.split(value) if is_wide else [value]))

    if all(map(_NUMBERS.match, names)):
        array = np.asarray(value)
    else:
        arrays = list(map(np.asarray, split()))
        array = _side_by_side(arrays, name) if is_wide else arrays[0]
    is_whole = array.dtype.kind not in "fO" or all(map(_FLOATS.match, names))
    is_mixed = bool(nodata) and len(names) > 1
    if (is_whole and array.dtype.kind != "O" and not is_mixed) or array.ndim > 1 + is_wide:
        return array, None

    parts, kept = list(map(_nulls_and_values, split())), None
    dtypes = {values.dtype for _, values in parts if values.size}
    if any(dtype.kind not in "biufc" for dtype in dtypes):
        return array, None
    nullable = any(nulls.any() for nulls, _ in parts)
    if nullable and null is None:
        raise ValueError(f"{name} has nulls, and is cast to a dtype with no NaN; fill them first")
    if nodata:
        keeps = [(nulls, unequal(values, nodata)) for nulls, values in parts]
        kept = _joined(keeps, True, bool, array.shape)

    dtype, is_rebuilt = array.dtype, array.dtype.kind == "O" or (nullable and null is not np.nan)
    if is_rebuilt:
        dtype = np.result_type(*dtypes or [np.asarray(null).dtype])
        if nullable and null is np.nan and dtype.kind in "biu":
            dtype = np.dtype(np.float64)
        elif null == -1 and dtype.kind == "u":
            dtype = np.dtype(np.int64)
    if exact or nullable:
        for nth, (nulls, values) in enumerate(parts):
            used = values[keeps[nth][1]] if nodata else values
            check_exact(used, dtype, name, NULLS if nulls.any() else MIXED)
    if is_rebuilt:
        array = _joined(parts, null if nullable else 0, dtype, array.shape)
    return array, kept
