"""Device memory with a shape and strides, whichever library owns it."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fastgrad._core.backend import Key, Shape
from fastgrad._core.shapes import contiguous_strides, merge, window_of
from fastgrad._cuda.driver import array_at, interface_of


class Flags(NamedTuple):
    c_contiguous: bool
    writeable: bool


def byte_range(array: Any) -> tuple[int, int]:
    """From the first element, where the array's bytes start and end."""
    if 0 in array.shape:
        return 0, 0
    reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    return sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches) + array.dtype.itemsize


@dataclass(frozen=True)
class View:
    owner: Any
    pointer: int
    shape: Shape
    strides: Shape
    dtype: np.dtype
    writeable: bool = True

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def flags(self) -> Flags:
        dims = merge(zip(self.shape, self.strides, strict=True))
        dense = not self.size or dims in ([], [(self.size, self.dtype.itemsize)])
        return Flags(dense, self.writeable)

    @property
    def aligned(self) -> bool:
        steps = [stride for n, stride in zip(self.shape, self.strides, strict=True) if n > 1]
        return math.gcd(self.pointer, *steps) % self.dtype.itemsize == 0

    def reshape(self, shape: Shape) -> "View":
        if self.flags.c_contiguous:
            return replace(
                self, shape=shape, strides=contiguous_strides(shape, self.dtype.itemsize)
            )
        steps = (stride for n, stride in zip(self.shape, self.strides, strict=True) if n != 1)
        return replace(
            self, shape=shape, strides=tuple(0 if n == 1 else next(steps) for n in shape)
        )

    def __getitem__(self, key: Key) -> "View":
        # NumPy checks the key, on a stand-in that repeats one byte.
        shape = as_strided(np.zeros((), bool), self.shape, (0,) * self.ndim)[key].shape
        pointer, strides = self.pointer, [0] * len(shape)
        for (positions, axis), stride in zip(window_of(self.shape, key), self.strides, strict=True):
            pointer += positions.start * stride * (0 not in shape)
            if axis is not None and len(positions) > 1:
                strides[axis] = positions.step * stride
        return replace(self, pointer=pointer, shape=shape, strides=tuple(strides))

    def flat(self, dtype: Any = None) -> Any:
        """The array for a kernel: all words of `dtype` from the view's first byte to its last."""
        dtype = np.dtype(dtype or self.dtype)
        low, high = byte_range(self)
        return array_at(self.pointer + low, ((high - low) // dtype.itemsize,), dtype, self.owner)

    def shaped(self, shape: Shape, dtype: Any = None) -> Any:
        """The array for a plain kernel, from a contiguous view."""
        return array_at(self.pointer, shape, np.dtype(dtype or self.dtype), self.owner)

    @property
    def origin(self) -> int:
        """The bytes from the start of `flat` to the first element."""
        return -byte_range(self)[0]


def view_of(array: Any) -> View:
    interface = interface_of(array)
    # The interface has no name for bfloat16.
    dtype = getattr(array, "dtype", None)
    dtype = dtype if isinstance(dtype, np.dtype) else np.dtype(interface["typestr"])
    shape = tuple(map(int, interface["shape"]))
    strides = interface.get("strides") or contiguous_strides(shape, dtype.itemsize)
    pointer, read_only = interface["data"]
    return View(array, int(pointer or 0), shape, tuple(map(int, strides)), dtype, not read_only)
