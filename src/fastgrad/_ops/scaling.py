"""The primitive that applies `gain` and `offset` first, where a library must see that step."""

import math
from typing import Any

from fastgrad._core.backend import Backend
from fastgrad._core.records import Operand, Value
from fastgrad._ops.primitive import Call, Namespace, Primitive


@Primitive
def scale_entries(backend: Backend, x: Operand, gain: Value, offset: Value) -> Operand:
    """All are floats of one dtype and rank. The product is rounded before the sum."""
    arrays = map(backend.asarray, (x, gain, offset), ("x", "gain", "offset"))
    return backend.export(backend.scale(*arrays))


scale_entries.curved, scale_entries.waits = True, False
scale_entries.batched = lambda xp, call: scale_entries.again(call)


def _finite(xp: Namespace, array: Any) -> Any:
    """What a statistic leaves out has a gradient of 0, which must not meet a NaN or an infinity."""
    return xp.where(abs(array) < math.inf, array, 0)


@scale_entries.rule("keeps")
def _(call: Call) -> list[str]:
    return ["x", "gain"]


@scale_entries.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> tuple[Any, ...]:
    def summed(terms: Any, like: Any) -> Any:
        return xp.sum(terms, tuple([a for a, n in enumerate(like.shape) if n != terms.shape[a]]))

    return (
        grad * _finite(xp, call.gain) if "x" in call.needs else None,
        summed(grad * _finite(xp, call.x), call.gain) if "gain" in call.needs else None,
        summed(grad, call.offset) if "offset" in call.needs else None,
    )


@scale_entries.rule("tangent")
def _(xp: Namespace, call: Call, of_x: Any, of_gain: Any, of_offset: Any) -> Any:
    return of_x * _finite(xp, call.gain) + _finite(xp, call.x) * of_gain + of_offset
