"""The primitives behind the gradients of the robust statistics.

Each finds again, by selection, where the entries that matter lie. A loop then gives out the shares.
"""

import math
from typing import Any

from fastgrad._core.backend import Array, Backend, Recipe, Selected, Summary
from fastgrad._core.dtypes import FLOAT64, FLOATS, INT64, ORDERED, Family, check_dtype
from fastgrad._core.sections import sandwich
from fastgrad._core.shapes import reduced_shape
from fastgrad._inputs.arguments import as_axes
from fastgrad._math.order import CUT, MIDPOINT
from fastgrad._math.passes import selecting
from fastgrad._ops.arrays import as_grad, clone
from fastgrad._ops.primitive import (
    Axes,
    Call,
    Fixed,
    FixedOrNone,
    Grad,
    GradOrNone,
    Namespace,
    Nodata,
    Operand,
    Primitive,
    Spec,
)
from fastgrad._ops.samples import prepare_sample, selected
from fastgrad._ops.select import batched_slices


class _Slices:
    """`x` as floats in three axes, and the way back from there."""

    def __init__(self, backend: Backend, x: Any, where: Any, axis: Axes, nodata: Nodata) -> None:
        x, where, selection, _ = prepare_sample(backend, x, where, axis, nodata, Recipe())
        self.backend, self.axes = backend, selection.axes
        self.x_grad = backend.empty(x.shape, check_dtype(x.dtype, "x", FLOATS))
        self.kept = [reduced_shape(x.shape, self.axes, keepdims) for keepdims in (False, True)]
        self.count = math.prod(self.kept[0])
        self.reals: Array = backend.reals(x, where, selection) if x.size else None

    def each(self, value: Any, name: str, out: Array = None, family: Family = FLOATS) -> Array:
        """An argument with a number for each slice, as flat float64."""
        array = as_grad(self.backend, value, name, family)
        if array.shape not in self.kept:
            expected = " or ".join(map(str, dict.fromkeys(self.kept)))
            raise ValueError(f"{name} has shape {array.shape}; expected {expected}")
        out = self.backend.empty((self.count,), FLOAT64) if out is None else out
        self.backend.copy(out.reshape(array.shape), array)
        return out

    def like_reals(self) -> Array:
        return self.backend.empty(self.reals.shape, self.reals.dtype)

    def summarise(self, out: Summary, reals: Array, statistic: str, recipe: Recipe) -> None:
        selection = selecting((1,), (0.5,), MIDPOINT, rounds=True)._replace(dtype=reals.dtype)
        self.backend.summarise(out, reals, None, selection, statistic, recipe)

    def result(self, shares: Array = None) -> Any:
        """The gradient of `x`, from that of the `reals`."""
        x_grad, (order, _) = self.x_grad, sandwich(self.x_grad.shape, self.axes)
        if shares is not None:
            if shares.dtype == x_grad.dtype and order == tuple(range(x_grad.ndim)):
                return self.backend.export(shares.reshape(x_grad.shape))
            target = x_grad.transpose(order)
            self.backend.copy(target, shares.reshape(target.shape))
        return self.backend.export(x_grad)


def _pairs(medians: Selected) -> Array:
    assert medians.pairs is not None
    return medians.pairs[0, ...]


@Primitive
def nanmad_grad(
    backend: Backend,
    grad: Grad,
    x: Fixed,
    where: FixedOrNone,
    axis: Axes,
    nodata: Nodata,
    scale: float,
) -> Operand:
    slices = _Slices(backend, x, where, axis, nodata)
    grad, reals, count = slices.each(grad, "out_grad"), slices.reals, slices.count
    if reals is None:
        return slices.result()
    centre, work = selected(backend, reals), slices.like_reals()
    backend.deviations(work, reals, centre.values)
    middle, pairs = _pairs(centre), _pairs(selected(backend, work))
    backend.copy(work, backend.constant(0, work.dtype))
    backend.nanmad_grad(work, reals, grad, scale, centre.values.reshape((count,)), middle, pairs)
    return slices.result(work)


@Primitive
def trimmed_mean_grad(
    backend: Backend,
    grad: Grad,
    x: Fixed,
    where: FixedOrNone,
    axis: Axes,
    nodata: Nodata,
    trim: float,
) -> Operand:
    slices = _Slices(backend, x, where, axis, nodata)
    grad, reals = slices.each(grad, "out_grad"), slices.reals
    if reals is None:
        return slices.result()
    count, work = backend.empty(grad.shape, INT64), slices.like_reals()
    slices.summarise(Summary(count=count), reals, "trimmed_mean", Recipe(trim=trim))
    cuts = selected(backend, reals, (trim, -trim), CUT)
    backend.trimmed_mean_grad(work, reals, grad, count, cuts.values, cuts.pairs)
    return slices.result(work)


