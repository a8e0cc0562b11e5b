"""Every function, always returning tensors. Importing this registers `torch.ops.fastgrad`.

>>> fastgrad.torch.nanmedian([torch.tensor([1.0, 8.0]), torch.tensor([3.0, 4.0])], 0)
tensor([2., 6.])
"""

from typing import TYPE_CHECKING

from torch import Tensor

import fastgrad
from fastgrad._api.hints import Adapter
from fastgrad._frameworks import adapter, names_in
from fastgrad.torch._frames import on_tensors

_adapted: Adapter[Tensor] = adapter(__name__, on_tensors)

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
nanmedian_grad = _adapted(fastgrad.nanmedian_grad)
nanquantile_grad = _adapted(fastgrad.nanquantile_grad)
group_nanquantile_grad = _adapted(fastgrad.group_nanquantile_grad)
quantile_filter_grad = _adapted(fastgrad.quantile_filter_grad)
move_mad_grad = _adapted(fastgrad.move_mad_grad)
nanmad_grad = _adapted(fastgrad.nanmad_grad)
trimmed_mean_grad = _adapted(fastgrad.trimmed_mean_grad)
sigma_clipped_stats_grad = _adapted(fastgrad.sigma_clipped_stats_grad)
take_along_axis_grad = _adapted(fastgrad.take_along_axis_grad)
gather_nd_grad = _adapted(fastgrad.gather_nd_grad)
put_along_axis_grad = _adapted(fastgrad.put_along_axis_grad)
scatter_nd_grad = _adapted(fastgrad.scatter_nd_grad)
segment_reduce_grad = _adapted(fastgrad.segment_reduce_grad)
set_value_grad = _adapted(fastgrad.set_value_grad)
meshgrid_grad = _adapted(fastgrad.meshgrid_grad)
slice_key = fastgrad.slice_key

if not TYPE_CHECKING:
    __all__ = names_in(globals())
