"""`segment_reduce`, its gradient and `topk`, beside their peers."""

from typing import Any

import numpy as np

import fastgrad

from .contest import Call, Job, Shape, job_suite, noise, with_peers
from .indexing import hubs, picks

_BAG_MODES = {"add": "sum", "mean": "mean", "max": "max"}


def edges_of(nodes: int, edges: int, order: str) -> tuple[np.ndarray, np.ndarray]:
    """Return labels that are "sorted", "random" or "hubs", and a source."""
    labels = hubs(edges, nodes)[:, 0] if order == "hubs" else picks((edges,), nodes)
    source = np.random.default_rng(3).integers(0, nodes, edges)
    return np.sort(labels) if order == "sorted" else labels, source


def _bags(x: Any, labels: Any, source: Any, weights: Any, reduce: str, is_sorted: bool) -> Any:
    import torch

    if not is_sorted:
        labels, order = labels.sort(stable=True)
        source, weights = source[order], None if weights is None else weights[order]
    starts = torch.searchsorted(labels, torch.arange(len(x)))
    options = {"mode": _BAG_MODES[reduce], "per_sample_weights": weights}
    return torch.nn.functional.embedding_bag(source, x, starts, **options)


def _messages(shape: Shape, edges: int, order: str, reduce: str, weighted: bool) -> dict[str, Call]:
    import torch
    from scipy.sparse import coo_array

    x, (labels, source), weights = noise(*shape), edges_of(shape[0], edges, order), noise(edges)
    *tensors, factors = map(torch.from_numpy, (x, labels, source, weights))
    options = {"num_groups": len(x), "source": source, "weights": weights if weighted else None}
    calls = {
        "fastgrad": lambda: fastgrad.segment_reduce(x, labels, reduce, **options),
        "embedding_bag": lambda: _bags(
            *tensors, factors if weighted else None, reduce, order == "sorted"
        ),
    }
    if weighted:
        calls["scipy"] = lambda: coo_array((weights, (labels, source)), (len(x), len(x))) @ x
    return _agreeing(calls)


def _agreeing(calls: dict[str, Call]) -> dict[str, Call]:
    """The peers add in other orders."""
    want, *others = (np.asarray(call()) for call in calls.values())
    assert all(np.allclose(got, want, 1e-3) for got in others)
    return calls


def _both_ways(shape: Shape, edges: int, reduce: str) -> dict[str, Call]:
    import torch

    arrays = noise(*shape), *edges_of(shape[0], edges, "random"), noise(edges)
    x, labels, source, weights = map(torch.from_numpy, arrays)
    weights, grad = weights.requires_grad_() if reduce == "add" else None, x.clone()
    leaves = [x.requires_grad_(), *([] if weights is None else [weights])]

    def step(forward: Call) -> Call:
        return lambda: torch.autograd.grad(forward(), leaves, grad)[-1].sum(0)  # ties may differ

    options = {"num_groups": len(x), "source": source, "weights": weights}
    ours = step(lambda: fastgrad.segment_reduce(x, labels, reduce, **options))
    theirs = step(lambda: _bags(x, labels, source, weights, reduce, False))
    return _agreeing({"fastgrad": ours, "embedding_bag": theirs})


def _flat_means(n: int, groups: int) -> dict[str, Call]:
    x, labels = noise(n), picks((n,), groups)
    return with_peers(
        lambda: fastgrad.segment_reduce(x, labels, "mean", num_groups=groups),
        numpy=lambda _: np.bincount(labels, x) / np.bincount(labels),
        numbagg=lambda numbagg: numbagg.group_nanmean(x, labels, num_labels=groups),
        numpy_groupies=lambda groupies: groupies.aggregate(labels, x, "mean", size=groups),
    )


def _top(shape: Shape, k: int) -> dict[str, Call]:
    import jax
    import torch

    x = noise(*shape)
    tensor, held = torch.from_numpy(x), jax.numpy.asarray(x)
    jitted = jax.jit(jax.lax.top_k, static_argnums=1)

    def with_numpy(_: Any) -> np.ndarray:
        return np.sort(np.take_along_axis(x, x.argpartition(-k)[..., -k:], -1))[..., ::-1]

    return with_peers(
        lambda: fastgrad.topk(x, k).values,
        numpy=with_numpy,
        torch=lambda _: tensor.topk(k).values,
        jax=lambda _: jitted(held, k)[0].block_until_ready(),
    )


def _graph(shape: Shape, edges: int, order: str, reduce: str, weighted: bool = False) -> Job:
    name = f"{reduce} of {shape} along {edges:,} {'weighted ' * weighted}edges, {order}"
    return Job(name, lambda: _messages(shape, edges, order, reduce, weighted))


def _topped(shape: Shape, k: int) -> Job:
    return Job(f"top {k:,} of {shape}", lambda: _top(shape, k))


_NODES = (50_000, 64)
JOBS = {
    job.name: job
    for job in (
        _graph(_NODES, 10**6, "sorted", "add"),
        _graph(_NODES, 10**6, "random", "add", weighted=True),
        _graph(_NODES, 10**6, "random", "mean"),
        _graph(_NODES, 10**6, "sorted", "max"),
        _graph((20_000, 256), 200_000, "hubs", "add", weighted=True),
        _graph((200_000, 3), 3 * 10**6, "sorted", "mean"),
        Job("the weighted sum with both gradients", lambda: _both_ways(_NODES, 10**6, "add")),
        Job("the maximum with its gradient", lambda: _both_ways(_NODES, 10**6, "max")),
        Job("means of (4000000,) into 100,000", lambda: _flat_means(4 * 10**6, 10**5)),
        _topped((8192, 1024), 20),
        _topped((64, 128_000), 50),
        _topped((2**17, 64), 4),
        _topped((2**20, 8), 2),
        _topped((1024, 4096), 2048),
        _topped((2**23,), 80_000),
    )
}
Segments = job_suite(JOBS, "Segments")
