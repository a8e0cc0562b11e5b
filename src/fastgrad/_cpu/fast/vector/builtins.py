"""The kernels' own `min`, `max` and `range`, for integers.

Numba compiles its `min` and `max` from Python, which takes longer than many a kernel. Its `range`
becomes a tight loop only after a second round of optimisation.
"""

from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from fastgrad._cpu.fast.vector.primitives import (
    I64,
    Builder,
    Definition,
    Value,
    primitive,
    variadic,
)
from fastgrad._runtime.rebinding import with_builtins


def _extremum(symbol: str) -> Any:
    @primitive(types.Integer, types.Integer)
    def choose(x: Any, y: Any) -> Definition:
        return types.int64, lambda b, x, y: b.select(b.icmp_signed(symbol, x, y), x, y)

    return choose


class _RangeType(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("ascending range", types.int64)


@register_model(_RangeType)
class _RangeModel(models.StructModel):
    def __init__(self, manager: Any, kind: _RangeType) -> None:
        fields = [("at", types.CPointer(types.int64)), ("stop", types.int64), ("step", types.int64)]
        super().__init__(manager, kind, fields)


@variadic
def _ascending_range(*bounds: Any) -> Definition:
    """The step must be positive."""
    if not 1 <= len(bounds) <= 3 or not all(isinstance(n, types.Integer) for n in bounds):
        return None

    def emit(b: Builder, *values: Value) -> Value:
        given = [b.cast(n, kind, types.int64) for n, kind in zip(values, bounds, strict=True)]
        start, stop, step = ([I64(0)] * (len(given) == 1) + given + [I64(1)])[:3]
        at = cgutils.alloca_once_value(b.builder, start)
        return cgutils.make_anonymous_struct(b.builder, [at, stop, step])

    return _RangeType(), emit


@lower_builtin("iternext", _RangeType)
@iternext_impl(RefType.UNTRACKED)
def _next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    at, stop, step = cgutils.unpack_tuple(builder, values[0], 3)
    i = builder.load(at)
    result.set_valid(builder.icmp_signed("<", i, stop))
    result.yield_(i)
    builder.store(builder.add(i, step, flags=["nsw"]), at)


_BUILTINS = {"min": _extremum("<"), "max": _extremum(">"), "range": _ascending_range}


def with_own_builtins(function: Any) -> Any:
    return with_builtins(function, **_BUILTINS)
