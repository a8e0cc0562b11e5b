"""What the medians and quantiles share: arguments, the shapes of results, and the gradient."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgrad._arguments import as_axes, as_shape
from fastgrad._backend import Array, Backend, Selected, Selection, Shape
from fastgrad._dispatch import adaptable, backend_for, is_masked
from fastgrad._dtypes import (
    BOOL,
    BOOLS,
    FLOAT32,
    FLOAT64,
    INT64,
    ORDERED,
    check_dtype,
    is_half,
    kind,
)
from fastgrad._host import as_where, split_mask
from fastgrad._ops.arrays import contiguous
from fastgrad._ops.missing import as_nodata, check_where, nodata_bits
from fastgrad._order import interpolates
from fastgrad._shapes import reduced_shape


class Question(NamedTuple):
    """What a median or quantile function asks of each slice."""

    q: float | tuple[float, ...]  # a tuple puts an axis before the results
    method: int
    skip_nan: bool
    outputs: int  # how many of the values, the positions and the weights to return
    weighted: bool = True  # whether the gradient is a quantile's, rather than a median's


def result_dtype(dtype: np.dtype, method: int) -> np.dtype:
    dtype = check_dtype(dtype, "x", ORDERED)
    return FLOAT64 if interpolates(method) and kind(dtype) != "f" else dtype


def prepare(
    backend: Backend, x: Any, question: Question, axis: Any, where: Any, nodata: Any
) -> tuple[Array, Array | None, Selection, bool]:
    """The arguments of `Backend.select`, and whether `x` was a masked array."""
    masked, mask = type(x) is not np.ndarray and is_masked(x), None
    if masked:
        x, mask = split_mask(x)
    x = backend.asarray(x, "x")
    dtype, axes = check_dtype(x.dtype, "x", ORDERED), as_axes(axis, x.ndim)
    if where is not None:
        where = as_where(where) if isinstance(x, np.ndarray) else backend.asarray(where, "where")
        check_dtype(where.dtype, "where", BOOLS)
        check_where(where.shape, x.shape)
    if mask is not None:
        where = np.asarray(mask if where is None else mask | ~where)
    q, method, skip_nan = question[:3]
    if nodata is not None:
        nodata = as_nodata(nodata)
        skip_nan, nodata = skip_nan or nodata != nodata, nodata_bits(nodata, dtype)
    qs = q if isinstance(q, tuple) else (q,)
    return x, where, Selection(axes, qs, method, skip_nan, nodata, mask is None), masked


def allocate(
    backend: Backend, dtype: np.dtype, kept: Shape, question: Question, masked: bool
) -> Selected:
    shape = (len(question.q), *kept) if isinstance(question.q, tuple) else kept
    return Selected(
        backend.empty(shape, result_dtype(dtype, question.method)),
        backend.empty((*shape, 2), INT64) if question.outputs > 1 else None,
        backend.empty(shape, FLOAT64) if question.outputs > 2 else None,
        backend.empty(kept, BOOL) if masked else None,
    )


def deliver(backend: Backend, out: Selected, question: Question, any_empty: bool) -> Any:
    values = backend.export(out.values)
    if out.empty is not None:
        values = np.ma.MaskedArray(values, np.broadcast_to(out.empty, values.shape).copy())
    elif any_empty and kind(out.values.dtype) != "f":
        option = 'method="linear" or "midpoint"' if question.weighted else 'mode="avg"'
        raise ValueError(
            f"x has a slice with no values, and the result's dtype {out.values.dtype} has no NaN; "
            f"expected a value in every slice, an x of floats, or {option}"
        )
    if not out.values.ndim and isinstance(values, np.ndarray):
        values = values[()]
    if out.pairs is None:
        return values
    return values, *[backend.export(array) for array in out[1:3] if array is not None]


def _select(
    backend: Backend, out: Selected, x: Array, where: Array | None, selection: Selection
) -> bool:
    if out.values.size == 0:
        return False
    if x.size:
        return backend.select(out, x, where, selection)
    blank = math.nan if kind(out.values.dtype) == "f" else 0
    for array, fill in zip(out, (blank, -1, 0, 1), strict=True):
        if array is not None:
            backend.copy(array, backend.constant(fill, array.dtype))
    return True


@adaptable("x")
def order_statistics(
    x: Any, question: Question, axis: Any, keepdims: bool, where: Any, nodata: Any
) -> Any:
    backend = backend_for(x)
    x, where, selection, masked = prepare(backend, x, question, axis, where, nodata)
    kept = reduced_shape(x.shape, selection.axes, keepdims)
    out = allocate(backend, x.dtype, kept, question, masked)
    return deliver(backend, out, question, _select(backend, out, x, where, selection))


def _count_quantiles(shape: Shape, name: str, kept: list[Shape], tail: Shape, several: bool) -> int:
    """The length of an array's q axis, or 1 where it has none."""
    expected = [option + tail for option in kept]
    if shape in expected:
        return 1
    if several and shape and shape[1:] in expected:
        return shape[0]
    options = " or ".join(map(str, dict.fromkeys(expected)))
    raise ValueError(
        f"{name} has shape {shape}; expected {options}" + several * ", perhaps after an axis for q"
    )


def order_statistics_grad(
    backend: Backend, grad: Array, index: Array, weight: Array | None, x_shape: Any, axis: Any
) -> Any:
    shape = as_shape(x_shape, "x_shape")
    axes = as_axes(axis, len(shape))
    kept = [reduced_shape(shape, axes, keepdims) for keepdims in (False, True)]
    several = weight is not None
    name = "index" if several else "median_index"
    counts = {
        "out_grad": _count_quantiles(grad.shape, "out_grad", kept, (), several),
        name: _count_quantiles(index.shape, name, kept, (2,), several),
    }
    if weight is not None:
        counts["weight"] = _count_quantiles(weight.shape, "weight", kept, (), several)
        weight = contiguous(backend, weight)
    if len(set(counts.values())) > 1:
        raise ValueError(f"the axes for q have lengths {counts}; expected one length")

    x_grad = work = backend.empty(shape, grad.dtype)
    if grad.size == 0:
        backend.copy(x_grad, backend.constant(0, grad.dtype))
        return backend.export(x_grad)
    if counts[name] > 1 and is_half(grad.dtype):
        work = backend.empty(shape, FLOAT32)
    grad, index = contiguous(backend, grad), contiguous(backend, index)
    if not x_grad.size or not backend.select_grad(work, grad, index, weight, axes):
        _check_pairs(backend.to_host(index), name, math.prod(shape[a] for a in axes))
        if x_grad.size:  # the kernel stopped at a bad pair, whatever is there now
            raise IndexError(f"{name} was changed while it was being read")
    if work is not x_grad:
        backend.copy(x_grad, work)
    return backend.export(x_grad)


def _check_pairs(index: np.ndarray, name: str, length: int) -> None:
    pairs = index.reshape(-1, 2)
    bad = pairs[(pairs[:, 0] >= 0) & ((pairs < 0) | (pairs >= length)).any(axis=1)]
    if len(bad):
        raise IndexError(
            f"{name} holds the pair {tuple(bad[0].tolist())}, out of bounds for a slice of "
            f"{length} values; expected positions in [0, {length})"
        )
