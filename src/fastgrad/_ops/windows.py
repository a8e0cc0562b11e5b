"""The primitives behind the filters, the moving statistics and their gradient."""

import functools
import math
from typing import Any

import numpy as np

from fastgrad._core import dtypes
from fastgrad._core.backend import BROADCAST, Backend
from fastgrad._core.records import Array, Fixed, Grad, Operand, Request, Shape, Source, Windows
from fastgrad._inputs.options import cast_option
from fastgrad._inputs.sentinels import bits_of
from fastgrad._inputs.sources import check_where, read_source
from fastgrad._math.positions import CONSTANT, SHRINK
from fastgrad._math.statistics import QUANTILE
from fastgrad._ops.arrays import as_grad, as_index, check_shape, contiguous
from fastgrad._ops.gathers import gather
from fastgrad._ops.medians import declare_positions
from fastgrad._ops.primitive import Call, Namespace, OfStatistic, Primitive, batch_shape
from fastgrad._ops.results import allocate, declare_results, deliver


def _select_windows(
    backend: Backend, source: Source, request: Request, windows: Windows
) -> tuple[Any, ...]:
    x, where, selection, masked = read_source(backend, source, request)
    # The kernels apply `min_count` themselves, and count a short window as empty.
    each = request if request.min_count == 1 else request._replace(min_count=1)
    out = allocate(backend, QUANTILE, x.shape, x.dtype, each, masked)
    windows = fit_windows(x.shape, x.dtype, *windows)
    least = min(request.min_count, math.prod(windows.size) + 1)
    selection = selection._replace(min_count=least)
    any_empty = x.size > 0 and backend.select_windows(out.selected, x, where, windows, selection)
    return deliver(backend, out, any_empty, "window")


_TAKES = "x where q size before footprint mode cval method min_count nodata fill_value dtype"
select_windows = OfStatistic(_select_windows, QUANTILE, f"{_TAKES} return_index", q=float)


@functools.lru_cache(64, typed=True)
def fit_windows(
    shape: Shape, dtype: np.dtype, size: Shape, before: Shape, footprint: str, mode: int, cval: Any
) -> Windows:
    """Check the fields of `Windows` against an `x`, and return them as a back end takes them."""
    constant: Any = cast_option(cval, dtypes.check_dtype(dtype, "x", dtypes.RANKED), "cval")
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
    return Windows(size, before, footprint, mode, bits_of(constant))


@Primitive
def select_windows_grad(backend: Backend, grad: Grad, index: Fixed, weight: Fixed) -> Operand:
    grad, index = as_grad(backend, grad, "out_grad", dtypes.FLOATS), as_index(backend, index)
    weight = backend.asarray(weight, "weight", dtypes.FLOAT64)
    check_shape(index, "index", (*grad.shape, 2))
    check_shape(weight, "weight", grad.shape)
    x_grad = backend.empty(grad.shape, grad.dtype)
    work = backend.empty(grad.shape, dtypes.FLOAT32) if dtypes.is_half(grad.dtype) else x_grad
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
    """This is the transpose of `select_windows_grad`."""
    if 0 in x.shape:
        return x
    pairs = xp.astype(index, dtypes.INT64)
    found = gather(x, xp.where(pairs < 0, 0, pairs).reshape((-1,)), BROADCAST, None)
    ends = xp.where(pairs < 0, 0, found.reshape(pairs.shape))
    lower = xp.where(weight == 1, 0, ends[..., 0] * (1 - weight))
    return lower + xp.where(weight == 0, 0, ends[..., 1] * weight)


def _first_positions(xp: Namespace, index: Any) -> Any:
    """Return where each array of a batch starts in all of it, shaped to go with `index`."""
    size, *each = index.shape[:-1]
    return (xp.arange(size, index) * math.prod(each)).reshape((size, *[1] * len(each), 1))


_pairs = declare_positions(select_windows)


declare_results(select_windows, lambda call: call.x.shape)


@select_windows.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return select_windows_grad(xp.astype(grad, call.x.dtype), *_pairs(call))


@select_windows.rule("tangent")
def _(xp: Namespace, call: Call, tangent: Any) -> Any:
    dtype = tangent.dtype if call.dtype is None else dtypes.dtype_named(call.dtype)
    return xp.astype(_between_pairs(xp, tangent, *_pairs(call)), dtype)


@select_windows.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    where = call.where
    if where is not None:
        check_where(tuple(where.shape[1:]), tuple(call.x.shape[1:]))
        where = where.reshape(batch_shape(where.shape, len(call.size)))
    window = {"size": (1, *call.size), "before": (0, *call.before)}
    values, index, *others = select_windows.again(call, where=where, **window)
    if call.return_index:
        index = xp.where(index < 0, index, index - _first_positions(xp, index))
    return values, index, *others


@select_windows_grad.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return xp.astype(_between_pairs(xp, grad, call.index, call.weight), grad.dtype)


@select_windows_grad.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    index, each = xp.astype(call.index, dtypes.INT64), math.prod(call.grad.shape[1:])
    # A position that is out of bounds must stay so, and not reach the next array.
    moved = xp.where(index < each, index + _first_positions(xp, index), index * call.grad.shape[0])
    return select_windows_grad(call.grad, xp.where(index < 0, index, moved), call.weight)
