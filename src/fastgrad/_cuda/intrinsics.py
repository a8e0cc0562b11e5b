"""Device functions that Numba cannot express, each with a plain twin for the simulator."""

import functools
from typing import Any

from llvmlite import ir

from fastgrad._core.networks import sorting
from fastgrad._core.rebinding import rebound
from fastgrad._cuda.driver import SIMULATED, cuda

device = cuda.jit(device=True)

if SIMULATED:
    from fastgrad._core.order import times

    def move(out: Any, i: int, source: Any, j: int) -> None:
        out[i] = source[j]

    def sorter(n: int) -> Any:
        def sort(keys: Any) -> None:
            for i, j in sorting(n):
                keys[i], keys[j] = min(keys[i], keys[j]), max(keys[i], keys[j])

        return sort

else:
    from numba.cuda import libdevice, types
    from numba.cuda.extending import intrinsic

    times = libdevice.dmul_rn

    def _element(context: Any, builder: Any, array: Any, value: Any, i: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, value).data, [i])

    @intrinsic
    def move(typing: Any, out: Any, i: Any, source: Any, j: Any) -> Any:
        """`out[i] = source[j]` in one load and one store, even of 16 bytes."""
        size = out.dtype.bitwidth // 8
        word = ir.VectorType(ir.IntType(32), 4) if size == 16 else ir.IntType(8 * size)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            target = _element(context, builder, out, *values[:2])
            origin = _element(context, builder, source, *values[2:])
            value = builder.load(builder.bitcast(origin, word.as_pointer()), align=size)
            builder.store(value, builder.bitcast(target, word.as_pointer()), align=size)
            return context.get_dummy_value()

        return types.none(out, types.int64, source, types.int64), emit

    @functools.cache
    def sorter(n: int) -> Any:
        """Sorts a local array of `n` keys by constant indices, which keeps it in registers."""

        @intrinsic
        def sort(typing: Any, keys: Any) -> Any:
            def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                numbers = map(ir.IntType(64), range(n))
                places = [_element(context, builder, keys, values[0], i) for i in numbers]
                held = list(map(builder.load, places))
                for i, j in sorting(n):
                    a, b = held[i], held[j]
                    ordered = builder.icmp_signed("<", a, b)
                    held[i], held[j] = builder.select(ordered, a, b), builder.select(ordered, b, a)
                for key, place in zip(held, places, strict=True):
                    builder.store(key, place)
                return context.get_dummy_value()

            return types.none(keys), emit

        return sort


@functools.cache
def device_copy(function: Any) -> Any:
    """One of the plain Python functions of `_core`, for kernels to call."""
    return rebound(function, device, times=times)
