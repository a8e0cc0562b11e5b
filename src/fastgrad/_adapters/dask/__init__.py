"""The public functions that take Dask arrays. Tasks run serially: Dask fills the cores."""

from fastgrad._adapters.dask.selection import order_statistics
from fastgrad._adapters.dask.take_along_axis import take_along_axis

__all__ = ["order_statistics", "take_along_axis"]
