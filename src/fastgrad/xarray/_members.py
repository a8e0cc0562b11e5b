"""Groups that xarray's groupers make, and groups that share entries."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fastgrad._inputs.arguments import as_int
from fastgrad.xarray._matching import Dims, Labelled


class Members(NamedTuple):
    name: Hashable  # of the new dimension
    codes: xr.Variable  # the group of each entry, or of each in `source`; or else -1
    coords: xr.Coordinates
    source: Any = None


def by_grouper(x: Labelled, groupers: Mapping[Any, Any]) -> tuple[Dims, Members]:
    """Let xarray number the groups, so that the bins and their coordinate are its own."""
    if len(groupers) != 1:
        raise ValueError(f"labels has {tuple(groupers)}; expected one name, with its grouper")
    ((key, grouper),) = groupers.items()
    if not hasattr(grouper, "factorize"):
        raise TypeError(f"labels has {grouper!r} for {key!r}; expected one of xarray.groupers")
    labels = x[key].compute()
    encoded, dims = grouper.reset().factorize(labels), labels.dims
    name, attrs = encoded.unique_coord.dims[0], encoded.unique_coord.attrs
    coords = xr.Coordinates({name: xr.Variable([name], encoded.full_index, attrs)})
    if encoded.codes.dims == dims:
        return dims, Members(name, encoded.codes.variable, coords)
    codes = encoded.codes.transpose(*dims, ...).values  # seasons that overlap come in layers
    source, _ = np.nonzero(codes >= 0)
    return dims, Members(name, xr.Variable(dims, codes[codes >= 0]), coords, source)


def with_neighbours(members: Members, window: Any, n: int) -> Members:
    """Give each group the centred windows of its members, along a dimension of length `n`."""
    if (window := as_int(window, "window")) < 1:
        raise ValueError(f"window is {window}; expected at least 1")
    codes = members.codes.values
    own = np.arange(n) if members.source is None else np.arange(n)[np.asarray(members.source)]
    source = own[:, None] + np.arange(-min(window // 2, n), min((window + 1) // 2, n))
    is_taken = (source >= 0) & (source < n) & (codes >= 0)[:, None]
    numbers = xr.Variable(members.codes.dims, codes.repeat(is_taken.sum(1)))
    return members._replace(codes=numbers, source=source[is_taken])
