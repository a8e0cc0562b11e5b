"""The `range` that kernels are compiled with. Its step must be positive.

Numba's own starts by dividing, which for most threads is more work than their one item. It also
hides the count from NVVM, so that a loop over a tuple of strides would look each one up.
"""

from typing import Any

from numba.cuda import cgutils, models, types
from numba.cuda.core.imputils import RefType, iternext_impl
from numba.cuda.extending import intrinsic, lower_builtin, register_model

from fastgrad._runtime.rebinding import with_builtins


class _Range(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("ascending CUDA range", types.int64)


@register_model(_Range)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: _Range) -> None:
        fields = [("at", types.CPointer(types.int64)), ("stop", types.int64), ("step", types.int64)]
        super().__init__(manager, kind, fields)


@lower_builtin("iternext", _Range)
@iternext_impl(RefType.UNTRACKED)
def _next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    at, stop, step = cgutils.unpack_tuple(builder, values[0], 3)
    i = builder.load(at)
    result.set_valid(builder.icmp_signed("<", i, stop))
    result.yield_(i)
    builder.store(builder.add(i, step, flags=["nsw"]), at)


@intrinsic
def _range(typing: Any, first: Any, second: Any = None, third: Any = None) -> Any:
    given = sum(isinstance(bound, types.Integer) for bound in (first, second, third))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zero, one = values[0].type(0), values[0].type(1)
        start, stop, step = ([zero] * (given == 1) + list(values[:given]) + [one])[:3]
        at = cgutils.alloca_once_value(builder, start)
        return cgutils.make_anonymous_struct(builder, [at, stop, step])

    return _Range()(*[types.int64] * given, *[types.none] * (3 - given)), emit


def with_own_range(function: Any) -> Any:
    return with_builtins(function, range=_range)
