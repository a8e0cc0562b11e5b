"""The gathers, the scatters and their gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .contest import Contest, Shape, Workload, noise, scaled, suite

_UFUNCS = {"add": "add", "min": "minimum", "max": "maximum"}


def picks(shape: Shape, high: int | Shape) -> np.ndarray:
    return np.random.default_rng(0).integers(0, high, shape)


def hubs(rows: int, high: int) -> np.ndarray:
    """Node numbers with a heavy tail, as in the edges of a graph."""
    return np.random.default_rng(0).zipf(1.3, (rows, 1)) % high


class AlongAxis:
    names = "take_along_axis", "put_along_axis"

    def __init__(self, x: np.ndarray, index: np.ndarray, axis: int) -> None:
        self.x, self.index, self.option = x, index, axis
        self.shape = tuple(index.shape[a] if a == axis else n for a, n in enumerate(x.shape))

    def key(self, np: Any, index: Any) -> tuple[Any, ...]:
        axes = np.ix_(*map(np.arange, self.x.shape))
        return *axes[: self.option], index, *axes[self.option + 1 :]

    def take(self, np: Any, x: Any, index: Any) -> Any:
        return np.take_along_axis(x, index, self.option)

    def torch_take(self, torch: Any, x: Any, index: Any) -> Any:
        return torch.gather(x, self.option, index.expand(self.shape))

    def torch_put(self, out: Any, index: Any, value: Any, reduce: str | None) -> Any:
        arguments = self.option, index.expand(self.shape), value
        if reduce in (None, "add"):
            return out.scatter_add_(*arguments) if reduce else out.scatter_(*arguments)
        return out.scatter_reduce_(*arguments, f"a{reduce}")


class ByRows:
    names = "gather_nd", "scatter_nd"

    def __init__(self, x: np.ndarray, index: np.ndarray) -> None:
        self.x, self.index, self.option, self.k = x, index, 0, index.shape[1]
        self.shape = len(index), *x.shape[self.k :]

    def key(self, np: Any, index: Any) -> tuple[Any, ...]:
        return tuple(index[:, k] for k in range(self.k))

    def take(self, np: Any, x: Any, index: Any) -> Any:
        plain = self.k == 1 and "jax" not in np.__name__
        return x.take(index[:, 0], 0) if plain else x[self.key(np, index)]

    def torch_take(self, torch: Any, x: Any, index: Any) -> Any:
        return x.index_select(0, index[:, 0]) if self.k == 1 else x[self.key(torch, index)]

    def torch_put(self, out: Any, index: Any, value: Any, reduce: str | None) -> Any:
        rows, flat = out.flatten(0, self.k - 1), index[:, 0]
        for k in range(1, self.k):
            flat = flat * out.shape[k] + index[:, k]
        if reduce in (None, "add"):
            (rows.index_add_ if reduce else rows.index_copy_)(0, flat, value)
        else:
            rows.index_reduce_(0, flat, value, f"a{reduce}")
        return out


Family = AlongAxis | ByRows


def _numpy_put(np: Any, out: Any, key: Any, value: Any, reduce: str | None) -> Any:
    if reduce:
        getattr(np, _UFUNCS[reduce]).at(out, key, value)
    else:
        out[key] = value
    return out


def gather(f: Family) -> Contest:
    spellings: dict[str, Callable[..., Any]] = {
        "numpy": f.take,
        "jax": f.take,
        "torch": f.torch_take,
    }
    spellings["fastgrad"] = lambda library, x, i: getattr(library, f.names[0])(x, i, f.option)
    paddle_options = (f.option,) * isinstance(f, AlongAxis)
    spellings["paddle"] = lambda paddle, x, i: getattr(paddle, f.names[0])(x, i, *paddle_options)
    size = int(np.prod(f.shape)) * f.x.itemsize
    return Contest((f.x, f.index), spellings, min(f.x.nbytes, size) + f.index.nbytes + size)


def gather_grad(f: Family) -> Contest:
    shape, grad = f.x.shape, noise(*f.shape)

    def with_jax(jnp: Any, grad: Any, index: Any) -> Any:
        import jax

        return jax.vjp(lambda x: f.take(jnp, x, index), jnp.zeros(shape, grad.dtype))[1](grad)

    spellings = {
        "fastgrad": lambda library, g, i: getattr(library, f"{f.names[0]}_grad")(
            g, i, shape, f.option
        ),
        "numpy": lambda np, g, i: _numpy_put(np, np.zeros(shape, g.dtype), f.key(np, i), g, "add"),
        "torch": lambda torch, g, i: f.torch_put(g.new_zeros(shape), i, g, "add"),
        "jax": with_jax,
    }
    return Contest((grad, f.index), spellings, f.x.nbytes + f.index.nbytes + grad.nbytes)


def scatter(f: Family, reduce: str | None) -> Contest:
    value = noise(*f.shape)[::-1].copy()
    spellings = {
        "fastgrad": lambda library, *arrays: getattr(library, f.names[1])(
            *arrays, f.option, reduce=reduce
        ),
        "numpy": lambda np, x, i, v: _numpy_put(np, x.copy(), f.key(np, i), v, reduce),
        "torch": lambda torch, x, i, v: f.torch_put(x.clone(), i, v, reduce),
        "jax": lambda jnp, x, i, v: getattr(x.at[f.key(jnp, i)], reduce or "set")(v),
    }
    return Contest((f.x, f.index, value), spellings, 2 * f.x.nbytes + f.index.nbytes + value.nbytes)


def _numpy_scatter_grad(np: Any, f: Family, reduce: str | None, *arrays: Any) -> tuple[Any, Any]:
    grad, x, index, value = arrays
    key = f.key(np, index)
    if reduce == "add":
        return grad.copy(), f.take(np, grad, index)
    if reduce is None:  # the latest turn wins
        x, value = np.full(x.shape, -1), np.arange(value.size).reshape(value.shape)
    result = _numpy_put(np, x.copy(), key, value, reduce)
    x_ties, ties = x == result, value == f.take(np, result, index)
    if reduce:
        counts = _numpy_put(np, x_ties.astype(grad.dtype), key, ties.astype(grad.dtype), "add")
        grad = grad / counts
    return grad * x_ties, f.take(np, grad, index) * ties


def scatter_grad(f: Family, reduce: str | None) -> Contest:
    """PyTorch's forward pass is not timed. It does less for plain writes: it pays every value."""
    value, graph = noise(*f.shape)[::-1].copy(), []

    def with_torch(torch: Any, grad: Any, x: Any, index: Any, value: Any) -> Any:
        if not graph:
            leaves = x.requires_grad_(), value.requires_grad_()
            graph.extend((f.torch_put(x.clone(), index, value, reduce), leaves))
        return torch.autograd.grad(*graph, grad, retain_graph=True)

    def with_jax(jnp: Any, grad: Any, x: Any, index: Any, value: Any) -> Any:
        import jax

        key, method = f.key(jnp, index), reduce or "set"
        return jax.vjp(lambda x, value: getattr(x.at[key], method)(value), x, value)[1](grad)

    spellings = {
        "fastgrad": lambda library, *arrays: getattr(library, f"{f.names[1]}_grad")(
            *arrays, f.option, reduce=reduce
        ),
        "numpy": lambda np, *arrays: _numpy_scatter_grad(np, f, reduce, *arrays),
        "torch": with_torch,
        "jax": with_jax,
    }
    terms = 2 if reduce in ("min", "max") else 1  # x and the values must then be read too
    traffic = (1 + terms) * f.x.nbytes + f.index.nbytes + terms * value.nbytes
    return Contest((f.x[::-1].copy(), f.x, f.index, value), spellings, traffic)


