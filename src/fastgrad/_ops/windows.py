"""The primitives behind the filters, the moving statistics and their gradient."""

import functools
import math
from typing import Any

import numpy as np

from fastgrad._core import dtypes
from fastgrad._core.backend import BROADCAST, Backend
from fastgrad._core.records import (
    Array,
    Fixed,
    Grad,
    Operand,
    Request,
    Shape,
    ShapeOrNone,
    Source,
    Spec,
    Windows,
)
from fastgrad._inputs.options import cast_option
from fastgrad._inputs.sentinels import bits_of
from fastgrad._inputs.sources import read_source
from fastgrad._math.positions import CONSTANT, SHRINK
from fastgrad._math.statistics import QUANTILE
from fastgrad._ops.arrays import as_grad, as_index, check_shape, clone, contiguous
from fastgrad._ops.gathers import gather
from fastgrad._ops.medians import declare_positions
from fastgrad._ops.primitive import Call, Namespace, OfStatistic, Primitive
from fastgrad._ops.results import allocate, batched_where, declare_results, deliver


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
def select_windows_grad(
    backend: Backend,
    grad: Grad,
    index: Fixed,
    weight: Fixed,
    x_shape: ShapeOrNone = None,
    several: bool = False,
) -> Operand:
    """If each result has `several` pairs, they lie along one more axis."""
    grad, index = as_grad(backend, grad, "out_grad", dtypes.FLOATS), as_index(backend, index)
    weight, shape = backend.asarray(weight, "weight", dtypes.FLOAT64), _x_shape(grad, x_shape)
    if several:
        check_shape(grad, "out_grad", weight.shape[:-1])
        grad = clone(backend, grad[..., None], weight.shape)
    check_shape(index, "index", (*grad.shape, 2))
    check_shape(weight, "weight", grad.shape)
    x_grad = backend.empty(shape, grad.dtype)
    work = backend.empty(shape, dtypes.FLOAT32) if dtypes.is_half(grad.dtype) else x_grad
    terms = [contiguous(backend, array) for array in (grad, index, weight)]
    if not grad.size:
        backend.copy(work, backend.constant(0, work.dtype))
    elif not backend.select_windows_grad(work, *terms):
        raise _position_error(backend, index, x_grad.size)
    if work is not x_grad:
        backend.copy(x_grad, work)
    return backend.export(x_grad)


def _x_shape(grad: Any, given: Any) -> Shape:
    """An axis for `q` may come before those of `x`."""
    shape = tuple(grad.shape if given is None else given)
    if shape not in (tuple(grad.shape), tuple(grad.shape[1:])):
        raise ValueError(
            f"x_shape is {shape}; expected that of out_grad, {tuple(grad.shape)}, less an axis of q"
        )
    return shape


def _position_error(backend: Backend, index: Array, size: int) -> IndexError:
    largest = int(backend.to_host(index).max())
    if largest < size:
        return IndexError("index was changed while it was being read")
    return IndexError(
        f"index holds {largest}, out of bounds for {size} elements; expected positions in "
        f"[0, {size}), or -1"
    )


def _between_pairs(xp: Namespace, x: Any, index: Any, weight: Any, several: bool) -> Any:
    """This is the transpose of `select_windows_grad`."""
    if 0 in weight.shape:
        shares = weight
    else:
        pairs = xp.astype(index, dtypes.INT64)
        found = gather(x, xp.where(pairs < 0, 0, pairs).reshape((-1,)), BROADCAST, None)
        ends = xp.where(pairs < 0, 0, found.reshape(pairs.shape))
        lower = xp.where(weight == 1, 0, ends[..., 0] * (1 - weight))
        shares = lower + xp.where(weight == 0, 0, ends[..., 1] * weight)
    return shares.sum(-1) if several else shares


def _first_positions(xp: Namespace, index: Any, each: int) -> Any:
    """Return where each array of a batch starts in all of it, shaped to go with `index`."""
    return (xp.arange(index.shape[0], index) * each).reshape(
        (index.shape[0], *[1] * (len(index.shape) - 1))
    )


def in_own_array(xp: Namespace, call: Call, found: Any) -> Any:
    """Make the positions of a batch's results flat in each of its arrays."""
    values, index, *others = found
    if call.return_index:
        starts = _first_positions(xp, index, math.prod(call.x.shape[1:]))
        index = xp.where(index < 0, index, index - starts)
    return values, index, *others


def declare_windows(primitive: OfStatistic) -> None:
    """Give it the rules of a statistic with a result for each entry, and positions flat in `x`."""
    pairs, several = declare_positions(primitive), primitive.statistic is not QUANTILE
    declare_results(primitive, lambda call: call.x.shape)

    @primitive.rule("gradient")
    def _(xp: Namespace, call: Call, grad: Any) -> Any:
        return select_windows_grad(xp.astype(grad, call.x.dtype), *pairs(call), None, several)

    @primitive.rule("tangent")
    def _(xp: Namespace, call: Call, tangent: Any) -> Any:
        asked = getattr(call, "dtype", None)
        dtype = tangent.dtype if asked is None else dtypes.dtype_named(asked)
        return xp.astype(_between_pairs(xp, tangent, *pairs(call), several), dtype)


declare_windows(select_windows)


@select_windows.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    window = {"size": (1, *call.size), "before": (0, *call.before)}
    return in_own_array(xp, call, select_windows.again(call, where=batched_where(call), **window))


@select_windows_grad.rule("results")
def _(call: Call) -> Spec:
    return Spec(_x_shape(call.grad, call.x_shape), call.grad.dtype)


@select_windows_grad.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return xp.astype(_between_pairs(xp, grad, call.index, call.weight, call.several), grad.dtype)


@select_windows_grad.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    size, *own = call.grad.shape
    shape = _x_shape(Spec(tuple(own), call.grad.dtype), call.x_shape)
    index, each = xp.astype(call.index, dtypes.INT64), math.prod(shape)
    # A position that is out of bounds must stay so, and not reach the next array.
    moved = xp.where(index < each, index + _first_positions(xp, index, each), index * size)
    arrays = [call.grad, xp.where(index < 0, index, moved), call.weight]
    if len(shape) < len(own):
        arrays = [xp.moveaxis(array, 0, 1) for array in arrays]
    return select_windows_grad(
        *arrays, None if call.x_shape is None else (size, *shape), call.several
    )
