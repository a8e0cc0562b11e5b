"""The statistics on a `DataArray` or a `Dataset`, in memory or on Dask, by named dimensions.

>>> scenes = xarray.DataArray([[1, 0], [3, 8], [9, 6]], dims=("time", "x"), attrs={"nodata": 0})
>>> fastgrad.xarray.nanmedian(scenes, "time").values
array([3., 7.])
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import xarray as xr

from fastgrad._api import FUNCTIONS
from fastgrad._frameworks import Function
from fastgrad.xarray._apply import applied
from fastgrad.xarray._layouts import Layout, filtering, grouping, moving, reducing

# The first of these parameters that a statistic has tells what it does with dimensions.
_LAYOUTS = {"size": filtering, "window": moving, "labels": grouping, "keepdims": reducing}


def _with_dim(signature: inspect.Signature, lay_out: Any) -> inspect.Signature:
    """`dim` takes the place of the axes, and the labels tell the number of groups."""
    parameters = [
        each.replace(name="dim", default=None, annotation=Any) if name in ("axis", "axes") else each
        for name, each in signature.parameters.items()
        if name != "num_groups"
    ]
    if lay_out is grouping:
        parameters.append(inspect.Parameter("window", inspect.Parameter.KEYWORD_ONLY, default=None))
    return signature.replace(parameters=parameters)


def _by_name(function: Function, lay_out: Callable[..., Layout]) -> Function:
    signature = _with_dim(inspect.signature(function), lay_out)

    @functools.wraps(function, assigned=("__name__", "__qualname__"))
    def call(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        x, options = bound.arguments.pop("x"), bound.arguments
        if not isinstance(x, (xr.DataArray, xr.Dataset)):
            raise TypeError(f"x is a {type(x).__name__}; expected a DataArray or a Dataset")
        return applied(function, x, lay_out(x, options), options)

    vars(call)["__signature__"] = signature
    call.__doc__ = f"Apply `fastgrad.{function.__name__}` to a `DataArray` or a `Dataset`."
    return call


def _publish(function: Function) -> str:
    parameters = inspect.signature(function).parameters
    layout = next(layout for name, layout in _LAYOUTS.items() if name in parameters)
    globals()[function.__name__] = _by_name(function, layout)
    return function.__name__


# `__init__.pyi` declares these for editors, and a test holds it to them.
__all__ = sorted(_publish(function) for function, entry in FUNCTIONS.items() if entry.statistic)
