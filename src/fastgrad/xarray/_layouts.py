"""What each kind of statistic does with dimensions.

Each function takes the options that name dimensions out of a call's, and returns a `Layout`.
"""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fastgrad._inputs.arguments import as_flag
from fastgrad._inputs.coordinates import is_length_of_time
from fastgrad._inputs.options import as_q
from fastgrad.xarray._matching import (
    Dims,
    Labelled,
    aligned,
    as_dims,
    coordinate_of,
    numbered,
    spread,
)
from fastgrad.xarray._members import Members, by_grouper, with_neighbours


class Layout(NamedTuple):
    dims: Dims  # a variable that has none of these is left as it is
    needed: Dims  # and any other is broadcast to have all of these
    positional: Callable[[Dims], dict[str, Any]]  # the options, for a variable's dimensions
    result: Callable[[Dims], Dims]  # and those of its result
    gone: Dims = ()  # the dimensions whose coordinates no longer hold
    coords: Mapping[Hashable, Any] = {}  # new ones


def _axes(dims: Dims, own: Dims) -> list[int]:
    return [own.index(dim) for dim in dims if dim in own]


def _quantile(options: dict[str, Any]) -> tuple[Dims, dict[Hashable, Any]]:
    """Return the dimension of `q`, if it has one, and its coordinate."""
    if "q" not in options:
        return (), {}
    q = options["q"] = as_q(options["q"])
    dims = ("quantile",) if isinstance(q, tuple) else ()
    return dims, {"quantile": (dims, np.array(q))}


def reducing(x: Labelled, options: dict[str, Any]) -> Layout:
    dims, (first, coords) = as_dims(options.pop("dim"), x), _quantile(options)
    keeps = as_flag(options["keepdims"], "keepdims")
    return Layout(
        dims,
        needed=(),
        positional=lambda own: {"axis": _axes(dims, own)},
        result=lambda own: (*first, *[dim for dim in own if keeps or dim not in dims]),
        gone=dims,
        coords=coords,
    )


def _by_labels(x: Labelled, labels: Any, source: Any) -> tuple[Dims, Members]:
    labels, source = (x[each] if isinstance(each, str) else each for each in (labels, source))
    labels = aligned(labels, "labels", x) if source is None else labels
    if not isinstance(labels, xr.DataArray):
        raise TypeError(
            f"labels is a {type(labels).__name__}; expected a DataArray, its name, or a dict of a "
            "name and a grouper"
        )
    if source is not None:  # the labels then go with it, and not with x
        source = aligned(source, "source", labels)
        source = source.data if isinstance(source, xr.DataArray) else source
    name = "group" if labels.name is None else labels.name
    return labels.dims, Members(name, *numbered(labels, name), source)


def grouping(x: Labelled, options: dict[str, Any]) -> Layout:
    labels, dim, source, window = (options.pop(n) for n in ("labels", "dim", "source", "window"))
    if isinstance(labels, Mapping) and source is not None:
        raise ValueError("source is given with a grouper; expected labels in an array")
    own, members = (
        by_grouper(x, labels) if isinstance(labels, Mapping) else _by_labels(x, labels, source)
    )
    dims = as_dims(own if dim is None else dim, x)
    if source is None and not (dims and set(own) <= set(dims)):
        raise ValueError(f"dim is {dims}; expected at least one, and all of labels', {own}")
    if window is not None or (source is None and members.source is not None):
        if len(dims) > 1:
            raise ValueError(f"dim is {dims}; expected one, for groups that share entries")
        members = members if window is None else with_neighbours(members, window, x.sizes[dims[0]])
    (name, codes, groups, source), (first, coords) = members, _quantile(options)
    if name in x.dims and name not in dims:
        raise ValueError(f"labels is named {name!r}, as a dimension that stays is; rename it")

    def positional(own: Dims) -> dict[str, Any]:
        along = tuple(dim for dim in own if dim in dims)
        ordered = spread(codes, along, x.sizes) if source is None else codes
        numbers = {"labels": ordered.data, "source": source, "num_groups": groups.sizes[name]}
        return {**numbers, "axis": _axes(dims, own)}

    def result(own: Dims) -> Dims:
        kept, at = [dim for dim in own if dim not in dims], min(_axes(dims, own))
        return *first, *kept[:at], name, *kept[at:]

    return Layout(dims, dims, positional, result, dims, groups.assign(coords))


def _in_place(dims: Dims, options: dict[str, Any], positional: Any) -> Layout:
    """Each entry has a result. One `q` gets no coordinate, as in xarray's rolling windows."""
    first, coords = _quantile(options)
    return Layout(
        dims, dims, positional, lambda own: (*first, *own), coords=coords if first else {}
    )


def filtering(x: Labelled, options: dict[str, Any]) -> Layout:
    dim, size, footprint, origin = (options.pop(n) for n in ("dim", "size", "footprint", "origin"))
    if isinstance(size, Mapping) or isinstance(footprint, (xr.DataArray, xr.Variable)):
        if dim is not None:
            raise ValueError("dim is given, but size or footprint names the dimensions already")
        dim = tuple(size if isinstance(size, Mapping) else footprint.dims)
    dims = as_dims(dim, x, "the window")
    if isinstance(size, Mapping):
        size = list(size.values())
    if isinstance(origin, Mapping):
        if not set(origin) <= set(dims):
            raise ValueError(f"origin has {tuple(origin)}; expected only the window's {dims}")
        origin = [origin.get(dim, 0) for dim in dims]
    window = {"size": size, "footprint": footprint, "origin": origin}
    return _in_place(dims, options, lambda own: {**window, "axes": _axes(dims, own)})


def moving(x: Labelled, options: dict[str, Any]) -> Layout:
    dim, given = options.pop("dim"), {name: options.pop(name) for name in ("by", "labels")}
    lines = {n: aligned(x[a] if isinstance(a, str) else a, n, x) for n, a in given.items()}
    named = {n: line for n, line in lines.items() if isinstance(line, xr.DataArray)}
    if dim is None and (named or isinstance(x, xr.DataArray)):
        dim = next(iter(named.values()), x).dims[-1:]
    if len(dims := as_dims(dim, x)) != 1:
        raise ValueError(f"dim is {dim!r}; expected one of the dimensions {tuple(x.dims)}")
    if lines["by"] is None and is_length_of_time(options["window"]) and dims[0] in x.coords:
        named["by"] = x[dims[0]]
    for name, line in named.items():
        if line.dims != dims:
            raise ValueError(f"{name} has dimensions {line.dims}; expected only {dims[0]!r}")
    if "by" in named:
        lines["by"] = coordinate_of(named["by"].variable)
    if "labels" in named:
        lines["labels"] = numbered(named["labels"], "labels")[0].data
    return _in_place(dims, options, lambda own: {**lines, "axis": own.index(dims[0])})
