"""The weights of `sigma_clipped_stats`. They skip what weighs 0, and then change only the mean."""

import functools
from typing import Any

from fastgrad._core.backend import Backend, Selection, Terms, bad_weight
from fastgrad._core.dtypes import FLOAT64
from fastgrad._core.records import Array, Axes, Recipe, Shape, Statistic
from fastgrad._inputs.frames import by_strips
from fastgrad._inputs.sources import as_floats
from fastgrad._math.slices import Slices
from fastgrad._math.weighted_means import MEAN, WEIGHTS, add_weighted_shares, weighted_mean
from fastgrad._ops.medians import weights_layout, without_weightless


def read_weights(
    backend: Backend, weights: Any, x: Array, where: Array, selection: Selection, axis: Axes
) -> tuple[Array, Array, Selection]:
    """Return them as float64 that broadcast to `x`, and the `where` and selection that follow."""
    layout = functools.partial(weights_layout, x_shape=x.shape, axis=axis)
    weights = as_floats(backend, weights, "weights", FLOAT64, layout)
    if x.size:
        where, selection = without_weightless(backend, weights, x.shape, where, selection)
    return weights, where, selection


def _map(
    slices: Slices, out: Array, step: Any, weights: Array, shape: Shape, axes: Shape, *first: Array
) -> Terms:
    """`shape` is that of `x`, and `first` are the first numbers."""
    backend, terms = slices.backend, slices.terms(*first, rows=WEIGHTS + slices.x.shape[1])
    order = *axes, *[axis for axis in range(len(shape)) if axis not in axes]
    rows = terms.numbers[WEIGHTS:, ...].reshape(tuple(shape[axis] for axis in order))
    backend.copy(rows, weights.transpose(order))
    backend.map_slices(out, slices.x, step, terms)
    if backend.to_host(terms.counts).any():
        raise bad_weight()
    return terms


@by_strips
def summarise_weighted(
    out: Any,
    x: Array,
    where: Array,
    selection: Selection,
    weights: Array,
    backend: Backend,
    statistic: Statistic,
    recipe: Recipe,
) -> None:
    mean = out[2]
    bounds = [backend.empty(mean.shape, FLOAT64) if bound is None else bound for bound in out[-2:]]
    backend.summarise((*out[:-2], *bounds), x, where, selection, statistic, recipe)
    slices = Slices(backend, backend.reals(x, where, selection))
    terms = _map(slices, slices.x, weighted_mean, weights, x.shape, selection.axes, *bounds)
    backend.copy(mean, terms.numbers[MEAN, ...].reshape(mean.shape))


def add_shares_of_mean(
    slices: Slices, shares: Array, weights: Array, shape: Shape, axes: Shape, *first: Array
) -> None:
    """`first` are the bounds, and the gradient of the mean."""
    _map(slices, shares, add_weighted_shares, weights, shape, axes, *first)
