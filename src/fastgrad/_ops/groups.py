"""The primitives behind the grouped quantiles and their gradient."""

import math
from typing import Any

from fastgrad._core.backend import Backend, Groups
from fastgrad._core.dtypes import FLOAT64, FLOATS, INT64
from fastgrad._core.records import Array, Axes, Fixed, Grad, Operand, Request, Shape, Source
from fastgrad._core.sections import around
from fastgrad._core.shapes import reduced_shape
from fastgrad._inputs.arguments import as_axes
from fastgrad._inputs.sources import read_source
from fastgrad._math.statistics import QUANTILE
from fastgrad._ops import medians, results
from fastgrad._ops.arrays import as_grad, as_index, check_shape, contiguous, reshape
from fastgrad._ops.primitive import Call, Namespace, OfStatistic, Primitive


def _select_groups(backend: Backend, source: Source, request: Request) -> tuple[Any, ...]:
    x, where, selection, masked = read_source(backend, source, request)
    labels, number = as_index(backend, source.labels, "labels"), request.num_groups
    check_labels(labels.shape, x.shape, grouped_axes(request.axis, x.ndim))
    shape = grouped_shape(x.shape, selection.axes, number)
    out = results.allocate(backend, QUANTILE, shape, x.dtype, request, masked)
    selected = out.selected
    groups = Groups(contiguous(backend, labels).reshape((labels.size,)), number)
    if x.size and selected.values.size:
        any_empty = backend.select_groups(selected, x, where, selection, groups)
    elif labels.size and (largest := int(backend.to_host(labels).max())) >= number:
        raise groups.too_large(largest)
    else:
        any_empty = results.fill_blank(backend, out)
    if request.return_count and x.size and not selection.q:
        arguments = x, where, selection, groups
        out.arrays[-1] = results.count_values(backend, backend.select_groups, shape, *arguments)
    return results.deliver(backend, out, any_empty, "group")


_TAKES = "x labels where q axis num_groups method nodata fill_value dtype return_index"
select_groups = OfStatistic(_select_groups, QUANTILE, _TAKES, later="min_count return_count")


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


def _group_axis(grad: Shape, x_shape: Shape, axes: Shape) -> int:
    """Check the shape of an array of results, and return the place of its axis of groups."""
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
    sections = quantiles, math.prod(shape[: axes[0]]), *around(grad.shape, at, at + 1)[1:]

    def groups_first(array: Array, *tail: int) -> Array:
        array = reshape(backend, array, (*sections, *tail))
        return array.transpose((0, 2, 1, *range(3, array.ndim)))

    terms = groups_first(grad), groups_first(index, 2), groups_first(weight)
    return medians.share_between_pairs(backend, *terms, shape, axes, quantiles)


def _between_pairs(xp: Namespace, x: Any, index: Any, weight: Any, axis: Axes) -> Any:
    """This is the transpose of `select_groups_grad`."""
    axes = grouped_axes(axis, len(x.shape))
    at = _group_axis(tuple(weight.shape), tuple(x.shape), axes)
    index, weight = xp.moveaxis(index, at, 0), xp.moveaxis(weight, at, 0)
    return xp.moveaxis(
        medians.between_pairs(xp, x, index, weight, axis).reshape(weight.shape), 0, at
    )


def _joined(xp: Namespace, numbers: Any, each: int) -> Any:
    """Labels or positions under `each`, as those of a whole batch. Bad ones stay bad."""
    numbers, size = xp.astype(numbers, INT64), numbers.shape[0]
    first = (xp.arange(size, numbers) * each).reshape((size, *[1] * (len(numbers.shape) - 1)))
    return xp.where(numbers < 0, numbers, xp.where(numbers < each, numbers + first, size * each))


_pairs = medians.declare_positions(select_groups)


def _shape_of_groups(call: Call) -> Shape:
    axes = grouped_axes(call.axis, len(call.x.shape))
    check_labels(call.labels.shape, call.x.shape, axes)
    return grouped_shape(call.x.shape, axes, call.num_groups)


results.declare_results(select_groups, _shape_of_groups)


@select_groups.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    grad = xp.astype(grad, call.x.dtype)
    return select_groups_grad(grad, *_pairs(call), call.x.shape, call.axis)


@select_groups.rule("tangent")
def _(xp: Namespace, call: Call, tangent: Any) -> Any:
    return _between_pairs(xp, medians.in_dtype_asked(xp, call, tangent), *_pairs(call), call.axis)


@select_groups.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    """The batch is reduced too, and each of its arrays has groups of its own."""
    size, groups, slices = call.x.shape[0], call.num_groups, results.batched_slices(call)
    axes, lead = slices["axis"], len(results.q_shape(call.q))
    joined = {"labels": _joined(xp, call.labels, groups), "num_groups": size * groups}
    found = select_groups.again(call, **joined, where=slices["where"], axis=[0, *axes])
    values, index, weight, count = found

    def batch_first(found: Any, lead: int = lead) -> Any:
        found = found.reshape((*found.shape[:lead], size, groups, *found.shape[lead + 1 :]))
        return xp.moveaxis(found, (lead, lead + 1), (0, lead + axes[0]))

    if call.return_index:
        length = math.prod(call.labels.shape[1:])
        index = batch_first(xp.where(index < 0, index, index % max(length, 1)))
        weight = batch_first(weight)
    return batch_first(values), index, weight, batch_first(count, 0) if call.return_count else count


@select_groups_grad.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return _between_pairs(xp, grad, call.index, call.weight, call.axis)


@select_groups_grad.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    size, axes = call.grad.shape[0], grouped_axes(call.axis, len(call.shape))
    lead = _group_axis(tuple(call.grad.shape[1:]), call.shape, axes) - axes[0]
    terms = [xp.moveaxis(array, 0, lead) for array in (call.grad, call.index, call.weight)]
    return select_groups_grad(*terms, (size, *call.shape), [1 + axis for axis in axes])
