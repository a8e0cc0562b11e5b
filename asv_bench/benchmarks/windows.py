"""The filters and moving medians: beside the peers, over sizes and data, and in training."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastgrad

from .contest import Call, Job, Shape, job_suite, with_peers
from .selection import readings


def image(shape: Shape, dtype: str) -> np.ndarray:
    """A slope under noise."""
    slope = sum(axis / n for axis, n in zip(np.indices(shape, sparse=True), shape, strict=True))
    x = 0.6 * slope / len(shape) + 0.4 * np.random.default_rng(0).random(shape)
    return (x * (np.iinfo(dtype).max if dtype[0] == "u" else 1)).astype(dtype)


def disk(k: int) -> np.ndarray:
    return np.hypot(*np.indices((k, k)) - k // 2) <= k / 2


def _filter(shape: Shape, k: int, dtype: str) -> dict[str, Call]:
    x = image(shape, dtype)
    peers = {"diplib": lambda dip: dip.MedianFilter(x, dip.Kernel([k] * x.ndim, "rectangular"))}
    if x.ndim == 2 and (k <= 5 or dtype == "u1"):
        peers["cv2"] = lambda cv2: cv2.medianBlur(x, k)
    if k**x.ndim < 50:
        peers["scipy"] = lambda scipy: scipy.ndimage.median_filter(x, k, mode="nearest")
    return with_peers(lambda: fastgrad.median_filter(x, k, mode="nearest"), **peers)


def _colours(k: int) -> dict[str, Call]:
    x = image((1024, 1024, 3), "u1")
    ours = functools.partial(fastgrad.median_filter, x, k, mode="nearest", axes=(0, 1))
    return with_peers(ours, cv2=lambda cv2: cv2.medianBlur(x, k))


def _holes(shape: Shape, k: int) -> dict[str, Call]:
    """No peer's filter skips NaNs, so they reduce a copy of every window."""
    x = readings(shape)
    windows = sliding_window_view(np.pad(x, k // 2, "edge"), (k, k))

    def reduced(library: Any) -> np.ndarray:
        return library.nanmedian(windows.reshape(*shape, -1), axis=-1)

    ours = functools.partial(fastgrad.median_filter, x, k, mode="nearest", method="midpoint")
    return with_peers(ours, bottleneck=reduced, reducers=reduced)


def _moving(shape: Shape, window: int, axis: int, dtype: str) -> dict[str, Call]:
    x = readings(shape, dtype, 0.01)
    peers = {"bottleneck": lambda bn: bn.move_median(x, window, 1, axis)}
    if x.ndim == 1:
        peers["polars"] = lambda pl: pl.Series(x, nan_to_null=True).rolling_median(
            window, min_samples=1
        )
    return with_peers(lambda: fastgrad.move_median(x, window, 1, axis), **peers)


def _jobs() -> list[Job]:
    square, cube, line = (1024, 1024), (64, 128, 128), (2_000_000,)
    filters = [(square, k, d) for k in (3, 5) for d in ("u1", "u2", "f4")]
    filters += [(square, k, d) for k in (7, 15, 31) for d in ("u2", "f4")]
    filters += [(square, 31, "u1"), (cube, 3, "f4"), (cube, 5, "u2")]
    moves = [(line, w, 0, "f8") for w in (5, 31, 301, 10_001)]
    moves += [((2000, 2000), w, a, "f4") for w in (21, 251) for a in (0, 1)]
    bind = functools.partial
    return [
        *(Job(f"filter {s}, size {k}, {d}", bind(_filter, s, k, d)) for s, k, d in filters),
        Job("filter (1024, 1024) in RGB, size 5, u1", bind(_colours, 5)),
        *(
            Job(f"filter (512, 512), size {k}, 10% NaN", bind(_holes, (512, 512), k))
            for k in (5, 15)
        ),
        *(
            Job(f"moving {s}, window {w}, axis {a}, {d}", bind(_moving, s, w, a, d))
            for s, w, a, d in moves
        ),
    ]


JOBS = {job.name: job for job in _jobs()}
DATA: dict[str, Callable[[int], np.ndarray]] = {
    "random": lambda n: readings((n,), missing=0),
    "sorted": lambda n: np.arange(n, dtype="f4"),
    "constant": lambda n: np.ones(n, "f4"),
}


def growth(data: str) -> dict[str, tuple[Call, Call]]:
    """Pairs of calls, of which the second must not take many times the first."""
    x, signal = DATA[data](2**20).reshape(1024, 1024), DATA[data](2_000_000)
    filtered = functools.partial(functools.partial, fastgrad.median_filter, x)
    moved = functools.partial(functools.partial, fastgrad.move_median, signal)

    return {
        "101 x 101 over 15 x 15": (filtered(15), filtered(101)),
        **{
            f"positions over values, {k} x {k}": (filtered(k), filtered(k, return_index=True))
            for k in (3, 5)
        },
        "window 100,001 over 301": (moved(301, 1), moved(100_001, 1)),
        **{f"disk over square, {k}": (filtered(k), filtered(None, disk(k))) for k in (5, 9, 31)},
    }


def training_steps(side: int = 512, k: int = 7) -> dict[str, Call]:
    import kornia
    import torch

    x = torch.from_numpy(image((side, side), "f4"))[None, None].requires_grad_()
    filters = {
        "fastgrad": lambda: fastgrad.median_filter(x, k, mode="mirror", axes=(2, 3)),
        "kornia": lambda: kornia.filters.median_blur(x, k),
    }
    assert torch.equal(*(forward() for forward in filters.values()))
    return {name: lambda f=f: torch.autograd.grad(f().sum(), x) for name, f in filters.items()}


Windows = job_suite(JOBS, "Windows")


class FilterTraining:
    params, param_names, timeout = (["fastgrad", "kornia"],), ("library",), 300

    def setup(self, library: str) -> None:
        self.step = training_steps()[library]

    def time_step(self, library: str) -> None:
        self.step()

    def peakmem_step(self, library: str) -> None:
        self.step()
