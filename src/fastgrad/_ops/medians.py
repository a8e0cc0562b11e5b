"""The primitives behind the medians and the quantiles, and behind their gradients."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgrad._core import dtypes
from fastgrad._core.backend import BROADCAST, SPOILED, Backend, Selection
from fastgrad._core.records import (
    Array,
    Axes,
    Fixed,
    FixedOrNone,
    Grad,
    Operand,
    Request,
    Shape,
    Source,
)
from fastgrad._core.shapes import reduced_shape
from fastgrad._inputs.arguments import as_axes, listed_axes
from fastgrad._inputs.scaling import along_reduced
from fastgrad._inputs.sources import read_source
from fastgrad._math.statistics import QUANTILE
from fastgrad._ops import results
from fastgrad._ops.arrays import as_grad, as_index, clone, contiguous
from fastgrad._ops.gathers import gather
from fastgrad._ops.primitive import Call, Namespace, OfStatistic, Primitive


def without_weightless(
    backend: Backend, weights: Array, shape: Shape, where: Array, selection: Selection
) -> tuple[Array, Selection]:
    heavy = backend.mark_kept(weights, None, True, (0,))
    if where is not None:
        heavy = backend.mark_kept(clone(backend, heavy, shape), where, selection.keep, (0,))
    return heavy, selection._replace(keep=True)


def _with_true_counts(
    backend: Backend, out: Any, x: Array, where: Array, selection: Selection, weights: Array
) -> Any:
    """A kernel does not count a slice that a NaN spoils, and with weights it counts only to 1."""
    *arrays, count = out.arrays
    may_spoil, counts = not selection.skip_nan and dtypes.has_nan(x.dtype), out.counts
    if weights is None and (count is None or (selection.q and not may_spoil)):
        return out
    if weights is not None:
        where, selection = without_weightless(backend, weights, x.shape, where, selection)
    true = results.count_values(backend, backend.select, counts.shape, x, where, selection)
    if weights is not None and may_spoil and true.size:
        is_spoiled = clone(backend, backend.constant(1, dtypes.INT64), true.shape)
        backend.fill_short(is_spoiled.reshape((1, true.size, 1)), counts, 2, np.zeros((), "i8"))
        counts = clone(backend, backend.constant(SPOILED, dtypes.INT64), true.shape)
        backend.keep_unreached(counts, true, is_spoiled)
    elif weights is not None:
        counts = true
    return out._replace(arrays=[*arrays, None if count is None else true], counts=counts)


def _select(backend: Backend, source: Source, request: Request) -> tuple[Any, ...]:
    x, where, selection, masked = read_source(backend, source, request)
    shape, weights = reduced_shape(x.shape, selection.axes, request.keepdims), source.weights
    if weights is not None:
        weights = backend.asarray(weights, "weights")
        dtypes.check_dtype(weights.dtype, "weights", dtypes.ORDERED)
        order, lengths = weights_layout(weights.shape, x.shape, request.axis)
        weights = weights.transpose(order).reshape(lengths)
    out = results.allocate(backend, QUANTILE, shape, x.dtype, request, masked)
    selected = out.selected
    if not (x.size and selected.values.size):
        any_empty = results.fill_blank(backend, out)
    elif weights is None:
        any_empty = backend.select(selected, x, where, selection)
    else:
        any_empty = backend.select_weighted(selected, x, where, selection, weights)
    if (request.return_count or request.min_count > 1) and x.size:
        out = _with_true_counts(backend, out, x, where, selection, weights)
    return results.deliver(backend, out, any_empty, "slice", way_to_floats(source, request))


_TAKES = "x where q axis keepdims method skip_nan nodata return_weight return_index"
_LATER = "fill_value dtype weights min_count return_count"
select = OfStatistic(_select, QUANTILE, _TAKES, later=_LATER)


def way_to_floats(source: Source, request: Request) -> str:
    """Name the option that would give floats, for the error about a slice with no values."""
    if source.weights is not None:
        return "a float dtype"
    return 'method="linear" or "midpoint"' if request.return_weight else 'mode="avg"'


def weights_layout(shape: Shape, x_shape: Shape, axis: Axes) -> tuple[Shape, Shape]:
    """Say how to transpose weights of this shape, and then reshape them, to broadcast to `x`."""
    rank = len(x_shape)
    if shape == x_shape:
        return tuple(range(rank)), shape
    if shape != (expected := tuple([x_shape[a] for a in listed_axes(axis, rank)])):
        options = " or ".join(map(str, dict.fromkeys([x_shape, expected])))
        raise ValueError(
            f"weights has shape {shape}; expected that of x or of its reduced axes, {options}"
        )
    return along_reduced(shape, "weights", x_shape, axis)


@Primitive
def select_grad(
    backend: Backend, grad: Grad, index: Fixed, weight: FixedOrNone, shape: Shape, axis: Axes
) -> Operand:
    """It is a median's gradient if there is no `weight`, and else a quantile's."""
    name = "median_index" if weight is None else "index"
    grad = as_grad(backend, grad, "out_grad", dtypes.SUMMABLE if weight is None else dtypes.FLOATS)
    index, axes = as_index(backend, index, name), as_axes(axis, len(shape))
    if weight is not None:
        weight = backend.asarray(weight, "weight", dtypes.FLOAT64)
    weight_shape = None if weight is None else weight.shape
    quantiles = _count_quantiles(grad.shape, index.shape, weight_shape, shape, axes)
    return backend.export(share_between_pairs(backend, grad, index, weight, shape, axes, quantiles))


def share_between_pairs(
    backend: Backend,
    grad: Array,
    index: Array,
    weight: Array | None,
    shape: Shape,
    axes: Shape,
    quantiles: int,
) -> Array:
    """The arguments have been checked. Up to `quantiles` terms meet in one element."""
    x_grad = work = backend.empty(shape, grad.dtype)
    if grad.size == 0:
        backend.copy(x_grad, backend.constant(0, grad.dtype))
        return x_grad
    if quantiles > 1 and dtypes.is_half(grad.dtype):
        work = backend.empty(shape, dtypes.FLOAT32)
    grad, index = contiguous(backend, grad), contiguous(backend, index)
    weight = None if weight is None else contiguous(backend, weight)
    name = "median_index" if weight is None else "index"
    if not x_grad.size or not backend.select_grad(work, grad, index, weight, axes):
        _check_pairs(backend.to_host(index), name, math.prod(shape[a] for a in axes))
        if x_grad.size:  # the kernel stopped at a bad pair, whatever is there now
            raise IndexError(f"{name} was changed while it was being read")
    if work is not x_grad:
        backend.copy(x_grad, work)
    return x_grad


def _q_length(shape: Shape, name: str, kept: list[Shape], tail: Shape, several: bool) -> int:
    """Return the length of an array's q axis, or 1 where it has none."""
    expected = [option + tail for option in kept]
    if shape in expected:
        return 1
    if several and shape and shape[1:] in expected:
        return shape[0]
    options = " or ".join(map(str, dict.fromkeys(expected)))
    raise ValueError(
        f"{name} has shape {shape}; expected {options}" + several * ", perhaps after an axis for q"
    )


