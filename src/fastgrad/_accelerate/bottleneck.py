"""bottleneck's medians, and xarray's own reference to the moving one."""

import functools
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

import fastgrad
from fastgrad._accelerate.arrays import require_plain
from fastgrad._accelerate.gains import per_entry
from fastgrad._accelerate.seams import Attribute, Seam, StandIn, Undo
from fastgrad.numpy._answers import Left

_DTYPES = [np.dtype(name) for name in ("f4", "f8", "i4", "i8")]  # it hands the others to NumPy


def _array(a: Any, *integers: Any) -> np.ndarray:
    if (x := require_plain(a)).dtype not in _DTYPES or not x.ndim:
        raise Left("another dtype")
    if not all(each is None or isinstance(each, int | np.integer) for each in integers):
        raise Left("other options")
    return x


def _reduce(median: Callable[..., Any], /, a: Any, axis: Any = None) -> Any:
    found = median(_array(a, axis), axis)
    return found if found.ndim else float(found)


def _move_median(a: Any, window: Any, min_count: Any = None, axis: Any = -1) -> Any:
    x = _array(a, window, min_count, axis)
    if not 1 < window <= x.shape[axis]:
        raise Left("an unusual window")
    # It rounds wide integers before it averages them.
    return fastgrad.move_median(x.astype(float) if x.dtype == "i8" else x, window, min_count, axis)


class _HeldByXarray(Seam):
    """xarray looks the function up once, and keeps it in a closure."""

    def patch(self, module: Any) -> Undo:
        method = attrgetter(self.path)(module)
        cell = method.__closure__[method.__code__.co_freevars.index("bottleneck_move_func")]
        held = cell.cell_contents
        function = held.function if isinstance(held, StandIn) else held
        cell.cell_contents = function and StandIn(_MOVING, function)
        return functools.partial(setattr, cell, "cell_contents", function)


def _seam_of(name: str, take: Callable[..., Any]) -> Attribute:
    return Attribute(f"bottleneck.{name}", "bottleneck", name, take, per_entry(0.7, "a"))


_MOVING = _seam_of("move_median", _move_median)
SEAMS = [
    _seam_of("median", functools.partial(_reduce, fastgrad.median)),
    _seam_of("nanmedian", functools.partial(_reduce, fastgrad.nanmedian)),
    _MOVING,
    _HeldByXarray(
        "bottleneck.move_median in xarray",
        "xarray.computation.rolling",
        "DataArrayRolling.median",
        _MOVING.take,
        _MOVING.work,
    ),
]
