"""Making JAX's arrays, and giving results their types and their devices.

An array has 32 bits at most unless `jax_enable_x64` is set. Its type also says where it lies, and
over which axes of a `shard_map` it varies.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.dtypes import canonicalize_dtype
from jax.sharding import NamedSharding, PartitionSpec

from fastgrad import _inputs
from fastgrad._core.dtypes import MOVABLE, check_dtype
from fastgrad._frameworks.arrays import Framework, dtype_to_hold
from fastgrad._inputs.origins import JAX, adopting, unwrap

adopted = adopting(jax.Array, JAX)


def narrowed(array: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    """Floats are rounded, as JAX does. An integer is never wrapped."""
    if dtype != array.dtype and dtype.kind in "iu" and array.size:
        limits = np.iinfo(dtype)
        if not limits.min <= array.min() <= array.max() <= limits.max:
            raise ValueError(f"{name} holds an integer that {dtype} cannot; set jax_enable_x64")
    held = array.astype(dtype, copy=False)
    if name == "by" and not np.array_equal(held, array, equal_nan=True):  # windows would change
        raise ValueError(f"by holds a number that {dtype} cannot; set jax_enable_x64")
    return held


class _Arrays(Framework):
    module, own = jnp, jax.Array

    def differs(self, array: Any, number: Any) -> Any:
        """XLA reads a subnormal as 0."""
        if not jnp.issubdtype(array.dtype, jnp.floating):
            return array != number
        bits = f"u{array.dtype.itemsize}"
        return (array != number) | (array.view(bits) << 1 != number.view(bits) << 1)

    def as_array(self, value: Any, name: str, like: Any = None, device: Any = None) -> jax.Array:
        value, dtype = unwrap(value), None if like is None else like.dtype
        if isinstance(value, jax.Array):
            check_dtype(value.dtype, name, MOVABLE)
            return value if dtype is None else value.astype(dtype)
        array = _inputs.asarray(value, name, dtype)
        native = dtype_to_hold(array, name, "a JAX array")
        return jnp.asarray(narrowed(array, canonicalize_dtype(native), name))

    def astype(self, array: Any, dtype: Any) -> jax.Array:
        return array.astype(canonicalize_dtype(dtype))

    def stack(self, arrays: list[Any]) -> jax.Array:
        return jnp.stack(arrays)


ARRAYS = _Arrays()


def _varying(array: Any) -> frozenset[Any]:
    return jax.typeof(array).manual_axis_type.varying


def varying_alike(arrays: list[Any]) -> list[Any]:
    """The gradient of one that all shards share is then summed over them."""
    axes = frozenset().union(*map(_varying, arrays))
    return [jax.lax.pcast(a, tuple(axes - _varying(a)), to="varying") for a in arrays]


def typed_like(arrays: Sequence[Any], shape: Any, dtype: Any) -> Any:
    """Return the type of a result that is whole on each device. `arrays` may be types too."""
    types = [a if isinstance(a, jax.core.ShapedArray) else jax.typeof(a) for a in arrays]
    like = next((each for each in types if not each.sharding.mesh.empty), types[0])
    whole = NamedSharding(like.sharding.mesh, PartitionSpec())
    return like.update(shape=shape, dtype=dtype, weak_type=False, sharding=whole)


def place_of(arrays: Sequence[Any]) -> Any:
    """Return the devices of the first array that was put on some, or else None."""
    for array in arrays:
        if getattr(array, "committed", False):
            own = array.sharding
            return NamedSharding(own.mesh, PartitionSpec()) if hasattr(own, "mesh") else own
    return None
