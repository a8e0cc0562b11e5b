"""PyTorch's medians, quantiles, `kthvalue` and `topk`, as kernels for its dispatcher.

fastgrad finds the positions, and PyTorch gathers the values. So the results are its own tensors,
and their gradients its own.
"""

import functools
import inspect
import sys
import warnings
from collections import deque
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

import fastgrad
from fastgrad._accelerate import gains
from fastgrad._accelerate.seams import CHANGED, Seam, Undo
from fastgrad._runtime.threads import limited_to
from fastgrad.numpy._answers import Left

_FLOATS = {"torch.float32", "torch.float64"}
_DTYPES = _FLOATS | {"torch.float16", "torch.bfloat16", "torch.uint8"}
_DTYPES |= {f"torch.int{bits}" for bits in (8, 16, 32, 64)}
# The end of a block must not free a kernel that another thread has looked up, and is yet to enter.
_recent_kernels: deque[Any] = deque(maxlen=2**12)


def _array(x: Any) -> np.ndarray:
    """`Tensor.numpy` would stop the caller's tensor from ever being resized."""
    torch = sys.modules["torch"]
    if type(x) not in (torch.Tensor, torch.nn.Parameter) or any(getattr(x, "names", ())):
        raise Left("not a plain tensor")
    if str(x.dtype) not in _DTYPES or not x.ndim or not x.numel() or x.is_neg():
        raise Left("another dtype")
    is_watched = torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active()
    if is_watched or torch.jit.is_tracing() or torch._is_functional_tensor(x):
        raise Left("traced")
    return np.from_dlpack(x.detach().float() if x.dtype == torch.bfloat16 else x.detach())


