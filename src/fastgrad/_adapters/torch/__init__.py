"""The public functions on tensors. Each unwraps them inside an operator, and calls back."""

from fastgrad._adapters.torch.copies import meshgrid, meshgrid_grad, set_value, set_value_grad
from fastgrad._adapters.torch.indexing import (
    gather_nd,
    gather_nd_grad,
    put_along_axis,
    put_along_axis_grad,
    scatter_nd,
    scatter_nd_grad,
    take_along_axis,
    take_along_axis_grad,
)
from fastgrad._adapters.torch.selection import nanmedian_grad, nanquantile_grad, order_statistics

__all__ = [
    "gather_nd",
    "gather_nd_grad",
    "meshgrid",
    "meshgrid_grad",
    "nanmedian_grad",
    "nanquantile_grad",
    "order_statistics",
    "put_along_axis",
    "put_along_axis_grad",
    "scatter_nd",
    "scatter_nd_grad",
    "set_value",
    "set_value_grad",
    "take_along_axis",
    "take_along_axis_grad",
]
