"""Windows by time and by label, the moving MAD, and scaled stacks, beside the peers."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import fastgrad

from .contest import Call, Job, job_suite, with_peers
from .selection import readings

_N = 10**6


def _by_time(seconds: int, bursty: bool = False) -> dict[str, Call]:
    import pandas as pd
    import polars as pl

    rng, x, window = np.random.default_rng(0), readings((_N,), "f8"), f"{seconds}s"
    gaps = 1 + rng.zipf(1.5, _N) % 10**7 if bursty else rng.integers(1, 2000, _N)
    times = gaps.cumsum().astype("M8[ms]")
    series, frame = pd.Series(x, times), pl.DataFrame({"t": times, "x": x}, nan_to_null=True)
    return with_peers(
        lambda: fastgrad.move_median(x, np.timedelta64(seconds, "s"), by=times),
        pandas=lambda _: series.rolling(window).median(),
        polars=lambda _: frame.select(pl.col("x").rolling_median_by("t", window)).to_numpy(),
    )


def _by_label(count: int, window: int) -> dict[str, Call]:
    import polars as pl

    x, labels = readings((_N,), "f8"), np.random.default_rng(0).integers(0, count, _N)
    frame = pl.DataFrame({"label": labels, "x": x}, nan_to_null=True)
    moving = pl.col("x").rolling_median(window, min_samples=1).over("label")
    return with_peers(
        lambda: fastgrad.move_median(x, window, 1, labels=labels),
        polars=lambda _: frame.select(moving).to_numpy(),
    )


def _mad(n: int, window: int) -> dict[str, Call]:
    x = readings((n,), "f8")
    view = sliding_window_view(np.r_[np.full(window - 1, np.nan), x], window)

    def twice(reducers: Any) -> np.ndarray:
        rows = np.ascontiguousarray(view)
        return reducers.nanmedian(abs(rows - reducers.nanmedian(rows, axis=1)[:, None]), axis=1)

    return with_peers(lambda: fastgrad.move_mad(x, window, 1), reducers=twice)


def _scaled(dtype: str) -> dict[str, Call]:
    x, gain = readings((25, 512, 1024), dtype), np.linspace(0.5, 2, 25, dtype="f4")
    return with_peers(
        lambda: fastgrad.nanmedian(x, 0, gain=gain),
        reducers=lambda reducers: reducers.nanmedian(x * gain[:, None, None], axis=0),
    )


JOBS = {
    job.name: job
    for job in (
        Job("median by time, about 30 in a window", lambda: _by_time(30)),
        Job("median by time, about 3,000", lambda: _by_time(3000)),
        Job("median by time, in bursts", lambda: _by_time(600, bursty=True)),
        Job("median of 20 in each of 2,000 labels", lambda: _by_label(2000, 20)),
        Job("MAD of 11", lambda: _mad(_N, 11)),
        Job("MAD of 41", lambda: _mad(_N, 41)),
        Job("MAD of 301, of 100,000 values", lambda: _mad(_N // 10, 301)),
        Job("median of (25, 512, 1024) with a gain, u2", lambda: _scaled("u2")),
        Job("the same, f4", lambda: _scaled("f4")),
    )
}
Series = job_suite(JOBS, "Series")