def _count_quantiles(
    grad: Shape, index: Shape, weight: Shape | None, x_shape: Shape, axes: Shape
) -> int:
    """Check the shapes of the arguments, and count from them."""
    kept = [reduced_shape(x_shape, axes, keepdims) for keepdims in (False, True)]
    if weight is None:
        _q_length(grad, "out_grad", kept, (), several=False)
        return _q_length(index, "median_index", kept, (2,), several=False)
    counts = {
        "out_grad": _q_length(grad, "out_grad", kept, (), several=True),
        "index": _q_length(index, "index", kept, (2,), several=True),
        "weight": _q_length(weight, "weight", kept, (), several=True),
    }
    if any(count != counts["index"] for count in counts.values()):
        raise ValueError(f"the axes for q have lengths {counts}; expected one length")
    return counts["index"]


def _check_pairs(index: np.ndarray, name: str, length: int) -> None:
    pairs = index.reshape(-1, 2)
    bad = pairs[(pairs[:, 0] >= 0) & ((pairs < 0) | (pairs >= length)).any(axis=1)]
    if len(bad):
        raise IndexError(
            f"{name} holds the pair {tuple(bad[0].tolist())}, out of bounds for a slice of "
            f"{length} values; expected positions in [0, {length})"
        )


def between_pairs(xp: Namespace, x: Any, index: Any, weight: Any, axis: Axes) -> Any:
    """Interpolate `x` between each pair of positions. This is the transpose of `select_grad`."""
    rank, pairs = len(x.shape), xp.astype(index, dtypes.INT64)
    axes = as_axes(axis, rank)
    if 0 in x.shape or 0 in index.shape:
        return xp.astype(pairs[..., 0] * 0, x.dtype)
    slices = xp.moveaxis(x, axes, tuple(range(rank - len(axes), rank)))
    slices = slices.reshape((1, -1, math.prod([x.shape[a] for a in axes])))
    pairs = pairs.reshape((-1, slices.shape[1], 2))
    skipped = pairs[..., :1] < 0
    ends = xp.where(skipped, 0, gather(slices, xp.where(skipped, 0, pairs), BROADCAST, 2))
    lower, upper = ends[..., 0], ends[..., 1]
    share = 0.5 if weight is None else weight.reshape(lower.shape)
    between = xp.astype(lower * (1 - share) + upper * share, x.dtype)
    return xp.where(pairs[..., 0] == pairs[..., 1], lower, between)


