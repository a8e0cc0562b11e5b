"""Grouped and weighted quantiles, and scatter means, beside their peers."""

from collections.abc import Callable
from typing import Any

import numpy as np

import fastgrad

from .contest import Call, Job, Shape, job_suite, noise, with_peers
from .indexing import hubs, picks
from .selection import readings


def _medians(shape: Shape, labels: np.ndarray) -> dict[str, Call]:
    """A peer is left out where it is known to be far behind."""
    x, count = readings(shape), int(labels.max()) + 1
    table, groups = x.reshape(len(x), -1), np.arange(count)
    peers: dict[str, Callable[[Any], Any]] = {}
    if table.shape[1] <= 1024:
        peers["pandas"] = lambda pd: (
            pd.DataFrame(table, copy=False).groupby(labels).median().reindex(groups)
        )
    if count <= 400:
        peers["reducers"] = lambda rd: [rd.nanmedian(x[labels == g], axis=0) for g in groups]
    if x.ndim > 1:
        peers["flox"] = lambda flox: (
            flox.groupby_reduce(x.T, labels, func="nanmedian", expected_groups=groups)[0].T
        )
    else:
        import polars

        frame = polars.DataFrame({"label": labels, "x": x}, nan_to_null=True)
        peers["polars"] = lambda _: frame.group_by("label").median().sort("label")["x"]
    return with_peers(lambda: fastgrad.group_nanmedian(x, labels, 0, num_groups=count), **peers)


def _one_huge(tiny: int) -> np.ndarray:
    """Beside so many groups of two, one holds three fifths of all."""
    return np.random.default_rng(0).permutation(np.maximum(np.arange(-3 * tiny, 2 * tiny), 0) // 2)


def _weighted(shape: Shape, axis: int | None) -> dict[str, Call]:
    x = readings(shape, missing=0)
    options = {"method": "inverted_cdf", "weights": picks(shape, 8).astype("f8")}
    return with_peers(
        lambda: fastgrad.quantile(x, 0.9, axis, **options),
        numpy=lambda _: np.quantile(x, 0.9, axis, **options),
    )


def _means(nodes: int, edges: int, width: int) -> dict[str, Call]:
    import torch

    x, values, index = noise(nodes, width), noise(edges, width), picks((edges, 1), nodes)
    start, terms, rows = map(torch.from_numpy, (x, values, index))
    return with_peers(
        lambda: fastgrad.put_along_axis(x, index, values, 0, reduce="mean", include_self=False),
        torch=lambda _: start.scatter_reduce(
            0, rows.expand(-1, width), terms, "mean", include_self=False
        ),
    )


def _grouped(name: str, shape: Shape, labels: Callable[[], np.ndarray]) -> Job:
    return Job(f"medians of {shape}, {name}", lambda: _medians(shape, labels()))


_FLAT = (5_000_000,)
JOBS = {
    job.name: job
    for job in (
        _grouped("12 classes", _FLAT, lambda: picks(_FLAT, 12)),
        _grouped("1,000 zones", _FLAT, lambda: picks(_FLAT, 1000)),
        _grouped("200,000 keys", _FLAT, lambda: picks(_FLAT, 200_000)),
        _grouped("one huge among a million", _FLAT, lambda: _one_huge(10**6)),
        _grouped("months", (120, 256, 256), lambda: np.arange(120) % 12),
        _grouped("days of the year", (3650, 40, 50), lambda: np.arange(3650) % 365),
        _grouped("graph hubs", (100_000, 64), lambda: hubs(100_000, 10_000)[:, 0]),
        Job("weighted quantile of (5000000,)", lambda: _weighted(_FLAT, None)),
        Job("weighted quantiles of (40, 50000), axis 0", lambda: _weighted((40, 50_000), 0)),
        Job("weighted quantiles of (1000, 4000), axis 1", lambda: _weighted((1000, 4000), 1)),
        Job("means of (400000, 64) into 50,000", lambda: _means(50_000, 400_000, 64)),
        Job("means of (4000000, 1) into 100,000", lambda: _means(100_000, 4_000_000, 1)),
    )
}


Groups = job_suite(JOBS, "Groups")
