"""The primitives behind the filters, the moving statistics and their gradient."""

import functools
import math
from typing import Any

import numpy as np

from fastgrad._core.backend import BROADCAST, Array, Backend, Shape, Windows
from fastgrad._core.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT64,
    RANKED,
    check_dtype,
    is_half,
)
from fastgrad._inputs.sentinels import bits_of
from fastgrad._math.positions import CONSTANT, SHRINK
from fastgrad._ops.arrays import as_grad, as_index, check_shape, contiguous
from fastgrad._ops.gather import gather
from fastgrad._ops.missing import check_where
from fastgrad._ops.primitive import (
    Call,
    Fixed,
    FixedOrNone,
    Grad,
    Namespace,
    Nodata,
    Number,
    Operand,
    Primitive,
    Spec,
    batch_shape,
)
from fastgrad._ops.results import (
    Specs,
    allocate,
    deliver,
    fitted,
    float_named,
    no_values,
    result_dtype,
)
from fastgrad._ops.select import declare_positions, prepare, with_dtype


@Primitive
def select_windows(
    backend: Backend,
    x: Operand,
    where: FixedOrNone,
    q: float,
    size: Shape,
    before: Shape,
    footprint: str,
    mode: int,
    cval: Number,
    method: int,
    min_count: int,
    nodata: Nodata,
    fill_value: Number,
    dtype: str | None,
    locates: bool,
) -> tuple[Operand, FixedOrNone, FixedOrNone]:
    """The results, and if it `locates` their positions and weights. `Windows` explains the rest."""
    x, where, selection, masked = prepare(backend, x, where, q, (), method, True, nodata)
    specs = _specs_for(x.shape, x.dtype, method, dtype, locates)
    fill = fitted(fill_value, specs[0].dtype, "fill_value")
    windows = windows_for(x.shape, x.dtype, size, before, footprint, mode, cval, min_count)
    out = allocate(backend, specs, masked or fill is not None)
    selection = with_dtype(selection, dtype)
    lacking = x.size and backend.select_windows(out, x, where, windows, selection)
    if lacking and not out.shows_gaps:
        raise empty_window(out.values.dtype)
    return deliver(backend, out, masked, fill)


def empty_window(dtype: np.dtype) -> ValueError:
    return no_values("window", dtype, "a float dtype")


def window_specs(
    shape: Shape, of_x: np.dtype, method: int, dtype: str | None, locates: bool
) -> Specs:
    return (
        Spec(shape, result_dtype(check_dtype(of_x, "x", RANKED), method, dtype)),
        Spec((*shape, 2), INT64) if locates else None,
        Spec(shape, FLOAT64) if locates else None,
        Spec(shape, BOOL),
    )


_specs_for = functools.lru_cache(256)(window_specs)


@functools.lru_cache(64, typed=True)
def windows_for(
    shape: Shape,
    dtype: np.dtype,
    size: Shape,
    before: Shape,
    footprint: str,
    mode: int,
    cval: Any,
    min_count: int,
) -> Windows:
    constant: Any = fitted(cval, check_dtype(dtype, "x", RANKED), "cval")
    if mode == CONSTANT and constant != constant:
        mode = SHRINK
    if mode == SHRINK and not footprint:  # what reaches past both ends adds nothing
        after = [min(k - 1 - b, max(n - 1, 0)) for n, k, b in zip(shape, size, before, strict=True)]
        before = tuple(min(b, max(n - 1, 0)) for n, b in zip(shape, before, strict=True))
        size = tuple(b + 1 + a for b, a in zip(before, after, strict=True))
    if math.prod(size) > (most := min(max(2**22, 8 * math.prod(shape)), 2**31 - 1)):
        raise ValueError(
            f"a window has shape {size}; expected at most {most} cells, for an x of shape {shape}"
        )
    bits = bits_of(constant)
    return Windows(size, before, footprint, mode, bits, min(min_count, math.prod(size) + 1))


@Primitive
def select_windows_grad(backend: Backend, grad: Grad, index: Fixed, weight: Fixed) -> Operand:
    grad, index = as_grad(backend, grad, "out_grad", FLOATS), as_index(backend, index)
    weight = backend.asarray(weight, "weight", FLOAT64)
    check_shape(index, "index", (*grad.shape, 2))
    check_shape(weight, "weight", grad.shape)
    x_grad = backend.empty(grad.shape, grad.dtype)
    work = backend.empty(grad.shape, FLOAT32) if is_half(grad.dtype) else x_grad
    terms = [contiguous(backend, array) for array in (grad, index, weight)]
    if grad.size and not backend.select_windows_grad(work, *terms):
        raise _position_error(backend, index, grad.size)
    if work is not x_grad:
        backend.copy(x_grad, work)
    return backend.export(x_grad)


def _position_error(backend: Backend, index: Array, size: int) -> IndexError:
    largest = int(backend.to_host(index).max())
    if largest < size:
        return IndexError("index was changed while it was being read")
    return IndexError(
        f"index holds {largest}, out of bounds for {size} elements; expected positions in "
        f"[0, {size}), or -1"
    )


def _between_pairs(xp: Namespace, x: Any, index: Any, weight: Any) -> Any:
    """The transpose of `select_windows_grad`."""
    if 0 in x.shape:
        return x
    pairs = xp.astype(index, INT64)
    found = gather(x, xp.where(pairs < 0, 0, pairs).reshape((-1,)), BROADCAST, None)
    ends = xp.where(pairs < 0, 0, found.reshape(pairs.shape))
    lower = xp.where(weight == 1, 0, ends[..., 0] * (1 - weight))
    return lower + xp.where(weight == 0, 0, ends[..., 1] * weight)


def _first_positions(xp: Namespace, index: Any) -> Any:
    """Of each array of a batch, flat in all of it, and shaped to go with `index`."""
    size, *each = index.shape[:-1]
    return (xp.arange(size, index) * math.prod(each)).reshape((size, *[1] * len(each), 1))


_pairs = declare_positions(select_windows)


@select_windows.rule("results")
def _(call: Call) -> tuple[Spec | None, ...]:
    return window_specs(call.x.shape, call.x.dtype, call.method, call.dtype, call.locates)[:3]


@select_windows.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return select_windows_grad(xp.astype(grad, call.x.dtype), *_pairs(call))


@select_windows.rule("tangent")
def _(xp: Namespace, call: Call, tangent: Any) -> Any:
    dtype = tangent.dtype if call.dtype is None else float_named(call.dtype)
    return xp.astype(_between_pairs(xp, tangent, *_pairs(call)), dtype)


@select_windows.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    where = call.where
    if where is not None:
        check_where(tuple(where.shape[1:]), tuple(call.x.shape[1:]))
        where = where.reshape(batch_shape(where.shape, len(call.size)))
    values, index, weight = select_windows.again(
        call, where=where, size=(1, *call.size), before=(0, *call.before)
    )
    if call.locates:
        index = xp.where(index < 0, index, index - _first_positions(xp, index))
    return values, index, weight


@select_windows_grad.rule("results")
def _(call: Call) -> Spec:
    return call.grad


@select_windows_grad.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return xp.astype(_between_pairs(xp, grad, call.index, call.weight), grad.dtype)


@select_windows_grad.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    index, each = xp.astype(call.index, INT64), math.prod(call.grad.shape[1:])
    # A position that is out of bounds must stay so, and not reach the next array.
    moved = xp.where(index < each, index + _first_positions(xp, index), index * call.grad.shape[0])
    return select_windows_grad(call.grad, xp.where(index < 0, index, moved), call.weight)
