"""Shapes and strides: broadcasting, reducing and merging axes."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastgrad._core.backend import Lookup
from fastgrad._core.records import Key, Shape

# One axis of a loop: its length, then the stride of each array that the loop walks.
Dim: TypeAlias = tuple[int, ...]
# Per axis of an array, the positions that a key takes, and the axis of the view that they become.
Window: TypeAlias = tuple[tuple[range, int | None], ...]


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(n in (1, m) for n, m in pairs)


@functools.lru_cache(256)
def assigned_shape(shape: Shape, target: Shape, name: str) -> Shape:
    """Drop the surplus leading 1s of `shape`, or raise if it cannot be assigned to `target`."""
    trimmed = shape
    while len(trimmed) > len(target) and trimmed[0] == 1:
        trimmed = trimmed[1:]
    if not broadcasts_to(trimmed, target):
        raise ValueError(f"{name} has shape {shape}; expected one that broadcasts to {target}")
    return trimmed


def reduced_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    return tuple([1 if a in axes else n for a, n in enumerate(shape) if keepdims or a not in axes])


def contiguous_strides(shape: Shape, itemsize: int) -> Shape:
    strides = []
    for n in reversed(shape):
        strides.append(itemsize)
        itemsize *= n
    return tuple(reversed(strides))


def broadcast_strides(shape: Shape, strides: Shape, ndim: int) -> Shape:
    own = (0 if n == 1 else stride for n, stride in zip(shape, strides, strict=True))
    return (0,) * (ndim - len(shape)) + tuple(own)


def overlaps_itself(shape: Shape, strides: Shape, itemsize: int) -> bool:
    """Say whether two elements share a byte."""
    if 0 in shape:
        return False
    axes = sorted((abs(stride), n) for n, stride in zip(shape, strides, strict=True) if n > 1)
    span, nested = itemsize, True
    for stride, n in axes:
        nested &= stride >= span
        span += (n - 1) * stride
    if nested or span < math.prod(shape) * itemsize:
        return not nested
    # Axes that interleave, as only `as_strided` makes them, may still miss each other.
    steps = [np.arange(n, dtype=np.int64) * stride for stride, n in axes]
    offsets = functools.reduce(np.add.outer, steps)
    return bool((np.diff(np.sort(offsets, axis=None)) < itemsize).any())


def merge(dims: Iterable[Sequence[int]]) -> list[Dim]:
    """Drop axes of length 1 and join neighbours that every array walks as one. Keeps C order."""
    merged: list[Dim] = []
    for n, *strides in dims:
        if n == 1:
            continue
        if merged and merged[-1][1:] == tuple([n * stride for stride in strides]):
            n *= merged.pop()[0]
        merged.append((n, *strides))
    return merged


def lookup_dims(lookup: Lookup, x: Shape, index: Shape, values: Shape) -> list[Dim]:
    """List each axis of the values, with the strides of `x`, `index` and the values along it."""
    axes = zip(lookup.shape, lookup.x_axes, lookup.index_axes, values, strict=True)
    return [
        (n, 0 if a is None else x[a], 0 if b is None else index[b], stride)
        for n, a, b, stride in axes
    ]


def window_of(shape: Shape, key: Key) -> Window:
    """Spell out a valid key that has a `...`."""
    left_out = len(shape) - sum(entry is not None and entry is not ... for entry in key)
    at = key.index(...)
    window: list[tuple[range, int | None]] = []
    axis = 0
    for entry in (*key[:at], *[slice(None)] * left_out, *key[at + 1 :]):
        if entry is not None:
            chosen: Any = range(shape[len(window)])[entry]
            is_slice = type(entry) is slice
            window.append((chosen, axis) if is_slice else (range(chosen, chosen + 1), None))
        axis += type(entry) is not int
    return tuple(window)
