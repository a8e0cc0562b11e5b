"""A model of a machine with more cores than the one at hand.

A call is planned for so many threads. Each of its pieces is then timed on one thread, and dealt to
the first of some ideal cores to be free. What happens between launches counts in full. The model
knows nothing of shared caches or of the speed of memory, which bound a real machine.
"""

import contextlib
import functools
import heapq
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numba
import numpy as np

import fastgrad
from fastgrad._cpu import loops
from fastgrad._cpu.fast import launch
from fastgrad._runtime import threads
from fastgrad._runtime.internals import address
from fastgrad._runtime.pool import ledger

from .contest import Call, best_time, noise
from .indexing import hubs, picks
from .robust import exposures
from .selection import readings
from .windows import disk, image

CORES = 16
LAUNCH_SECONDS = 5e-6


@contextlib.contextmanager
def _on_ideal_cores(cores: int, saved: list[float]) -> Iterator[None]:
    """List the time that those cores would save on each launch."""
    run = launch.Launch._run

    def in_pieces(self: Any, team: int, first: int, units: int, arrays: list[int]) -> bool:
        team, began = min(team, units), time.perf_counter()
        if team < 2:
            return run(self, 1, first, units, arrays)
        total, memory = team * self.pieces(team, units), np.empty(self.scratch + 64, np.uint8)
        ends, flags, space = [0.0] * team, 0, address(memory) + 63 & -64
        for start, stop in itertools.pairwise(units * nth // total for nth in range(total + 1)):
            task = self._task(first + start, stop - start, 1, 1, space, *arrays)
            piece_began = time.perf_counter()
            flags |= launch._serial()(task)
            heapq.heapreplace(ends, ends[0] + time.perf_counter() - piece_began)
        saved.append(time.perf_counter() - began - max(ends) - LAUNCH_SECONDS)
        return flags != 0

    def evenly(loop: Any, *arguments: Any) -> int:
        """A plain loop has no pieces to time, so its `prange` is taken to divide evenly."""
        began = time.perf_counter()
        result, _ = loop(1, *arguments)
        saved.append((time.perf_counter() - began) * (1 - 1 / cores) - LAUNCH_SECONDS)
        return result

    real = numba.get_num_threads()
    numba.set_num_threads(1)
    with (
        mock.patch.object(numba, "get_num_threads", functools.partial(int, cores)),
        mock.patch.object(launch.Launch, "_run", in_pieces),
        mock.patch.object(loops, "run_parallel", evenly),
        ledger.suspended(),
    ):
        yield
    numba.set_num_threads(real)


def modelled_seconds(call: Call, cores: int = CORES) -> float:
    saved: list[float] = []
    times = []
    with _on_ideal_cores(cores, saved):
        for _ in range(8):
            saved.clear()
            began = time.perf_counter()
            call()
            times.append(time.perf_counter() - began - sum(saved))
    return min(times)


def seconds_alone(call: Call) -> float:
    with threads.serial():
        call()
        return best_time(call, 0.2)


def _ladder(n: int, dtype: str, count: int) -> Call:
    return _on(fastgrad.nanquantile, readings((n,), dtype), np.arange(1, count + 1) / (count + 1))


def _groups(shape: tuple[int, ...], labels: np.ndarray) -> Call:
    return _on(
        fastgrad.group_nanmedian, readings(shape), labels, 0, num_groups=int(labels.max()) + 1
    )


def _weighted(shape: tuple[int, ...], axis: int | None, q: Any = 0.9) -> Call:
    options = {"method": "inverted_cdf", "weights": noise(*shape)}
    return _on(fastgrad.nanquantile, readings(shape), q, axis, **options)


def _filter_grad() -> Call:
    values, *pairs = fastgrad.median_filter(image((2048, 2048), "f4"), 5, return_index=True)
    return _on(fastgrad.quantile_filter_grad, values, *pairs)


def _added(shape: tuple[int, ...], index: np.ndarray) -> Call:
    return _on(fastgrad.gather_nd_grad, noise(len(index), *shape[index.shape[1] :]), index, shape)


def _segments(shape: tuple[int, ...], labels: np.ndarray) -> Call:
    edges = {"source": np.random.default_rng(3).integers(0, shape[0], len(labels))}
    return _on(fastgrad.segment_reduce, noise(*shape), labels, num_groups=shape[0], **edges)


_on, _fg, _FLAT, _SQUARE = functools.partial, fastgrad, (5_000_000,), (1024, 1024)
CALLS: dict[str, Callable[[], Call]] = {
    "median of a stack of 25": lambda: _on(_fg.nanmedian, readings((25, 512, 1024)), 0),
    "median of 384 channels": lambda: _on(_fg.nanmedian, readings((384, 30_000)), 0),
    "medians of rows of 1,024": lambda: _on(_fg.nanmedian, readings((16_384, 1024)), 1),
    "medians of 20 maps": lambda: _on(_fg.nanmedian, readings((20, 1000, 1000)), (1, 2)),
    "median of a whole array": lambda: _on(_fg.nanmedian, readings((2**24,))),
    "the same, with positions": lambda: _on(_fg.nanmedian, readings((2**24,)), return_index=True),
    "5 `q` of one slice": lambda: _ladder(2**23, "f4", 5),
    "99 `q` of one slice": lambda: _ladder(2**23, "f4", 99),
    "99 `q` of one slice, u2": lambda: _ladder(2**24, "u2", 99),
    "MAD of a stack": lambda: _on(_fg.nanmad, exposures((25, 512, 512)), 0),
    "MAD of a whole array": lambda: _on(_fg.nanmad, exposures((2**23,))),
    "trimmed mean of a whole array": lambda: _on(_fg.trimmed_mean, exposures((2**23,)), 0.1),
    "clipping a stack": lambda: _on(_fg.sigma_clipped_stats, exposures((25, 512, 512)), 0),
    "clipping rows": lambda: _on(_fg.sigma_clipped_stats, exposures((1024, 4096)), 1),
    "clipping an image": lambda: _on(_fg.sigma_clipped_stats, exposures((2048, 2048))),
    "clipping an image, u2": lambda: _on(_fg.sigma_clipped_stats, exposures((4096, 4096), "u2")),
    "5 x 5 filter": lambda: _on(_fg.median_filter, image((2048, 2048), "f4"), 5),
    "5 x 5 filter with positions": lambda: _on(
        _fg.median_filter, image(_SQUARE, "f4"), 5, return_index=True
    ),
    "gradient of a filter": _filter_grad,
    "31 x 31 filter": lambda: _on(_fg.median_filter, image(_SQUARE, "f4"), 31),
    "disk of 101 on a small image": lambda: _on(
        _fg.median_filter, image((512, 512), "f4"), None, disk(101)
    ),
    "101 x 101 filter, u1": lambda: _on(_fg.median_filter, image(_SQUARE, "u1"), 101),
    "filter of a volume": lambda: _on(_fg.median_filter, image((64, 128, 128), "f4"), 3),
    "moving median of 31": lambda: _on(_fg.move_median, readings((2_000_000,), "f8"), 31, 1),
    "moving median of 100,001": lambda: _on(
        _fg.move_median, readings((2_000_000,), "f8"), 100_001, 1
    ),
    "12 groups": lambda: _groups(_FLAT, picks(_FLAT, 12)),
    "1,000 groups": lambda: _groups(_FLAT, picks(_FLAT, 1000)),
    "200,000 groups": lambda: _groups(_FLAT, picks(_FLAT, 200_000)),
    "2,000,000 groups": lambda: _groups(_FLAT, picks(_FLAT, 2_000_000)),
    "months of a stack": lambda: _groups((120, 256, 256), np.arange(120) % 12),
    "neighbours in a graph": lambda: _groups((100_000, 64), hubs(100_000, 10_000)[:, 0]),
    "weights of a whole array": lambda: _weighted(_FLAT, None),
    "the same, 99 `q`": lambda: _weighted(_FLAT, None, np.arange(1, 100) / 100),
    "weights of a stack": lambda: _weighted((40, 50_000), 0),
    "weights of rows": lambda: _weighted((1000, 4000), 1),
    "`take_along_axis` of rows": lambda: _on(
        _fg.take_along_axis, noise(4096, 2048), picks((4096, 2048), 2048), 1
    ),
    "`take_along_axis_grad` of columns": lambda: _on(
        _fg.take_along_axis_grad, noise(4096, 2048), picks((4096, 2048), 4096), (4096, 2048), 0
    ),
    "gather of points": lambda: _on(_fg.gather_nd, noise(2048, 2048), picks((2_000_000, 2), 2048)),
    "scatter of rows of 64": lambda: _added((100_000, 64), picks((200_000, 1), 100_000)),
    "scatter of rows to hubs": lambda: _added((30_000, 256), hubs(100_000, 30_000)),
    "scatter of points": lambda: _added((2048, 2048), picks((2_000_000, 2), 2048)),
    "scatter of rows of 3": lambda: _added((100_000, 3), picks((2_000_000, 1), 100_000)),
    "segments of a graph": lambda: _segments((50_000, 64), picks((10**6,), 50_000)),
    "segments with hubs": lambda: _segments((20_000, 256), hubs(200_000, 20_000)[:, 0]),
    "one segment": lambda: _segments((20_000, 256), np.zeros(400_000, int)),
    "top 20 of rows": lambda: _on(_fg.topk, noise(16_384, 1024), 20),
    "top 1,000 of one slice": lambda: _on(_fg.topk, noise(2**25), 1000),
    "`meshgrid_grad`": lambda: _on(_fg.meshgrid_grad, [noise(4096, 4096)] * 2),
    "`set_value`": lambda: _on(_fg.set_value, noise(256, 512, 256), np.s_[:, ::2, 1::3], 0),
}


class ManyCores:
    params, param_names, timeout = (list(CALLS),), ("call",), 300

    def track_modelled_speed_up(self, name: str) -> float:
        call = CALLS[name]()
        return seconds_alone(call) / modelled_seconds(call)

    track_modelled_speed_up.unit = "times one thread, in a model"
