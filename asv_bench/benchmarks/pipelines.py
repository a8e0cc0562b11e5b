"""Through Dask and through PyTorch's autograd."""

import time
from typing import Any

import numpy as np

import fastgrad

from .contest import Call, noise
from .memory import stack
from .selection import TRAINING, readings

CHUNKS = {"a frame": (1, 4096, 4096), "(25, 512, 512)": (25, 512, 512)}
WORKER_BYTES = 2**29
BEYOND_BYTES = 4 * 2 * WORKER_BYTES  # four times the memory of a cluster of two


def dask_calls(chunks: str) -> dict[str, Call]:
    import dask.array as da

    lazy = da.from_array(stack("f4"), CHUNKS[chunks], name=False).persist()
    return {
        "fastgrad": lambda: fastgrad.nanmedian(lazy, 0).compute(),
        "dask": lambda: da.nanmedian(lazy, 0).compute(),
    }


def autograd_calls(shape: tuple[int, ...], axis: int) -> dict[str, Call]:
    import torch

    x = torch.from_numpy(readings(shape)).requires_grad_()
    grad = torch.from_numpy(noise(shape[1 - axis]))
    return {
        "fastgrad": lambda: torch.autograd.grad(fastgrad.nanmedian(x, axis), x, grad),
        "torch": lambda: torch.autograd.grad(torch.nanmedian(x, axis).values, x, grad),
    }


def _shuffled_range(block: np.ndarray, block_id: Any, blocks: int) -> np.ndarray:
    """Together the blocks hold each whole number under their count once."""
    return (np.arange(block.size) * 48271 % block.size * blocks + block_id[0]).astype("f8")


def _on_a_small_cluster(work: Call) -> float:
    from distributed import Client, LocalCluster

    options = {"threads_per_worker": 1, "memory_limit": WORKER_BYTES, "dashboard_address": None}
    with LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster, Client(cluster):
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


def beyond_memory() -> float:
    """The seconds for the median of a whole array."""
    import dask.array as da

    count, chunk = BEYOND_BYTES // 8, 2**21
    x = da.zeros(count, chunks=chunk).map_blocks(_shuffled_range, blocks=count // chunk, dtype="f8")

    def work() -> None:
        assert fastgrad.nanmedian(x).compute() == (count - 1) / 2

    return _on_a_small_cluster(work)


def _frame(block: np.ndarray, block_id: Any, frames: int) -> np.ndarray:
    """Over the frames, a pixel takes each whole number under their count once, plus its row."""
    rows, columns = np.indices(block.shape[1:], "i4", sparse=True)
    return ((columns + block_id[0] * 77) % frames + rows).astype("f4")[None]


def stack_beyond_memory(side: int = 2048) -> float:
    """The seconds for the median of a stack that has one frame in each chunk."""
    import dask.array as da

    frames = BEYOND_BYTES // (4 * side * side)
    blank = da.empty((frames, side, side), chunks=(1, side, side), dtype="f4")
    x = blank.map_blocks(_frame, frames=frames, dtype="f4")

    def work() -> None:
        median = fastgrad.nanmedian(x, 0).compute()
        assert (median == np.arange(side)[:, None] + (frames - 1) / 2).all()

    return _on_a_small_cluster(work)


class DaskStack:
    params, param_names = (list(CHUNKS), ["fastgrad", "dask"]), ("chunks", "library")
    number, repeat, rounds, warmup_time, timeout = 1, 1, 1, 0, 600

    def setup(self, chunks: str, library: str) -> None:
        self.call = dask_calls(chunks)[library]
        fastgrad.nanmedian(np.ones((25, 9999), "f4"), 0)

    def time_nanmedian(self, chunks: str, library: str) -> None:
        self.call()


class Autograd:
    params, param_names = (TRAINING, ["fastgrad", "torch"]), ("shape and axis", "library")
    rounds, repeat, timeout = 1, (3, 20, 0.5), 300

    def setup(self, problem: Any, library: str) -> None:
        self.call = autograd_calls(*problem)[library]
        self.call()

    def time_nanmedian(self, problem: Any, library: str) -> None:
        self.call()
