"""Stepping across each threshold of the planners: no call should cost twice its neighbour.

A sweep builds one call for each of some neighbouring arguments. Times are for each element, or for
each cell of each window. Each call is also held against NumPy, SciPy or pandas.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import fastgrad
from fastgrad._cpu.fast import tuning as t
from fastgrad._inputs import frames
from fastgrad._runtime import limits

from .contest import Call, best_time, noise
from .indexing import picks
from .selection import readings
from .windows import disk, image

_on = functools.partial
LARGE = 2**19  # elements, from which a call is held against its rival
_TOTAL = 2**21  # elements in a call, where a threshold does not decide that


class Point(NamedTuple):
    ours: Call
    rival: Call
    size: int


class Sweep(NamedTuple):
    name: str
    values: Sequence[int]
    build: Callable[[int], Point]


def _round(n: int) -> list[int]:
    return [n - 1, n, n + 1]


def _slices(n: int, axis: int, dtype: str, count: int = 0) -> np.ndarray:
    count = count or max(_TOTAL // n, 4)
    return readings((n, count) if axis == 0 else (count, n), dtype, 0)


def _quantiles(n: int, axis: int, dtype: str, qs: int = 1, count: int = 0, **more: Any) -> Point:
    x, q = _slices(n, axis, dtype, count), np.arange(1, qs + 1) / (qs + 1)
    return Point(_on(fastgrad.quantile, x, q, axis, **more), _on(np.quantile, x, q, axis), x.size)


def _clip_twice(x: np.ndarray, axis: Any) -> Any:
    """NumPy is let off with two rounds, and the first round's median."""
    distance, kept = abs(x - np.median(x, axis, keepdims=True)), np.ones(x.shape, bool)
    for _ in range(2):
        kept = distance <= 3 * x.std(axis, keepdims=True, where=kept)
    return x.mean(axis, where=kept), x.std(axis, where=kept)


def _clipped(n: int, axis: int, dtype: str, count: int = 0) -> Point:
    x = _slices(n, axis, dtype, count)
    return Point(_on(fastgrad.sigma_clipped_stats, x, axis), _on(_clip_twice, x, axis), x.size)


def _weighted(n: int, qs: int, order: Callable[..., Any] = np.asarray) -> Point:
    x, q = order(_slices(n, 1, "f4")), np.arange(1, qs + 1) / (qs + 1)
    options: Any = {"method": "inverted_cdf", "weights": noise(*x.shape)}
    return Point(*(_on(m.quantile, x, q, 1, **options) for m in (fastgrad, np)), x.size)


def _grouped(x: np.ndarray, labels: np.ndarray, axis: int, qs: int = 1) -> Point:
    import pandas as pd

    q, table = np.arange(1, qs + 1) / (qs + 1), pd.DataFrame(x.T if axis else x)
    rival = lambda: table.groupby(labels).quantile(q) if qs > 1 else table.groupby(labels).median()  # noqa: E731
    return Point(_on(fastgrad.group_nanquantile, x, q, labels, axis), rival, x.size)


def _filtered(footprint: np.ndarray, dtype: str, side: int = 384, **more: Any) -> Point:
    """For a large window, the rival takes only a corner of the image, and is still slower."""
    from scipy import ndimage

    x = image((side,) * footprint.ndim if footprint.ndim > 1 else (side**2,), dtype)
    corner = x[(slice(None if footprint.size < 1000 else 64),) * x.ndim]
    rival = _on(ndimage.median_filter, corner, footprint=footprint)
    if footprint.size > 10**4:  # whose table of offsets would take gigabytes
        rival = _on(
            np.median, np.broadcast_to(x.ravel()[: footprint.size], (512, footprint.size)), 1
        )
    ours = _on(fastgrad.median_filter, x, footprint=footprint, **more)
    return Point(ours, rival, x.size * int(footprint.sum()))


def _box(*size: int) -> np.ndarray:
    return np.ones(size, bool)


