"""Small calls, new shapes and short scripts. Every call gets a new array.

Repeating one array would let the processor learn its branches, which flatters a plain quickselect.
"""

import functools
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import fastgrad

from .contest import Shape

_rng = np.random.default_rng(0)


class Race(NamedTuple):
    ours: Callable[[Any], Any]
    rival: str
    theirs: Callable[[Any], Any]
    new_input: Callable[[], Any]
    calls: int = 1000

    def seconds(self, rounds: int = 6) -> list[float]:
        """Return the mean time of our call and of theirs, each in its best round."""

        def mean(call: Callable[[Any], Any]) -> float:
            inputs = [self.new_input() for _ in range(self.calls)]
            start = time.perf_counter()
            for each in inputs:
                call(each)
            return (time.perf_counter() - start) / self.calls

        return np.min([(mean(self.ours), mean(self.theirs)) for _ in range(rounds)], 0).tolist()


def floats(*shape: int) -> np.ndarray:
    return _rng.random(shape, np.float32)


def _median(shape: Shape, axis: int | None) -> Race:
    import bottleneck

    ours, theirs = (lambda x, m=m: m.nanmedian(x, axis) for m in (fastgrad, bottleneck))
    return Race(ours, "bottleneck", theirs, lambda: floats(*shape))


_INDEX, _ROWS, _KEY = _rng.integers(0, 8, (8, 16)), _rng.integers(0, 8, (8, 1)), np.s_[:, 2:6]
_PAIRS, _LINE = _rng.integers(0, 16, (8, 2)), floats(4)
_TINY: dict[str, Callable[[Any], Any]] = {
    "nanmedian": lambda x: fastgrad.nanmedian(x, 1),
    "nanmedian_grad": lambda x: fastgrad.nanmedian_grad(x[:, 0], _PAIRS, (8, 16), 1),
    "take_along_axis": lambda x: fastgrad.take_along_axis(x, _INDEX, 1),
    "take_along_axis_grad": lambda x: fastgrad.take_along_axis_grad(x, _INDEX, (8, 16), 1),
    "gather_nd": lambda x: fastgrad.gather_nd(x, _ROWS),
    "gather_nd_grad": lambda x: fastgrad.gather_nd_grad(x, _ROWS, (8, 16)),
    "meshgrid": lambda x: fastgrad.meshgrid(x[0], x[1]),
    "meshgrid_grad": lambda x: fastgrad.meshgrid_grad([x, x]),
    "set_value": lambda x: fastgrad.set_value(x, _KEY, _LINE),
    "set_value_grad": lambda x: fastgrad.set_value_grad(x, _KEY, (4,)),
}


def _tiny(call: Callable[[Any], Any]) -> Race:
    yardstick = functools.partial(np.take_along_axis, indices=_INDEX, axis=1)
    return Race(call, "`np.take_along_axis`", yardstick, lambda: floats(8, 16))


def _ragged_median() -> Race:
    import bottleneck

    def series() -> np.ndarray:
        return floats(_rng.integers(500, 1500))

    return Race(fastgrad.nanmedian, "bottleneck", bottleneck.nanmedian, series, 100)


def _moving(window: int) -> Race:
    import bottleneck

    ours, theirs = (lambda x, m=m: m.move_median(x, window) for m in (fastgrad, bottleneck))
    return Race(ours, "bottleneck", theirs, lambda: _rng.random(_rng.integers(2000, 6000)), 100)


def _crops() -> Race:
    from scipy import ndimage

    ours, theirs = (lambda x, m=m: m.median_filter(x, 7) for m in (fastgrad, ndimage))
    return Race(ours, "SciPy", theirs, lambda: floats(*_rng.integers(40, 100, 2)), 30)


def _with_backward(is_median: bool) -> Race:
    import torch

    def step(function: Callable[..., Any], *arguments: Any) -> Callable[[Any], Any]:
        return lambda x: function(x, *arguments).sum().backward()

    index = torch.from_numpy(_INDEX)
    ours, theirs = step(fastgrad.take_along_axis, index, 1), step(torch.gather, 1, index)
    if is_median:
        ours, theirs = step(fastgrad.nanmedian, 1), step(lambda x: x.nanmedian(1).values)
    return Race(ours, "PyTorch", theirs, lambda: torch.rand(8, 16, requires_grad=True), 300)


def _start() -> Race:
    def process(code: str) -> Callable[[Any], Any]:
        return lambda _: subprocess.run([sys.executable, "-c", code], check=True)

    median = "import numpy, fastgrad; fastgrad.nanmedian(numpy.ones((25, 200_000), 'f4'), 0)"
    return Race(process(median), "importing Numba", process("import numba"), list, 1)


