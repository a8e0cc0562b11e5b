"""The shape rules that the gathers and the scatters share.

Their primitives take a `form`, and an `option`: the axis, or for rows the number of batch axes.
"""

import functools
import math
from typing import Any

from fastgrad._core.backend import BROADCAST, EXACT, ROWS, Array, Backend, Lookup, Shape
from fastgrad._inputs.arguments import as_axis, as_flag, as_int
from fastgrad._ops.primitive import Call


def along(axis: Any, broadcast: Any = True) -> tuple[str, int | None]:
    form = BROADCAST if broadcast is True or as_flag(broadcast, "broadcast") else EXACT
    return form, axis if axis is None or type(axis) is int else as_int(axis, "axis")


def rows(batch_dims: Any) -> tuple[str, int]:
    return ROWS, as_int(batch_dims, "batch_dims")


def _along_axis(x_shape: Shape, index_shape: Shape, axis: int | None, broadcast: bool) -> Lookup:
    if axis is None:
        x_shape, axis = (math.prod(x_shape),), 0
    axis = as_axis(axis, len(x_shape))
    if len(index_shape) != len(x_shape):
        raise ValueError(f"index has shape {index_shape}; expected as many axes as x, {x_shape}")
    shape = list(index_shape)
    for a, (n, m) in enumerate(zip(x_shape, index_shape, strict=True)):
        if a == axis:
            continue
        if broadcast and m == 1:
            shape[a] = n
        elif n not in (1, m) if broadcast else m > n:
            rule = "broadcasts with" if broadcast else "is no larger than"
            raise ValueError(
                f"index has shape {index_shape}; expected one that {rule} x's, {x_shape}, "
                f"off axis {axis}"
            )
    x_axes = tuple(None if a == axis or n == 1 else a for a, n in enumerate(x_shape))
    index_axes = tuple(None if m == 1 else a for a, m in enumerate(index_shape))
    return Lookup(tuple(shape), x_shape, (axis,), x_axes, index_axes)


def _by_rows(x_shape: Shape, index_shape: Shape, batch: int) -> Lookup:
    if not index_shape:
        raise ValueError("index has shape (); expected at least one axis, of coordinates")
    rows, end = index_shape[:-1], batch + index_shape[-1]
    if not 0 <= batch <= len(rows):
        raise ValueError(
            f"batch_dims is {batch}; expected 0 to {len(rows)} for an index of shape {index_shape}"
        )
    if end > len(x_shape):
        raise ValueError(
            f"index has rows of {index_shape[-1]} coordinates after {batch} batch_dims; "
            f"expected no more in all than x, of shape {x_shape}, has axes"
        )
    if rows[:batch] != x_shape[:batch]:
        raise ValueError(
            f"index has shape {index_shape}; expected its first {batch} batch_dims to agree "
            f"with x's, {x_shape}"
        )
    block = range(end, len(x_shape))
    x_axes = (*range(batch), *[None] * (len(rows) - batch), *block)
    index_axes = (*range(len(rows)), *[None] * len(block))
    picked = tuple(range(batch, end))
    return Lookup(rows + x_shape[end:], x_shape, picked, x_axes, index_axes, by_rows=True)


def lookup_rule(x_shape: Shape, index_shape: Shape, form: str, option: int | None) -> Lookup:
    """Lengths may be symbolic, but for that of a row of coordinates."""
    if form == ROWS:
        return _by_rows(x_shape, (*index_shape[:-1], *map(int, index_shape[-1:])), option or 0)
    return _along_axis(x_shape, index_shape, option, form == BROADCAST)


lookup_for = functools.lru_cache(256)(lookup_rule)


def batched_lookup(call: Call, x_shape: Shape) -> tuple[Shape, int, int]:
    """For a batch of `x` and of the index: the shape of `x`, the option, and each value's rank."""
    size, *each = x_shape
    lookup = lookup_rule(tuple(each), tuple(call.index.shape[1:]), call.form, call.option)
    option = call.option if call.form == ROWS else lookup.picked[0]
    return (size, *lookup.x_shape), option + 1, len(lookup.shape)


def index_error(backend: Backend, index: Array, lookup: Lookup) -> IndexError:
    columns = backend.to_host(index).reshape(-1, len(lookup.picked)).T
    for column, axis, n in zip(columns, lookup.picked, lookup.bounds, strict=True):
        for extreme in (int(column.max()), int(column.min())):
            if not -n <= extreme < n:
                return IndexError(
                    f"index {extreme} is out of bounds for axis {axis} with size {n}; "
                    f"expected one in [{-n}, {n})"
                )
    return IndexError("index was changed while it was being read")


def check_index(backend: Backend, index: Array, lookup: Lookup) -> None:
    if index.size and not backend.in_range(index, lookup.bounds):
        raise index_error(backend, index, lookup)
