"""Remembering what a call works out from layouts alone: planning takes longer than a small call.

A `planner` remembers one kernel's launch. Beyond that, a call that keeps coming with the same
layouts and options is `remembered` whole. It is run once on `StandIn`s, which have no data, so all
that it does with them must follow from their layouts. `_cpu/fast/replay.py` lists the launches that
it makes, and later calls run that list without passing through any check again.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from fastgrad._runtime import limits
from fastgrad._runtime.setup import load

Function = TypeVar("Function", bound=Callable[..., Any])

_planners: list[Any] = []
_calls: list[Any] = []


def planner(plan: Function, remembered: int = 256) -> Function:
    _planners.append(functools.lru_cache(remembered)(plan))
    return cast(Function, _planners[-1])


def forget_plans() -> None:
    """Whoever changes a back end's thresholds must call this."""
    for plan in _planners:
        plan.cache_clear()
    forget_calls()


def forget_calls() -> None:
    for calls in _calls:
        calls.clear()


class Calls(dict[Any, Any]):
    """For each kind of call, how often it has come, or its plan, or None if it can have none."""

    def __init__(self) -> None:
        _calls.append(self)

    def is_habit(self, key: Any, count: int) -> bool:
        """Count one more call, of which `count` came before."""
        if len(self) >= limits.REMEMBERED_CALLS:
            self.clear()
        self[key] = count + 1
        return count >= limits.HABIT


class StandIn:
    """The layout of a `view` of the array `whole`, without the means to read or write it."""

    def __init__(self, view: np.ndarray, whole: np.ndarray, backend: Any) -> None:
        self.view_, self.whole, self.backend, self.is_scalar = view, whole, backend, False
        self.shape, self.strides, self.dtype = view.shape, view.strides, view.dtype
        self.ndim, self.size, self.flags = view.ndim, view.size, view.flags
        self.itemsize, self.nbytes = view.itemsize, view.nbytes

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("this call needs the data")

    def _viewed(self, view: np.ndarray) -> "StandIn":
        if view.size and not np.may_share_memory(view, self.whole):
            self.__array__()
        return StandIn(view, self.whole, self.backend)

    def __getitem__(self, key: tuple[Any, ...]) -> "StandIn":
        found = self._viewed(self.view_[key if ... in key else (*key, ...)])
        found.is_scalar = not found.ndim and ... not in key
        return found

    def reshape(self, shape: Any) -> "StandIn":
        return self._viewed(self.view_.reshape(shape))

    def transpose(self, order: Any) -> "StandIn":
        return self._viewed(self.view_.transpose(order))


_PLAIN = {int, str, type(None), type(...)}  # two of these are equal only if they are the same
_LONGEST = 16  # a longer sequence is not worth a look


def describe(value: Any, arrays: list[np.ndarray], is_item: bool = False) -> Any:
    """Return a key that tells it from all that a call could treat otherwise, and list any array."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is slice:
        start, stop, step = value.start, value.stop, value.step
        if type(start) in _PLAIN and type(stop) in _PLAIN and type(step) in _PLAIN:
            return kind, start, stop, step
    if kind in (tuple, list) and len(value) <= _LONGEST and not is_item:
        parts: list[Any] = [kind]
        for item in value:
            parts.append(item if type(item) is int else describe(item, arrays, True))
        return tuple(parts)
    if kind is np.ndarray:
        arrays.append(value)
        return value.shape, value.strides, value.dtype
    if kind is bool or kind is float:
        return kind, value, math.copysign(1, value)
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return kind, value.tobytes()
    raise LookupError


def _holds_arrays(value: Any) -> bool:
    return type(value) in (list, tuple) and any(type(each) is np.ndarray for each in value)


def remembered(function: Function, others: Any, place: int, name: str, is_nested: bool) -> Function:
    """Replay the calls of `function` that are a habit.

    Its main argument has this `place` and `name`. If that is no NumPy array, or no sequence of them
    where it `is_nested`, `others` is called.
    """
    calls = Calls()

    def call(*args: Any, **kwargs: Any) -> Any:
        main = args[place] if len(args) > place else kwargs.get(name)
        if type(main) is not np.ndarray and not (is_nested and _holds_arrays(main)):
            return others(*args, **kwargs)
        parts: list[Any] = []
        arrays: list[np.ndarray] = []
        try:
            for each in args:  # the commonest kinds spare a call
                if type(each) is np.ndarray:
                    arrays.append(each)
                    parts.append((each.shape, each.strides, each.dtype))
                else:
                    parts.append(each if type(each) in _PLAIN else describe(each, arrays))
            for option in kwargs:
                parts.append((option, describe(kwargs[option], arrays)))
        except LookupError:
            return function(*args, **kwargs)
        plan = calls.get(key := tuple(parts), 0)
        if type(plan) is int:
            if not calls.is_habit(key, plan):
                return function(*args, **kwargs)
            calls[key] = plan = load("fastgrad._cpu.backend").record(function, args, kwargs)
        # A kernel that raises a flag has met something that only the whole call can explain.
        if plan is None or (results := plan.run(arrays)) is None:
            return function(*args, **kwargs)
        return results

    return cast(Function, call)