@Primitive
def sigma_clipped_stats_grad(
    backend: Backend,
    x: Operand,
    mean_grad: GradOrNone,
    median_grad: GradOrNone,
    std_grad: GradOrNone,
    lower: Fixed,
    upper: Fixed,
    where: FixedOrNone,
    axis: Axes,
    nodata: Nodata,
) -> Operand:
    slices = _Slices(backend, x, where, axis, nodata)
    lower = slices.each(lower, "lower", family=ORDERED)
    upper = slices.each(upper, "upper", family=ORDERED)
    grads, moments = (backend.empty((rows, slices.count), FLOAT64) for rows in (3, 2))
    backend.copy(grads, backend.constant(0, FLOAT64))
    for nth, grad in enumerate((mean_grad, median_grad, std_grad)):
        if grad is not None:
            slices.each(grad, f"out_grads[{nth}]", grads[nth, ...])
    if slices.reals is None:
        return slices.result()
    work, count = slices.like_reals(), backend.empty(lower.shape, INT64)
    backend.keep_within(work, slices.reals, lower, upper)
    out = Summary(count, value=moments[0, ...], std=moments[1, ...])
    slices.summarise(out, work, "sigma_clipped_stats", Recipe())
    if median_grad is None:
        pairs = clone(backend, backend.constant(-1, INT64), (slices.count, 2))
    else:
        pairs = _pairs(selected(backend, work))
    backend.sigma_clipped_stats_grad(work, grads, count, moments, pairs)
    return slices.result(work)


def unit_grads(xp: Namespace, call: Call, keepdims: bool) -> Any:
    """A gradient of 1 for each slice."""
    shape = tuple(call.x.shape)
    kept = reduced_shape(shape, as_axes(call.axis, len(shape)), keepdims)
    return xp.ones(kept, call.x)


def along(xp: Namespace, weights: Any, change: Any, axis: Axes) -> Any:
    """The weighted sum of each slice, with its axes kept. What has no weight may be a NaN."""
    return xp.sum(weights * xp.where(weights == 0, 0, change), as_axes(axis, len(weights.shape)))


def _transposed(xp: Namespace, weights: Any, change: Any, axis: Axes, like: Any) -> Any:
    return xp.astype(along(xp, weights, change, axis).reshape(like.shape), like.dtype)


@nanmad_grad.rule("results")
@trimmed_mean_grad.rule("results")
@sigma_clipped_stats_grad.rule("results")
def _(call: Call) -> Spec:
    return call.x


def _declare_linear(primitive: Primitive) -> None:
    @primitive.rule("gradient")
    def _(xp: Namespace, call: Call, change: Any) -> Any:
        weights = primitive.again(call, grad=xp.ones_like(call.grad))
        return _transposed(xp, weights, change, call.axis, call.grad)

    @primitive.rule("batched")
    def _(xp: Namespace, call: Call) -> Any:
        return primitive.again(call, **batched_slices(call))


_declare_linear(nanmad_grad)
_declare_linear(trimmed_mean_grad)

_GRADS = "mean_grad", "median_grad", "std_grad"
sigma_clipped_stats_grad.curved = True


def _weights(xp: Namespace, call: Call, name: str) -> Any:
    """The gradient of one of the three results alone."""
    grads = {**dict.fromkeys(_GRADS), name: unit_grads(xp, call, False)}
    return sigma_clipped_stats_grad.again(call, **grads)


def _bending(xp: Namespace, call: Call, change: Any) -> Any:
    """How the gradient changes with `x`. Only the std is curved, and its Hessian is symmetric."""
    of_mean, of_std = _weights(xp, call, "mean_grad"), _weights(xp, call, "std_grad")

    def centred(values: Any) -> Any:
        return xp.where(of_mean == 0, 0, values - along(xp, of_mean, values, call.axis))

    axes, moved = as_axes(call.axis, len(call.x.shape)), centred(change)
    std = xp.sum(of_std * centred(call.x), axes)
    grad = xp.astype(call.std_grad.reshape(std.shape), std.dtype)
    rate = xp.where(std > 0, grad / xp.where(std > 0, std, 1), 0)
    return rate * (of_mean * moved - of_std * xp.sum(of_std * moved, axes))


@sigma_clipped_stats_grad.rule("keeps")
def _(call: Call) -> list[str]:
    return ["x", "std_grad", "lower", "upper", "where"]


@sigma_clipped_stats_grad.rule("gradient")
def _(xp: Namespace, call: Call, change: Any) -> Any:
    bends = "x" in call.needs and call.std_grad is not None
    of_grads = [
        _transposed(xp, _weights(xp, call, name), change, call.axis, getattr(call, name))
        if name in call.needs
        else None
        for name in _GRADS
    ]
    return _bending(xp, call, change) if bends else None, *of_grads


@sigma_clipped_stats_grad.rule("tangent")
def _(xp: Namespace, call: Call, of_x: Any, *of_grads: Any) -> Any:
    linear = sigma_clipped_stats_grad.again(call, **dict(zip(_GRADS, of_grads, strict=True)))
    return linear if call.std_grad is None else linear + _bending(xp, call, of_x)


@sigma_clipped_stats_grad.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    return sigma_clipped_stats_grad.again(call, **batched_slices(call))
