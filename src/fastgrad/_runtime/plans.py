"""Remembering what a call works out from layouts alone: planning takes longer than a small call."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Planner = TypeVar("Planner", bound=Callable[..., Any])

_planners: list[Any] = []


def planner(plan: Planner, remembered: int = 256) -> Planner:
    _planners.append(functools.lru_cache(remembered)(plan))
    return cast(Planner, _planners[-1])


def forget_plans() -> None:
    """Whoever changes a back end's thresholds must call this."""
    for plan in _planners:
        plan.cache_clear()
