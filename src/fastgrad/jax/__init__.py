"""Every forward function on JAX's CPU arrays, under `jit`, `grad` and `vmap`.

>>> jax.grad(fastgrad.jax.nanmedian)(jax.numpy.array([4.0, np.nan, 1.0]))
Array([0.5, 0. , 0.5], dtype=float32)
"""

from typing import TYPE_CHECKING

import jax

import fastgrad
from fastgrad._api.hints import Adapter
from fastgrad._frameworks import adapter, names_in
from fastgrad.jax._arrays import ARRAYS, adopted

_adapted: Adapter[jax.Array] = adapter(__name__, lambda each: adopted(ARRAYS.converting(each)))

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
