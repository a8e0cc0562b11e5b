"""The robust statistics beside their peers, and sequences of frames beside their stack."""

import functools
import importlib
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import fastgrad

from .contest import Call, Job, Shape, job_suite, peak_bytes
from .selection import readings

STATISTICS: dict[str, Callable[..., Any]] = {
    "nanmedian": fastgrad.nanmedian,
    "nanmad": fastgrad.nanmad,
    "trimmed_mean": lambda x, axis: fastgrad.trimmed_mean(x, 0.1, axis),
    "sigma_clipped_stats": fastgrad.sigma_clipped_stats,
}
SEQUENCES = ("FITS files", "masked arrays", "tensors")


def exposures(shape: Shape, dtype: str = "f4") -> np.ndarray:
    """One reading in a hundred is far too bright."""
    x = readings(shape, missing=0)
    x[np.random.default_rng(1).random(shape, np.float32) < 0.01] *= 8
    return x.astype(dtype)


def _agreeing(ours: Call, **peers: Call) -> dict[str, Call]:
    for name, call in peers.items():
        assert np.allclose(call(), ours(), 1e-4, 0), name  # they may sum in float32
    return {"fastgrad": ours, **peers}


def _nanmad(x: np.ndarray, axis: int | None) -> dict[str, Call]:
    def twice(library: Any) -> np.ndarray:
        centre = np.expand_dims(library.nanmedian(x, axis=axis), axis or 0)
        return library.nanmedian(abs(x - centre), axis=axis)

    names = "reducers", "bottleneck"
    peers = {name: functools.partial(twice, importlib.import_module(name)) for name in names}
    return _agreeing(lambda: fastgrad.nanmad(x, axis), **peers)


def _trimmed_mean(x: np.ndarray, axis: int) -> dict[str, Call]:
    from scipy.stats import trim_mean

    dropped = int(0.1 * x.shape[axis])
    kept = (*[slice(None)] * axis, slice(dropped, -dropped))
    return _agreeing(
        lambda: fastgrad.trimmed_mean(x, 0.1, axis),
        numpy=lambda: np.sort(x, axis)[kept].mean(axis),
        scipy=lambda: trim_mean(x, 0.1, axis),
    )


def _sigma_clipped_stats(x: np.ndarray, axis: int | None) -> dict[str, Call]:
    from astropy.stats import sigma_clipped_stats

    calls = _agreeing(
        lambda: fastgrad.sigma_clipped_stats(x, axis),
        astropy=lambda: sigma_clipped_stats(x, axis=axis),
    )
    if axis == 0:  # reducers gives the mean alone, and only of a stack
        combine = importlib.import_module("reducers").sigclip_combine
        calls["reducers"] = lambda: combine(x, combine="mean", clip_cen="mean")
        assert np.allclose(calls["reducers"](), calls["fastgrad"]().mean, 1e-4, 0)
    return calls


def _job(calls: Any, shape: Shape, axis: int | None, dtype: str = "f4") -> Job:
    name = f"`{calls.__name__[1:]}` {shape}, axis {axis}, {dtype}"
    return Job(name, lambda: calls(exposures(shape, dtype), axis))


JOBS = {
    job.name: job
    for job in (
        _job(_sigma_clipped_stats, (25, 512, 512), 0),
        _job(_sigma_clipped_stats, (15, 512, 512), 0, "u2"),
        _job(_sigma_clipped_stats, (1024, 4096), 1),
        _job(_sigma_clipped_stats, (2048, 2048), None),
        _job(_sigma_clipped_stats, (2048, 2048), None, "u2"),
        _job(_nanmad, (25, 512, 512), 0),
        _job(_nanmad, (384, 30_000), 1),
        _job(_nanmad, (2**23,), None),
        _job(_trimmed_mean, (50, 200_000), 0),
        _job(_trimmed_mean, (2048, 4000), 1),
    )
}


@contextmanager
def frames_and_stack(kind: str, shape: Shape = (25, 1024, 1024)) -> Iterator[tuple[list, Any]]:
    x = exposures(shape)
    if kind == "FITS files":
        from astropy.io import fits

        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{i}.fits") for i in range(len(x))]
            for path, frame in zip(paths, x, strict=True):
                fits.writeto(path, frame)
            yield [fits.getdata(path, memmap=True) for path in paths], x.astype(">f4")
    elif kind == "masked arrays":
        masked = np.ma.masked_less(x, 900)
        yield [frame.copy() for frame in masked], masked
    else:
        import torch

        tensor = torch.from_numpy(x)
        yield [frame.clone() for frame in tensor], tensor


def scratch_percent(statistic: str, x: Any, axis: int | None, size: int) -> float:
    found = STATISTICS[statistic](x, axis)
    arrays = found if isinstance(found, tuple) else [found]
    results = sum(array.nbytes for array in arrays) + np.ma.isMA(arrays[0]) * len(arrays[0].ravel())
    return 100 * (peak_bytes(lambda: STATISTICS[statistic](x, axis)) - results) / size


Robust = job_suite(JOBS, "Robust")


class RobustGradients:
    params, param_names, timeout = (list(STATISTICS)[1:],), ("statistic",), 300

    def setup(self, statistic: str) -> None:
        import torch

        x = torch.from_numpy(exposures((25, 2**17))).requires_grad_()

        def step() -> Any:
            found = STATISTICS[statistic](x, 0)
            return torch.autograd.grad((sum(found) if isinstance(found, tuple) else found).sum(), x)

        self.step = step
        step()

    def time_step(self, statistic: str) -> None:
        self.step()


class Frames:
    params, param_names, timeout = (SEQUENCES,), ("sequence",), 300

    def setup(self, sequence: str) -> None:
        self.opened = frames_and_stack(sequence)
        self.frames, _ = self.opened.__enter__()
        fastgrad.nanmedian(self.frames, 0)

    def teardown(self, sequence: str) -> None:
        self.opened.__exit__(None, None, None)

    def time_nanmedian(self, sequence: str) -> None:
        fastgrad.nanmedian(self.frames, 0)
