"""Device memory with a shape and strides, whichever library owns it."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastgrad._core.records import Key, Shape
from fastgrad._core.shapes import contiguous_strides, merge, window_of
from fastgrad._cuda.runtime.arguments import Words

WIDEST_WORD = 16  # bytes that a thread can move at once


class Flags(NamedTuple):
    c_contiguous: bool
    writeable: bool


def byte_range(array: Any) -> tuple[int, int]:
    """Return where the array's bytes start and end, counted from its first element."""
    if 0 in array.shape:
        return 0, 0
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    return sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches) + array.dtype.itemsize


class Layout:
    """All that a plan may know of an array. Like arrays share one, so it is a quick key."""

    def __init__(self, shape: Shape, strides: Shape | None, dtype: np.dtype, phase: int) -> None:
        self.shape, self.ndim, self.size = shape, len(shape), math.prod(shape)
        self.dtype, self.itemsize = dtype, dtype.itemsize
        self.strides = strides or contiguous_strides(shape, dtype.itemsize)
        self.phase = phase  # the first element's address, modulo the widest word
        low, high = byte_range(self)
        self.origin, self.span = -low, high - low  # bytes before the first element, and in all
        dims = merge(zip(shape, self.strides, strict=True))
        self.dense = not self.size or dims in ([], [(self.size, self.itemsize)])
        self.aligned = math.gcd(phase, *(dim[1] for dim in dims)) % self.itemsize == 0


layout_of = functools.lru_cache(1024)(Layout)


class View:
    """With no `strides`, it is contiguous."""

    def __init__(
        self,
        owner: Any,
        pointer: int,
        shape: Shape,
        strides: Shape | None,
        dtype: np.dtype,
        writeable: bool = True,
    ) -> None:
        self.owner, self.pointer, self.writeable = owner, pointer, writeable
        self.layout = layout = layout_of(shape, strides, dtype, pointer % WIDEST_WORD)
        self.shape, self.strides, self.dtype = shape, layout.strides, dtype
        self.ndim, self.size = layout.ndim, layout.size

    @property
    def flags(self) -> Flags:
        return Flags(self.layout.dense, self.writeable)

    def _moved(self, offset: int, shape: Shape, strides: Shape | None) -> "View":
        return View(self.owner, self.pointer + offset, shape, strides, self.dtype, self.writeable)

    def reshape(self, shape: Shape) -> "View":
        if self.layout.dense:
            return self._moved(0, shape, None)
        steps = (stride for n, stride in zip(self.shape, self.strides, strict=True) if n != 1)
        return self._moved(0, shape, tuple(0 if n == 1 else next(steps) for n in shape))

    def transpose(self, order: Shape) -> "View":
        shape, strides = (tuple(each[a] for a in order) for each in (self.shape, self.strides))
        return self._moved(0, shape, strides)

    def __getitem__(self, key: Key) -> "View":
        # NumPy checks the key, on a stand-in that repeats one byte.
        shape = as_strided(np.zeros((), bool), self.shape, (0,) * self.ndim)[key].shape
        offset, strides = 0, [0] * len(shape)
        for (positions, axis), stride in zip(window_of(self.shape, key), self.strides, strict=True):
            offset += positions.start * stride * (0 not in shape)
            if axis is not None and len(positions) > 1:
                strides[axis] = positions.step * stride
        return self._moved(offset, shape, tuple(strides))

    def flat(self, dtype: Any = None) -> Words:
        """Give a kernel all words of `dtype` from the view's first byte to its last."""
        dtype, layout = np.dtype(dtype or self.dtype), self.layout
        length = layout.span // dtype.itemsize
        return Words(self.pointer - layout.origin, (length,), dtype, self.owner)

    def shaped(self, shape: Shape) -> Words:
        """Give a plain kernel a contiguous view, in this shape."""
        return Words(self.pointer, shape, self.dtype, self.owner)
