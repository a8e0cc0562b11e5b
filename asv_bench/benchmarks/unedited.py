"""Other libraries' jobs, whole and unedited, inside `fastgrad.accelerate()` and outside."""

import functools
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import fastgrad

from .contest import Call, best_time, noise
from .selection import readings


def _cube(job: Callable[[Any], Any]) -> Call:
    import pandas as pd
    import xarray as xr

    times = {"time": pd.date_range("2024", periods=120)}
    return functools.partial(
        job, xr.DataArray(readings((120, 200, 300)), times, ["time", "y", "x"])
    )


def _skimage() -> Call:
    from skimage import filters, morphology

    image = (1000 * noise(1000, 1200)).astype("u2")
    return lambda: filters.median(image, morphology.disk(3))


def _cosmic_rays() -> Call:
    from ccdproc import cosmicray_median

    frame = noise(700, 900)
    return lambda: cosmicray_median(frame, 0.1, rbox=5)


def _hpss() -> Call:
    import librosa

    sound = noise(20 * 22050) - 1
    return lambda: librosa.effects.hpss(sound)


def _fitted(name: str, **options: Any) -> Call:
    from sklearn import impute, preprocessing

    x, model = readings((200_000, 20), "f8"), {**vars(impute), **vars(preprocessing)}[name]
    return lambda: model(**options).fit(x).transform(x[:1])


def _table(job: Callable[[Any], Any]) -> Call:
    import pandas as pd

    keys = np.random.default_rng(0).integers(0, 1000, 10**6)
    frame = pd.DataFrame(readings((10**6, 4), "f8"), columns=list("abcd")).assign(key=keys)
    return functools.partial(job, frame)


def _tensor(job: Callable[[Any], Any]) -> Call:
    import torch

    return functools.partial(job, torch.from_numpy(noise(2000, 2000)))


JOBS: dict[str, Callable[[], Call]] = {
    'xarray\'s `median("time")`': lambda: _cube(lambda x: x.median("time")),
    'its `quantile([0.1, 0.9], "time")`': lambda: _cube(lambda x: x.quantile([0.1, 0.9], "time")),
    "its `rolling(time=7).median()`": lambda: _cube(lambda x: x.rolling(time=7).median()),
    'its `resample(time="MS").median()`': lambda: _cube(lambda x: x.resample(time="MS").median()),
    "`skimage.filters.median`, a disk of radius 3": _skimage,
    "ccdproc's `cosmicray_median`": _cosmic_rays,
    "librosa's `effects.hpss`": _hpss,
    "fitting `SimpleImputer`": lambda: _fitted("SimpleImputer", strategy="median"),
    "fitting `RobustScaler`": lambda: _fitted("RobustScaler"),
    "pandas' `rolling(101).median()`": lambda: _table(lambda t: t.a.rolling(101, 1).median()),
    "its `groupby().median()`": lambda: _table(lambda t: t.groupby("key").median()),
    "its `groupby().quantile(0.9)`": lambda: _table(lambda t: t.groupby("key").quantile(0.9)),
    "PyTorch's `median(0)`": lambda: _tensor(lambda x: x.median(0).values),
    "its `quantile(0.9, 1)`": lambda: _tensor(lambda x: x.quantile(0.9, 1)),
}


def inside_and_outside(call: Call) -> tuple[float, float]:
    """The best seconds of each, in turns. The results must be the same."""
    turns, expected = [], np.asarray(call())
    for _ in range(3):
        with fastgrad.accelerate() as report:
            np.testing.assert_array_equal(call(), expected)
            inside = best_time(call, 0.2)
        assert report.taken, report
        turns.append((inside, best_time(call)))
    return tuple(np.min(turns, axis=0))


def small_calls() -> dict[str, Call]:
    import bottleneck
    import pandas as pd
    import torch
    from scipy import ndimage

    x = noise(9)
    series, tensor = pd.Series(x), torch.from_numpy(x)
    return {
        "`np.median`": lambda: np.median(x),
        "`np.nanquantile`": lambda: np.nanquantile(x, 0.3),
        "`ndimage.median_filter`": lambda: ndimage.median_filter(x, 3),
        "`bottleneck.nanmedian`": lambda: bottleneck.nanmedian(x),
        "`Series.rolling(3).median`": series.rolling(3).median,
        "`Tensor.topk`": lambda: tensor.topk(2),
        "`Tensor.quantile`": lambda: tensor.quantile(0.3),
    }


def cost_of_leaving(call: Call) -> tuple[float, float]:
    """The seconds of a call outside, and how many more it takes where it is left.

    A shared machine changes its pace by more than that, so each turn gives its own difference.
    """
    turns = []
    for _ in range(30):
        with fastgrad.accelerate():
            inside = min(timeit.repeat(call, number=50, repeat=3))
        outside = min(timeit.repeat(call, number=50, repeat=3))
        turns.append((outside, inside - outside))
    return tuple(np.median(turns, axis=0) / 50)


class Unedited:
    params, param_names = (list(JOBS), [True, False]), ("job", "accelerated")
    rounds, number, repeat, timeout = 1, 1, (2, 10, 1.0), 300

    def setup(self, job: str, accelerated: bool) -> None:
        self.call, self.block = JOBS[job](), fastgrad.accelerate()
        if accelerated:
            self.block.__enter__()
        self.call()

    def teardown(self, job: str, accelerated: bool) -> None:
        if accelerated:
            self.block.__exit__(None, None, None)

    def time_job(self, job: str, accelerated: bool) -> None:
        self.call()