@select_grad.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return between_pairs(xp, grad, call.index, call.weight, call.axis).reshape(call.grad.shape)


@select_grad.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    size, axes = call.grad.shape[0], as_axes(call.axis, len(call.shape))
    grad, index = tuple(call.grad.shape[1:]), tuple(call.index.shape[1:])
    weight = None if call.weight is None else tuple(call.weight.shape[1:])
    quantiles = _count_quantiles(grad, index, weight, call.shape, axes)
    each = quantiles, *reduced_shape(call.shape, axes, False)

    def q_first(array: Any, *tail: int) -> Any:
        array = xp.moveaxis(array.reshape((size, *each, *tail)), 1, 0)
        return array[0] if weight is None else array

    weights = None if weight is None else q_first(call.weight)
    shape, axis = (size, *call.shape), [1 + axis for axis in axes]
    return select_grad(q_first(call.grad), q_first(call.index, 2), weights, shape, axis)


def declare_positions(primitive: OfStatistic) -> Callable[[Call], tuple[Any, Any]]:
    """Have it keep only its positions and weights. Returns the way for a rule to get at those."""

    @primitive.rule("for_gradient")
    def _(call: Call) -> dict[str, Any]:
        return {"return_index": True}

    @primitive.rule("keeps")
    def _(call: Call) -> list[str]:
        return [] if call.return_index else list(primitive.arrays)

    def positions(call: Call) -> tuple[Any, Any]:
        # Under a transform, an array can have a derivative although it did not say so.
        found = call.found if call.return_index else primitive.again(call, return_index=True)
        return found[1], found[2]

    return positions


def in_dtype_asked(xp: Namespace, call: Call, tangent: Any) -> Any:
    return tangent if call.dtype is None else xp.astype(tangent, dtypes.dtype_named(call.dtype))


results.declare_results(select, results.kept_shape)
_positions = declare_positions(select)


def _pairs(call: Call) -> tuple[Any, Any]:
    index, weight = _positions(call)
    return index, weight if call.return_weight else None


@select.rule("gradient")
def _(xp: Namespace, call: Call, grad: Any) -> Any:
    return select_grad(xp.astype(grad, call.x.dtype), *_pairs(call), call.x.shape, call.axis)


@select.rule("tangent")
def _(xp: Namespace, call: Call, tangent: Any) -> Any:
    (index, weight), tangent = _pairs(call), in_dtype_asked(xp, call, tangent)
    return between_pairs(xp, tangent, index, weight, call.axis).reshape(index.shape[:-1])


def batched_weights(xp: Namespace, call: Call) -> Any:
    if (weights := getattr(call, "weights", None)) is None:
        return None
    size, *each = weights.shape
    order, shape = weights_layout(tuple(each), tuple(call.x.shape[1:]), call.axis)
    moved = xp.moveaxis(weights, [1 + a for a in order], [*range(1, 1 + len(order))])
    return xp.broadcast_to(moved.reshape((size, *shape)), call.x.shape)


@select.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    found = select.again(call, weights=batched_weights(xp, call), **results.batched_slices(call))
    if not isinstance(call.q, tuple):
        return found
    with_q = 1 + call.return_index + (call.return_index and call.return_weight)
    return *[xp.moveaxis(result, 1, 0) for result in found[:with_q]], *found[with_q:]
