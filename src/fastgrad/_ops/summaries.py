"""The primitives behind the robust statistics. Their options are named as a `Recipe`'s are."""

import math
from typing import Any

import numpy as np

from fastgrad._core.backend import Array, Backend, Recipe, Selected, Selection, Shape, Summary
from fastgrad._core.dtypes import BOOL, FLOAT64, INT64, ORDERED, check_dtype, kind
from fastgrad._core.shapes import reduced_shape
from fastgrad._inputs.arguments import as_axes
from fastgrad._inputs.frames import by_strips
from fastgrad._math.order import MIDPOINT
from fastgrad._ops.primitive import (
    Axes,
    Call,
    FixedOrNone,
    Namespace,
    Nodata,
    Operand,
    Primitive,
    Spec,
)
from fastgrad._ops.results import as_result, result_dtype
from fastgrad._ops.samples import prepare_sample, selected
from fastgrad._ops.select import batched_slices
from fastgrad._ops.summaries_grad import (
    along,
    nanmad_grad,
    sigma_clipped_stats_grad,
    trimmed_mean_grad,
    unit_grads,
)


@Primitive
def nanmad(
    backend: Backend,
    x: Operand,
    where: FixedOrNone,
    axis: Axes,
    keepdims: bool,
    nodata: Nodata,
    scale: float,
) -> Operand:
    return _summarise(backend, x, where, axis, keepdims, nodata, "nanmad", Recipe(scale=scale))[0]


@Primitive
def trimmed_mean(
    backend: Backend,
    x: Operand,
    where: FixedOrNone,
    axis: Axes,
    keepdims: bool,
    nodata: Nodata,
    trim: float,
) -> Operand:
    recipe = Recipe(trim=trim)
    return _summarise(backend, x, where, axis, keepdims, nodata, "trimmed_mean", recipe)[0]


@Primitive
def sigma_clipped_stats(
    backend: Backend,
    x: Operand,
    where: FixedOrNone,
    axis: Axes,
    keepdims: bool,
    nodata: Nodata,
    sigma_lower: float,
    sigma_upper: float,
    maxiters: int,
    by_mean: bool,
    by_mad: bool,
    bounded: bool,
) -> tuple[Operand, Operand, Operand, FixedOrNone, FixedOrNone, FixedOrNone]:
    """The mean, the median and the std; then the count and the bounds, if it is `bounded`."""
    recipe = Recipe(1.0, 0.0, *map(float, (sigma_lower, sigma_upper, maxiters, by_mean, by_mad)))
    asked = "sigma_clipped_stats", recipe, bounded
    return _summarise(backend, x, where, axis, keepdims, nodata, *asked)


def recipe_of(options: dict[str, Any]) -> Recipe:
    return Recipe(**{name: float(options[name]) for name in Recipe._fields if name in options})


def summary_specs(shape: Shape, dtype: np.dtype, statistic: str, bounded: bool) -> Summary:
    value = Spec(shape, result_dtype(check_dtype(dtype, "x", ORDERED), MIDPOINT, None))
    if statistic != "sigma_clipped_stats":
        return Summary(value=value)
    count, bound = (Spec(shape, INT64), Spec(shape, FLOAT64)) if bounded else (None, None)
    return Summary(count, value, value, value, bound, bound)


def allocate_summary(backend: Backend, specs: Summary, masked: bool) -> Summary:
    specs = specs._replace(empty=Spec(specs.value.shape, BOOL) if masked else None)
    return Summary(*[spec and backend.empty(*spec) for spec in specs])


def in_order(summary: Summary) -> tuple[Any, ...]:
    """As `sigma_clipped_stats` returns them."""
    return summary.value, summary.median, summary.std, summary.count, summary.lower, summary.upper


def deliver_summary(backend: Backend, out: Summary) -> tuple[Any, ...]:
    masks = [out.empty] * 3 + [None] * 3
    return tuple(
        None if array is None else as_result(backend, array, mask)
        for array, mask in zip(in_order(out), masks, strict=True)
    )


def rounds_its_integers(dtype: np.dtype) -> bool:
    """Their median is rounded once, so `nanmad` cannot take its centre from their floats."""
    return dtype.itemsize == 8 and kind(dtype) != "f"


