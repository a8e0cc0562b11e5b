"""Fast, exact array kernels and their gradients, for CPU and CUDA."""

from fastgrad._api.accelerate import accelerate
from fastgrad._api.filters import (
    median_filter,
    quantile_filter,
    quantile_filter_grad,
)
from fastgrad._api.gathers import gather_nd, gather_nd_grad, take_along_axis, take_along_axis_grad
from fastgrad._api.groups import group_nanmedian, group_nanquantile, group_nanquantile_grad
from fastgrad._api.medians import (
    median,
    nanmedian,
    nanmedian_grad,
    nanquantile,
    nanquantile_grad,
    quantile,
)
from fastgrad._api.meshgrid import meshgrid, meshgrid_grad
from fastgrad._api.moving import move_mad, move_mad_grad, move_median, move_quantile
from fastgrad._api.robust import (
    nanmad,
    nanmad_grad,
    sigma_clipped_stats,
    sigma_clipped_stats_grad,
    trimmed_mean,
    trimmed_mean_grad,
)
from fastgrad._api.scatters import put_along_axis, put_along_axis_grad, scatter_nd, scatter_nd_grad
from fastgrad._api.segments import segment_reduce, segment_reduce_grad
from fastgrad._api.set_value import set_value, set_value_grad, slice_key
from fastgrad._api.topk import topk
from fastgrad._api.warmup import warmup

__version__ = "0.3.0"

__all__ = [
    "accelerate",
    "gather_nd",
    "gather_nd_grad",
    "group_nanmedian",
    "group_nanquantile",
    "group_nanquantile_grad",
    "median",
    "median_filter",
    "meshgrid",
    "meshgrid_grad",
    "move_mad",
    "move_mad_grad",
    "move_median",
    "move_quantile",
    "nanmad",
    "nanmad_grad",
    "nanmedian",
    "nanmedian_grad",
    "nanquantile",
    "nanquantile_grad",
    "put_along_axis",
    "put_along_axis_grad",
    "quantile",
    "quantile_filter",
    "quantile_filter_grad",
    "scatter_nd",
    "scatter_nd_grad",
    "segment_reduce",
    "segment_reduce_grad",
    "set_value",
    "set_value_grad",
    "sigma_clipped_stats",
    "sigma_clipped_stats_grad",
    "slice_key",
    "take_along_axis",
    "take_along_axis_grad",
    "topk",
    "trimmed_mean",
    "trimmed_mean_grad",
    "warmup",
]
