"""The primitive behind the medians and the quantiles."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgrad._core.backend import Array, Backend, Selected, Selection, Shape
from fastgrad._core.dtypes import BOOL, BOOLS, FLOAT64, INT64, RANKED, check_dtype
from fastgrad._core.shapes import reduced_shape
from fastgrad._inputs import as_where, split_mask
from fastgrad._inputs.arguments import as_axes
from fastgrad._inputs.frames import Frames
from fastgrad._inputs.origins import is_masked
from fastgrad._inputs.sentinels import bits_of, matchable, nans_among
from fastgrad._ops.missing import check_where
from fastgrad._ops.primitive import (
    Axes,
    Call,
    FixedOrNone,
    Namespace,
    Nodata,
    Number,
    Operand,
    Primitive,
    Quantiles,
    Spec,
    batch_shape,
)
from fastgrad._ops.results import (
    Specs,
    allocate,
    deliver,
    fill_blank,
    fitted,
    float_named,
    no_values,
    result_dtype,
)
from fastgrad._ops.select_grad import between_pairs, select_grad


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
    if _run(backend, out, x, where, selection):
        check_lacking(out, weighted)
    return deliver(backend, out, masked)


@Primitive
def select_as(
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
    fill_value: Number,
    dtype: str | None,
) -> tuple[Operand, FixedOrNone, FixedOrNone]:
    """`select` with two more options, which its released parameters have no room for."""
    x, where, selection, masked = prepare(backend, x, where, q, axis, method, skip_nan, nodata)
    asked = selection.axes, keepdims, q_shape(q), method, weighted, locates
    specs = _specs_for(x.shape, x.dtype, *asked, dtype)
    fill = fitted(fill_value, specs[0].dtype, "fill_value")
    out = allocate(backend, specs, masked or fill is not None)
    if _run(backend, out, x, where, with_dtype(selection, dtype)):
        check_lacking(out, weighted)
    return deliver(backend, out, masked, fill)


def with_dtype(selection: Selection, name: str | None) -> Selection:
    return selection if name is None else selection._replace(dtype=float_named(name))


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
    asked: str | None = None,
) -> Specs:
    dtype, kept = check_dtype(dtype, "x", RANKED), reduced_shape(x_shape, axes, keepdims)
    shape = (*q_shape, *kept)
    return (
        Spec(shape, result_dtype(dtype, method, asked)),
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
    if type(x) is Frames:
        masked = x.masked
    else:
        if masked:
            x, mask = split_mask(x)
        x = backend.asarray(x, "x")
    dtype, axes = check_dtype(x.dtype, "x", RANKED), as_axes(axis, x.ndim)
    if where is not None:
        on_host = isinstance(x, (np.ndarray, Frames))
        where = as_where(where) if on_host else backend.asarray(where, "where")
        check_dtype(where.dtype, "where", BOOLS)
        check_where(where.shape, x.shape)
    if mask is not None:
        where = np.asarray(mask if where is None else mask | ~where)
    qs, keep, bits = q if isinstance(q, tuple) else (q,), mask is None, None
    if nodata is not None:
        sentinels = nodata if type(nodata) is tuple else (nodata,)
        held = matchable(sentinels, dtype)
        if len(held) > 1 and x.size:  # kernels skip one
            where, keep = backend.mark_skipped(x, where, keep, sentinels), False
        elif held:
            bits = bits_of(held[0])
        skip_nan = skip_nan or bool(nans_among(sentinels))
    return x, where, Selection(axes, qs, method, skip_nan, bits, keep), masked


def check_lacking(out: Selected, weighted: bool) -> None:
    """Where a slice had no values, and neither a NaN, a mask nor a `fill_value` can say so."""
    if not out.shows_gaps:
        option = 'method="linear" or "midpoint"' if weighted else 'mode="avg"'
        raise no_values("slice", out.values.dtype, option)


def _run(
    backend: Backend, out: Selected, x: Array, where: Array | None, selection: Selection
) -> bool:
    if out.values.size == 0:
        return False
    if x.size:
        return backend.select(out, x, where, selection)
    fill_blank(backend, out)
    return True


@select.rule("results")
@select_as.rule("results")
def _(call: Call) -> tuple[Spec | None, ...]:
    asked = call.keepdims, q_shape(call.q), call.method, call.weighted, call.locates
    shape, dtype = call.x
    return result_specs(
        shape, dtype, as_axes(call.axis, len(shape)), *asked, getattr(call, "dtype", None)
    )[:3]


def _is_weighted(call: Call) -> bool:
    return getattr(call, "weighted", True)


def declare_positions(primitive: Primitive) -> Callable[[Call], tuple[Any, Any]]:
    """For one whose derivatives need only what it `locates`. Returns how a rule gets at that."""

    @primitive.rule("for_gradient")
    def _(call: Call) -> dict[str, Any]:
        return {"locates": True}

    @primitive.rule("keeps")
    def _(call: Call) -> list[str]:
        return [] if call.locates else list(primitive.arrays)

    def pairs(call: Call) -> tuple[Any, Any]:
        """Under a transform, an array can have a derivative although it did not say so."""
        _, index, weight = call.found if call.locates else primitive.again(call, locates=True)
        return index, weight if _is_weighted(call) else None

    return pairs


def declare_derivatives(primitive: Primitive) -> None:
    """For one that gives a result for each `q` and slice, which lies between two positions."""
    pairs = declare_positions(primitive)

    @primitive.rule("gradient")
    def _(xp: Namespace, call: Call, grad: Any) -> Any:
        return select_grad(xp.astype(grad, call.x.dtype), *pairs(call), call.x.shape, call.axis)

    @primitive.rule("tangent")
    def _(xp: Namespace, call: Call, tangent: Any) -> Any:
        index, weight = pairs(call)
        if name := getattr(call, "dtype", None):
            tangent = xp.astype(tangent, float_named(name))
        return between_pairs(xp, tangent, index, weight, call.axis).reshape(index.shape[:-1])


declare_derivatives(select)
declare_derivatives(select_as)


def batched_slices(call: Call) -> dict[str, Any]:
    """`where` and `axis`, for an `x` and a `where` that have one more leading axis."""
    rank, where = len(call.x.shape) - 1, call.where
    if where is not None:
        check_where(tuple(where.shape[1:]), tuple(call.x.shape[1:]))
        where = where.reshape(batch_shape(where.shape, rank))
    return {"where": where, "axis": [1 + axis for axis in as_axes(call.axis, rank)]}


def batch_before_q(xp: Namespace, call: Call, found: Any) -> Any:
    if not isinstance(call.q, tuple):
        return found
    wanted = 1 + call.locates + (call.locates and _is_weighted(call))
    return (*[xp.moveaxis(result, 1, 0) for result in found[:wanted]], *found[wanted:])


@select.rule("batched")
@select_as.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    primitive = select_as if hasattr(call, "dtype") else select
    return batch_before_q(xp, call, primitive.again(call, **batched_slices(call)))
