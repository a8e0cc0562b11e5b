"""Allocating NumPy arrays and finding their bytes."""

import functools
import math

import numpy as np

from fastgrad._core.records import Shape
from fastgrad._runtime.internals import address

LINE = 64  # bytes in a cache line
_ALIGNED_FROM = 2**16


def empty(shape: Shape, dtype: np.dtype) -> np.ndarray:
    """A large array starts on a cache line, so that threads that write it do not share lines."""
    size = math.prod(shape) * dtype.itemsize
    if size < _ALIGNED_FROM:
        return np.empty(shape, dtype)
    space = np.empty(size + LINE, np.uint8)
    return space[-address(space) % LINE :][:size].view(dtype).reshape(shape)


@functools.lru_cache(64)
def constant(value: float, dtype: np.dtype) -> np.ndarray:
    return np.array(value, dtype)


def in_native_order(array: np.ndarray) -> np.ndarray:
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def export(array: np.ndarray) -> np.ndarray:
    return array


to_host = export
may_overlap = np.may_share_memory