def _on_its_threads(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    with limited_to(sys.modules["torch"].get_num_threads()):
        return function(*args, **options)


def _gathered(x: Any, dim: int, index: np.ndarray) -> tuple[Any, Any]:
    positions = sys.modules["torch"].from_numpy(index).clone()  # a clone can be resized
    return x.gather(dim, positions), positions


def _picked(x: Any, dim: int, keepdim: bool, pairs: np.ndarray, own: Callable[..., Any]) -> Any:
    """Slices with no position have NaNs. Their rows go to PyTorch's `own` way with those."""
    index = pairs[..., 0].copy()
    if (has_none := np.asarray(index < 0)).any():
        rows = x.movedim(dim, -1)[sys.modules["torch"].from_numpy(has_none)]
        index[has_none] = own(rows)
    values, positions = _gathered(x, dim, np.expand_dims(index, dim))
    return (values, positions) if keepdim else (values.squeeze_(dim), positions.squeeze_(dim))


def _own_positions(name: str, rows: Any, *options: Any) -> np.ndarray:
    """An overload with `out` has no seam."""
    torch = sys.modules["torch"]
    out = rows.new_empty(0), rows.new_empty(0, dtype=torch.int64)
    return getattr(torch, name)(rows, *options, out=out)[1].numpy()


def _median_of_all(name: str, /, self: Any) -> Any:
    found = _on_its_threads(getattr(fastgrad, name), _array(self), mode="min")
    return self.new_full((), found.item())


def _median(name: str, /, self: Any, dim: int, keepdim: bool = False) -> Any:
    median = getattr(fastgrad, name)
    _, pairs = _on_its_threads(median, _array(self), dim, mode="min", return_index=True)
    return _picked(self, dim, keepdim, pairs, lambda rows: _own_positions(name, rows, -1))


def _kthvalue(self: Any, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    x = _array(self)
    if not 1 <= k <= x.shape[dim]:
        raise Left("k is out of range")
    q, options = (k - 1) / max(x.shape[dim] - 1, 1), {"method": "nearest", "return_index": True}
    pairs = _on_its_threads(fastgrad.quantile, x, q, dim, **options)[1]
    return _picked(self, dim, keepdim, pairs, lambda rows: _own_positions("kthvalue", rows, k))


def _topk(self: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    if not sorted:  # its order is PyTorch's own
        raise Left("sorted=False")
    index = _on_its_threads(fastgrad.topk, _array(self), k, dim, largest=largest).index
    return _gathered(self, dim, index)


def _quantile(
    name: str,
    /,
    self: Any,
    q: Any,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Any:
    torch, array = sys.modules["torch"], _array(self)
    if isinstance(q, torch.Tensor):
        is_constant = type(q) is torch.Tensor and not q.requires_grad and q.is_cpu
        if not is_constant or q.dtype != self.dtype or not q.numel():
            raise Left("another kind of q")
        if torch.autograd.forward_ad.unpack_dual(q).tangent is not None:
            raise Left("traced")
        q = q.tolist()
    if str(self.dtype) not in _FLOATS or not 0 <= np.min(q) <= np.max(q) <= 1:
        raise Left("another dtype")
    x, axis = (self.flatten(), 0) if dim is None else (self, dim)
    if x.shape[axis] > 2**24:
        raise Left("too long for PyTorch")
    shares = np.array(q, array.dtype, ndmin=1)
    _, pairs, _, count = _on_its_threads(
        getattr(fastgrad, name), array, shares.tolist(), dim, return_index=True, return_count=True
    )
    # From here on the quantiles lie along the last axis, as PyTorch has them.
    pairs, last = np.moveaxis(pairs, 0, -2), np.maximum(np.asarray(count)[..., None] - 1, 0)
    rank, lower = shares * last.astype(array.dtype), np.floor(shares.astype(float) * last)
    lines = x.movedim(axis, -1)
    if (has_none := pairs[..., 0, 0] < 0).any():  # any NaN of theirs is the result
        rows = lines.detach()[torch.from_numpy(np.asarray(has_none))]
        pairs[has_none], rank[has_none] = np.isnan(rows.numpy()).argmax(-1)[:, None, None], 0

    def values_at(ranks: np.ndarray) -> Any:
        """Rounding may have carried a rank to that of either value."""
        return _gathered(lines, -1, np.where(ranks > lower, pairs[..., 1], pairs[..., 0]))[0]

    if interpolation in ("linear", "midpoint"):
        share = rank - np.floor(rank) if interpolation == "linear" else np.full_like(rank, 0.5)
        weights = torch.from_numpy(np.ascontiguousarray(share))
        found = values_at(np.floor(rank)).lerp_(values_at(np.ceil(rank)), weights)
    else:
        rounding = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}[interpolation]
        found = values_at(rounding(rank))
    if keepdim:
        kept = [1 if dim is None or a == dim % self.ndim else n for a, n in enumerate(self.shape)]
        found = found.reshape(*kept, -1)
    if np.ndim(q):  # in place, as PyTorch's result is no view
        return found.movedim(-1, 0).clone()
    return found.squeeze_(-1)


class _Kernel(Seam):
    """A mode would hold for one thread only, and new attributes would miss names bound earlier."""

    def patch(self, torch: Any) -> Undo:
        operator = attrgetter(self.path)(torch.ops.aten)
        names = [argument.name for argument in operator._schema.arguments]
        if names != list(inspect.signature(self.take).parameters):
            raise TypeError(CHANGED)
        # A quantile has no gradient of its own, so it must be taken above autograd too.
        keys = ["CPU", "AutogradCPU"] if "quantile" in self.path else ["CPU"]
        kernels = {key: torch.library.get_kernel(operator, key).call_boxed for key in keys}
        library = torch.library.Library("aten", "IMPL")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a kernel is overridden
            for key, kernel in kernels.items():
                library.impl(operator, self._before(kernel), key, with_keyset=True)
        _recent_kernels.extend(torch.library.get_kernel(operator, key) for key in keys)
        return library._destroy

    def _before(self, kernel: Callable[..., Any]) -> Callable[..., Any]:
        def call(keys: Any, *args: Any, **kwargs: Any) -> Any:
            found = self.attempt(args, kwargs)
            return kernel(keys, *args, **kwargs) if found is NotImplemented else found

        return call


def _work_of_picking(x: Any, *_: Any) -> float:
    return 0.6 * x.numel()


def _work_of_topk(x: Any, k: int, dim: int = -1, *_: Any) -> float:
    """PyTorch is as quick on short rows, and at sorting a good part of any."""
    work = x.numel() / 3
    return work if work < gains.LEAST_WORK or x.shape[dim] >= 16 * k else 0


def _work_of_quantiles(x: Any, q: Any, dim: int | None = None, *_: Any, **__: Any) -> float:
    """PyTorch sorts, which serves any number of `q`, and is quick on short rows."""
    work = 1.9 * x.numel()
    if work < gains.LEAST_WORK:
        return work
    length, count = x.numel() if dim is None else x.shape[dim], 1 if type(q) is float else q.numel()
    return work if length >= 32 * count else 0


def _seam_of(path: str, take: Callable[..., Any], work: Callable[..., float]) -> _Kernel:
    return _Kernel(f"torch.{path.split('.')[0]}", "torch", path, take, work)


SEAMS = [
    _seam_of("kthvalue.default", _kthvalue, _work_of_picking),
    _seam_of("topk.default", _topk, _work_of_topk),
    *(
        _seam_of(f"{name}.{overload}", functools.partial(take, name), _work_of_picking)
        for name in ("median", "nanmedian")
        for overload, take in (("default", _median_of_all), ("dim", _median))
    ),
    *(
        _seam_of(f"{name}.{overload}", functools.partial(_quantile, name), _work_of_quantiles)
        for name in ("quantile", "nanquantile")
        for overload in ("default", "scalar")
    ),
]
