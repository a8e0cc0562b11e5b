"""The medians, the quantiles and their gradients."""

import functools
import math
from typing import Any

import numpy as np

import fastgrad

from .contest import (
    Call,
    Contest,
    Job,
    Shape,
    Workload,
    job_suite,
    noise,
    scaled,
    suite,
    with_peers,
)

Axis = int | tuple[int, ...] | None
# The shapes that people reduce. The length that is scaled up for a GPU is given by its axis.
SHAPES: list[tuple[str, Shape, Axis, str, int]] = [
    ("stack", (25, 512, 1024), 0, "f4", 1),
    ("FITS stack", (25, 512, 512), 0, ">f4", 1),
    ("camera stack", (15, 512, 1024), 0, "u2", 1),
    ("composite", (100, 256, 256), 0, "f4", 1),
    ("channels", (384, 20000), 0, "f4", 1),
    ("windows", (2**20, 9), 1, "f4", 0),
    ("short rows", (2**17, 64), 1, "f4", 0),
    ("rows", (8192, 1024), 1, "f4", 0),
    ("rows", (4096, 1000), 1, "f8", 0),
    ("depth maps", (16, 518, 518), (1, 2), "f4", 0),
    ("whole", (2**23,), None, "f4", 0),
]
TRAINING = [((100, 25000), 1), ((25, 2**17), 0)]


def readings(shape: Shape, dtype: str = "f4", missing: float = 0.1) -> np.ndarray:
    rng = np.random.default_rng(0)
    x = rng.standard_normal(shape, np.float32) * 100 + 1000
    if np.dtype(dtype).kind == "f":
        x[rng.random(shape, np.float32) < missing] = np.nan
    return x.astype(dtype)


def by_sorting(np: Any, x: Any, axis: Axis, q: float = 0.5) -> Any:
    """What a NumPy expert writes: its vectorised sort is far faster than its `nanmedian`."""
    axes = range(x.ndim) if axis is None else np.ravel(axis).tolist()
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).astype(x.dtype.newbyteorder("="), order="C")
    rows = rows.reshape(*rows.shape[: -len(axes)], -1)
    rows.sort()
    rank = (rows.shape[-1] - np.isnan(rows).sum(-1, keepdims=True) - 1) * q
    a, b = (np.take_along_axis(rows, r(rank).astype(int), -1) for r in (np.floor, np.ceil))
    return (a + (b.astype("f8") - a) * (rank % 1)).astype(np.result_type(a, 0.5))[..., 0]


def _last(x: Any, axis: Axis) -> Any:
    """PyTorch reduces one axis at a time."""
    axes = tuple(range(x.ndim)) if axis is None else tuple(np.ravel(axis).tolist())
    return x.movedim(axes, tuple(range(-len(axes), 0))).flatten(-len(axes))


def medians(x: np.ndarray, axis: Axis, name: str = "nanmedian") -> Contest:
    def spelt(library: Any, x: Any) -> Any:
        return getattr(library, name)(x, axis=axis)

    def with_torch(torch: Any, x: Any) -> Any:
        return getattr(torch, name)(x) if axis is None else getattr(torch, name)(_last(x, axis), -1)

    alike = "fastgrad", "numpy", "bottleneck", "reducers", "jax", "paddle"
    spellings = dict.fromkeys(alike, spelt)
    spellings |= {
        "torch": with_torch,
        "numbagg": lambda numbagg, x: numbagg.nanmedian(x, axis=axis),
    }
    recipe = lambda np, x: by_sorting(np, x, axis)  # noqa: E731
    return Contest((x,), spellings, x.nbytes, recipe, recipes={"np.sort": recipe})


def quantiles(x: np.ndarray, axis: Axis, name: str = "nanquantile", q: float = 0.9) -> Contest:
    def spelt(library: Any, x: Any) -> Any:
        return getattr(library, name)(x, q, axis=axis)

    spellings = dict.fromkeys(("fastgrad", "numpy", "reducers", "jax"), spelt)
    spellings["numbagg"] = lambda numbagg, x: numbagg.nanquantile(x, q, axis=axis)
    spellings["torch"] = lambda torch, x: getattr(torch, name)(_last(x, axis), q, -1)
    length = x.size if axis is None else math.prod(x.shape[a] for a in np.ravel(axis))
    if name == "nanquantile" and x.size // length > 20000:
        del spellings["numpy"]  # it loops over the slices in Python, for up to a minute
    return Contest((x,), spellings, x.nbytes, lambda np, x: by_sorting(np, x, axis, q), 2**-23)


