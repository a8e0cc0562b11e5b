"""The result of `gather_nd` in compiled code.

Its rank depends on the length of the index's rows, which no Numba type holds. So it is a flat array
with a shape beside it. It becomes an ordinary array when it is returned to Python, assigned to part
of another, or reshaped.
"""

import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import (
    box,
    intrinsic,
    make_attribute_wrapper,
    models,
    overload,
    overload_attribute,
    overload_method,
    register_model,
)

_Shape = types.int64[::1]


class BlocksType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.flat = dtype, types.Array(dtype, 1, "C")
        super().__init__(f"gather_nd's result of {dtype}, which reshape() makes an array")


@register_model(BlocksType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, blocks: BlocksType) -> None:
        super().__init__(manager, blocks, [("flat", blocks.flat), ("shape", _Shape)])


for _name in ("flat", "shape"):
    make_attribute_wrapper(BlocksType, _name, _name)


@intrinsic
def blocks_of(typing: Any, flat: Any, shape: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        blocks = cgutils.create_struct_proxy(signature.return_type)(context, builder)
        blocks.flat, blocks.shape = values
        context.nrt.incref(builder, signature.return_type, blocks._getvalue())
        return blocks._getvalue()

    return BlocksType(flat.dtype)(flat, _Shape), emit


@box(BlocksType)
def _to_python(blocks: BlocksType, value: Any, c: Any) -> Any:
    fields = cgutils.create_struct_proxy(blocks)(c.context, c.builder, value)
    flat, shape = c.box(blocks.flat, fields.flat), c.box(_Shape, fields.shape)
    array = c.pyapi.call_method(flat, "reshape", (shape,))
    c.pyapi.decref(flat)
    c.pyapi.decref(shape)
    return array


overload_attribute(BlocksType, "size")(lambda blocks: lambda blocks: blocks.flat.size)
overload_attribute(BlocksType, "ndim")(lambda blocks: lambda blocks: blocks.shape.size)
overload_method(BlocksType, "ravel")(lambda blocks: lambda blocks: blocks.flat)
overload_method(BlocksType, "sum")(lambda blocks: lambda blocks: blocks.flat.sum())
overload_method(BlocksType, "reshape")(
    lambda blocks, *shape: lambda blocks, *shape: blocks.flat.reshape(*shape)
)


@overload(operator.getitem, strict=False)
def _element(blocks: Any, key: Any) -> Any:
    def element(blocks: Any, key: Any) -> Any:
        if len(key) != blocks.shape.size:
            raise IndexError("expected an integer for each axis of gather_nd's result")
        at = 0
        for axis, n in enumerate(blocks.shape):
            if not -n <= key[axis] < n:
                raise IndexError("an index is out of bounds for gather_nd's result")
            at = at * n + key[axis] % n
        return blocks.flat[at]

    if isinstance(blocks, BlocksType) and isinstance(key, types.Integer):
        return lambda blocks, key: blocks[(key + 0,)]
    is_position = isinstance(key, types.UniTuple) and isinstance(key.dtype, types.Integer)
    return element if isinstance(blocks, BlocksType) and is_position else None


@overload(operator.setitem, strict=False)
def _assign(array: Any, key: Any, blocks: Any) -> Any:
    def assign(array: Any, key: Any, blocks: Any) -> None:
        target = array[key]
        agrees = target.ndim == blocks.shape.size
        for axis in range(target.ndim):
            agrees = agrees and target.shape[axis] == blocks.shape[axis]
        if not agrees:
            raise ValueError("gather_nd's result has another shape than what it is assigned to")
        for i, at in enumerate(np.ndindex(target.shape)):
            target[at] = blocks.flat[i]

    return assign if isinstance(array, types.Array) and isinstance(blocks, BlocksType) else None
