"""Medians that an expert can write in a few lines of NumPy or PyTorch, as rivals in whole jobs."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np


def median_of_few(frames: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Along axis 0, by minima and maxima of whole int16 frames. `np.sort` is slow on so few."""
    rows, count = list(np.where(valid, frames, np.int16(2**15 - 1))), valid.sum(0, "i1")
    for last in range(1, len(rows)):
        for i in range(last, 0, -1):
            rows[i - 1 : i + 1] = np.minimum(rows[i - 1], rows[i]), np.maximum(rows[i - 1], rows[i])
    total, low, high = np.zeros(count.shape, "f4"), (count - 1) >> 1, count >> 1
    for rank, row in enumerate(rows[: len(rows) // 2 + 1]):
        total += row * (low == rank)
        total += row * (high == rank)
    return np.where(count > 0, total / 2, np.float32("nan"))


def in_blocks(work: Callable[[slice], Any], length: int, step: int) -> list[Any]:
    """On all cores, and a cache's worth at a time."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(work, [slice(at, at + step) for at in range(0, length, step)]))


def median_of_rows(x: np.ndarray) -> np.ndarray:
    """Of an even length, in place. NumPy vectorises a partition about one rank, but not two."""
    half = x.shape[1] // 2
    x.partition(half)
    return (x[:, :half].max(1) + x[:, half]) / 2


def lower_median_filter(depth: Any, k: int) -> Any:
    """Find each median's place outside autograd, so that the gradient is that of one gather."""
    from torch import from_numpy
    from torch.nn import functional

    padded = functional.pad(depth, [k // 2] * 4, value=np.nan)
    images, pitch = padded.detach().numpy(), padded.shape[2]
    windows = np.lib.stride_tricks.sliding_window_view(images, (k, k), (1, 2))
    places = np.arange(images.size).reshape(images.shape)[:, : 1 - k, : 1 - k].copy()
    offsets = np.add.outer(np.arange(k) * pitch, np.arange(k)).ravel()

    def locate(rows: slice) -> None:
        cells = windows[:, rows].reshape(-1, k * k)
        ranks = (np.einsum("ij->i", (cells == cells).view("i1")) - 1) >> 1
        medians = np.take_along_axis(np.sort(cells), ranks[:, None], 1)
        places[:, rows] += offsets[(cells == medians).argmax(1)].reshape(places[:, rows].shape)

    in_blocks(locate, depth.shape[1], 8)
    return padded.flatten().index_select(0, from_numpy(places).flatten()).view(depth.shape)


def by_degree(source: Any, target: Any, nodes: int) -> Callable[[Any], Any]:
    """The lower median of each node's neighbours: one call for all nodes of the same degree."""
    import torch

    degree, neighbours = target.bincount(minlength=nodes), source[target.argsort(stable=True)]
    starts = degree.cumsum(0) - degree
    buckets = {d: (degree == d).nonzero()[:, 0] for d in degree.unique().tolist() if d}
    tables: Sequence[Any] = [
        neighbours[starts[own, None] + torch.arange(d)] for d, own in buckets.items()
    ]
    reached = torch.cat(list(buckets.values()))

    def aggregate(x: Any) -> Any:
        with torch.no_grad():  # so that the gradient is that of one gather
            picks = torch.cat([table.gather(1, x[table].median(1).indices) for table in tables])
        return torch.zeros_like(x).index_copy(0, reached, x.gather(0, picks))

    return aggregate
