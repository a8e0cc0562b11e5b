"""Running a statistic on each variable, and labelling its results."""

from collections.abc import Hashable
from typing import Any

import xarray as xr

from fastgrad._core.dtypes import ORDERED, RANKED, has_nan, kind
from fastgrad._core.order import METHODS, MIDPOINT, interpolates
from fastgrad._frameworks import Function, tuple_like
from fastgrad._ops.median import MODES
from fastgrad._ops.missing import as_number, held_as
from fastgrad.xarray._layouts import Layout
from fastgrad.xarray._matching import Labelled, aligned, for_variable, spread

_BESIDE = ("where", "weights")
_NODATA = ("_FillValue", "nodata")
_LOCATED, _UNITLESS = ("values", "index", "weight"), ("count", "index", "weight")
_PAIR = "end"  # the last dimension of the positions


def _defaults(variable: xr.Variable, options: dict[str, Any]) -> dict[str, Any]:
    """From its attributes. Where a result has no NaN, `nodata` marks the gaps there too."""
    given = [variable.attrs[name] for name in _NODATA if variable.attrs.get(name) is not None]
    if options["nodata"] is not None or not given:
        return {}
    nodata = as_number(given[0], "the nodata attribute")
    method = METHODS.get(options.get("method", ""), MODES.get(options.get("mode", ""), MIDPOINT))
    keeps_dtype = not interpolates(method) and options["dtype"] is None
    fits = not has_nan(variable.dtype) and held_as(nodata, variable.dtype) is not None
    if keeps_dtype and fits and options["fill_value"] is None:
        return {"nodata": nodata, "fill_value": nodata}
    return {"nodata": nodata}


def _on_variable(
    function: Function, variable: xr.Variable, layout: Layout, options: dict[str, Any], sizes: Any
) -> Any:
    """What the function returns, with a `Variable` for each array."""
    named = {name: a for name in _BESIDE if isinstance(a := options.get(name), xr.Variable)}
    wanted = [*variable.dims, *layout.needed, *[dim for a in named.values() for dim in a.dims]]
    dims = tuple(dict.fromkeys(wanted))
    if variable.chunks is None and any(array.chunks for array in named.values()):
        variable = variable.chunk()
    arrays = {}
    if "where" in named:
        arrays["where"] = named["where"].set_dims(dims).data
    if (weights := named.get("weights")) is not None:
        reduced = tuple(dim for dim in layout.dims if dim in dims)
        weights = weights if variable.chunks is None else weights.chunk()
        span = reduced if set(weights.dims) <= set(reduced) and len(reduced) < len(dims) else dims
        arrays["weights"] = spread(weights, span, sizes).data
    own = {**_defaults(variable, options), **arrays, **layout.positional(dims)}
    found = function(spread(variable, dims, sizes).data, **{**options, **own})

    names = (*layout.result(dims), _PAIR)
    if not isinstance(found, tuple):
        return xr.Variable(names[:-1], found, variable.attrs)
    results = []
    for field, array in zip(getattr(found, "_fields", _LOCATED), found, strict=False):
        attrs = {} if field in _UNITLESS else variable.attrs
        results.append(xr.Variable(names[: array.ndim], array, attrs))
    return tuple_like(found, results)


def _coordinates(x: Labelled, layout: Layout) -> Any:
    stale = [name for name, coord in x.coords.items() if set(coord.dims) & set(layout.gone)]
    return x.coords.to_dataset().drop_vars(stale).assign_coords(layout.coords).coords


def applied(function: Function, x: Labelled, layout: Layout, options: dict[str, Any]) -> Any:
    beside = {name: aligned(options[name], name, x) for name in _BESIDE if name in options}
    coords = _coordinates(x, layout)

    def run(name: Hashable, variable: xr.Variable) -> Any:
        arrays = {key: for_variable(other, key, name) for key, other in beside.items()}
        return _on_variable(function, variable, layout, {**options, **arrays}, x.sizes)

    if isinstance(x, xr.DataArray):
        found = run(x.name, x.variable)
        if isinstance(found, tuple):
            return tuple_like(found, [xr.DataArray(one, coords, name=x.name) for one in found])
        return xr.DataArray(found, coords, name=x.name)

    # As in xarray's own reductions, what is no number goes, and so do the labels.
    kinds = (RANKED if "fill_value" in options else ORDERED).kinds
    results, others = {}, {}
    for name, array in x.data_vars.items():
        if not set(array.dims) & set(layout.dims):
            others[name] = array.variable
        elif kind(array.dtype) in kinds and name not in layout.coords:
            results[name] = run(name, array.variable)
    if not results:
        raise ValueError(f"x has no variable of numbers along {layout.dims}")

    def dataset(variables: dict[Hashable, Any]) -> xr.Dataset:
        each = {**others, **variables}
        in_order = {name: each[name] for name in x.data_vars if name in each}
        return xr.Dataset(in_order, coords, x.attrs)

    if isinstance(first := next(iter(results.values())), tuple):
        parts = zip(*results.values(), strict=True)
        return tuple_like(first, [dataset(dict(zip(results, part, strict=True))) for part in parts])
    return dataset(results)