def training_step(shape: Shape, axis: int, q: float | None = None) -> Contest:
    """Forward and backward together: the peers have no gradient to call alone."""
    x, grad = readings(shape), noise(*shape[:axis], *shape[axis + 1 :])
    name, extra = ("nanmedian", ()) if q is None else ("nanquantile", (q,))

    def with_fastgrad(fastgrad: Any, x: Any, grad: Any) -> Any:
        _, *pairs = getattr(fastgrad, name)(x, *extra, axis, return_index=True)
        return getattr(fastgrad, f"{name}_grad")(grad, *pairs, shape, axis)

    def with_torch(torch: Any, x: Any, grad: Any) -> Any:
        result = getattr(torch, name)(x := x.detach().requires_grad_(), *extra, axis)
        return torch.autograd.grad(result if extra else result.values, x, grad)

    def with_paddle(paddle: Any, x: Any, grad: Any) -> Any:
        x.stop_gradient = False
        return paddle.grad(getattr(paddle, name)(x, *extra, axis), x, grad)

    def expected(np: Any, x: Any, grad: Any) -> Any:
        wanted = ((~np.isnan(x)).sum(axis, keepdims=True) - 1) * (q or 0.5)
        share = np.maximum(0, 1 - abs(x.argsort(axis, kind="stable").argsort(axis) - wanted))
        return share * np.expand_dims(grad, axis)

    spellings = {"fastgrad": with_fastgrad, "torch": with_torch, "paddle": with_paddle}
    return Contest((x, grad), spellings, 2 * x.nbytes, expected, 2**-23)


def _on_shape(
    function: str, name: str, shape: Shape, axis: Axis, dtype: str, grows: int
) -> Workload:
    def build(factor: int) -> Contest:
        x = readings(scaled(shape, grows, factor), dtype, 0.1 * function.startswith("nan"))
        return (medians if "median" in function else quantiles)(x, axis, function)

    return Workload(function, f"{name} {shape}, axis {axis}, {dtype}", build)


def _training(function: str, shape: Shape, axis: int, q: float | None) -> Workload:
    def build(factor: int) -> Contest:
        return training_step(scaled(shape, 1 - axis, factor), axis, q)

    return Workload(function, f"with forward {shape}, axis {axis}", build)


def _ties(factor: int) -> Contest:
    return medians(np.random.default_rng(0).integers(0, 8, (4096 * factor, 1024)).astype("f4"), 1)


WORKLOADS = [
    *[_on_shape("nanmedian", *shape) for shape in SHAPES],
    Workload("nanmedian", "8 distinct values (4096, 1024), axis 1, f4", _ties),
    *[_training("nanmedian_grad", *shape, None) for shape in TRAINING],
    *[_on_shape(function, *shape) for function in ("median", "nanquantile") for shape in SHAPES],
    _on_shape("quantile", *SHAPES[7]),
    _training("nanquantile_grad", *TRAINING[0], 0.9),
]
NanMedian = suite(WORKLOADS, "nanmedian")
NanMedianGrad = suite(WORKLOADS, "nanmedian_grad")
Median = suite(WORKLOADS, "median")
NanQuantile = suite(WORKLOADS, "nanquantile")
Quantile = suite(WORKLOADS, "quantile")
NanQuantileGrad = suite(WORKLOADS, "nanquantile_grad")


def _ladder(n: int, dtype: str, count: int) -> dict[str, Call]:
    """Many `q` of one long slice."""

    def by_one_sort(_: Any) -> np.ndarray:
        ranks, ordered = q * (n - 1), np.sort(x)
        a, b = (ordered[ranks.astype(int) + end].astype("f8") for end in (0, 1))
        return a + (b - a) * (ranks % 1)

    x, q = readings((n,), dtype, 0), np.arange(1, count + 1) / (count + 1)
    peers = {"numpy": by_one_sort, "fastpercentile": lambda fp: fp.percentile(x, 100 * q)}
    return with_peers(lambda: fastgrad.quantile(x, q), **peers)


LADDERS = {
    name: Job(name, functools.partial(_ladder, n, dtype, count))
    for n, dtype in ((2**24, "u1"), (2**24, "u2"), (2**23, "f4"), (2**23, "f8"))
    for count in (4, 99)
    for name in [f"{count} `q` of ({n},), {dtype}"]
}


Ladders = job_suite(LADDERS, "Ladders")
