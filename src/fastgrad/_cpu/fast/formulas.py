"""The formulas of `_core`, as helpers of the engine."""

from fastgrad._core import order, weights
from fastgrad._core.rebinding import rebound
from fastgrad._cpu.fast.compiler import inline

ranks, midpoint, wide_midpoint, interpolate, time_between = (
    rebound(formula, inline)
    for formula in (
        order.ranks,
        order.midpoint,
        order.wide_midpoint,
        order.interpolate,
        order.time_between,
    )
)
eased, finest_unit = rebound(weights.eased, inline), rebound(weights.finest_unit, inline)
