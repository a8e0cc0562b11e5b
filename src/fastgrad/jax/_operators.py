"""The `Library` of JAX's arrays, while `fastgrad.jax` is in charge of them."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from fastgrad._core.arguments import as_ints
from fastgrad._ops.libraries import library_for
from fastgrad._ops.missing import as_number
from fastgrad._ops.primitive import PRIMITIVES, Axes, Nodata, Primitive
from fastgrad.jax._arrays import as_array, as_arrays
from fastgrad.jax._operator import Operator

_OPERATORS = {primitive.name: Operator(primitive) for primitive in PRIMITIVES}

asarrays = as_arrays


def largest(integers: Any, name: str) -> int | None:
    if isinstance(integers, jax.core.Tracer):
        return None
    array = np.asarray(integers)
    return library_for([array]).largest(array, name)


def apply(primitive: Primitive, arguments: Sequence[Any], out: Any = None) -> Any:
    if out is not None:
        raise TypeError("out is given, but a JAX array cannot be written to; expected None")
    named = dict(zip(primitive.parameters, arguments, strict=True))
    for name, annotation in primitive.parameters.items():
        value, role = named[name], primitive.arrays.get(name)
        if role and not (value is None and role.optional):
            dtype = named[role.cast_to].dtype if role.cast_to else None
            named[name] = as_array(value, role.label or name, dtype)
        elif annotation is Axes and value is not None:
            named[name] = as_ints(value, name)
        elif annotation is Nodata:
            named[name] = as_number(value, name)
    return _OPERATORS[primitive.name](named)
