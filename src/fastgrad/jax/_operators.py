"""The `Library` of JAX's arrays, while `fastgrad.jax` is in charge of them."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from fastgrad._frameworks import with_arrays
from fastgrad._inputs.arguments import as_ints
from fastgrad._ops.libraries import library_for
from fastgrad._ops.primitive import PRIMITIVES, Axes, Primitive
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
    named = with_arrays(primitive, arguments, as_array)
    for name, annotation in primitive.parameters.items():
        if annotation is Axes and named[name] is not None:
            named[name] = as_ints(named[name], name)
    return _OPERATORS[primitive.name](named)
