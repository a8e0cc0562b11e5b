"""Making JAX's arrays, which have 32 bits at most unless `jax_enable_x64` is set."""

from typing import Any

import jax
import numpy as np
from jax.dtypes import canonicalize_dtype

from fastgrad import _host
from fastgrad._core.dtypes import MOVABLE, check_dtype
from fastgrad._core.origins import JAX, adopting, unwrap
from fastgrad._frameworks import dtype_to_hold

in_charge = adopting(jax.Array, JAX)


def narrowed(array: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    """Floats are rounded, as JAX does. An integer is never wrapped."""
    if dtype != array.dtype and dtype.kind in "iu" and array.size:
        limits = np.iinfo(dtype)
        if not limits.min <= array.min() <= array.max() <= limits.max:
            raise ValueError(f"{name} holds an integer that {dtype} cannot; set jax_enable_x64")
    return array.astype(dtype, copy=False)


def as_array(value: Any, name: str, like: jax.Array | None = None) -> jax.Array:
    value, dtype = unwrap(value), None if like is None else like.dtype
    if isinstance(value, jax.Array):
        check_dtype(value.dtype, name, MOVABLE)
        return value if dtype is None else value.astype(dtype)
    array = _host.asarray(value, name, dtype)
    native = dtype_to_hold(array, name, "a JAX array")
    return jax.numpy.asarray(narrowed(array, canonicalize_dtype(native), name))


def as_arrays(arguments: dict[str, Any], only: str | None = None) -> list[Any]:
    return [as_array(value, name) for name, value in arguments.items() if only in (None, name)]
