"""What the gathers and the scatters share: their shape rules, and taking any layout, however empty.

Their primitives take a `form`, and an `option`: the axis, or for rows the number of batch axes.
"""

import functools
import math
from typing import Any

from fastgrad._core.backend import BROADCAST, EXACT, ROWS, Backend, Lookup, Updates
from fastgrad._core.dtypes import FLOAT64, INT32, INT64, MOVABLE, check_dtype, sum_dtype
from fastgrad._core.records import Array, Shape
from fastgrad._inputs.arguments import as_axis, as_flag, as_int
from fastgrad._ops.arrays import contiguous, reshape
from fastgrad._ops.primitive import Call
from fastgrad._ops.sparse import reached_blocks, reaches_few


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
    """Return the shape of a batch of `x`, the option for that batch, and each value's rank."""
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


def gathered(backend: Backend, x: Array, index: Array, lookup: Lookup) -> Array:
    out = backend.empty(lookup.shape, check_dtype(x.dtype, "x", MOVABLE))
    if out.size == 0 or x.size == 0:
        check_index(backend, index, lookup)
        return out
    if x.shape != lookup.x_shape:
        if not x.flags.c_contiguous and reaches_few(x, lookup):
            check_index(backend, index, lookup)
            out[...] = x.flat[index.astype(INT64)]
            return out
        x = reshape(backend, x, lookup.x_shape)
    if not backend.gather(out, x, index, lookup):
        raise index_error(backend, index, lookup)
    return out


def count_terms(backend: Backend, index: Array, lookup: Lookup, include_self: bool) -> Array:
    """Return how many terms each element has. Those of a trailing block share one count."""
    shape, x_shape = list(lookup.shape), list(lookup.x_shape)
    for back in range(-1, -1 - min(len(shape), len(x_shape)), -1):
        if lookup.x_axes[back] != len(x_shape) + back or lookup.index_axes[back] is not None:
            break
        shape[back] = x_shape[back] = 1
    blocks = lookup._replace(shape=tuple(shape), x_shape=tuple(x_shape))
    tally = INT32 if math.prod(shape) < 2**31 - 1 else INT64
    own, one = backend.constant(int(include_self), tally), backend.constant(1, tally)
    return scattered(backend, own, Updates(index, one, blocks, "add"))


def _scatter_some(backend: Backend, out: Array, updates: Updates) -> None:
    """Scatter in place, where a pass over all of `out` would cost more than the scatter."""
    view, key, index, lookup = reached_blocks(out, updates.index, updates.lookup)
    view[key] = scattered(backend, view[key], updates._replace(index=index, lookup=lookup))


def _add_and_count(backend: Backend, out: Array, initial: Array | None, updates: Updates) -> None:
    """Take a mean, or a sum that leaves `x` out."""
    index, values, lookup, reduce, _, include_self = updates
    if initial is None and reaches_few(out, lookup):
        _scatter_some(backend, out, updates)
        return
    x, dtype = out if initial is None else initial, values.dtype
    is_dense = out.flags.c_contiguous and backend.address(out) % dtype.itemsize == 0
    is_free = initial is not None and is_dense and out.dtype == dtype
    result = out if is_free else backend.empty(out.shape, dtype)
    wide = FLOAT64 if reduce == "mean" else sum_dtype(dtype)
    sums = result if wide == dtype else backend.empty(out.shape, wide)
    start = x if include_self else backend.constant(0, sums.dtype)
    scatter_into(backend, sums, start, updates._replace(reduce="add", include_self=True))
    counts = count_terms(backend, index, lookup, include_self)
    if reduce == "mean":
        backend.divide(result, sums, counts)
    elif sums is not result:
        backend.copy(result, sums)
    if not include_self:
        backend.keep_unreached(result, contiguous(backend, x), counts)
    if result is not out:
        backend.copy(out, result)


def scatter_into(backend: Backend, out: Array, initial: Array | None, updates: Updates) -> None:
    index, values, lookup, reduce, _, include_self = updates
    if out.size == 0 or 0 in lookup.shape:
        check_index(backend, index, lookup)
        if initial is not None:
            backend.copy(out, initial)
        return
    if reduce == "mean" or (reduce == "add" and not include_self):
        _add_and_count(backend, out, initial, updates)
        return
    if not include_self:  # any one term can start a minimum or a maximum
        scatter_into(backend, out, initial, Updates(index, values, lookup, None))
        initial, updates = None, updates._replace(include_self=True)
    dtype, work = values.dtype, out
    if reduce == "add":  # the terms of a mean go into float64
        dtype = FLOAT64 if out.dtype == FLOAT64 else sum_dtype(dtype)
    if dtype != out.dtype or not (out.shape == lookup.x_shape or out.flags.c_contiguous):
        if initial is None and reaches_few(out, lookup):
            _scatter_some(backend, out, updates)
            return
        work = backend.empty(out.shape, dtype)
        initial = out if initial is None else initial
    if initial is not None and initial.ndim:
        initial = reshape(backend, initial, lookup.x_shape)
    target = reshape(backend, work, lookup.x_shape)
    if not backend.scatter(target, initial, updates):
        raise index_error(backend, index, lookup)
    if work is not out:
        backend.copy(out, work)


def scattered(backend: Backend, x: Array, updates: Updates) -> Array:
    out = backend.empty(updates.lookup.x_shape, updates.values.dtype)
    scatter_into(backend, out, x, updates)
    return out
