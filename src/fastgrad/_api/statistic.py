"""The one way from a public statistic to its primitive, and back."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastgrad._core.records import PLAIN, SPREAD, Request, Result, Source
from fastgrad._inputs.sources import unpack_source
from fastgrad._inputs.units import Unit
from fastgrad._ops.primitive import OfStatistic, library_for

Function = TypeVar("Function", bound=Callable[..., Any])
_DEFAULTS = Request._field_defaults


def done_by(implementation: Callable[..., Any], **fixed: Any) -> Callable[[Function], Function]:
    """Make a signature and its docstring a function, which passes on all its arguments by name.

    An option of a `Request` that is not given is left to the record's own default.
    """

    def decorate(declared: Callable[..., Any]) -> Any:
        parameters = inspect.signature(declared).parameters
        names = list(parameters)
        given = [p for p in parameters.values() if p.default is not p.empty]
        defaults = {
            p.name: p.default for p in given if _DEFAULTS.get(p.name, p) != p.default
        } | fixed

        @functools.wraps(declared)
        def call(*args: Any, **kwargs: Any) -> Any:
            declared(*args, **kwargs)  # so that Python words the error for a wrong argument
            arguments = {**defaults, **kwargs}
            for nth, argument in enumerate(args):
                arguments[names[nth]] = argument
            return implementation(**arguments)

        vars(call)["fixed"] = fixed
        return call

    return decorate


def take_source(arguments: dict[str, Any]) -> Source:
    """Take its fields out of the arguments."""
    return Source(**{name: arguments.pop(name) for name in Source._fields if name in arguments})


def run(
    primitive: OfStatistic, source: Source, request: Request, *more: Any, from_x: Any = None
) -> Any:
    """Return the results that were asked for, in the unit of `x`. A single one is in no tuple.

    `more` are the primitive's other records. `from_x` makes one from the unpacked `x` instead.
    """
    unit = None
    if type(source.x) is not np.ndarray or source.where is not None or source.nodata is not None:
        source, unit = unpack_source(source, request, "axis" in primitive.parameters)
    more = more if from_x is None else (from_x(source.x),)
    results = primitive.statistic.results
    if type(request.q) is tuple and primitive.parameters["q"] is float:
        found = _for_each_q(primitive, source, request, *more)
    else:
        found = primitive(source, request, *more)
    if len(results) == 1:
        return _in_unit(found, results[0], unit)
    wanted = []
    for nth, result in enumerate(results):
        if found[nth] is not None and result.is_wanted(request):
            wanted.append(_in_unit(found[nth], result, unit))
    return tuple(wanted) if len(wanted) > 1 else wanted[0]


def _for_each_q(primitive: OfStatistic, source: Source, request: Any, *more: Any) -> list[Any]:
    """Stack the results of a primitive that takes one `q` at a time."""
    each = [primitive(source, request._replace(q=q), *more) for q in request.q or (0.5,)]
    stack = library_for([each[0][0]]).stack
    found = [
        None if arrays[0] is None else stack(list(arrays)) for arrays in zip(*each, strict=True)
    ]
    return found if request.q else [array if array is None else array[:0] for array in found]


def _in_unit(array: Any, result: Result, unit: Unit | None) -> Any:
    if unit is None or not unit.on_results or result.meaning == PLAIN:
        return array
    return (unit.of_differences() if result.meaning == SPREAD else unit).attach(array)
