"""A call of each function, with NumPy's way to the same result, for `python -m fastgrad`."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Job(NamedTuple):
    name: str
    arguments: tuple[Any, ...]
    with_numpy: Callable[[], Any]
    options: dict[str, Any] | None = None


def _written(x: np.ndarray, key: Any, value: Any) -> np.ndarray:
    out = x.copy()
    out[key] = value
    return out


def _added(x: np.ndarray, key: Any, value: np.ndarray) -> np.ndarray:
    out = x.copy()
    np.add.at(out, key, value)
    return out


def _mad(x: np.ndarray) -> np.ndarray:
    return np.median(abs(x - np.median(x, 0)), 0)


def _mad_grad(x: np.ndarray) -> np.ndarray:
    """The slices must have an odd length."""
    columns, middle = np.arange(x.shape[1]), len(x) // 2
    centre = np.argsort(x, 0, kind="stable")[middle], columns
    deviant = np.argsort(abs(x - x[centre]), 0, kind="stable")[middle], columns
    sign = np.sign(x[deviant] - x[centre])
    return _added(_written(np.zeros_like(x), deviant, sign), centre, -sign)


def _trimmed_grad(x: np.ndarray, trim: int) -> np.ndarray:
    kept = np.argsort(x, 0, kind="stable")[trim:-trim], np.arange(x.shape[1])
    return _written(np.zeros_like(x), kept, 1 / len(kept[0]))


def _clipped_once(x: np.ndarray, sigma: float) -> tuple[np.ndarray, ...]:
    wide = x.astype(np.float64)
    kept = np.where(abs(wide - np.median(wide, 0)) <= sigma * wide.std(0), wide, np.nan)
    return tuple(f(kept, 0).astype(x.dtype) for f in (np.nanmean, np.nanmedian, np.nanstd))


def _robust_jobs(x: np.ndarray) -> Iterator[Job]:
    ones, once = np.ones_like(x[0]), {"sigma": 1.5, "maxiters": 1}
    yield Job("nanmad", (x, 0), lambda: _mad(x))
    yield Job("nanmad_grad", (ones, x, 0), lambda: _mad_grad(x))
    yield Job("trimmed_mean", (x, 2, 0), lambda: np.sort(x, 0)[2:-2].mean(0))
    yield Job("trimmed_mean_grad", (ones, x, 2, 0), lambda: _trimmed_grad(x, 2))
    yield Job("sigma_clipped_stats", (x, 0), lambda: _clipped_once(x, once["sigma"]), once)
    lower, upper = np.full((2, len(ones)), [[100.0], [900.0]])

    def mean_grad() -> np.ndarray:
        kept = (x >= lower) & (x <= upper)
        return (kept / kept.sum(0)).astype(x.dtype)

    yield Job("sigma_clipped_stats_grad", ((ones, None, None), x, lower, upper, 0), mean_grad)


def _group_jobs(x: np.ndarray) -> Iterator[Job]:
    """Five groups of five rows."""
    labels, members = np.arange(len(x)) % 5, x.reshape(5, 5, -1)
    yield Job("group_nanmedian", (x, labels, 0), lambda: np.median(members, 0))
    yield Job("group_nanquantile", (x, 0.25, labels, 0), lambda: np.quantile(members, 0.25, 0))
    out_grad, rows = members[0], np.indices(members[0].shape)[0]
    arguments = out_grad, np.stack([rows, rows], -1), np.zeros(rows.shape), x.shape, 0
    yield Job("group_nanquantile_grad", arguments, lambda: _written(0 * x, np.s_[:5], out_grad))


def _segment_jobs(x: np.ndarray, index: np.ndarray) -> Iterator[Job]:
    (labels, source), zeros, k = index[:8].reshape(2, -1), np.zeros_like(x), min(5, len(x))

    def grads() -> tuple[np.ndarray, None]:
        return _added(zeros, source, x[labels]), None

    def top() -> tuple[np.ndarray, np.ndarray]:
        positions = np.argsort(-x, kind="stable")[:, :k]
        return np.take_along_axis(x, positions, 1), positions

    options = {"source": source, "num_groups": len(x)}
    yield Job("segment_reduce", (x, labels), lambda: _added(zeros, labels, x[source]), options)
    yield Job("segment_reduce_grad", (x, x, labels), grads, {"source": source})
    yield Job("topk", (x, k), top)


def jobs(side: int) -> Iterator[Job]:
    """Values are whole numbers, so that NumPy's sums and midpoints are exact too."""
    rng = np.random.default_rng(0)
    x, grad = rng.integers(0, 1000, (2, side, side)).astype(np.float32)
    zeros, line = np.zeros_like(x), x[0]
    frames = rng.integers(0, 1000, (25, side * side // 8)).astype(np.float32)
    has_gaps = np.where(rng.random(frames.shape) < 0.1, np.nan, frames)
    few = has_gaps[:, : side * 4]
    slices, pixel_grad = np.arange(frames.shape[1]), frames[0]
    pairs = np.stack([slices % 12, 12 + slices % 13], -1)
    places, weight = (pairs.T, slices), np.full(len(slices), 0.25)
    blank = np.zeros_like(frames)

    yield Job("nanmedian", (has_gaps, 0), lambda: np.nanmedian(has_gaps, 0))
    yield Job("median", (frames, 0), lambda: np.median(frames, 0))
    yield Job("nanquantile", (few, 0.25, 0), lambda: np.nanquantile(few, 0.25, 0))
    yield Job("quantile", (frames, [0.25, 0.75], 0), lambda: np.quantile(frames, [0.25, 0.75], 0))
    arguments: tuple[Any, ...] = pixel_grad, pairs, frames.shape, 0
    yield Job("nanmedian_grad", arguments, lambda: _written(blank, places, pixel_grad / 2))
    arguments = pixel_grad, pairs, weight, frames.shape, 0
    shares = np.array([[0.75], [0.25]], np.float32)
    yield Job("nanquantile_grad", arguments, lambda: _written(blank, places, pixel_grad * shares))

    yield from _robust_jobs(frames[:, : side * 32])
    yield from _group_jobs(frames)

    image, signal = x[: side // 2, : side // 2], x[: side // 8].ravel()
    squares = sliding_window_view(np.pad(image, 2, "symmetric"), (5, 5))
    spans = sliding_window_view(np.pad(signal, (8, 0), constant_values=np.nan), 9)
    yield Job("median_filter", (image, 5), lambda: np.median(squares, (2, 3)))
    yield Job("quantile_filter", (image, 0.25, 5), lambda: np.quantile(squares, 0.25, (2, 3)))
    yield Job("move_median", (signal, 9), lambda: np.median(spans, 1))
    yield Job("move_quantile", (signal, 0.25, 9), lambda: np.quantile(spans, 0.25, 1))
    yield Job("move_mad", (signal, 9), lambda: _mad(spans.T))
    ones, cells = np.ones_like(signal), sliding_window_view(np.arange(len(signal)), 9).T
    yield Job(
        "move_mad_grad",
        (ones, signal, 9),
        lambda: _added(0 * signal, cells, _mad_grad(signal[cells])),
    )
    ends, halves = rng.integers(0, len(signal), (len(signal), 2)), np.full(len(signal), 0.5)
    arguments = signal, ends, halves
    yield Job(
        "quantile_filter_grad", arguments, lambda: _added(0 * signal, ends, signal[:, None] / 2)
    )

    yield Job("meshgrid", (line, line), lambda: np.meshgrid(line, line, indexing="ij"))
    yield Job("meshgrid_grad", ([x, grad],), lambda: (x.sum(1), grad.sum(0)))
    key = np.s_[side // 4 :, :]
    yield Job("set_value", (x, key, line), lambda: _written(x, key, line))
    yield Job("set_value_grad", (x, key, (side,)), lambda: (_written(x, key, 0), x[key].sum(0)))

    index, add = rng.integers(0, side, x.shape), {"reduce": "add"}
    along, rows = (np.arange(side)[:, None], index), index[:, :1]
    yield Job("take_along_axis", (x, index, 1), lambda: np.take_along_axis(x, index, 1))
    yield Job("take_along_axis_grad", (grad, index, x.shape), lambda: _added(zeros, along, grad))
    yield Job("put_along_axis", (x, index, grad), lambda: _added(x, along, grad), add)
    arguments = grad, x, index, x
    yield Job("put_along_axis_grad", arguments, lambda: (grad.copy(), grad[along]), add)
    yield Job("gather_nd", (x, rows), lambda: x[rows[:, 0]])
    yield Job("gather_nd_grad", (grad, rows, x.shape), lambda: _added(zeros, rows[:, 0], grad))
    yield Job("scatter_nd", (x, rows, grad), lambda: _added(x, rows[:, 0], grad), add)
    yield Job("scatter_nd_grad", (grad, x, rows, x), lambda: (grad.copy(), grad[rows[:, 0]]), add)
    yield from _segment_jobs(x, index)
