"""The arguments that go with `x`. They are matched to it by name and by coordinate.

Each array is read with its own attributes, and an entry that one of them lacks is skipped.
"""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from fastgrad._core.dtypes import ORDERED, kind
from fastgrad.xarray._attributes import SENTINELS, declares_gaps, read, without_packing

Dims: TypeAlias = tuple[Hashable, ...]
Labelled: TypeAlias = Any  # a DataArray or a Dataset


def as_dims(dim: Any, x: Labelled, name: str = "dim") -> Dims:
    """None and `...` stand for all."""
    if dim is None or dim is ...:
        return tuple(x.dims)
    dims = tuple(dim) if isinstance(dim, Iterable) and not isinstance(dim, str) else (dim,)
    if not set(dims) <= set(x.dims) or len(set(dims)) < len(dims):
        raise ValueError(
            f"{name} has {dims}; expected distinct dimensions from those of x, {tuple(x.dims)}"
        )
    return dims


def aligned(other: Any, name: str, x: Labelled) -> Any:
    """Put `other` at the coordinates of `x`. An array without names is left as it is."""
    if isinstance(other, xr.Variable):
        other = xr.DataArray(other)
    if not isinstance(other, (xr.DataArray, xr.Dataset)):
        return other
    for dim in as_dims(tuple(other.dims), x, name):
        own, wanted = other.indexes.get(dim), x.indexes.get(dim)
        if own is not None and wanted is not None and not own.equals(wanted):
            if not own.is_unique or (places := own.get_indexer(wanted)).min(initial=0) < 0:
                raise ValueError(
                    f"{name} and x differ in their coordinate {dim!r}; "
                    f"expected {name} to have each value of x's once"
                )
            other = other.isel({dim: places})
        if other.sizes[dim] != x.sizes[dim]:
            raise ValueError(
                f"{name} has length {other.sizes[dim]} along {dim!r}; expected x's, {x.sizes[dim]}"
            )
    return other


def for_variable(other: Any, name: str, variable: Hashable) -> Any:
    """A `Dataset` has an array for each variable of `x`."""
    if isinstance(other, xr.Dataset):
        if variable not in other.data_vars:
            raise ValueError(f"{name} has no variable {variable!r}; expected one for each of x's")
        other = other[variable]
    return other.variable if isinstance(other, xr.DataArray) else other


def spread(variable: xr.Variable, dims: Dims, sizes: Any) -> xr.Variable:
    """View it over these dimensions, in their order."""
    return variable.set_dims({dim: sizes[dim] for dim in dims})


def _as_flags(numbers: np.ndarray, present: np.ndarray) -> np.ndarray:
    if (present & (numbers != 0) & (numbers != 1)).any():
        raise TypeError(f"where has dtype {numbers.dtype}; expected bools, or only 0 and 1")
    return present & (numbers == 1)


def flags_of(where: xr.Variable) -> xr.Variable:
    """A file holds flags that may be missing as numbers."""
    if where.dtype == bool or not (declares_gaps(where) or where.attrs.get("dtype") == "bool"):
        return where
    packed = read(where, "where")
    arrays = packed.decoded(), packed.present()
    return xr.apply_ufunc(_as_flags, *arrays, dask="parallelized", output_dtypes=[bool])


def weights_of(weights: xr.Variable) -> tuple[xr.Variable, xr.Variable | None]:
    """Return them, and which of them are present, if any may not be."""
    packed = read(weights, "weights")
    present = packed.present() if declares_gaps(weights) else None
    # A scale alone changes no pick, and would only round whole weights.
    is_scaled = not packed.number("add_offset", 0) and packed.number("scale_factor", 1) > 0
    return packed.variable if is_scaled else packed.decoded(), present


def term_of(term: xr.Variable, name: str, reduced: Dims, sizes: Any) -> Any:
    """Lay out a `gain` or an `offset` along the reduced dimensions."""
    if not set(term.dims) <= set(reduced):
        raise ValueError(f"{name} has dimensions {term.dims}; expected reduced ones, {reduced}")
    packed = read(term, name)
    decoded = packed.decoded().where(packed.present()) if packed.nodata else packed.decoded()
    return spread(decoded, reduced, sizes).data if term.ndim else decoded.data


def coordinate_of(by: xr.Variable) -> Any:
    """What is missing from numbers becomes a NaN, which a moving statistic refuses."""
    if by.dtype == object and isinstance(index := by.to_index(), xr.CFTimeIndex):
        return index.asi8.view("m8[us]")  # counted in the index's own calendar
    if not isinstance(by.dtype, np.dtype) or kind(by.dtype) not in ORDERED.kinds:
        return by.data
    packed = read(by.compute(), "by")
    decoded, present = packed.decoded(), packed.present()
    return (decoded if present.all() else decoded.where(present)).values


def _listed(labels: xr.Variable) -> tuple[Any, Any]:
    """Them all in a row, in a form that keeps their type; and which are present."""
    if labels.ndim == 1 and isinstance(index := labels.to_index(), pd.MultiIndex):
        return index, np.all([codes >= 0 for codes in index.codes], 0)
    if not isinstance(labels.dtype, np.dtype):
        return pd.Index(labels.data), ~pd.Index(labels.data).isin(_marks(labels))
    if kind(labels.dtype) not in ORDERED.kinds:
        return labels.values.ravel(), ~pd.Index(labels.values.ravel()).isin(_marks(labels))
    packed = read(labels, "labels")
    return packed.decoded().values.ravel(), packed.present().values.ravel()


def _marks(labels: xr.Variable) -> list[Any]:
    """List the sentinels of labels, which need not be numbers."""
    given = [labels.attrs.get(name, ()) for name in SENTINELS]
    return [mark for some in given for mark in np.ravel(some)]


def numbered(labels: xr.DataArray, name: Hashable) -> tuple[xr.Variable, xr.Coordinates]:
    """Return each label's place among the sorted labels, or -1 if it is missing, and those."""
    listed, present = _listed(labels.variable.compute())
    codes = np.full(labels.size, -1, np.int64)
    codes[present], values = pd.factorize(listed[present], sort=True)
    if isinstance(values, pd.MultiIndex):
        coords = xr.Coordinates.from_pandas_multiindex(values.set_names(listed.names), name)
    else:
        coords = xr.Coordinates({name: xr.Variable([name], values, without_packing(labels.attrs))})
    return xr.Variable(labels.dims, codes.reshape(labels.shape)), coords
