"""`meshgrid`, `set_value` and their gradients."""

import math
from typing import Any

import numpy as np

from .contest import Contest, Shape, Workload, noise, scaled, suite


def meshgrid(*xs: np.ndarray) -> Contest:
    def spelt(library: Any, *xs: Any) -> Any:
        return library.meshgrid(*xs, indexing="ij")

    spellings = dict.fromkeys(("fastgrad", "numpy", "jax"), spelt)
    spellings["torch"] = lambda torch, *xs: [grid.contiguous() for grid in spelt(torch, *xs)]
    spellings["paddle"] = lambda paddle, *xs: paddle.meshgrid(*xs)
    return Contest(xs, spellings, 4 * len(xs) * math.prod(map(len, xs)))


def meshgrid_grad(*grads: np.ndarray) -> Contest:
    def sums(library: Any, *grads: Any) -> Any:
        return [g.sum(tuple(a for a in range(g.ndim) if a != i)) for i, g in enumerate(grads)]

    def expected(np: Any, *grads: Any) -> Any:
        return sums(np, *(grad.astype("f8") for grad in grads))

    spellings = dict.fromkeys(("numpy", "torch", "jax", "paddle"), sums)
    spellings["fastgrad"] = lambda fastgrad, *grads: fastgrad.meshgrid_grad(grads)
    return Contest(grads, spellings, sum(grad.nbytes for grad in grads), expected, 2**-23)


def _assigned(copy: Any, key: Any, value: Any) -> Any:
    copy[key] = value
    return copy


def set_value(x: np.ndarray, key: Any, value_shape: Shape) -> Contest:
    spellings = dict.fromkeys(("torch", "paddle"), lambda _, x, v: _assigned(x.clone(), key, v))
    spellings["fastgrad"] = lambda fastgrad, x, v: fastgrad.set_value(x, key, v)
    spellings["numpy"] = lambda np, x, v: _assigned(x.copy(), key, v)
    spellings["jax"] = lambda jnp, x, v: x.at[key].set(v)
    return Contest((x, noise(*value_shape)), spellings, 2 * x.nbytes)


def set_value_grad(grad: np.ndarray, key: Any, value_shape: Shape) -> Contest:
    axes = tuple(range(grad[key].ndim - len(value_shape)))

    def with_numpy(np: Any, g: Any) -> Any:
        return _assigned(g.copy(), key, 0), g[key].sum(axes) if axes else g[key].copy()

    spellings = {
        "fastgrad": lambda fastgrad, g: fastgrad.set_value_grad(g, key, value_shape),
        "numpy": with_numpy,
        "torch": lambda _, g: (
            _assigned(g.clone(), key, 0),
            g[key].sum(axes) if axes else g[key].clone(),
        ),
        "jax": lambda _, g: (g.at[key].set(0), g[key].sum(axes)),
    }
    traffic = 2 * grad.nbytes + 4 * math.prod(value_shape)
    return Contest(
        (grad,), spellings, traffic, lambda np, g: with_numpy(np, g.astype("f8")), 2**-23
    )


def _grid(shape: Shape) -> list[Workload]:
    def grads(factor: int) -> Contest:
        return meshgrid_grad(*(noise(*scaled(shape, 0, factor)) for _ in shape))

    return [
        Workload("meshgrid", str(shape), lambda s: meshgrid(*map(noise, scaled(shape, 0, s)))),
        Workload("meshgrid_grad", str(shape), grads),
    ]


def _window(name: str, key: Any, value_axes: int) -> list[Workload]:
    def workload(function: Any) -> Workload:
        def build(factor: int) -> Contest:
            x = noise(64 * factor, 512, 256)
            return function(x, key, x[key].shape[-value_axes:])

        return Workload(function.__name__, f"(64, 512, 256){name}", build)

    return [workload(set_value), workload(set_value_grad)]


WORKLOADS = [
    *_grid((2048, 2048)),
    *_grid((160, 160, 160)),
    *_grid((40, 40, 40, 8, 3)),
    *_window("[:, 100:400]", np.s_[:, 100:400], 3),
    *_window("[:, ::2, 1::3] = row", np.s_[:, ::2, 1::3], 1),
]
Meshgrid = suite(WORKLOADS, "meshgrid")
MeshgridGrad = suite(WORKLOADS, "meshgrid_grad")
SetValue = suite(WORKLOADS, "set_value")
SetValueGrad = suite(WORKLOADS, "set_value_grad")
