"""Where results lie, and over which axes of a `shard_map` they vary. JAX types arrays by both."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.sharding import NamedSharding, PartitionSpec


def _varying(array: Any) -> frozenset[Any]:
    return jax.typeof(array).manual_axis_type.varying


def varying_alike(arrays: list[Any]) -> list[Any]:
    """The gradient of one that all shards share is then summed over them."""
    axes = frozenset().union(*map(_varying, arrays))
    return [jax.lax.pcast(a, tuple(axes - _varying(a)), to="varying") for a in arrays]


def typed_like(arrays: Sequence[Any], shape: Any, dtype: Any) -> Any:
    """The type of a result, which is whole on each device. `arrays` may be types themselves."""
    types = [a if isinstance(a, jax.core.ShapedArray) else jax.typeof(a) for a in arrays]
    like = next((each for each in types if not each.sharding.mesh.empty), types[0])
    whole = NamedSharding(like.sharding.mesh, PartitionSpec())
    return like.update(shape=shape, dtype=dtype, weak_type=False, sharding=whole)


def place_of(arrays: Sequence[Any]) -> Any:
    """The devices of the first array that was put on some, or else None."""
    for array in arrays:
        if getattr(array, "committed", False):
            own = array.sharding
            return NamedSharding(own.mesh, PartitionSpec()) if hasattr(own, "mesh") else own
    return None
