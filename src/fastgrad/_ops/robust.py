"""The primitives behind the robust statistics and their gradients, a pair for each row."""

import functools
from typing import Any

import numpy as np

from fastgrad._core import dtypes
from fastgrad._core.backend import Backend, Selected, Selection
from fastgrad._core.records import (
    Array,
    Fixed,
    Grad,
    GradOrNone,
    Operand,
    Recipe,
    Request,
    Role,
    Source,
    Spec,
    Statistic,
)
from fastgrad._core.sections import three_axes
from fastgrad._core.shapes import reduced_shape
from fastgrad._inputs.arguments import as_axes
from fastgrad._inputs.frames import as_stack_of_frames, by_strips
from fastgrad._inputs.sources import read_source
from fastgrad._math.slices import Slices
from fastgrad._math.statistics import ROBUST
from fastgrad._ops import results
from fastgrad._ops.arrays import as_grad
from fastgrad._ops.medians import batched_weights, in_dtype_asked
from fastgrad._ops.primitive import Call, Namespace, OfStatistic
from fastgrad._ops.weighted_means import add_shares_of_mean, read_weights, summarise_weighted


def read_sample(
    backend: Backend, source: Source, request: Request, recipe: Recipe
) -> tuple[Array, Array | None, Selection, bool]:
    """Read the source, and choose the float to work in. A round's `mad_std` takes float64."""
    x, where, selection, masked = read_source(backend, source, request)
    real = dtypes.real_dtype(dtypes.check_dtype(x.dtype, "x", dtypes.ORDERED))
    return x, where, selection._replace(dtype=dtypes.FLOAT64 if recipe.by_mad else real), masked


@by_strips
def _summarise_wide_integers(
    out: Any, x: Array, where: Any, selection: Selection, backend: Backend, step: Any
) -> None:
    counts, _, values = out
    medians = backend.empty(values.shape, dtypes.FLOAT64)
    backend.select(Selected(medians, counts=counts), x, where, selection)
    found = step(Slices(backend, backend.reals(x, where, selection)), medians)
    backend.copy(values, found.reshape(values.shape))


def summarise_into(
    backend: Backend, out: Any, x: Array, where: Any, selection: Selection, *how: Any
) -> None:
    """This is `Backend.summarise` for every dtype. `how` is the statistic and its recipe."""
    if (step := how[0].of_wide_integers) and dtypes.is_wide_integer(x.dtype):
        step = functools.partial(step, recipe=how[1])
        _summarise_wide_integers(out, x, where, selection, backend, step)
    else:
        backend.summarise(out, x, where, selection, *how)


def _with_both_trims(recipe: Recipe) -> Recipe:
    return (
        recipe._replace(trim_high=recipe.trim) if recipe.trim and not recipe.trim_high else recipe
    )


def _forward(statistic: Statistic) -> OfStatistic:
    def summarise(backend: Backend, source: Source, request: Request, recipe: Recipe) -> Any:
        x, where, selection, masked = read_sample(backend, source, request, recipe)
        if (weights := source.weights) is not None:
            read = x, where, selection, request.axis
            weights, where, selection = read_weights(backend, weights, *read)
        shape = reduced_shape(x.shape, selection.axes, request.keepdims)
        how = statistic, _with_both_trims(recipe)
        out = results.allocate(backend, statistic, shape, x.dtype, request, masked)
        may_drop_all = masked and x.size and not statistic.of_wide_integers
        described = backend.empty(shape, dtypes.INT8) if may_drop_all else None
        arrays = out.counts, described, *out.arrays
        if not x.size:
            results.fill_blank(backend, out)
        elif weights is None:
            summarise_into(backend, arrays, x, where, selection, *how)
        else:
            stack = as_stack_of_frames(x, selection)
            summarise_weighted(arrays, stack, where, selection, weights, backend, *how)
        found = results.deliver(backend, out, False, gaps=described == 0)
        return found if len(found) > 1 else found[0]

    flags = dict.fromkeys(flag for result in statistic.results for flag in result.flags)
    takes = " ".join(["x where axis keepdims nodata", *statistic.options, *flags])
    summarise.__name__ = statistic.name
    return OfStatistic(summarise, statistic, takes, later=f"min_count dtype {statistic.later}")


