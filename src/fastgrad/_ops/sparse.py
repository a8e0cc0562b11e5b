"""Reaching a few elements of a large host array, where the kernels would need a copy of it all."""

import math
from typing import NamedTuple

import numpy as np

from fastgrad._core.backend import Lookup
from fastgrad._core.records import Array, Key
from fastgrad._core.shapes import contiguous_strides

# What NumPy's indexing takes for each row of an index, and for each element, in elements copied.
_ROW_COST, _ELEMENT_COST = 64, 4
_MAX_RANK = 32  # of `flat`


def _block_axes(lookup: Lookup) -> dict[int, int]:
    """Return the axes of the values along which only `x` moves, each with its axis of `x`."""
    pairs = enumerate(zip(lookup.x_axes, lookup.index_axes, strict=True))
    return {axis: a for axis, (a, b) in pairs if a is not None and b is None}


def reaches_few(x: Array, lookup: Lookup) -> bool:
    if not isinstance(x, np.ndarray) or x.ndim > _MAX_RANK:
        return False
    blocks = _block_axes(lookup)
    rows = math.prod(n for axis, n in enumerate(lookup.shape) if axis not in blocks)
    return _ROW_COST * rows + _ELEMENT_COST * math.prod(lookup.shape) < x.size


class Reached(NamedTuple):
    """`view[key]` is each block that a scatter reaches, once; the rest is that scatter into it."""

    view: np.ndarray
    key: Key
    numbers: np.ndarray
    lookup: Lookup


def reached_blocks(x: np.ndarray, index: np.ndarray, lookup: Lookup) -> Reached:
    """`index` is in range, and has at least one coordinate."""
    blocks, steps = _block_axes(lookup), contiguous_strides(lookup.x_shape, 1)
    axes = zip(lookup.shape, lookup.index_axes, strict=True)
    rows = tuple(1 if a is None else n for n, a in axes)
    columns = index.reshape(-1, len(lookup.picked)).T.astype(np.int64)
    starts = np.zeros(rows, np.int64)  # of each row's block, flat in x
    for column, axis, n in zip(columns, lookup.picked, lookup.bounds, strict=True):
        starts += (column % n * steps[axis]).reshape(rows)
    for positions, x_axis in zip(np.indices(rows, np.int64, True), lookup.x_axes, strict=True):
        starts += 0 if x_axis is None else positions * steps[x_axis]
    distinct, numbers = np.unique(starts, return_inverse=True)

    others = [axis for axis in range(x.ndim) if axis not in blocks.values()]
    coordinates = np.unravel_index(distinct, x.shape)
    shape = (len(distinct), *[lookup.shape[axis] for axis in blocks])
    moved_to = {axis: 1 + nth for nth, axis in enumerate(blocks)}
    x_axes = tuple(moved_to.get(axis) for axis in range(len(rows)))
    return Reached(
        x.transpose(*others, *blocks.values()),
        tuple(coordinates[axis] for axis in others),
        numbers.reshape(rows),
        Lookup(lookup.shape, shape, (0,), x_axes, lookup.index_axes),
    )