def _nine_cells(side: int) -> np.ndarray:
    footprint = np.zeros((side, side), bool)
    footprint[:: side // 2, :: side // 2] = True
    return footprint


def _gathered(depth: int, width: int, count: int) -> Point:
    x, index = noise(depth, width), picks((count, 1), depth)
    return Point(_on(fastgrad.gather_nd, x, index), _on(x.take, index[:, 0], 0), count * width)


def _down_columns(depth: int, width: int) -> Point:
    x, index = noise(depth, width), picks((depth, width), depth)
    return Point(*(_on(m.take_along_axis, x, index, 0) for m in (fastgrad, np)), x.size)


def _segments(width: int) -> Point:
    x, labels, sums = noise(10**6, width), picks((10**6,), 50_000), noise(50_000, width)
    return Point(_on(fastgrad.segment_reduce, x, labels), _on(np.add.at, sums, labels, x), x.size)


def _top(rows: int, n: int, k: int) -> Point:
    x = noise(rows, n)
    return Point(_on(fastgrad.topk, x, k), _on(np.argpartition, x, -k), x.size)


def _scattered(depth: int, width: int, count: int, reduce: str | None = "add") -> Point:
    def with_numpy() -> None:
        (np.add.at if reduce else np.ndarray.__setitem__)(x.copy(), index[:, 0], values)

    x, index, values = noise(depth, width), picks((count, 1), depth), noise(count, width)
    return Point(_on(fastgrad.scatter_nd, x, index, values, reduce=reduce), with_numpy, values.size)


def _written(rows: int, width: int) -> Point:
    x, key = noise(rows, width), np.s_[:, 1:-1]
    return Point(_on(fastgrad.set_value, x, key, 0), lambda: x.copy().__setitem__(key, 0), x.size)


def _grids(*shape: int) -> Point:
    xs = [noise(n) for n in shape]
    return Point(
        _on(fastgrad.meshgrid, *xs), _on(np.meshgrid, *xs, indexing="ij"), math.prod(shape)
    )


def _listed(length: int, function: Callable[..., Any]) -> Point:
    x = list(map(np.array, readings((2000, length))))
    return Point(_on(function, x), _on(np.median, x, 0), 2000 * length)


def _chunked(function: str, shape: tuple[int, ...], chunks: Any, axis: Any, *more: Any) -> Point:
    import dask
    import dask.array as da

    x = readings(shape, missing=0)
    lazy = da.from_array(x, chunks, name=False)
    ours = lambda: dask.compute(getattr(fastgrad, function)(lazy, *more, axis))  # noqa: E731
    rival = _on(np.quantile, x, more[0] if more else 0.5, axis)
    return Point(ours, _on(_clip_twice, x, axis) if "clip" in function else rival, x.size)


def _of_selection(dtype: str) -> Iterator[Sweep]:
    size = np.dtype(dtype).itemsize
    lane = max(size, 2)
    for axis, way in enumerate(["ACROSS", "ALONG"]):
        where = f"{way.lower()} rows, {dtype}"
        for kind, qs in ("NETWORK", 3), ("BISECTED", 1):
            lengths = _round(min(qs * getattr(t, f"{kind}_{way}_ROWS")[lane], t.LONGEST_NETWORK))
            build = _on(_quantiles, axis=axis, dtype=dtype, qs=qs)
            yield Sweep(f"length {where}, {qs} `q`", lengths, build)
        one = _on(_quantiles, axis=axis, dtype=dtype)
        yield Sweep(f"short length {where}", _round(t.BISECTED_LENGTH[lane]), one)
        lengths = _round(t.BRACKET_LENGTH * (4 if axis else 1))
        yield Sweep(f"long length {where}", lengths, one)
    many, length = _on(_quantiles, axis=1, dtype=dtype), t.BINNED_LENGTH[size]
    yield Sweep(f"length for 99 `q`, {dtype}", _round(length // 4), _on(many, qs=99))
    counts = _round(t.BINNED_QUANTILES[size])
    yield Sweep(f"`q` of long slices, {dtype}", counts, lambda k: many(length, qs=k))


def _of_statistics() -> Iterator[Sweep]:
    few, long = _round(t.FEW_QUANTILES), t.ALONE_LENGTH
    for dtype in ("u1", "u2", "f4", "f8"):
        yield from _of_selection(dtype)
    yield Sweep(
        "length of rows, 1 `q`",
        _round(t.AIMED_BYTES // 4),
        lambda n: _quantiles(n, 1, "f4", count=3),
    )
    yield Sweep(
        "`q` across long rows",
        _round(t.BRACKETED_QUANTILES),
        lambda k: _quantiles(2**17, 0, "f4", k),
    )
    for n in (1000, 2**20):
        yield Sweep(
            f"`q` with positions, rows of {n:,}",
            few,
            lambda k, n=n: _quantiles(n, 1, "f4", k, return_index=True),
        )
    yield Sweep(
        "long slices across rows, 99 `q`",
        _round(t.ALONE_ROW_BYTES // 2),
        lambda k: _quantiles(2**20, 0, "u2", 99, k),
    )
    for dtype in ("u2", "f4"):
        yield Sweep(f"clipped length, {dtype}", _round(long), _on(_clipped, axis=1, dtype=dtype))
        yield Sweep(
            f"clipped slices across rows, {dtype}",
            _round(t.ALONE_ROW_BYTES // int(dtype[1])),
            _on(_clipped, long, 0, dtype),
        )
        yield Sweep(
            f"clipped length of rows, {dtype}",
            _round(4 * t.BRACKET_LENGTH),
            _on(_clipped, axis=1, dtype=dtype),
        )
    yield Sweep(
        "clipped length across rows",
        _round(t.NETWORK_ACROSS_ROWS[4]),
        _on(_clipped, axis=0, dtype="f4"),
    )
    for order in np.asarray, np.sort:
        name = "weights" + " of sorted values" * (order is np.sort)
        yield Sweep(
            f"{name}, length", _round(2 * t.SHARED_LENGTH), _on(_weighted, qs=1, order=order)
        )
        yield Sweep(f"{name}, `q`", _round(t.NARROWED_QUANTILES), _on(_weighted, 1000, order=order))
    stack = _on(_slices, axis=0, dtype="f4")
    yield Sweep(
        "`q` of groups", few, lambda k: _grouped(stack(120, count=2000), np.arange(120) % 12, 0, k)
    )
    yield Sweep(
        "size of groups",
        _round(t.NETWORK_ACROSS_ROWS[4]),
        lambda n: _grouped(stack(4 * n), np.arange(4 * n) % 4, 0),
    )
    yield Sweep(
        "columns of groups",
        [2, 3, 4, 5, 7, 8, 9],
        lambda k: _grouped(stack(2**18, count=k), picks((2**18,), 5000), 0),
    )
    yield Sweep(
        "length of grouped rows",
        _round(t.DEALT_LENGTH),
        lambda n: _grouped(_slices(n, 1, "f4"), picks((n,), 100), 1),
    )
    yield Sweep(
        "size of two groups",
        _round(t.HUGE_GROUP),
        lambda n: _grouped(stack(2 * n, count=1), np.arange(2 * n) % 2, 0),
    )
    labels = np.arange(2000) % 12
    for name, function in (
        ("median", _on(fastgrad.median, axis=0)),
        ("groups", _on(fastgrad.group_nanmedian, labels=labels, axis=0)),
    ):
        yield Sweep(
            f"size of listed frames, {name}",
            _round(frames.LEAST_FRAME),
            _on(_listed, function=function),
        )


def _of_windows() -> Iterator[Sweep]:
    for dtype in ("u1", "u2", "f4", "f8"):
        yield Sweep(
            f"side of a square, {dtype}", range(6, 16), lambda k, d=dtype: _filtered(_box(k, k), d)
        )
        yield Sweep(
            f"length of a line, {dtype}",
            [*range(8, 64, 7), 64, 65, 88, 126, 127, 176, 177],
            lambda k, d=dtype: _filtered(_box(k), d),
        )
    yield Sweep("side of a small square", range(2, 7), lambda k: _filtered(_box(k, k), "f4"))
    yield Sweep(
        "side of a square, with positions",
        range(5, 12),
        lambda k: _filtered(_box(k, k), "f4", return_index=True),
    )
    yield Sweep("width of a disk", range(7, 19, 2), lambda k: _filtered(disk(k), "f4"))
    yield Sweep(
        "width of a ring",
        range(11, 31, 2),
        lambda k: _filtered(disk(k) ^ np.pad(disk(k - 4), 2), "f4"),
    )
    yield Sweep("box of nine cells", [11, 13, 15, 17], lambda k: _filtered(_nine_cells(k), "f4"))
    yield Sweep(
        "width of a tall box", _round(t.NARROW_WINDOW), lambda k: _filtered(_box(101, k), "f4")
    )
    yield Sweep("side of a cube", range(4, 8), lambda k: _filtered(_box(k, k, k), "u2", 48))
    yield Sweep(
        "axes of a window", [3, 4], lambda k: _filtered(_box(*[3] * k), "f4", 64 if k == 3 else 24)
    )
    for dtype in ("u1", "f4"):
        for side in (171, 182, 256):
            yield Sweep(
                f"side near {side}, {dtype}",
                _round(side),
                lambda k, d=dtype: _filtered(_box(k, k), d, 512),
            )


def _of_moves() -> Iterator[Sweep]:
    rows = 2**18
    yield Sweep("gathered width", _round(t.NARROW_WIDTH), lambda w: _gathered(10**5, w, rows))
    yield Sweep(
        "gathered narrow rows", _round(t.NARROW_COUNT // 3), lambda n: _gathered(1000, 3, n)
    )
    yield Sweep("gathered bytes", _round(t.STREAM_BYTES // 256), lambda n: _gathered(10**4, 64, n))
    yield Sweep("reach of a gather", _round(t.FAR_BYTES // 4), lambda n: _gathered(n, 1, 4 * rows))
    yield Sweep(
        "depth of cached columns", _round(t.CACHED_BYTES // 1024), _on(_down_columns, width=256)
    )
    yield Sweep(
        "depth of staged columns",
        _round(t.STAGE_BYTES // t.STRIP_BYTES),
        _on(_down_columns, width=256),
    )
    yield Sweep("scattered width", _round(t.NARROW_WIDTH), lambda w: _scattered(10**5, w, rows))
    yield Sweep(
        "reach of a scatter", _round(t.SHARED_REACH // 4), lambda n: _scattered(n, 1, 4 * rows)
    )
    yield Sweep(
        "scattered rows",
        _round((t.SHARED_WORK // 256 - 1000) // 3),
        lambda n: _scattered(1000, 64, n),
    )
    yield Sweep(
        "width of written rows",
        _round(t.OVERWRITE_BLOCK_BYTES // 4),
        lambda w: _scattered(10**5, w, 10**5, None),
    )
    yield Sweep(
        "width of added rows",
        _round(t.SORTED_BLOCK_BYTES // 4),
        lambda w: _scattered(2 * 10**5, w, 2 * 10**5),
    )
    yield Sweep(
        "blocks that rows are added to",
        _round(t.SORTED_BYTES // 256),
        lambda n: _scattered(n, 64, 10**5),
    )
    yield Sweep(
        "width of wide written rows",
        _round(t.WIDE_BLOCK_BYTES // 4),
        lambda w: _scattered(500, w, 500, None),
    )
    yield Sweep("width of segments", _round(t.UNSORTED_ROW_BYTES // 4), _segments)
    yield Sweep("k of the top k", _round(t.COUNTED_TOP[4]), lambda k: _top(1000, 4000, k))
    yield Sweep("length for the top k", _round(t.SHARED_TOP), lambda n: _top(1, n, 100))
    yield Sweep("rows of `set_value`", _round(t.OVERLAY_BYTES // 1024), _on(_written, width=256))
    yield Sweep("runs of a grid", _round(t.SHORT_RUN_BYTES // 4), _on(_grids, 200, 100))
    yield Sweep("side of two grids", _round(t.STREAM_GRIDS_BYTES // 2**14), _on(_grids, 2048))
    yield Sweep(
        "elements for threads",
        _round(limits.PARALLEL_WORK // 16),
        lambda n: _quantiles(n, 1, "f4", count=1),
    )


def _of_dask() -> Iterator[Sweep]:
    whole = lambda function, *more: lambda n: _chunked(function, (n, 2**16), (32, -1), None, *more)  # noqa: E731
    yield Sweep("Dask, rows up to 16 MiB", [64, 65], whole("nanmedian"))
    yield Sweep("Dask, `q`", [5, 6], lambda k: whole("nanquantile", np.linspace(0, 1, k))(256))
    yield Sweep(
        "Dask, many `q` up to 128 MiB", [512, 513], whole("nanquantile", np.linspace(0, 1, 17))
    )
    yield Sweep("Dask, clipping up to 128 MiB", [512, 513], whole("sigma_clipped_stats"))
    yield Sweep(
        "Dask, entries of a slice in a chunk",
        [2**14 - 1, 2**14],
        lambda n: _chunked("nanmedian", (128 * n, 16), (n, 16), 0),
    )
    yield Sweep(
        "Dask, length over a chunk",
        [2**20, 2**20 + 1],
        lambda n: _chunked("nanmedian", (8, n), (4, 2**18), 1),
    )


SWEEPS = {
    s.name: s for family in (_of_statistics, _of_windows, _of_moves, _of_dask) for s in family()
}


class Steps(NamedTuple):
    worst: float  # the ratio of two neighbours' times,
    between: tuple[int, int]
    lead: float  # and the least speed-up over the rival


def measure(name: str) -> Steps:
    values, points = SWEEPS[name].values, [*map(SWEEPS[name].build, SWEEPS[name].values)]
    times = np.min([[best_time(point.ours, 0.01) for point in points] for _ in range(4)], axis=0)
    large = [end for end in (0, -1) if points[end].size >= LARGE]
    lead = min((best_time(points[end].rival, 0.01) / times[end] for end in large), default=math.inf)
    paces = times / [point.size for point in points]
    ratios = [max(pair) / min(pair) for pair in itertools.pairwise(paces)]
    at = int(np.argmax(ratios))
    return Steps(ratios[at], (values[at], values[at + 1]), lead)


class Thresholds:
    params, param_names, timeout = (list(SWEEPS),), ("sweep",), 300

    def track_worst_step(self, name: str) -> float:
        return measure(name).worst

    track_worst_step.unit = "times its neighbour"
