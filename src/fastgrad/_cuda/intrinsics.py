"""Device functions that Numba cannot express, each with a plain twin for the simulator."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir

from fastgrad._cuda.driver import SIMULATED, cuda
from fastgrad._math.networks import sorting
from fastgrad._runtime.rebinding import rebound

if SIMULATED:
    from fastgrad._math.order import times

    device = cuda.jit(device=True)

    def move(out: Any, i: int, source: Any, j: int) -> None:
        out[i] = source[j]

    def load(memory: Any, i: int, size: int) -> Any:
        word = bytes([memory[i * size + at] for at in range(size)])
        return np.int64(int.from_bytes(word, "little", signed=True))

    def store(memory: Any, i: int, size: int, bits: int) -> None:
        for at in range(size):
            memory[i * size + at] = int(bits) >> 8 * at & 255

    def sorter(n: int) -> Any:
        def sort(keys: Any) -> None:
            for i, j in sorting(n):
                keys[i], keys[j] = min(keys[i], keys[j]), max(keys[i], keys[j])

        return sort

else:
    from numba.cuda import cgutils, libdevice, types
    from numba.cuda.extending import intrinsic

    from fastgrad._cuda.ranges import with_own_range

    times = libdevice.dmul_rn

    def device(function: Any) -> Any:
        return cuda.jit(with_own_range(function), device=True)

    def _element(context: Any, builder: Any, array: Any, value: Any, i: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, value).data, [i])

    @intrinsic
    def move(typing: Any, out: Any, i: Any, source: Any, j: Any) -> Any:
        """Do `out[i] = source[j]` in one load and one store, even of 16 bytes."""
        size = out.dtype.bitwidth // 8
        word = ir.VectorType(ir.IntType(32), 4) if size == 16 else ir.IntType(8 * size)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            target = _element(context, builder, out, *values[:2])
            origin = _element(context, builder, source, *values[2:])
            value = builder.load(builder.bitcast(origin, word.as_pointer()), align=size)
            builder.store(value, builder.bitcast(target, word.as_pointer()), align=size)
            return context.get_dummy_value()

        return types.none(out, types.int64, source, types.int64), emit

    def _for_each_size(context: Any, builder: Any, memory: Any, values: Any) -> Iterator[Any]:
        """Opens a branch for each size that an integer can have, and gives a pointer to it."""
        array, i, size = values[:3]
        start = _element(context, builder, memory, array, builder.mul(i, size))
        for width in (1, 2, 4, 8):
            with builder.if_then(builder.icmp_signed("==", size, size.type(width))):
                yield builder.bitcast(start, ir.IntType(8 * width).as_pointer())

    @intrinsic
    def load(typing: Any, memory: Any, i: Any, size: Any) -> Any:
        """Signed integer `i` of an array of bytes. One compiled kernel serves every `size`."""

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            found = cgutils.alloca_once_value(builder, ir.IntType(64)(0))
            for pointer in _for_each_size(context, builder, memory, values):
                builder.store(builder.sext(builder.load(pointer), ir.IntType(64)), found)
            return builder.load(found)

        return types.int64(memory, types.int64, types.int64), emit

    @intrinsic
    def store(typing: Any, memory: Any, i: Any, size: Any, bits: Any) -> Any:
        """This is the reverse of `load`."""

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            for pointer in _for_each_size(context, builder, memory, values):
                builder.store(builder.trunc(values[3], pointer.type.pointee), pointer)
            return context.get_dummy_value()

        return types.none(memory, types.int64, types.int64, types.int64), emit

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
    """Copy one of the plain Python functions of `_math`, for kernels to call."""
    return rebound(function, device, times=times)
