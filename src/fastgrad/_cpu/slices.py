"""Any selection and its gradient, on the plain loops of `nanmedian`."""

import functools
import math
from typing import NamedTuple

import numpy as np

from fastgrad._core.backend import Selected, Selection, Shape
from fastgrad._core.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    NOT_A_TIME,
    blank_of,
    is_half,
    is_time,
    native,
)
from fastgrad._core.frames import by_strips
from fastgrad._cpu.elementwise import as_numbers, copy, numbers
from fastgrad._cpu.lookups import as_int64
from fastgrad._cpu.loops import run
from fastgrad._cpu.nanmedian import nanmedian, nanmedian_grad, nanquantile_grad

_NO_PAIRS, _NO_WEIGHTS = np.empty((0, 0, 2), INT64), np.empty((0, 0), FLOAT64)
_NO_FLAGS = np.empty(0, BOOL)
_WORK = 16  # bytes that a copy moves while selection passes over one


@functools.lru_cache(256)
def _slicing(shape: Shape, axes: Shape) -> tuple[Shape, Shape, np.ndarray]:
    """The order that puts `axes` last, the shape (slices, n), and a mask that keeps all of it."""
    order = (*[axis for axis in range(len(shape)) if axis not in axes], *axes)
    length = math.prod(shape[axis] for axis in axes)
    rows = math.prod(shape) // length, length
    return order, rows, np.broadcast_to(True, rows)


@functools.lru_cache(4)
def as_floats(q: tuple[float, ...]) -> np.ndarray:
    return np.array(q, FLOAT64)


def kept_entries(x: np.ndarray, where: np.ndarray | None, selection: Selection) -> np.ndarray:
    kept = np.ones(x.shape, BOOL)
    if where is not None:
        kept &= numbers(where) == selection.keep
    if selection.nodata is not None:
        nodata = np.array(selection.nodata, f"u{x.itemsize}").view(native(x.dtype))
        with np.errstate(invalid="ignore"):
            kept &= numbers(x) != numbers(nodata)
    return kept


def without_nat(
    ticks: np.ndarray, kept: np.ndarray, skip_nan: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The loops would take NaT for a value. Gives what they are to keep, and the spoilt slices."""
    is_nat = kept & (ticks == NOT_A_TIME)
    spoiled = is_nat.any(-1) & (not skip_nan)
    return kept & ~is_nat & ~spoiled[..., None], spoiled


def blank_for(out: Selected) -> float:
    return float(blank_of(out.values.dtype))


def values_for(out: np.ndarray, selection: Selection, shape: Shape) -> tuple[np.ndarray, bool]:
    """Where a loop writes its results, and whether that is `out` or must be rounded into it."""
    if selection.dtype is None and not is_half(out.dtype):
        return as_numbers(out).reshape(shape), True
    return np.empty(shape, FLOAT64), False


def as_rows(array: np.ndarray, axes: Shape) -> np.ndarray:
    order, rows, _ = _slicing(array.shape, axes)
    return array if axes == (1,) and array.ndim == 2 else array.transpose(order).reshape(rows)


def entries(
    x: np.ndarray, where: np.ndarray | None, selection: Selection
) -> tuple[np.ndarray, np.ndarray]:
    """`x` as numbers in (slices, n), and which of them are kept."""
    if where is not None or selection.nodata is not None:
        kept = as_rows(kept_entries(x, where, selection), selection.axes)
    else:
        kept = _slicing(x.shape, selection.axes)[2]
    return as_rows(numbers(x), selection.axes), kept


class Outputs(NamedTuple):
    """A `Selected`, as the loops take it: what is not wanted has no elements."""

    pairs: np.ndarray
    weights: np.ndarray
    empty: np.ndarray


def outputs(out: Selected, shape: Shape) -> Outputs:
    empty = _NO_FLAGS if out.empty is None else out.empty.reshape(-1)
    if out.pairs is None:
        return Outputs(_NO_PAIRS, _NO_WEIGHTS, empty)
    weights = np.empty(shape, FLOAT64) if out.weight is None else out.weight.reshape(shape)
    return Outputs(out.pairs.reshape((*shape, 2)), weights, empty)


@by_strips
def select(out: Selected, x: np.ndarray, where: np.ndarray | None, selection: Selection) -> bool:
    slices, kept = entries(x, where, selection)
    spoiled = None
    if is_time(x.dtype):
        kept, spoiled = without_nat(slices, kept, selection.skip_nan)
    shape, work = (len(selection.q), len(slices)), np.empty(slices.shape, slices.dtype)
    (values, is_final), found = values_for(out.values, selection, shape), outputs(out, shape)
    request = as_floats(selection.q), selection.method, selection.skip_nan
    arguments = values, slices, kept, work, *found, *request, blank_for(out), id(work)
    blanks = run(nanmedian, _WORK * x.nbytes, *arguments)
    if not is_final:
        copy(out.values, values.reshape(out.values.shape))
    if spoiled is not None and len(found.empty):
        found.empty[spoiled] = False
    return blanks > 0


def select_grad(
    x_grad: np.ndarray,
    out_grad: np.ndarray,
    index: np.ndarray,
    weight: np.ndarray | None,
    axes: Shape,
) -> bool:
    order, rows, _ = _slicing(x_grad.shape, axes)
    target, grads, pairs = x_grad.transpose(order), numbers(out_grad), as_int64(index)
    in_place = target.flags.c_contiguous and not is_half(x_grad.dtype)
    dtype = FLOAT64 if is_half(x_grad.dtype) else x_grad.dtype
    work = target.reshape(rows) if in_place else np.empty(rows, dtype)
    if weight is None:
        bad = run(nanmedian_grad, work.nbytes, work, grads.reshape(-1), pairs.reshape(-1, 2))
    else:
        shape = -1, rows[0]
        terms = grads.reshape(shape), pairs.reshape((*shape, 2)), weight.reshape(shape)
        bad = run(nanquantile_grad, work.nbytes, work, *terms)
    if not in_place:
        copy(target, work.reshape(target.shape))
    return not bad
