"""The formulas of `_core.order`, as helpers of the engine."""

from fastgrad._core import order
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
