"""Six whole jobs, each beside the best ways that we know to do it without fastgrad.

A job gives its spellings by name, with fastgrad's first. They return the same result.
"""

import functools
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import fastgrad
from fastgrad._cpu.fast.launch import Launch

from . import recipes
from .contest import Call, noise
from .indexing import hubs, picks
from .robust import exposures
from .windows import image

NODATA = -9999


def clipped_stack(frames: int = 25, side: int = 1024) -> dict[str, Call]:
    """Read float32 FITS files, take the sigma-clipped mean of each pixel, and write it."""
    import bottleneck
    import reducers
    from astropy.io import fits
    from astropy.stats import sigma_clip

    folder = tempfile.TemporaryDirectory()  # it goes when the last of the calls does
    names = [f"{i}.fits" for i in range(frames)]
    for name, frame in zip(names, exposures((frames, side, side)), strict=True):
        fits.writeto(Path(folder.name, name), frame)

    def job(combine: Callable[[list[np.ndarray]], np.ndarray]) -> np.ndarray:
        master = combine([fits.getdata(Path(folder.name, name), memmap=True) for name in names])
        fits.writeto(Path(folder.name, "master.fits"), master, overwrite=True)
        return master

    def with_astropy(images: list[np.ndarray]) -> np.ndarray:
        stack = np.stack(images, dtype="f4")
        return bottleneck.nanmean(sigma_clip(stack, axis=0, masked=False, copy=False), 0)

    def with_reducers(images: list[np.ndarray]) -> np.ndarray:
        stack = np.stack(images, dtype="f4")
        return reducers.sigclip_combine(stack, combine="mean", clip_cen="mean")

    return {
        "fastgrad": lambda: job(lambda images: fastgrad.sigma_clipped_stats(images, 0).mean),
        "astropy": lambda: job(with_astropy),
        "reducers": lambda: job(with_reducers),
    }


