"""From SciPy's `size`, `footprint`, `origin` and `axes` to a window over every axis of `x`."""

from typing import Any

import numpy as np

from fastgrad import _inputs
from fastgrad._core.dtypes import ORDERED, check_dtype
from fastgrad._core.records import Shape
from fastgrad._inputs.arguments import as_axis, as_ints
from fastgrad._inputs.options import on_host
from fastgrad._math.positions import footprint_text
from fastgrad._runtime.internals import untraced


def _for_each_axis(value: Any, name: str, count: int) -> Shape:
    numbers = as_ints(value, name)
    if not isinstance(value, (tuple, list, range)) and not getattr(value, "ndim", 0):
        return numbers * count
    if len(numbers) != count:
        raise ValueError(f"{name} is {value!r}; expected one number, or {count}: one for each axis")
    return numbers


def _cells(footprint: Any, axes: Shape) -> tuple[Shape, str]:
    """Return its shape, and its cells in the order of the axes of `x`. A full one needs none."""
    array = _inputs.asarray(on_host(footprint, "footprint"), "footprint")
    check_dtype(array.dtype, "footprint", ORDERED)
    if array.ndim != len(axes):
        raise ValueError(f"footprint has shape {array.shape}; expected {len(axes)} axes")
    cells = array.astype(bool).transpose(np.argsort(axes).astype(int))
    if not cells.any():
        raise ValueError("footprint is empty; expected at least one true cell")
    return array.shape, footprint_text(cells)


@untraced
def _listed_cells(footprint: Any, axes: Shape) -> tuple[Shape, str]:
    """To `torch.compile` a list is a constant, and an array is not."""
    return _cells(footprint, axes)


def as_window(
    rank: int, size: Any, footprint: Any, origin: Any, axes: Any
) -> tuple[Shape, Shape, str]:
    """Return the fields `size`, `before` and `footprint` of `Windows`."""
    if (size is None) == (footprint is None):
        given = "neither" if size is None else "both"
        raise ValueError(f"expected exactly one of size and footprint; got {given}")
    listed = tuple(range(rank))
    if axes is not None:
        listed = tuple([as_axis(axis, rank, "axes") for axis in as_ints(axes, "axes")])
        if len(set(listed)) < len(listed):
            raise ValueError(f"axes is {axes!r}; expected no repeated axis")
    if size is None:
        read = _listed_cells if isinstance(footprint, (list, tuple)) else _cells
        lengths, cells = read(footprint, listed)
    else:
        lengths, cells = _for_each_axis(size, "size", len(listed)), ""
    sizes, before = [1] * rank, [0] * rank
    for axis, n, shift in zip(
        listed, lengths, _for_each_axis(origin, "origin", len(listed)), strict=True
    ):
        if n < 1:
            raise ValueError(f"size is {size!r}; expected lengths of at least 1")
        if not 0 <= n // 2 + shift < n:
            raise ValueError(
                f"origin is {origin!r}; expected {-(n // 2)} to {(n - 1) // 2} for a length of {n}"
            )
        sizes[axis], before[axis] = n, n // 2 + shift
    return tuple(sizes), tuple(before), cells
