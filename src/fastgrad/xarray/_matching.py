"""Matching dimensions and other arguments to `x`, by name and by coordinate."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

import xarray as xr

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
    """`other` at the coordinates of `x`. An array without names is left as it is."""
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
    """Over these dimensions and in their order, as a view."""
    return variable.set_dims({dim: sizes[dim] for dim in dims})