RACES: dict[str, Callable[[], Race]] = {
    "`nanmedian` of 100 values": lambda: _median((100,), None),
    "`nanmedian` of 1,000 values": lambda: _median((1000,), None),
    "`nanmedian` of (25, 40), axis 0": lambda: _median((25, 40), 0),
    "`nanmedian` of (10, 100), axis 1": lambda: _median((10, 100), 1),
    **{f"`{name}` of (8, 16)": functools.partial(_tiny, call) for name, call in _TINY.items()},
    "`nanmedian` of 500 to 1,500 values": _ragged_median,
    **{
        f"`move_median` of {n} over 2,000 to 6,000 values": functools.partial(_moving, n)
        for n in (5, 31, 301)
    },
    "7 x 7 filter of crops of 40 to 100 a side": _crops,
    "`nanmedian` of an (8, 16) tensor, and `backward`": lambda: _with_backward(True),
    "`take_along_axis` of the same, and `backward`": lambda: _with_backward(False),
    "a new process, to its first large median": _start,
}


def _calls_on(x: np.ndarray) -> Iterator[tuple[str, Callable[[], Any]]]:
    bind, rows = functools.partial, _rng.integers(0, len(x), (len(x), 1))
    index, labels, bounds = _rng.integers(0, x.shape[1], x.shape), rows[:, 0] % 5, (x[0] * 0, x[0])
    found = fastgrad.nanquantile(x, 0.3, 0, return_index=True)
    grouped = fastgrad.group_nanmedian(x, labels, 0, return_index=True)
    filtered = fastgrad.median_filter(x, 3, return_index=True)
    arguments = {
        **dict.fromkeys(["nanmedian", "median", "nanmad", "sigma_clipped_stats"], (x, 0)),
        **dict.fromkeys(["nanquantile", "quantile", "trimmed_mean"], (x, 0.1, 0)),
        "nanmedian_grad": (*found[:2], x.shape, 0),
        "nanquantile_grad": (*found, x.shape, 0),
        "nanmad_grad": (x[0], x, 0),
        "trimmed_mean_grad": (x[0], x, 0.1, 0),
        "sigma_clipped_stats_grad": ((x[0],) * 3, x, *bounds, 0),
        "group_nanmedian": (x, labels, 0),
        "group_nanquantile": (x, 0.1, labels, 0),
        "group_nanquantile_grad": (*grouped, x.shape, 0),
        "median_filter": (x, 7),
        "quantile_filter": (x, 0.1, 15),
        "move_median": (x, 31),
        "move_quantile": (x, 0.1, 5),
        "quantile_filter_grad": filtered,
        "take_along_axis": (x, index),
        "take_along_axis_grad": (x, index, x.shape),
        "put_along_axis": (x, index, x),
        "put_along_axis_grad": (x, x, index, x),
        "gather_nd": (x, rows),
        "gather_nd_grad": (x, rows, x.shape),
        "scatter_nd": (x, rows, x),
        "scatter_nd_grad": (x, x, rows, x),
        "meshgrid": (x[0], x[:, 0]),
        "meshgrid_grad": ([x, x],),
        "set_value": (x, _KEY, 1),
        "set_value_grad": (x, _KEY, (4,)),
    }
    return ((name, bind(getattr(fastgrad, name), *given)) for name, given in arguments.items())


def planning_seconds() -> dict[str, float]:
    """Return what each function's first call on a new shape takes beyond its second."""
    from fastgrad._runtime import limits
    from fastgrad._runtime.plans import forget_plans

    limits.TRIAL_TOTAL = 0  # as in a program that has run for a while
    shapes = {(int(a), int(b)) for a, b in _rng.integers(92, 140, (60, 2))}
    calls, extra = [dict(_calls_on(floats(*shape))) for shape in shapes], {}
    for name in calls[0]:
        forget_plans()
        times = np.zeros((len(calls), 2))
        for row, each in zip(times, calls, strict=True):
            for turn in range(2):
                start = time.perf_counter()
                each[name]()
                row[turn] = time.perf_counter() - start
        extra[name] = max(float(np.median(times[:, 0] - times[:, 1])), 0)
    return extra


class SmallCalls:
    params, param_names, timeout = (list(RACES),), ("race",), 300

    def track_over_rival(self, race: str) -> float:
        ours, theirs = RACES[race]().seconds()
        return ours / theirs

    track_over_rival.unit = "times the rival's"


class Planning:
    timeout = 600

    def track_longest(self) -> float:
        return max(planning_seconds().values())

    track_longest.unit = "seconds"