def _grad_names(statistic: Statistic) -> list[str]:
    names = [f"{result.name}_grad" for result in statistic.results if result.dtype is None]
    return names if len(names) > 1 else ["grad"]


def _backward(statistic: Statistic) -> OfStatistic:
    grads = _grad_names(statistic)
    labels = [f"out_grads[{nth}]" for nth in range(len(grads))] if grads[1:] else ["out_grad"]

    def share_out(
        backend: Backend, source: Source, request: Request, recipe: Recipe, **given: Any
    ) -> Any:
        x, where, selection, _ = read_sample(backend, source, request, recipe)
        x_grad = backend.empty(x.shape, dtypes.check_dtype(x.dtype, "x", dtypes.FLOATS))
        shapes = [reduced_shape(x.shape, selection.axes, keepdims) for keepdims in (False, True)]
        each = functools.partial(_per_slice, backend, shapes)
        held = [each(given[name], name, dtypes.ORDERED) for name in statistic.held]
        arrays = [
            given[n] if grads[1:] and given[n] is None else each(given[n], label, dtypes.FLOATS)
            for n, label in zip(grads, labels, strict=True)
        ]
        if (weights := source.weights) is not None:
            read = x, where, selection, request.axis
            weights, where, selection = read_weights(backend, weights, *read)
            of_mean, arrays[0] = arrays[0], None
        if not x.size:
            return backend.export(x_grad)
        present = tuple(array is not None for array in arrays)
        slices = Slices(backend, backend.reals(x, where, selection), present)
        terms = slices.terms(*arrays, *held, rows=len(arrays) + 2, recipe=_with_both_trims(recipe))
        if request.min_count > 1:  # a short slice passes nothing back
            slices.select(counts=terms.counts)
            incoming = terms.numbers[: len(arrays), ...].reshape((len(arrays), slices.number, 1))
            backend.fill_short(incoming, terms.counts, min(request.min_count, 2**62), np.zeros(()))
        shares = statistic.gradient(slices, terms, statistic)
        if weights is not None:
            add_shares_of_mean(slices, shares, weights, x.shape, selection.axes, *held, of_mean)
        order, _ = three_axes(x.shape, selection.axes)
        if shares.dtype == x_grad.dtype and order == tuple(range(x.ndim)):
            return backend.export(shares.reshape(x.shape))
        target = x_grad.transpose(order)
        backend.copy(target, shares.reshape(target.shape))
        return backend.export(x_grad)

    kinds: dict[str, Any] = dict.fromkeys(grads, GradOrNone if grads[1:] else Grad)
    kinds |= {"x": Operand if statistic.hessian else Fixed, **dict.fromkeys(statistic.held, Fixed)}
    first = ["x", *grads] if statistic.hessian else [*grads, "x"]
    last = "where axis nodata", *(() if statistic.held else statistic.options)
    takes = " ".join([*first, *statistic.held, *last])
    share_out.__name__ = f"{statistic.name}_grad"
    later = f"{'' if statistic.held else 'min_count'} {statistic.later}"
    primitive = OfStatistic(share_out, statistic, takes, later, **kinds)
    primitive.returns = [Role(True)]
    return primitive


def _per_slice(
    backend: Backend, shapes: Any, value: Any, name: str, family: dtypes.Family
) -> Array:
    array = as_grad(backend, value, name, family)
    if array.shape not in shapes:
        expected = " or ".join(map(str, dict.fromkeys(shapes)))
        raise ValueError(f"{name} has shape {array.shape}; expected {expected}")
    return array


