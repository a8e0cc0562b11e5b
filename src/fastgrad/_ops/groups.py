"""The primitives behind the grouped quantiles and their gradient."""

import math
from typing import Any

import numpy as np

from fastgrad._core.backend import Array, Backend, Groups, Shape
from fastgrad._core.dtypes import FLOAT64, FLOATS, INT64
from fastgrad._core.shapes import reduced_shape
from fastgrad._inputs.arguments import as_axes
from fastgrad._ops.arrays import as_grad, as_index, check_shape, contiguous, reshape
from fastgrad._ops.primitive import (
    Axes,
    Call,
    Fixed,
    FixedOrNone,
    Grad,
    Namespace,
    Nodata,
    Number,
    Operand,
    Primitive,
    Quantiles,
    Spec,
)
from fastgrad._ops.results import (
    Specs,
    allocate,
    deliver,
    fill_blank,
    fitted,
    float_named,
    no_values,
)
from fastgrad._ops.select import (
    batched_slices,
    declare_positions,
    prepare,
    q_shape,
    result_specs,
    with_dtype,
)
from fastgrad._ops.select_grad import between_pairs, share_between_pairs


@Primitive
def select_groups(
    backend: Backend,
    x: Operand,
    labels: Fixed,
    where: FixedOrNone,
    q: Quantiles,
    axis: Axes,
    num_groups: int,
    method: int,
    nodata: Nodata,
    fill_value: Number,
    dtype: str | None,
    locates: bool,
) -> tuple[Operand, FixedOrNone, FixedOrNone]:
    """The results, and if it `locates` their positions and weights."""
    x, where, selection, masked = prepare(backend, x, where, q, axis, method, True, nodata)
    labels = as_index(backend, labels, "labels")
    check_labels(labels.shape, x.shape, grouped_axes(axis, x.ndim))
    shape = grouped_shape(x.shape, selection.axes, num_groups)
    specs = group_specs(shape, x.dtype, q, method, dtype, locates)
    fill = fitted(fill_value, specs[0].dtype, "fill_value")
    out = allocate(backend, specs, masked or fill is not None)
    groups = Groups(contiguous(backend, labels).reshape((labels.size,)), num_groups)
    lacking = out.values.size > 0
    if x.size and out.values.size:
        lacking = backend.select_groups(out, x, where, with_dtype(selection, dtype), groups)
    elif labels.size and (largest := int(backend.to_host(labels).max())) >= num_groups:
        raise groups.too_large(largest)
    else:
        fill_blank(backend, out)
    if lacking and not out.shows_gaps:
        raise no_values("group", out.values.dtype, "a float dtype")
    return deliver(backend, out, masked, fill)


def grouped_axes(axis: Axes, rank: int) -> Shape:
    if not (axes := as_axes(axis, rank)):
        raise ValueError(f"axis is {axis!r}, for an x of {rank} axes; expected an axis to group")
    return axes


def check_labels(shape: Shape, x_shape: Shape, axes: Shape) -> None:
    expected = tuple([x_shape[axis] for axis in axes])
    if tuple(shape) != expected:
        raise ValueError(f"labels has shape {shape}; expected that of the reduced axes, {expected}")


def grouped_shape(x_shape: Shape, axes: Shape, num_groups: int) -> Shape:
    kept = reduced_shape(x_shape, axes, False)
    return *kept[: axes[0]], num_groups, *kept[axes[0] :]


def group_specs(
    shape: Shape, of_x: np.dtype, q: Quantiles, method: int, dtype: str | None, locates: bool
) -> Specs:
    return result_specs(shape, of_x, (), False, q_shape(q), method, True, locates, dtype)


def _group_axis(grad: Shape, x_shape: Shape, axes: Shape) -> int:
    """That of an array of results, whose shape it checks."""
    lead = len(grad) - (len(x_shape) - len(axes) + 1)
    if lead in (0, 1) and grad[lead:] == grouped_shape(x_shape, axes, grad[lead + axes[0]]):
        return lead + axes[0]
    expected = ", ".join(str(n).replace("-1", "groups") for n in grouped_shape(x_shape, axes, -1))
    raise ValueError(
        f"out_grad has shape {grad}; expected ({expected}), perhaps after an axis for q"
    )


