"""The primitives behind the grouped quantiles and their gradient."""

import math
from typing import Any

from fastgrad._core.backend import Backend, Groups
from fastgrad._core.dtypes import FLOAT64, FLOATS, INT64, is_half
from fastgrad._core.records import Array, Axes, Fixed, Grad, Operand, Request, Shape, Source
from fastgrad._core.sections import around
from fastgrad._core.shapes import reduced_shape
from fastgrad._inputs.arguments import as_axes
from fastgrad._inputs.sources import read_source
from fastgrad._math.statistics import QUANTILE
from fastgrad._ops import medians, results
from fastgrad._ops.arrays import as_grad, as_index, as_rows, cast, check_shape, contiguous, reshape
from fastgrad._ops.primitive import Call, Namespace, OfStatistic, Primitive


def _select_groups(backend: Backend, source: Source, request: Request) -> tuple[Any, ...]:
    x, where, selection, masked = read_source(backend, source, request)
    labels, number = as_index(backend, source.labels, "labels"), request.num_groups
    picks = None if source.source is None else as_index(backend, source.source, "source")
    check_labels(labels.shape, x.shape, grouped_axes(request.axis, x.ndim), picks)
    if picks is not None:
        picks = as_rows(backend, picks, x.shape[selection.axes[0]])
    shape = grouped_shape(x.shape, selection.axes, number)
    out = results.allocate(backend, QUANTILE, shape, x.dtype, request, masked)
    selected = out.selected
    groups = Groups(contiguous(backend, labels).reshape((labels.size,)), number, picks)
    if x.size and labels.size and selected.values.size:
        any_empty = backend.select_groups(selected, x, where, selection, groups)
    elif labels.size and (largest := int(backend.to_host(labels).max())) >= number:
        raise groups.too_large(largest)
    else:
        any_empty = results.fill_blank(backend, out)
    if request.return_count and x.size and labels.size and not selection.q:
        arguments = x, where, selection, groups
        out.arrays[-1] = results.count_values(backend, backend.select_groups, shape, *arguments)
    return results.deliver(backend, out, any_empty, "group")


_TAKES = "x labels where q axis num_groups method nodata fill_value dtype return_index"
_LATER = "min_count return_count source"
select_groups = OfStatistic(_select_groups, QUANTILE, _TAKES, later=_LATER)


def grouped_axes(axis: Axes, rank: int) -> Shape:
    if not (axes := as_axes(axis, rank)):
        raise ValueError(f"axis is {axis!r}, for an x of {rank} axes; expected an axis to group")
    return axes


def check_labels(shape: Shape, x_shape: Shape, axes: Shape, source: Any) -> None:
    expected = tuple([x_shape[axis] for axis in axes])
    if source is not None and len(axes) > 1:
        raise ValueError(f"source is given, and the axes {axes} are reduced; expected a single one")
    if source is not None and (len(shape) != 1 or tuple(source.shape) != tuple(shape)):
        raise ValueError(
            f"labels and source have shapes {shape} and {source.shape}; expected one axis, of one "
            "length"
        )
    if source is None and tuple(shape) != expected:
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

    # With a source, groups can meet. In float64, a lone half float is still rounded just once.
    dtype = FLOAT64 if is_half(grad.dtype) and quantiles == 1 else grad.dtype
    terms = groups_first(cast(backend, grad, dtype)), groups_first(index, 2), groups_first(weight)
    x_grad = medians.share_between_pairs(backend, *terms, shape, axes, quantiles)
    return backend.export(cast(backend, x_grad, grad.dtype))


def _between_pairs(xp: Namespace, x: Any, index: Any, weight: Any, axis: Axes) -> Any:
    """This is the transpose of `select_groups_grad`."""
    axes = grouped_axes(axis, len(x.shape))
    at = _group_axis(tuple(weight.shape), tuple(x.shape), axes)
    index, weight = xp.moveaxis(index, at, 0), xp.moveaxis(weight, at, 0)
    return xp.moveaxis(
        medians.between_pairs(xp, x, index, weight, axis).reshape(weight.shape), 0, at
    )


def joined(xp: Namespace, numbers: Any, each: int) -> Any:
    """Labels or positions under `each`, as those of a whole batch. Bad ones stay bad."""
    numbers, size = xp.astype(numbers, INT64), numbers.shape[0]
    first = (xp.arange(size, numbers) * each).reshape((size, *[1] * (len(numbers.shape) - 1)))
    return xp.where(numbers < 0, numbers, xp.where(numbers < each, numbers + first, size * each))


def joined_rows(xp: Namespace, source: Any, rows: int) -> Any:
    """Do the same for an index, which may count from the end."""
    source = xp.astype(source, INT64)
    return joined(
        xp, xp.where(source < -rows, rows, xp.where(source < 0, source + rows, source)), rows
    )


_pairs = medians.declare_positions(select_groups)


def _shape_of_groups(call: Call) -> Shape:
    axes = grouped_axes(call.axis, len(call.x.shape))
    check_labels(call.labels.shape, call.x.shape, axes, call.source)
    return grouped_shape(call.x.shape, axes, call.num_groups)


results.declare_results(select_groups, _shape_of_groups)


@select_groups.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    grad = xp.astype(grad, call.x.dtype)
    return select_groups_grad(grad, *_pairs(call), call.x.shape, call.axis)


@select_groups.rule("tangent")
def _(xp: Namespace, call: Call, tangent: Any) -> Any:
    return _between_pairs(xp, medians.in_dtype_asked(xp, call, tangent), *_pairs(call), call.axis)


def _end_to_end(xp: Namespace, call: Call, labels: Any, where: Any, axis: int) -> dict[str, Any]:
    """A source needs a single reduced axis, so the batch is merged with it."""
    size, n = call.x.shape[0], call.x.shape[axis]

    def merged(array: Any) -> Any:
        array = xp.moveaxis(xp.broadcast_to(array, call.x.shape), axis, 1)
        return array.reshape((size * n, *array.shape[2:]))

    terms = (size * labels.shape[1],)
    arrays = {
        "labels": labels.reshape(terms),
        "source": joined_rows(xp, call.source, n).reshape(terms),
    }
    return {
        **arrays,
        "x": merged(call.x),
        "where": where if where is None else merged(where),
        "axis": 0,
    }


@select_groups.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    """The batch is reduced too, and each of its arrays has groups of its own."""
    size, groups, slices = call.x.shape[0], call.num_groups, results.batched_slices(call)
    axes, lead = slices["axis"], len(results.q_shape(call.q))
    merged = {"labels": joined(xp, call.labels, groups), "num_groups": size * groups}
    merged.update(where=slices["where"], axis=[0, *axes])
    if call.source is not None:
        merged.update(_end_to_end(xp, call, merged["labels"], merged["where"], axes[0]))
    values, index, weight, count = select_groups.again(call, **merged)

    def batch_first(found: Any, lead: int = lead) -> Any:
        found = found.reshape((*found.shape[:lead], size, groups, *found.shape[lead + 1 :]))
        return xp.moveaxis(found, (lead, lead + 1), (0, lead + axes[0]))

    if call.return_index:
        length = math.prod([call.x.shape[axis] for axis in axes])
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