def _summarise(
    backend: Backend,
    x: Any,
    where: Any,
    axis: Axes,
    keepdims: bool,
    nodata: Nodata,
    statistic: str,
    recipe: Recipe,
    bounded: bool = False,
) -> tuple[Any, ...]:
    x, where, selection, masked = prepare_sample(backend, x, where, axis, nodata, recipe)
    specs = summary_specs(
        reduced_shape(x.shape, selection.axes, keepdims), x.dtype, statistic, bounded
    )
    out = allocate_summary(backend, specs, masked)
    if not x.size:
        for array, blank in zip(out, (0, *[math.nan] * 5, True), strict=True):
            if array is not None:
                backend.copy(array, backend.constant(blank, array.dtype))
    elif statistic == "nanmad" and rounds_its_integers(x.dtype):
        _mad_in_steps(out, x, where, selection, backend, recipe.scale)
    else:
        backend.summarise(out, x, where, selection, statistic, recipe)
    return deliver_summary(backend, out)


@by_strips
def _mad_in_steps(
    out: Summary,
    x: Array,
    where: Array | None,
    selection: Selection,
    backend: Backend,
    scale: float,
) -> None:
    centre = backend.empty(out.value.shape, FLOAT64)
    backend.select(Selected(centre, None, None, out.empty), x, where, selection)
    reals = backend.reals(x, where, selection)  # a copy, since x holds integers
    backend.deviations(reals, reals, centre)
    backend.copy(out.value, selected(backend, reals, locates=False).values.reshape(centre.shape))
    backend.divide(out.value, out.value, backend.constant(scale, FLOAT64))


def _specs(call: Call, statistic: str, bounded: bool = False) -> Summary:
    shape, dtype = call.x
    kept = reduced_shape(shape, as_axes(call.axis, len(shape)), call.keepdims)
    return summary_specs(kept, dtype, statistic, bounded)


def _declare(statistic: Primitive, grad: Primitive, option: str) -> None:
    """The rules of a statistic that is linear wherever it is smooth."""

    @statistic.rule("results")
    def _(call: Call) -> Spec:
        return _specs(call, statistic.name).value

    @statistic.rule("keeps")
    def _(call: Call) -> list[str]:
        return ["x", "where"]

    @statistic.rule("gradient")
    def gradient(xp: Namespace, call: Call, out_grad: Any) -> Any:
        return grad(out_grad, call.x, call.where, call.axis, call.nodata, getattr(call, option))

    @statistic.rule("tangent")
    def _(xp: Namespace, call: Call, tangent: Any) -> Any:
        ones = unit_grads(xp, call, call.keepdims)
        return along(xp, gradient(xp, call, ones), tangent, call.axis).reshape(ones.shape)

    @statistic.rule("batched")
    def _(xp: Namespace, call: Call) -> Any:
        return statistic.again(call, **batched_slices(call))


_declare(nanmad, nanmad_grad, "scale")
_declare(trimmed_mean, trimmed_mean_grad, "trim")
sigma_clipped_stats.curved = True


@sigma_clipped_stats.rule("results")
def _(call: Call) -> tuple[Spec | None, ...]:
    return in_order(_specs(call, "sigma_clipped_stats", call.bounded))


@sigma_clipped_stats.rule("for_gradient")
def _(call: Call) -> dict[str, Any]:
    return {"bounded": True}


@sigma_clipped_stats.rule("keeps")
def _(call: Call) -> list[str]:
    return ["x", "where"]


def _clipping(call: Call) -> tuple[Any, ...]:
    """The last arguments of the gradient."""
    found = call.found if call.bounded else sigma_clipped_stats.again(call, bounded=True)
    return *found[4:], call.where, call.axis, call.nodata


@sigma_clipped_stats.rule("gradient")
def _(xp: Namespace, call: Call, *grads: Any) -> Any:
    return sigma_clipped_stats_grad(call.x, *grads, *_clipping(call))


@sigma_clipped_stats.rule("tangent")
def _(xp: Namespace, call: Call, tangent: Any) -> Any:
    ones, clipping = unit_grads(xp, call, call.keepdims), _clipping(call)
    each = (ones, None, None), (None, ones, None), (None, None, ones)
    weights = [sigma_clipped_stats_grad(call.x, *grads, *clipping) for grads in each]
    return [along(xp, one, tangent, call.axis).reshape(ones.shape) for one in weights]


@sigma_clipped_stats.rule("batched")
def _(xp: Namespace, call: Call) -> Any:
    return sigma_clipped_stats.again(call, **batched_slices(call))
