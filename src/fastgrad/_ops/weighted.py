"""The primitive behind the quantiles with `weights`."""

from typing import Any

from fastgrad._core.backend import Backend, Shape
from fastgrad._core.dtypes import ORDERED, check_dtype
from fastgrad._inputs.arguments import as_axes, listed_axes
from fastgrad._math.order import INVERTED
from fastgrad._ops.primitive import (
    Axes,
    Call,
    Fixed,
    FixedOrNone,
    Namespace,
    Nodata,
    Number,
    Operand,
    Primitive,
    Quantiles,
    Spec,
)
from fastgrad._ops.results import Specs, allocate, deliver, fill_blank, fitted, no_values
from fastgrad._ops.select import (
    batch_before_q,
    batched_slices,
    declare_derivatives,
    prepare,
    q_shape,
    result_specs,
    with_dtype,
)


@Primitive
def select_weighted(
    backend: Backend,
    x: Operand,
    weights: Fixed,
    where: FixedOrNone,
    q: Quantiles,
    axis: Axes,
    keepdims: bool,
    skip_nan: bool,
    nodata: Nodata,
    fill_value: Number,
    dtype: str | None,
    locates: bool,
) -> tuple[Operand, FixedOrNone, FixedOrNone]:
    """The results; and if it `locates`, their pairs of equal positions, and shares of 0."""
    x, where, selection, masked = prepare(backend, x, where, q, axis, INVERTED, skip_nan, nodata)
    weights = backend.asarray(weights, "weights")
    check_dtype(weights.dtype, "weights", ORDERED)
    order, shape = lining_up(weights.shape, x.shape, axis)
    specs = weighted_specs(x, axis, keepdims, q, dtype, locates)
    fill = fitted(fill_value, specs[0].dtype, "fill_value")
    out = allocate(backend, specs, masked or fill is not None)
    lacking = out.values.size > 0
    if x.size and out.values.size:
        weights = weights.transpose(order).reshape(shape)
        lacking = backend.select_weighted(out, x, where, with_dtype(selection, dtype), weights)
    else:
        fill_blank(backend, out)
    if lacking and not out.shows_gaps:
        raise no_values("slice", out.values.dtype, "a float dtype")
    return deliver(backend, out, masked, fill)


def lining_up(shape: Shape, x_shape: Shape, axis: Axes) -> tuple[Shape, Shape]:
    """How to transpose weights of this shape, and then reshape them, to broadcast to `x`."""
    rank = len(x_shape)
    if shape == x_shape:
        return tuple(range(rank)), shape
    listed = listed_axes(axis, rank)
    if shape != (expected := tuple([x_shape[a] for a in listed])):
        options = " or ".join(map(str, dict.fromkeys([x_shape, expected])))
        raise ValueError(
            f"weights has shape {shape}; expected that of x or of its reduced axes, {options}"
        )
    order = tuple([listed.index(a) for a in sorted(listed)])
    return order, tuple([n if a in listed else 1 for a, n in enumerate(x_shape)])


def weighted_specs(
    x: Any, axis: Axes, keepdims: bool, q: Quantiles, dtype: str | None, locates: bool
) -> Specs:
    axes = as_axes(axis, len(x.shape))
    return result_specs(
        x.shape, x.dtype, axes, keepdims, q_shape(q), INVERTED, True, locates, dtype
    )


declare_derivatives(select_weighted)


@select_weighted.rule("results")
def _(call: Call) -> tuple[Spec | None, ...]:
    return weighted_specs(call.x, call.axis, call.keepdims, call.q, call.dtype, call.locates)[:3]


@select_weighted.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    size, *each = call.weights.shape
    order, shape = lining_up(tuple(each), tuple(call.x.shape[1:]), call.axis)
    moved = xp.moveaxis(call.weights, [1 + a for a in order], [*range(1, 1 + len(order))])
    weights = xp.broadcast_to(moved.reshape((size, *shape)), call.x.shape)
    return batch_before_q(
        xp, call, select_weighted.again(call, weights=weights, **batched_slices(call))
    )
