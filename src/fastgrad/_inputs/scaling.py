"""`gain` and `offset`: checking them, and an array that stands for `x * gain + offset`."""

from typing import Any

import numpy as np

from fastgrad._core.backend import Selection
from fastgrad._core.dtypes import ORDERED, check_dtype, is_time, native, real_dtype
from fastgrad._core.records import Axes, Shape
from fastgrad._inputs.arguments import listed_axes


def scaled_dtype(of_x: np.dtype) -> np.dtype:
    if is_time(of_x):
        raise TypeError(f"x has dtype {of_x}; expected numbers, since gain or offset is given")
    return real_dtype(check_dtype(of_x, "x", ORDERED))


def along_reduced(shape: Shape, name: str, x_shape: Shape, axis: Axes) -> tuple[Shape, Shape]:
    """Say how to transpose an array of the reduced axes, and reshape it, to broadcast to `x`."""
    listed = listed_axes(axis, len(x_shape))
    if not shape:
        return (), (1,) * len(x_shape)
    if shape != (expected := tuple([x_shape[a] for a in listed])):
        raise ValueError(
            f"{name} has shape {shape}; expected a number, or that of the reduced axes, {expected}"
        )
    order = tuple([listed.index(a) for a in sorted(listed)])
    return order, tuple([n if a in listed else 1 for a, n in enumerate(x_shape)])


def scale(x: np.ndarray, gain: np.ndarray, offset: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        scaled = np.array(x.view(np.uint8) != 0 if x.dtype == bool else x, gain.dtype, order="C")
        scaled *= gain
        scaled += offset
    return scaled


class Scaled:
    """On the CPU, kernels take one as `x`. They scale each part of `raw` as they read it.

    `raw` may be `Frames`. The gain and the offset are contiguous, and broadcast to it.
    """

    def __init__(self, raw: Any, gain: np.ndarray, offset: np.ndarray) -> None:
        self.raw, self.gain, self.offset, self.dtype = raw, gain, offset, gain.dtype
        self.shape, self.ndim, self.size = raw.shape, raw.ndim, raw.size
        self.nbytes = self.size * self.dtype.itemsize

    def over(self, raw: Any) -> "Scaled":
        """Scale other slices in the same way."""
        return Scaled(raw, self.gain, self.offset)

    def whole(self, where: Any, selection: Selection) -> tuple[np.ndarray, Any, Selection]:
        """Make the array. Its `where` then says which entries were not `nodata`."""
        raw, keep = self.raw, selection.keep
        if selection.nodata is not None:
            nodata = np.array(selection.nodata, f"u{raw.itemsize}").view(native(raw.dtype))
            kept = np.asarray(raw != nodata)
            where, keep = kept if where is None else kept & (where if keep else ~where), True
        lengths = [n if a in selection.axes else 1 for a, n in enumerate(raw.shape)]
        terms = [a.reshape(lengths if a.size > 1 else ()) for a in (self.gain, self.offset)]
        return scale(raw, *terms), where, selection._replace(nodata=None, keep=keep, scaled=None)
