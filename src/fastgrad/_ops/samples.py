"""Steps that the robust statistics share with their gradients."""

from typing import Any

import numpy as np

from fastgrad._core.backend import Array, Backend, Recipe, Selected, Selection
from fastgrad._core.dtypes import FLOAT64, INT64, ORDERED, check_dtype, real_dtype
from fastgrad._math.order import MIDPOINT
from fastgrad._math.passes import selecting
from fastgrad._ops.primitive import Axes, Nodata
from fastgrad._ops.select import prepare


def real_for(dtype: np.dtype, recipe: Recipe) -> np.dtype:
    """The spread of a round of clipping is always worked in float64."""
    return FLOAT64 if recipe.by_mad else real_dtype(dtype)


def prepare_sample(
    backend: Backend, x: Any, where: Any, axis: Axes, nodata: Nodata, recipe: Recipe
) -> tuple[Array, Array | None, Selection, bool]:
    """The arguments of `Backend.summarise`, and whether `x` was a masked array."""
    x, where, selection, masked = prepare(backend, x, where, 0.5, axis, MIDPOINT, True, nodata)
    check_dtype(x.dtype, "x", ORDERED)
    return x, where, selection._replace(dtype=real_for(x.dtype, recipe)), masked


def selected(
    backend: Backend,
    reals: Array,
    q: tuple[float, ...] = (0.5,),
    method: int = MIDPOINT,
    locates: bool = True,
) -> Selected:
    """From what `Backend.reals` gives, in its dtype."""
    shape = len(q), reals.shape[0] * reals.shape[2]
    pairs = backend.empty((*shape, 2), INT64) if locates else None
    out = Selected(backend.empty(shape, reals.dtype), pairs, None, None)
    backend.select(out, reals, None, selecting((1,), q, method, rounds=True))
    return out
