"""Using a primitive's rules for shapes and batches on a framework's arrays."""

from typing import Any

from fastgrad._core.records import Spec
from fastgrad._frameworks import Function
from fastgrad._ops.primitive import Call, Namespace, Primitive


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if type(results) in (tuple, list) else (results,)


def specs_of_call(
    primitive: Primitive, arguments: dict[str, Any], dtype_of: Function, batch_axes: int = 0
) -> tuple[Spec | None, ...]:
    arrays = {
        name: Spec(tuple(array.shape[batch_axes:]), dtype_of(array.dtype))
        for name in primitive.arrays
        if (array := arguments[name]) is not None
    }
    return as_tuple(primitive.results(Call(**{**arguments, **arrays})))


def batched_results(
    primitive: Primitive, xp: Namespace, arguments: dict[str, Any], dtype_of: Function
) -> list[Any]:
    """Every array has the batch as its first axis, and so has every result that is not None."""
    size = arguments[primitive.operands[0]].shape[0]
    specs = specs_of_call(primitive, arguments, dtype_of, batch_axes=1)
    found = zip(as_tuple(primitive.batched(xp, Call(**arguments))), specs, strict=True)
    return [spec and result.reshape((size, *spec.shape)) for result, spec in found]