def monthly_composite(scenes: int = 73, side: int = 1024) -> dict[str, Call]:
    """A year of two int16 bands, a scene in each chunk, less the clouds and the `nodata`."""
    import dask.array as da
    import pandas as pd
    import reducers
    import xarray as xr

    import fastgrad.xarray

    dims, rng, shape = ("time", "y", "x"), np.random.default_rng(0), (scenes, side, side)
    bands = rng.integers(0, 10_000, (2, *shape), "i2")
    bands[:, ::3, : side // 8] = NODATA
    named = {name: (dims, band, {"nodata": NODATA}) for name, band in zip("ab", bands, strict=True)}
    times = pd.date_range("2024-01-01", periods=scenes, freq="5D")
    data = xr.Dataset(named, {"time": times}).chunk(time=1).persist()
    quality = xr.DataArray(rng.integers(0, 4, shape, "u1"), dims=dims).chunk(time=1).persist()

    def ours() -> Any:
        options = {"where": quality > 0, "dtype": "f4"}
        return fastgrad.xarray.group_nanmedian(data, "time.month", **options)

    def theirs(median: Callable[[Any], Any]) -> Any:
        clear = data.astype("f4").where((quality > 0) & (data != NODATA))
        return clear.groupby("time.month").map(median)

    def by_reducers(month: Any) -> Any:
        whole = month.chunk(time=-1)
        reduce = functools.partial(reducers.nanmedian, axis=0)
        return whole.map(
            lambda a: a[0].copy(data=a.data.map_blocks(reduce, drop_axis=0, dtype="f4"))
        )

    def by_hand() -> Any:
        def of_month(month: Any) -> Any:
            def band(a: Any) -> Any:
                arrays = a.data, month.quality.data
                return a[0].copy(data=da.map_blocks(clear_median, *arrays, drop_axis=0, dtype="f4"))

            month = month.chunk(time=-1)
            return month[["a", "b"]].map(band).drop_vars("time")

        def clear_median(a: np.ndarray, flags: np.ndarray) -> np.ndarray:
            return recipes.median_of_few(a, (flags > 0) & (a != NODATA))

        return data.assign(quality=quality).groupby("time.month").map(of_month)

    composites = {
        "fastgrad": ours,
        "xarray": lambda: theirs(lambda month: month.median("time")),
        "xarray with reducers": lambda: theirs(lambda m: by_reducers(m).drop_vars("time")),
        "xarray with NumPy by hand": by_hand,
    }
    return {name: lambda f=f: f().compute()["b"].data for name, f in composites.items()}


def referenced_noise(samples: int = 150_000, channels: int = 384) -> dict[str, Call]:
    """Take the median of all channels off each int16 sample, and find each channel's MAD."""
    import bottleneck
    import reducers

    rng = np.random.default_rng(0)
    common = rng.normal(0, 40, (samples, 1))
    recording = (common + 15 * rng.standard_normal((samples, channels), "f4")).astype("i2")

    def ours() -> np.ndarray:
        return fastgrad.nanmad(recording, 0, offset=-fastgrad.median(recording, 1, dtype="f4"))

    def theirs(median: Callable[..., np.ndarray]) -> np.ndarray:
        clean = recording - median(recording, axis=1).astype("f4")[:, None]
        return median(abs(clean - median(clean, axis=0)), axis=0)

    def by_hand() -> np.ndarray:
        clean = np.empty((channels, samples), "f4")

        def subtract(rows: slice) -> None:
            common = recipes.median_of_rows(recording[rows].astype("f4"))
            clean[:, rows] = (recording[rows] - common[:, None]).T

        def mad(rows: slice) -> np.ndarray:
            centre = recipes.median_of_rows(clean[rows])
            return recipes.median_of_rows(abs(clean[rows] - centre[:, None]))

        recipes.in_blocks(subtract, samples, 500)
        return np.concatenate(recipes.in_blocks(mad, channels, 2))

    rivals = {m.__name__: functools.partial(theirs, m.median) for m in (np, bottleneck, reducers)}
    return {"fastgrad": ours, **rivals, "NumPy by hand": by_hand}


def filtered_depth(batch: int = 4, side: int = 512, k: int = 5) -> dict[str, Call]:
    """Fill the holes of depth maps with a median filter, and find the gradient of an L1 loss."""
    import torch
    from torch.nn import functional

    truth = torch.from_numpy(image((batch, side, side), "f4"))
    holes = torch.from_numpy(noise(batch, side, side) < 0.6)
    depth = (truth.flip(1) + 0.1).masked_fill(holes, torch.nan).requires_grad_()

    def unfolded() -> Any:
        padded = functional.pad(depth, [k // 2] * 4, value=torch.nan)
        return padded.unfold(1, k, 1).unfold(2, k, 1).flatten(3).nanmedian(3).values

    def job(filtered: Call) -> Any:
        (grad,) = torch.autograd.grad(functional.l1_loss(filtered(), truth), depth)
        return grad.sum((1, 2))  # ties may send it to other pixels

    options = {"mode": "shrink", "axes": (1, 2), "method": "lower"}
    return {
        "fastgrad": lambda: job(lambda: fastgrad.median_filter(depth, k, **options)),
        "PyTorch": lambda: job(unfolded),
        "PyTorch with NumPy by hand": lambda: job(lambda: recipes.lower_median_filter(depth, k)),
    }


def _step(layers: Any, scores: Call, classes: Any) -> Call:
    """Train the layers once, with Adam, and return the loss."""
    import torch

    optimizer = torch.optim.Adam(layers.parameters())

    def step() -> float:
        loss = torch.nn.functional.cross_entropy(scores(), classes)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def median_aggregation(
    nodes: int = 10_000, edges: int = 100_000, width: int = 64
) -> dict[str, Call]:
    """Two layers that take the lower median of each node's neighbours, a loss, and Adam."""
    import torch
    from torch_geometric.nn.aggr import MedianAggregation

    source = torch.from_numpy(picks((edges,), nodes))
    # PyTorch Geometric raises if no edge reaches node 0, so that is the largest hub.
    target = torch.from_numpy((hubs(edges, nodes)[:, 0] - 1) % nodes)
    features, classes = map(torch.from_numpy, (noise(nodes, width) - 1, picks((nodes,), width)))
    theirs = MedianAggregation()

    def ours(x: Any) -> Any:
        options = {"num_groups": nodes, "mode": "min", "fill_value": 0}
        return fastgrad.group_nanmedian(x, target, 0, source=source, **options)

    def trainer(aggregate: Callable[[Any], Any]) -> Call:
        torch.manual_seed(0)
        first, second = layers = torch.nn.ModuleList([torch.nn.Linear(width, width) for _ in "ab"])
        return _step(layers, lambda: aggregate(second(aggregate(first(features)).relu())), classes)

    return {
        "fastgrad": trainer(ours),
        "PyTorch Geometric": trainer(
            lambda x: theirs(x.index_select(0, source), target, dim_size=nodes)
        ),
        "PyTorch by hand": trainer(recipes.by_degree(source, target, nodes)),
    }


def graph_convolution(
    nodes: int = 50_000, edges: int = 1_000_000, width: int = 64
) -> dict[str, Call]:
    """A training step of a two-layer GCN. Each way prepares its graph once, outside the step."""
    import torch
    from torch_geometric.nn import GCNConv
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.utils import sort_edge_index, to_torch_csr_tensor

    features, classes = map(torch.from_numpy, (noise(nodes, width) - 1, picks((nodes,), width)))
    index, weights = gcn_norm(torch.from_numpy(picks((2, edges), nodes)), num_nodes=nodes)
    index, weights = sort_edge_index(index, weights, sort_by_row=False)
    matrix = to_torch_csr_tensor(index.flip(0), weights, nodes)

    def ours(layer: Any, x: Any) -> Any:
        options = {"num_groups": nodes, "source": index[0], "weights": weights}
        return fastgrad.segment_reduce(layer.lin(x), index[1], **options) + layer.bias

    def trainer(convolve: Callable[[Any, Any], Any]) -> Call:
        torch.manual_seed(0)
        first, second = layers = torch.nn.ModuleList(
            [GCNConv(width, width, normalize=False) for _ in "ab"]
        )
        return _step(layers, lambda: convolve(second, convolve(first, features).relu()), classes)

    return {
        "fastgrad": trainer(ours),
        "PyTorch Geometric": trainer(lambda layer, x: layer(x, index, weights)),
        "PyTorch Geometric, sparse": trainer(lambda layer, x: layer(x, matrix)),
    }


class WholeJob(NamedTuple):
    build: Callable[[], dict[str, Call]]
    callers: int = 1  # threads that call fastgrad at once

    def checked(self) -> dict[str, Call]:
        calls = self.build()
        for _ in range(2):  # a second training step depends on the first one's gradient
            want, *others = (np.asarray(call()) for call in calls.values())
            assert all(np.allclose(got, want, 1e-4, 0, equal_nan=True) for got in others)
        return calls

    def share_in_kernels(self, call: Call) -> float:
        spent, launch = [], Launch.__call__

        def timed(*arguments: Any) -> bool:
            start, flag = time.perf_counter(), launch(*arguments)
            spent.append(time.perf_counter() - start)
            return flag

        with mock.patch.object(Launch, "__call__", timed):
            start, _ = time.perf_counter(), [call() for _ in range(5)]
            return sum(spent) / self.callers / (time.perf_counter() - start)


JOBS = {
    "clipped stack of FITS files": WholeJob(clipped_stack),
    "monthly composite on Dask": WholeJob(monthly_composite, os.cpu_count() or 1),
    "reference and noise of 384 channels": WholeJob(referenced_noise),
    "filtered depth maps, with gradient": WholeJob(filtered_depth),
    "median aggregation": WholeJob(median_aggregation),
    "graph convolution": WholeJob(graph_convolution),
}


class WholeJobs:
    params, param_names = (list(JOBS), ["with fastgrad", "without"]), ("job", "way")
    number, repeat, rounds, warmup_time, timeout = 1, 3, 1, 0, 600

    def setup(self, job: str, way: str) -> None:
        ours, *_, strongest = JOBS[job].build().values()
        self.call = strongest if way == "without" else ours
        self.call()

    def time_job(self, job: str, way: str) -> None:
        self.call()