def _along(xp: Namespace, call: Call, shares: Any, change: Any) -> Any:
    """Return the weighted sum of each slice, with its axes kept. What has no share may be a NaN."""
    return xp.sum(shares * xp.where(shares == 0, 0, change), as_axes(call.axis, len(shares.shape)))


def _declare_rules(forward: OfStatistic, backward: OfStatistic) -> None:
    """Every rule follows from each entry's share of each result."""
    statistic, grads = forward.statistic, _grad_names(forward.statistic)
    places = {each.name: nth for nth, each in enumerate(statistic.results)}
    flags = {flag: True for n in statistic.held for flag in statistic.results[places[n]].flags}
    forward.curved = backward.curved = statistic.hessian is not None
    results.declare_results(forward, results.kept_shape)

    def held(call: Call) -> dict[str, Any]:
        found = call.found
        if not all(getattr(call, flag) for flag in flags):
            found = forward.again(call, **flags)
        return {name: found[places[name]] for name in statistic.held}

    def shares_of(xp: Namespace, call: Call, name: str, **others: Any) -> Any:
        shape = tuple(call.x.shape)
        ones = xp.ones(reduced_shape(shape, as_axes(call.axis, len(shape)), False), call.x)
        return backward.again(call, **{**dict.fromkeys(grads), name: ones}, **others)

    def hessian(xp: Namespace, call: Call, change: Any) -> Any:
        axes, shares = as_axes(call.axis, len(call.x.shape)), functools.partial(shares_of, xp, call)
        return statistic.hessian(xp, call, axes, shares, change)

    @forward.rule("for_gradient")
    def _(call: Call) -> dict[str, Any]:
        return flags

    @forward.rule("keeps")
    def _(call: Call) -> list[str]:
        return list(forward.arrays)

    @forward.rule("gradient")
    def _(xp: Namespace, call: Call, *given: Any) -> Any:
        return backward.again(call, **dict(zip(grads, given, strict=True)), **held(call))

    @forward.rule("tangent")
    def _(xp: Namespace, call: Call, tangent: Any) -> Any:
        others = held(call)
        each = [shares_of(xp, call, name, **others) for name in grads]
        changes = [_along(xp, call, shares, tangent) for shares in each]
        return [in_dtype_asked(xp, call, c).reshape(results.kept_shape(call)) for c in changes]

    @backward.rule("results")
    def _(call: Call) -> Spec:
        return call.x

    @backward.rule("keeps")
    def _(call: Call) -> list[str]:
        return [name for name in backward.arrays if backward.curved or name not in grads]

    @backward.rule("gradient")
    def _(xp: Namespace, call: Call, change: Any) -> Any:
        def of(name: str) -> Any:
            if name == "x":
                return hessian(xp, call, change)  # which is symmetric
            like, total = getattr(call, name), _along(xp, call, shares_of(xp, call, name), change)
            return xp.astype(total.reshape(like.shape), like.dtype)

        return [of(name) if name in call.needs else None for name in backward.operands]

    @backward.rule("tangent")
    def _(xp: Namespace, call: Call, *tangents: Any) -> Any:
        changes = dict(zip(backward.operands, tangents, strict=True))
        curved = hessian(xp, call, changes.pop("x")) if backward.curved else None
        linear = backward.again(call, **changes)
        return linear if curved is None else linear + curved

    def in_batch(xp: Namespace, call: Call) -> dict[str, Any]:
        return {**results.batched_slices(call), "weights": batched_weights(xp, call)}

    forward.batched = lambda xp, call: forward.again(call, **in_batch(xp, call))
    backward.batched = lambda xp, call: backward.again(call, **in_batch(xp, call))


FORWARD = {name: _forward(statistic) for name, statistic in ROBUST.items()}
BACKWARD = {name: _backward(statistic) for name, statistic in ROBUST.items()}
for _name in ROBUST:
    _declare_rules(FORWARD[_name], BACKWARD[_name])
