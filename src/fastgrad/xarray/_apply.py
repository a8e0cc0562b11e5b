"""Running a statistic on each variable, and labelling its results."""

from collections.abc import Hashable
from typing import Any

import xarray as xr

from fastgrad._api import FUNCTIONS
from fastgrad._api.medians import MODES
from fastgrad._api.robust import as_trims
from fastgrad._core.dtypes import kind
from fastgrad._core.records import LINEAR, MIDPOINT, Request, Result, tuple_like
from fastgrad._frameworks import Function
from fastgrad._math.order import METHODS, interpolates
from fastgrad.xarray._attributes import Packed, before_scaling, read, result_attrs, with_numpy_dtype
from fastgrad.xarray._layouts import Layout
from fastgrad.xarray._matching import (
    Labelled,
    aligned,
    flags_of,
    for_variable,
    spread,
    term_of,
    weights_of,
)

_TERMS = ("gain", "offset")
_BESIDE = ("where", "weights", *_TERMS)
_PAIR = "end"  # the last dimension of the positions


def _method(options: dict[str, Any]) -> int:
    return METHODS.get(options.get("method", ""), MODES.get(options.get("mode", ""), MIDPOINT))


def _depends_on_direction(options: dict[str, Any]) -> bool:
    """Say whether the results would be other ones if the values were sorted the other way."""
    sigmas = [options.get(name) for name in ("sigma_lower", "sigma_upper")]
    lower, upper = [options.get("sigma") if sigma is None else sigma for sigma in sigmas]
    is_middle = _method(options) in (MIDPOINT, LINEAR) and options.get("q", 0.5) in (0.5, (0.5,))
    is_located = options.get("return_index") or options.get("return_bounds")
    trims = set(as_trims(options.get("trim", 0)).values())
    return bool(lower != upper or len(trims) > 1 or is_located or not is_middle)


def _is_scaled(options: dict[str, Any]) -> bool:
    return any(options.get(name) is not None for name in _TERMS)


def _missing(packed: Packed, options: dict[str, Any]) -> dict[str, Any]:
    """Where a result has no NaN, a sentinel marks its gaps."""
    keeps_dtype = not interpolates(_method(options)) and options["dtype"] is None
    if keeps_dtype and options["fill_value"] is None and not _is_scaled(options):
        return {"nodata": packed.nodata, "fill_value": packed.mark}
    return {"nodata": packed.nodata}


def _beside(options: dict[str, Any]) -> dict[str, xr.Variable]:
    named = {name: a for name in _BESIDE if isinstance(a := options.get(name), xr.Variable)}
    if "where" in named:
        named["where"] = flags_of(named["where"])
    if "weights" in named:
        named["weights"], present = weights_of(named["weights"])
        if present is not None:
            named["present"] = present
    return named


def _wanted(function: Function, options: dict[str, Any]) -> list[Result]:
    entry: Any = FUNCTIONS[function]
    asked = {**options, **entry.fixed}
    request = Request(**{name: asked[name] for name in Request._fields if name in asked})
    return [result for result in entry.statistic.results if result.is_wanted(request)]


def _on_variable(
    function: Function, given: xr.Variable, layout: Layout, options: dict[str, Any], sizes: Any
) -> Any:
    """Call the function, and return a `Variable` for each array that it gives."""
    packed, named = read(given, "x", options["nodata"]), _beside(options)
    if packed.is_reversed and _depends_on_direction(options):
        raise ValueError(
            f"x has a negative scale_factor, which reverses the order that this {function.__name__}"
            " depends on; decode it first, as xarray.decode_cf does"
        )
    packed = before_scaling(packed) if _is_scaled(options) else packed
    variable = packed.variable
    wanted = [*variable.dims, *layout.needed, *[dim for a in named.values() for dim in a.dims]]
    dims = tuple(dict.fromkeys(wanted))
    if variable.chunks is None and any(array.chunks for array in named.values()):
        variable = variable.chunk()
    where = named["where"].set_dims(dims).data if "where" in named else options["where"]
    if "present" in named:
        present = named["present"].set_dims(dims).data
        where = present if where is None else present & where
    own = {**options, **_missing(packed, options), **layout.positional(dims), "where": where}
    reduced = tuple(dim for dim in layout.dims if dim in dims)
    for name in set(_TERMS) & set(named):
        own[name] = term_of(named[name], name, reduced, sizes)
    if (weights := named.get("weights")) is not None:
        weights = weights if variable.chunks is None else weights.chunk()
        span = reduced if set(weights.dims) <= set(reduced) and len(reduced) < len(dims) else dims
        own["weights"] = spread(weights, span, sizes).data
    found = function(spread(variable, dims, sizes).data, **own)

    arrays = found if isinstance(found, tuple) else (found,)
    names, fill, results = layout.result(dims), own.get("fill_value"), []
    for array, each in zip(arrays, _wanted(function, options), strict=True):
        own_names = (*names[len(names) + len(each.tail) - array.ndim :], *[_PAIR] * len(each.tail))
        attrs = result_attrs(packed, each.meaning, array.dtype, fill)
        results.append(xr.Variable(own_names, array, attrs))
    return tuple_like(found, results) if isinstance(found, tuple) else results[0]


def _coordinates(x: Labelled, layout: Layout) -> Any:
    stale = [name for name, coord in x.coords.items() if set(coord.dims) & set(layout.gone)]
    return x.coords.to_dataset().drop_vars(stale).assign_coords(layout.coords).coords


def applied(function: Function, x: Labelled, layout: Layout, options: dict[str, Any]) -> Any:
    beside = {name: aligned(options[name], name, x) for name in _BESIDE if name in options}
    coords = _coordinates(x, layout)

    def run(name: Hashable, variable: xr.Variable) -> Any:
        arrays = {key: for_variable(other, key, name) for key, other in beside.items()}
        return _on_variable(function, variable, layout, {**options, **arrays}, x.sizes)

    def coords_of(*variables: xr.Variable) -> Any:
        """A result may lack a new dimension, such as that of `q`."""
        unused = set(coords.dims) - set(x.dims) - {dim for each in variables for dim in each.dims}
        return coords.to_dataset().drop_dims(unused).coords if unused else coords

    if isinstance(x, xr.DataArray):
        found = run(x.name, x.variable)
        if isinstance(found, tuple):
            return tuple_like(found, [xr.DataArray(v, coords_of(v), name=x.name) for v in found])
        return xr.DataArray(found, coords, name=x.name)

    # As in xarray's own reductions, what is no number goes, and so do the labels.
    statistic: Any = FUNCTIONS[function].statistic
    kinds = statistic.dtypes.kinds
    results, others = {}, {}
    for name, array in x.data_vars.items():
        if not set(array.dims) & set(layout.dims):
            others[name] = array.variable
        elif (
            name not in layout.coords and kind(with_numpy_dtype(array.variable, "x").dtype) in kinds
        ):
            results[name] = run(name, array.variable)
    if not results:
        raise ValueError(f"x has no variable of numbers along {layout.dims}")

    def dataset(variables: dict[Hashable, Any]) -> xr.Dataset:
        each = {**others, **variables}
        in_order = {name: each[name] for name in x.data_vars if name in each}
        return xr.Dataset(in_order, coords_of(*each.values()), x.attrs)

    if isinstance(first := next(iter(results.values())), tuple):
        parts = zip(*results.values(), strict=True)
        return tuple_like(first, [dataset(dict(zip(results, part, strict=True))) for part in parts])
    return dataset(results)