def _along(shape: Shape, width: int, axis: int, grows: int) -> Callable[[int], Family]:
    def build(factor: int) -> Family:
        x = noise(*scaled(shape, grows, factor))
        return AlongAxis(x, picks((*x.shape[:-1], width or x.shape[-1]), shape[axis]), axis)

    return build


def _rows(shape: Shape, rows: int, k: int, skewed: bool = False) -> Callable[[int], Family]:
    def build(factor: int) -> Family:
        x, n = noise(*scaled(shape, 0, factor)), rows * factor
        return ByRows(x, hubs(n, len(x)) if skewed else picks((n, k), x.shape[:k]))

    return build


# The arrays of each, for a factor on their size.
CASES = {
    "rows (4096, 2048)": _along((4096, 2048), 0, axis=1, grows=0),
    "columns (4096, 2048)": _along((4096, 2048), 0, axis=0, grows=1),
    "tokens (16, 4096, 128)": _along((16, 4096, 128), 1, axis=1, grows=0),
    "200k rows of (100000, 64)": _rows((100_000, 64), 200_000, 1),
    "100k graph hubs of (30000, 256)": _rows((30_000, 256), 100_000, 1, skewed=True),
    "2M points of (2048, 2048)": _rows((2048, 2048), 2_000_000, 2),
    "2M neighbours of (100000, 3)": _rows((100_000, 3), 2_000_000, 1),
    "200k pixels of (8, 128, 128, 32)": _rows((8, 128, 128, 32), 200_000, 3),
}


def _workloads(names: tuple[str, str], cases: list[str]) -> list[Workload]:
    def one(
        function: str, case: str, contest: Callable[..., Contest], *reduce: str | None
    ) -> Workload:
        family = CASES[case]
        label = case + "".join(f", reduce={option}" for option in reduce)
        return Workload(function, label, lambda s: contest(family(s), *reduce))

    return [
        *[one(names[0], case, gather) for case in cases],
        *[one(f"{names[0]}_grad", case, gather_grad) for case in cases],
        *[one(names[1], case, scatter, reduce) for case in cases for reduce in (None, *_UFUNCS)],
        *[one(f"{names[1]}_grad", cases[0], scatter_grad, r) for r in (None, "add", "max")],
    ]


WORKLOADS = _workloads(AlongAxis.names, list(CASES)[:3]) + _workloads(ByRows.names, list(CASES)[3:])
TakeAlongAxis = suite(WORKLOADS, "take_along_axis")
TakeAlongAxisGrad = suite(WORKLOADS, "take_along_axis_grad")
PutAlongAxis = suite(WORKLOADS, "put_along_axis")
PutAlongAxisGrad = suite(WORKLOADS, "put_along_axis_grad")
GatherNd = suite(WORKLOADS, "gather_nd")
GatherNdGrad = suite(WORKLOADS, "gather_nd_grad")
ScatterNd = suite(WORKLOADS, "scatter_nd")
ScatterNdGrad = suite(WORKLOADS, "scatter_nd_grad")
