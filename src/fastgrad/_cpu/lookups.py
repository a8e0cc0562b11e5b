"""Any gather or scatter, on the plain loops of `take_along_axis` and `gather_nd`."""

import functools
import math
from typing import Any

import numpy as np

from fastgrad._core.backend import UNWRITE, Lookup, Updates
from fastgrad._core.dtypes import FLOAT32, INT64, is_half
from fastgrad._core.records import Shape
from fastgrad._core.sections import Sections, lookup_sections
from fastgrad._core.shapes import contiguous_strides
from fastgrad._cpu.elementwise import as_numbers, copy, numbers
from fastgrad._cpu.gather_nd import gather_nd, gather_nd_grad
from fastgrad._cpu.loops import WORDS, as_array, run, words
from fastgrad._cpu.take_along_axis import take_along_axis, take_along_axis_grad
from fastgrad._math.reducers import REDUCERS, WRITE


def as_int64(index: np.ndarray) -> np.ndarray:
    """An unsigned index that is too large for int64 stays too large for any axis."""
    if index.dtype.kind == "u" and index.itemsize == 8:
        index = np.minimum(index, np.uint64(2**63 - 1))
    return np.asarray(index, INT64)


def in_range(index: np.ndarray, bounds: Shape) -> bool:
    """A gather of blocks with no elements does nothing but check."""
    rows = as_int64(index).reshape(1, -1, len(bounds))
    nothing = np.empty((1, rows.shape[1], 0), FLOAT32)
    return not run(gather_nd, rows.nbytes, nothing, nothing, rows, as_array(bounds))


def _flat_positions(index: np.ndarray, lookup: Lookup) -> np.ndarray:
    """Find where in all of `x` each value goes. A bad index gives a position past the end."""
    steps, (picked,), (n,) = contiguous_strides(lookup.x_shape, 1), lookup.picked, lookup.bounds
    flat = index % n * steps[picked]
    for positions, axis in zip(np.indices(lookup.shape, INT64, True), lookup.x_axes, strict=True):
        flat = flat + positions * (0 if axis is None else steps[axis])
    return np.where((index < -n) | (index >= n), math.prod(lookup.x_shape), flat)


@functools.lru_cache(256)
def _layout(lookup: Lookup) -> tuple[Sections | None, np.ndarray]:
    return lookup_sections(lookup), as_array(lookup.bounds)


def _for_loop(index: np.ndarray, lookup: Lookup) -> tuple[Shape, Shape, tuple[Any, ...]]:
    """Return the shapes in which a loop sees `x` and the values, and its index arguments."""
    sections, bounds = _layout(lookup)
    index = index if index.dtype is INT64 else as_int64(index)
    if sections is None:
        flat = _flat_positions(index, lookup).reshape(1, -1, 1)
        return (1, -1, 1), flat.shape, (flat,)
    x_shape, index_shape, shape = sections
    if lookup.by_rows:
        return x_shape, shape, (index.reshape(index_shape), bounds)
    if index.shape != lookup.shape:
        index = np.broadcast_to(index, lookup.shape)
    return x_shape, shape, (index.reshape(index_shape),)


def gather(out: np.ndarray, x: np.ndarray, index: np.ndarray, lookup: Lookup) -> bool:
    x_shape, shape, picks = _for_loop(index, lookup)
    loop = gather_nd if lookup.by_rows else take_along_axis
    word, target, source = WORDS[x.itemsize], out.reshape(shape), x.reshape(x_shape)
    if x.dtype is word:
        return not run(loop, 3 * out.nbytes, target, source, *picks)
    bad = run(loop, 3 * out.nbytes, target.view(word), source.view(word), *picks)
    if not x.dtype.isnative:
        out.byteswap(inplace=True)
    return not bad


def _scatter(
    out: np.ndarray, index: np.ndarray, values: np.ndarray, lookup: Lookup, reducer: int
) -> bool:
    x_shape, shape, picks = _for_loop(index, lookup)
    if reducer == WRITE:
        out, values = words(out), words(values)
    else:
        out, values = as_numbers(out), numbers(values)
    in_place = out.flags.c_contiguous and not is_half(out.dtype)
    work = out if in_place else np.array(numbers(out), order="C")
    if values.shape != lookup.shape:
        values = np.broadcast_to(values, lookup.shape)
    values = values.reshape(shape)
    loop = gather_nd_grad if lookup.by_rows else take_along_axis_grad
    bad = run(loop, 3 * values.nbytes, work.reshape(x_shape), values, *picks, reducer)
    if not in_place:
        copy(out, work)
    return not bad


def _unwrite(out: np.ndarray, index: np.ndarray, values: np.ndarray, lookup: Lookup) -> bool:
    """Write each value's turn, and read them back: a value that finds its own was the last."""
    turns = np.arange(values.size, dtype=INT64).reshape(lookup.shape)
    last, found = np.full(out.shape, -1, INT64), np.empty_like(turns)
    good = _scatter(last, index, turns, lookup, WRITE)
    good &= gather(found, last, index, lookup) & gather(values, out, index, lookup)
    np.copyto(words(values), 0, where=found != turns)
    np.copyto(words(out), 0, where=last >= 0)
    return good


def scatter(out: np.ndarray, initial: np.ndarray | None, updates: Updates) -> bool:
    index, values, lookup, reduce = updates[:4]
    if initial is not None:
        copy(out, initial)
    if reduce == UNWRITE:
        return _unwrite(out, index, values, lookup)
    return _scatter(out, index, values, lookup, REDUCERS[reduce].code)