@Primitive
def select_groups_grad(
    backend: Backend, grad: Grad, index: Fixed, weight: Fixed, shape: Shape, axis: Axes
) -> Operand:
    """To the gradient of a slice, each group is as one more `q`."""
    grad, index = as_grad(backend, grad, "out_grad", FLOATS), as_index(backend, index)
    weight, axes = backend.asarray(weight, "weight", FLOAT64), grouped_axes(axis, len(shape))
    at = _group_axis(grad.shape, shape, axes)
    check_shape(index, "index", (*grad.shape, 2))
    check_shape(weight, "weight", grad.shape)
    quantiles = math.prod(grad.shape[: at - axes[0]])
    sections = (
        quantiles,
        math.prod(shape[: axes[0]]),
        grad.shape[at],
        math.prod(grad.shape[at + 1 :]),
    )

    def groups_first(array: Array, *tail: int) -> Array:
        array = reshape(backend, array, (*sections, *tail))
        return array.transpose((0, 2, 1, *range(3, array.ndim)))

    terms = groups_first(grad), groups_first(index, 2), groups_first(weight)
    return share_between_pairs(backend, *terms, shape, axes, quantiles)


def _between_pairs(xp: Namespace, x: Any, index: Any, weight: Any, axis: Axes) -> Any:
    """The transpose of `select_groups_grad`."""
    axes = grouped_axes(axis, len(x.shape))
    at = _group_axis(tuple(weight.shape), tuple(x.shape), axes)
    index, weight = xp.moveaxis(index, at, 0), xp.moveaxis(weight, at, 0)
    return xp.moveaxis(between_pairs(xp, x, index, weight, axis).reshape(weight.shape), 0, at)


def _joined(xp: Namespace, numbers: Any, each: int) -> Any:
    """Labels or positions under `each`, as those of a whole batch. Bad ones stay bad."""
    numbers, size = xp.astype(numbers, INT64), numbers.shape[0]
    first = (xp.arange(size, numbers) * each).reshape((size, *[1] * (len(numbers.shape) - 1)))
    return xp.where(numbers < 0, numbers, xp.where(numbers < each, numbers + first, size * each))


_pairs = declare_positions(select_groups)


@select_groups.rule("results")
def _(call: Call) -> tuple[Spec | None, ...]:
    axes = grouped_axes(call.axis, len(call.x.shape))
    check_labels(call.labels.shape, call.x.shape, axes)
    shape = grouped_shape(call.x.shape, axes, call.num_groups)
    return group_specs(shape, call.x.dtype, call.q, call.method, call.dtype, call.locates)[:3]


@select_groups.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    grad = xp.astype(grad, call.x.dtype)
    return select_groups_grad(grad, *_pairs(call), call.x.shape, call.axis)


@select_groups.rule("tangent")
def _(xp: Namespace, call: Call, tangent: Any) -> Any:
    if call.dtype is not None:
        tangent = xp.astype(tangent, float_named(call.dtype))
    return _between_pairs(xp, tangent, *_pairs(call), call.axis)


@select_groups.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    """The batch is reduced too, and each of its arrays has groups of its own."""
    size, groups, slices = call.x.shape[0], call.num_groups, batched_slices(call)
    axes, lead = slices["axis"], len(q_shape(call.q))
    joined = {"labels": _joined(xp, call.labels, groups), "num_groups": size * groups}
    values, index, weight = select_groups.again(
        call, **joined, where=slices["where"], axis=[0, *axes]
    )

    def batch_first(found: Any) -> Any:
        found = found.reshape((*found.shape[:lead], size, groups, *found.shape[lead + 1 :]))
        return xp.moveaxis(found, (lead, lead + 1), (0, lead + axes[0]))

    if call.locates:
        length = math.prod(call.labels.shape[1:])
        index = batch_first(xp.where(index < 0, index, index % max(length, 1)))
        weight = batch_first(weight)
    return batch_first(values), index, weight


@select_groups_grad.rule("results")
def _(call: Call) -> Spec:
    return Spec(call.shape, call.grad.dtype)


@select_groups_grad.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return _between_pairs(xp, grad, call.index, call.weight, call.axis)


@select_groups_grad.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    size, axes = call.grad.shape[0], grouped_axes(call.axis, len(call.shape))
    lead = _group_axis(tuple(call.grad.shape[1:]), call.shape, axes) - axes[0]
    terms = [xp.moveaxis(array, 0, lead) for array in (call.grad, call.index, call.weight)]
    return select_groups_grad(*terms, (size, *call.shape), [1 + axis for axis in axes])
