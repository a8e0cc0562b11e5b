"""Every forward function on Paddle's CPU tensors, with eager autograd.

>>> x = paddle.to_tensor([4.0, np.nan, 1.0], stop_gradient=False)
>>> fastgrad.paddle.nanmedian(x).backward()
>>> x.grad.tolist()
[0.5, 0.0, 0.5]
"""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
import paddle

import fastgrad
from fastgrad._api import FUNCTIONS
from fastgrad._api.hints import Adapter
from fastgrad._frameworks import Function, adapter, names_in
from fastgrad.paddle._operators import TENSORS, adopted


def _on_tensors(function: Function) -> Function:
    """Paddle's own `meshgrid` takes its inputs in one list too."""
    converting = adopted(TENSORS.converting(function))

    @functools.wraps(function)
    def call(*xs: Any, **options: Any) -> Any:
        is_list = len(xs) == 1 and isinstance(xs[0], (list, tuple))
        has_lines = is_list and any(np.ndim(x) for x in xs[0])
        return converting(*(xs[0] if has_lines else xs), **options)

    return call if FUNCTIONS[function].arrays[0].startswith("*") else converting


_adapted: Adapter[paddle.Tensor] = adapter(__name__, _on_tensors)

nanmedian = _adapted(fastgrad.nanmedian)
median = _adapted(fastgrad.median)
nanquantile = _adapted(fastgrad.nanquantile)
quantile = _adapted(fastgrad.quantile)
group_nanmedian = _adapted(fastgrad.group_nanmedian)
group_nanquantile = _adapted(fastgrad.group_nanquantile)
median_filter = _adapted(fastgrad.median_filter)
quantile_filter = _adapted(fastgrad.quantile_filter)
move_median = _adapted(fastgrad.move_median)
move_quantile = _adapted(fastgrad.move_quantile)
move_mad = _adapted(fastgrad.move_mad)
nanmad = _adapted(fastgrad.nanmad)
trimmed_mean = _adapted(fastgrad.trimmed_mean)
sigma_clipped_stats = _adapted(fastgrad.sigma_clipped_stats)
take_along_axis = _adapted(fastgrad.take_along_axis)
gather_nd = _adapted(fastgrad.gather_nd)
put_along_axis = _adapted(fastgrad.put_along_axis)
scatter_nd = _adapted(fastgrad.scatter_nd)
segment_reduce = _adapted(fastgrad.segment_reduce)
topk = _adapted(fastgrad.topk)
set_value = _adapted(fastgrad.set_value)
meshgrid = _adapted(fastgrad.meshgrid)
slice_key = fastgrad.slice_key

if not TYPE_CHECKING:
    __all__ = names_in(globals())
