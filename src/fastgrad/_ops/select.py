"""The primitive behind the medians and the quantiles."""

import functools
import math
from typing import Any

import numpy as np

from fastgrad._core.arguments import as_axes
from fastgrad._core.backend import Array, Backend, Selected, Selection, Shape
from fastgrad._core.dtypes import BOOL, BOOLS, FLOAT64, INT64, ORDERED, check_dtype, kind
from fastgrad._core.order import interpolates
from fastgrad._core.origins import is_masked
from fastgrad._core.shapes import reduced_shape
from fastgrad._host import as_where, split_mask
from fastgrad._ops.missing import as_nodata, check_where, nodata_bits
from fastgrad._ops.primitive import (
    Axes,
    Call,
    FixedOrNone,
    Namespace,
    Nodata,
    Operand,
    Primitive,
    Quantiles,
    Spec,
    batch_shape,
)
from fastgrad._ops.select_grad import between_pairs, select_grad

Specs = tuple[Spec, Spec | None, Spec | None, Spec]


@Primitive
def select(
    backend: Backend,
    x: Operand,
    where: FixedOrNone,
    q: Quantiles,
    axis: Axes,
    keepdims: bool,
    method: int,
    skip_nan: bool,
    nodata: Nodata,
    weighted: bool,
    locates: bool,
) -> tuple[Operand, FixedOrNone, FixedOrNone]:
    """The results, their positions if it `locates`, and their weights if it is also `weighted`.

    A quantile's gradient is weighted, and a median's is not.
    """
    x, where, selection, masked = prepare(backend, x, where, q, axis, method, skip_nan, nodata)
    axes = selection.axes
    specs = _specs_for(x.shape, x.dtype, axes, keepdims, q_shape(q), method, weighted, locates)
    out = allocate(backend, specs, masked)
    if x.size and out.values.size:
        return deliver(backend, out, weighted, backend.select(out, x, where, selection))
    return deliver(backend, out, weighted, _fill_blanks(backend, out))


def q_shape(q: Quantiles) -> Shape:
    return (len(q),) if isinstance(q, tuple) else ()


def result_specs(
    x_shape: Shape,
    dtype: np.dtype,
    axes: Shape,
    keepdims: bool,
    q_shape: Shape,
    method: int,
    weighted: bool,
    locates: bool,
) -> Specs:
    """Those of `Selected`."""
    dtype, kept = check_dtype(dtype, "x", ORDERED), reduced_shape(x_shape, axes, keepdims)
    shape = (*q_shape, *kept)
    return (
        Spec(shape, FLOAT64 if interpolates(method) and kind(dtype) != "f" else dtype),
        Spec((*shape, 2), INT64) if locates else None,
        Spec(shape, FLOAT64) if locates and weighted else None,
        Spec(kept, BOOL),
    )


_specs_for = functools.lru_cache(256)(result_specs)


def prepare(
    backend: Backend,
    x: Any,
    where: Any,
    q: Quantiles,
    axis: Axes,
    method: int,
    skip_nan: bool,
    nodata: Nodata,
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
    if nodata is not None:
        nodata = as_nodata(nodata)
        skip_nan, nodata = skip_nan or nodata != nodata, nodata_bits(nodata, dtype)
    qs = q if isinstance(q, tuple) else (q,)
    return x, where, Selection(axes, qs, method, skip_nan, nodata, mask is None), masked


def allocate(backend: Backend, specs: Specs, masked: bool) -> Selected:
    values, pairs, weight, empty = specs
    return Selected(
        backend.empty(values.shape, values.dtype),
        pairs and backend.empty(*pairs),
        weight and backend.empty(*weight),
        backend.empty(*empty) if masked else None,
    )


def deliver(backend: Backend, out: Selected, weighted: bool, any_empty: bool) -> Any:
    values = backend.export(out.values)
    if out.empty is not None:
        values = np.ma.MaskedArray(values, np.broadcast_to(out.empty, values.shape).copy())
    elif any_empty and kind(out.values.dtype) != "f":
        option = 'method="linear" or "midpoint"' if weighted else 'mode="avg"'
        raise ValueError(
            f"x has a slice with no values, and the result's dtype {out.values.dtype} has no NaN; "
            f"expected a value in every slice, an x of floats, or {option}"
        )
    if not out.values.ndim and isinstance(values, np.ndarray):
        values = values[()]
    pairs = None if out.pairs is None else backend.export(out.pairs)
    return values, pairs, None if out.weight is None else backend.export(out.weight)


def _fill_blanks(backend: Backend, out: Selected) -> bool:
    if out.values.size == 0:
        return False
    blank = math.nan if kind(out.values.dtype) == "f" else 0
    for array, fill in zip(out, (blank, -1, 0, 1), strict=True):
        if array is not None:
            backend.copy(array, backend.constant(fill, array.dtype))
    return True


@select.rule("results")
def _(call: Call) -> tuple[Spec | None, ...]:
    asked = call.keepdims, q_shape(call.q), call.method, call.weighted, call.locates
    shape, dtype = call.x
    return result_specs(shape, dtype, as_axes(call.axis, len(shape)), *asked)[:3]


@select.rule("for_gradient")
def _(call: Call) -> dict[str, Any]:
    return {"locates": True}


@select.rule("keeps")
def _(call: Call) -> list[str]:
    return [] if call.locates else ["x", "where"]


def _again(call: Call, x: Any, where: Any, axis: Any, locates: bool) -> tuple[Any, Any, Any]:
    options = call.keepdims, call.method, call.skip_nan, call.nodata, call.weighted
    return select(x, where, call.q, axis, *options, locates)


def _pairs(call: Call) -> tuple[Any, Any]:
    """Under a transform, an array can turn out to have a derivative although it did not say so."""
    _, index, weight = (
        call.found if call.locates else _again(call, call.x, call.where, call.axis, True)
    )
    return index, weight if call.weighted else None


@select.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return select_grad(grad, *_pairs(call), call.x.shape, call.axis)


@select.rule("tangent")
def _(xp: Namespace, call: Call, tangent: Any) -> Any:
    index, weight = _pairs(call)
    return between_pairs(xp, tangent, index, weight, call.axis).reshape(index.shape[:-1])


@select.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    rank, where = len(call.x.shape) - 1, call.where
    if where is not None:
        check_where(tuple(where.shape[1:]), tuple(call.x.shape[1:]))
        where = where.reshape(batch_shape(where.shape, rank))
    axes = [1 + axis for axis in as_axes(call.axis, rank)]
    found = _again(call, call.x, where, axes, call.locates)
    if not isinstance(call.q, tuple):
        return found
    wanted = 1 + call.locates + (call.locates and call.weighted)
    return (*[xp.moveaxis(result, 1, 0) for result in found[:wanted]], *found[wanted:])
